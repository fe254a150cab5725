#include "cpu/cpu.h"

#include <stdlib.h>

#include "core/base/counters.h"
#include "core/base/float_mode.h"
#include "cpu/reduce/job.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

static _Atomic bool shortcuts_allowed = true;

void cpu_allow_shortcuts(bool allow) {
    shortcuts_allowed = allow;
}

bool cpu_allows_shortcuts(void) {
    return shortcuts_allowed;
}

static bool should_continue(Job *job) {
    if (is_interrupted())
        job->status = STATUS_INTERRUPTED;
    return job->status == STATUS_OK;
}

// The thread's scratch, or NULL if the job has failed and the task should not run.
static Scratch *begin_task(Job *job) {
    Scratch *scratch = thread_scratch();
    if (!scratch)
        job->status = STATUS_NO_MEMORY;
    return job->status == STATUS_OK ? scratch : NULL;
}

static Strip feed(const Job *job, Scratch *scratch, Range outputs, int64_t part) {
    static Feed *const by_shape[] = {feed_along, feed_across, feed_transposed};
    Strip strip = by_shape[job->schedule.shape](job, scratch, outputs, part_elements(job, part));
    count_event(COUNTER_MISSPECULATIONS, strip.speculation.misses);
    return strip;
}

static void finalize(Job *job, Scratch *scratch, const Strip *strip, int64_t first_output) {
    Status status = finalize_strip(job, scratch, strip, first_output);
    if (status != STATUS_OK)
        job->status = status;
}

// Tasks that run at the same time lie far apart. If two threads met in a fresh huge page of an
// output, the system would clear one for each.
static int64_t spread_task(const Schedule *schedule, int64_t task) {
    int64_t threads = schedule->threads;
    if (threads == 1)
        return task;
    int64_t share = divide_up(schedule->strips, schedule->strips_per_task) / threads;
    return task < share * threads ? task % threads * share + task / threads : task;
}

static void reduce_whole_strips(void *context, int64_t task) {
    Job *job = context;
    int64_t first = spread_task(&job->schedule, task) * job->schedule.strips_per_task;
    int64_t end = smaller(first + job->schedule.strips_per_task, job->schedule.strips);
    Scratch *scratch = begin_task(job);
    for (int64_t index = first; scratch && index < end; index++) {
        Range outputs = strip_outputs(job, index);
        Strip strip = feed(job, scratch, outputs, 0);
        if (!should_continue(job))
            return;
        finish_strip(job, scratch, &strip, outputs.first);
        finalize(job, scratch, &strip, outputs.first);
    }
}

// A strip that its parts merge into.
typedef struct {
    Mutex lock;
    int64_t parts_merged;
    Strip strip;
} SharedStrip;

typedef struct {
    Job *job;
    SharedStrip *strips;
} Parts;

// Copies only the columns in use. The others stay untouched, and so cost no memory.
static void copy_strip(Strip *copy, const Strip *strip) {
    copy->size = strip->size;
    copy->tail_length = strip->tail_length;
    copy->has_exclusions = strip->has_exclusions;
    for (Column column = 0; column < tail_column(COLUMN_SUM, strip->tail_length); column++)
        if (holds_state(strip, column))
            memcpy(cell(copy, column, 0), cell(strip, column, 0), copy->pitch);
}

static void reduce_part(void *context, int64_t task) {
    const Parts *parts = context;
    Job *job = parts->job;
    Scratch *scratch = begin_task(job);
    if (!scratch)
        return;
    SharedStrip *shared = &parts->strips[task % job->schedule.strips];
    Range outputs = strip_outputs(job, task % job->schedule.strips);
    Strip strip = feed(job, scratch, outputs, task / job->schedule.strips);
    if (!should_continue(job))
        return;
    lock_mutex(&shared->lock);
    if (shared->parts_merged++ == 0)
        copy_strip(&shared->strip, &strip);
    else
        merge_strips(job, &shared->strip, &strip, 0, 0);
    if (shared->parts_merged == job->schedule.parts)
        finish_strip(job, scratch, &shared->strip, outputs.first);
    unlock_mutex(&shared->lock);
}

// Merges the parts, and only then finalizes undecided lanes, when the pool is free to reread them.
static void reduce_in_parts(Job *job) {
    const Schedule *schedule = &job->schedule;
    size_t bytes = strip_bytes(schedule->lanes, keeps_states(job->reduction));
    Parts parts = {job, malloc(schedule->strips * sizeof(SharedStrip))};
    char *columns = allocate_aligned(MAX_VECTOR_BYTES, schedule->strips * bytes);
    if (parts.strips && columns) {
        for (int64_t i = 0; i < schedule->strips; i++)
            parts.strips[i] =
                (SharedStrip){MUTEX_INITIALIZER, 0,
                              empty_strip(job->reduction, job->needs,
                                          (int)strip_outputs(job, i).count, columns + i * bytes)};
        pool_run(reduce_part, &parts, schedule->strips * schedule->parts, schedule->threads);
        Scratch *scratch = begin_task(job);
        for (int64_t i = 0; i < schedule->strips && job->status == STATUS_OK; i++)
            finalize(job, scratch, &parts.strips[i].strip, strip_outputs(job, i).first);
    } else {
        job->status = STATUS_NO_MEMORY;
    }
    free_aligned(columns);
    free(parts.strips);
}

static unsigned kernel_needs(const Reduction *reduction) {
    unsigned needs = reduction_needs(reduction);
    // Squares of 64-bit values seldom sum exactly, so it takes extrema to show a variance of 0.
    bool wide_variance =
        (needs & NEED_SUM) && (needs & NEED_SQUARES) && dtype_size(reduction->input.dtype) == 8;
    return wide_variance ? needs | NEED_EXTREMA : needs;
}

Status cpu_reduce(const Reduction *reduction) {
    Job job;
    plan_reduction(&job.plan, reduction);
    if (job.plan.kept.size == 0)
        return STATUS_OK;
    job.reduction = reduction;
    job.kernels = active_kernels();
    job.needs = kernel_needs(reduction);
    job.family = job.needs & NEED_POSITION  ? job.kernels->position
                 : job.needs & NEED_PRODUCT ? job.kernels->product
                                            : job.kernels->summary;
    job.shortcuts = shortcuts_allowed;
    atomic_init(&job.status, STATUS_OK);
    schedule_job(&job);

    FloatMode mode = enter_default_float_mode();
    if (job.schedule.parts > 1)
        reduce_in_parts(&job);
    else
        pool_run(reduce_whole_strips, &job,
                 divide_up(job.schedule.strips, job.schedule.strips_per_task),
                 job.schedule.threads);
    restore_float_mode(mode);
    should_continue(&job);
    return job.status;
}
