// The dot products that vector code could not round. Each is rounded in integers: from its ball if
// that is exact, and else from a second, exact reading.
#include "core/base/cancel.h"
#include "core/base/counters.h"
#include "cpu/dot/job.h"

// A task is a part of one output.
typedef struct {
    Tasks tasks;
    int64_t output;
    DotTotal *total;
} Rereading;

static void add_exactly(const DotJob *job, Workspace *work, DotTotal *total, int64_t output,
                        int64_t position) {
    int64_t end = smaller(position + TASK_PAIRS, job->length);
    for (; position < end && total->specials != HAS_NAN; position += EXACT_BLOCK) {
        Patch patch = {output, position, 1, (int)smaller(end - position, EXACT_BLOCK)};
        PairPanel panel = find_panel(&job->layout, patch, &work->buffers);
        Tile tile = {panel.a.data, panel.b.data, panel.selection, panel.length};
        job->kernels->dots->add_exactly(total, &tile, panel.a.dtype, panel.b.dtype, &work->exact);
    }
}

static void reread_part(Tasks *tasks, Workspace *work, int64_t part) {
    Rereading *whole = (Rereading *)tasks;
    DotTotal own = {0};
    add_exactly(tasks->job, work, &own, whole->output, part * TASK_PAIRS);
    lock_mutex(&tasks->job->lock);
    long_accumulator_merge(&whole->total->sum, &own.sum);
    whole->total->specials |= own.specials;
    unlock_mutex(&tasks->job->lock);
}

static void read_again(DotJob *job, Workspace *work, DotTotal *total, int64_t output) {
    Rereading parts = {{job, reread_part, divide_up(job->length, TASK_PAIRS)}, output, total};
    if (parts.tasks.count == 1)
        add_exactly(job, work, total, output, 0);
    else
        run_dot_tasks(&parts.tasks, job->part_threads);
}

// Whether the kernels' sums are finite unless an element is not, so that they show the specials.
static bool cannot_overflow(DType a, DType b) {
    return dtype_size(a) < 8 && dtype_size(b) < 8 && (a != DTYPE_BFLOAT16 || b != DTYPE_BFLOAT16);
}

// Returns false if the ball leaves the exact total open.
static bool take_ball(const DotJob *job, DotTotal *total, const Strip *strip, int lane) {
    double high = real_at(strip, COLUMN_SUM, lane);
    if (real_at(strip, COLUMN_SUM_RADIUS, lane) == 0) {
        long_accumulator_add(&total->sum, double_term(high));
        long_accumulator_add(&total->sum, double_term(real_at(strip, COLUMN_SUM_LOW, lane)));
        return true;
    }
    if (cannot_overflow(job->vecdot->a->dtype, job->vecdot->b->dtype))
        total->specials = specials_of(high);
    return total->specials;
}

void finalize_dots(DotJob *job, Workspace *work, const Strip *strip) {
    int finalized = 0, reread = 0;
    for (int lane = 0; lane < strip->lanes && job->status == STATUS_OK; lane++) {
        if (job->shortcuts && !is_pending(strip, lane))
            continue;
        int64_t output = strip->first_output + lane;
        DotTotal total = {0};
        if (!job->shortcuts || !take_ball(job, &total, strip, lane)) {
            read_again(job, work, &total, output);
            if (is_interrupted_at(reread++))
                job->status = STATUS_INTERRUPTED;
        }
        int64_t index = locate_output(&job->layout.plans[0], output).of[OPERAND_OUTPUT];
        Status status = job->status ?: write_dot(job->vecdot, index, &total);
        if (status != STATUS_OK)
            job->status = status;
        finalized++;
    }
    count_event(COUNTER_READ_AGAIN, reread);
    count_event(COUNTER_ROUNDED_EXACTLY, finalized);
}
