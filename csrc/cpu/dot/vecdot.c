// Dot products, a strip of outputs at a time. Their sums are enclosed in balls, and rounded as any
// other sums are. If plain sums leave many undecided, the strip is summed again more closely.
#include "core/base/cancel.h"
#include "core/layout/gather.h"
#include "cpu/cpu.h"
#include "cpu/dot/job.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"
#include "cpu/runtime/scratch.h"

enum {
    STRIP_LANES = 1024,       // along, so that the sums stay in the L1 cache
    FEWEST_ROWS = 8,          // of a panel across
    TALL_ROWS = 128,          // of a wide one that is read in place
    IN_PLACE_PAIRS = 1 << 15, // of one along; the error bound grows with this
    UNDECIDED_SHARE = 16,     // balls pay if over one output in so many is undecided
};

static bool should_continue(DotJob *job) {
    if (is_interrupted())
        job->status = STATUS_INTERRUPTED;
    return job->status == STATUS_OK;
}

static void take_tasks(void *context, __attribute__((unused)) int64_t thread) {
    Tasks *tasks = context;
    Scratch *scratch = thread_scratch();
    if (!scratch)
        tasks->job->status = STATUS_NO_MEMORY;
    for (int64_t index; (index = tasks->next++) < tasks->count && should_continue(tasks->job);)
        tasks->take(tasks, (Workspace *)scratch->columns, index);
}

void run_dot_tasks(Tasks *tasks, int threads) {
    pool_run(take_tasks, tasks, smaller(threads, tasks->count), threads);
}

// A task is a part of each output of a strip.
typedef struct {
    Tasks tasks;
    Strip *strip;
    bool in_balls;
} Enclosing;

static int64_t part_length(int64_t lanes) {
    return round_up(divide_up(TASK_PAIRS, lanes), TALL_ROWS);
}

// Cuts a patch down to so many pairs. Along, it keeps one output if that does not fit whole.
static Patch cut_patch(Patch patch, int64_t pairs, int step) {
    int64_t rows =
        larger(pairs / round_up(patch.across ? patch.outputs : patch.positions, step), 1);
    patch.outputs = patch.across ? patch.outputs : (int)smaller(patch.outputs, rows);
    patch.positions = (int)smaller(patch.positions, patch.across ? rows : pairs);
    return patch;
}

// What is read in place need not fit a buffer, though a step for each row must.
static Patch first_patch(const DotJob *job, Patch left) {
    int step = job->layout.step;
    int64_t tall = larger(job->panel_pairs, TALL_ROWS * round_up(left.outputs, step));
    Patch large = cut_patch(left, left.across ? tall : IN_PLACE_PAIRS, step);
    bool in_place = !job->widens && !needs_gathering(&job->layout, large);
    return in_place ? large : cut_patch(left, job->panel_pairs, step);
}

static void enclose(const DotJob *job, Workspace *work, Strip *strip, bool in_balls, int64_t start,
                    int64_t end) {
    for (int lane = 0; lane < strip->lanes;) {
        Patch patch = {strip->first_output + lane, start, strip->lanes - lane,
                       .across = job->layout.across};
        for (; patch.position < end; patch.position += patch.positions) {
            patch.positions = (int)(end - patch.position);
            patch = first_patch(job, patch);
            PairPanel panel = find_panel(&job->layout, patch, &work->buffers);
            panel.in_balls = in_balls;
            panel.first_lane = lane;
            panel.fresh = patch.position == start;
            job->kernels->dots->enclose(strip, &panel, &work->panel);
        }
        lane += patch.outputs;
    }
}

static void enclose_part(Tasks *tasks, Workspace *work, int64_t part) {
    Enclosing *whole = (Enclosing *)tasks;
    DotJob *job = tasks->job;
    Strip own = *whole->strip;
    own.columns = work->columns + PART_SHIFT * own.pitch;
    int64_t length = part_length(own.lanes);
    enclose(job, work, &own, whole->in_balls, part * length,
            smaller((part + 1) * length, job->length));
    lock_mutex(&job->lock);
    job->kernels->summary->merge(whole->strip, &own, 0, 0);
    unlock_mutex(&job->lock);
}

// Writes the results that the balls decide.
static void take_strip(DotJob *job, Workspace *work, Strip *strip, bool in_balls) {
    int64_t count = divide_up(job->length, part_length(strip->lanes));
    if (count == 1) {
        enclose(job, work, strip, in_balls, 0, job->length);
    } else {
        memset(cell(strip, COLUMN_SUM, 0), 0, PART_SHIFT * strip->pitch);
        Enclosing parts = {{job, enclose_part, count}, strip, in_balls};
        run_dot_tasks(&parts.tasks, job->part_threads);
    }
    const Output *output = &job->sum.outputs[0];
    char *results = work->buffers.elements[0];
    strip->any_pending = false;
    job->kernels->summary->finish(strip, output, results);
    scatter_results(&job->layout.plans[0], strip->first_output, strip->lanes, results,
                    dtype_size(output->dtype), output);
}

// Whether plain sums left so many outputs undecided that balls are quicker than the exact fallback.
// Only types that are read in the same way for both can change over.
static bool is_worth_balls(const DotJob *job, const Strip *strip) {
    int undecided = 0;
    for (int lane = 0; strip->any_pending && lane < strip->lanes; lane++)
        undecided += is_pending(strip, lane) && real_at(strip, COLUMN_SUM_RADIUS, lane) > 0;
    return undecided * UNDECIDED_SHARE > strip->lanes &&
           (job->widens || is_read_in_place(job->vecdot->a->dtype, job->vecdot->b->dtype, true));
}

// Once a strip has needed balls, the task's later ones begin with them.
static void take_outputs(Tasks *tasks, Workspace *work, int64_t task) {
    DotJob *job = tasks->job;
    bool in_balls = job->in_balls;
    int64_t output = task * job->task_outputs;
    int64_t end = smaller(output + job->task_outputs, job->layout.plans[0].kept.size);
    while (output < end && job->status == STATUS_OK) {
        int64_t lanes = smaller(end - output, outputs_together(&job->layout, output));
        Strip strip =
            empty_strip(&job->sum, NEED_SUM, (int)smaller(lanes, job->strip_lanes), work->columns);
        strip.first_output = output;
        strip.size = job->length;
        take_strip(job, work, &strip, in_balls);
        if (!in_balls && is_worth_balls(job, &strip)) {
            in_balls = true;
            continue;
        }
        if (strip.any_pending || !job->shortcuts)
            finalize_dots(job, work, &strip);
        output += strip.lanes;
    }
}

// Whether plain sums will nearly always decide the result. Those of integers must be exact.
static bool plain_sums_suffice(DType a, DType b, DType result) {
    int bits = (DTYPES[a].precision ?: dtype_bits(a)) + (DTYPES[b].precision ?: dtype_bits(b));
    return is_float(a) || is_float(b) ? bits <= 53 && result != DTYPE_FLOAT64 : bits <= 40;
}

// Long rows are read the fastest from end to end.
static int lanes_across(const DotJob *job) {
    int outputs = (int)smaller(outputs_together(&job->layout, 0), MAX_STRIP_LANES);
    Patch first = {0, 0, outputs, 1, .across = true};
    bool in_place = !job->widens && !needs_gathering(&job->layout, first);
    return in_place ? MAX_STRIP_LANES : (int)smaller(job->panel_pairs / FEWEST_ROWS, STRIP_LANES);
}

Status cpu_vecdot(const Vecdot *vecdot) {
    DotJob job = {vecdot, active_kernels(), .shortcuts = cpu_allows_shortcuts(),
                  .lock = MUTEX_INITIALIZER};
    job.sum.output_count = 1;
    job.sum.outputs[0] = vecdot->output;
    PairLayout *layout = &job.layout;
    lay_out_pairs(layout, vecdot, dot_step(job.kernels->vector_bytes));
    job.length = layout->plans[0].reduced.size;
    DType a = vecdot->a->dtype, b = vecdot->b->dtype;
    job.in_balls = !plain_sums_suffice(a, b, vecdot->output.dtype);
    job.widens = layout->is_masked || !is_read_in_place(a, b, job.in_balls);
    job.panel_pairs = job.widens ? WIDENED_PANEL : GATHERED_BYTES / dtype_size(a);
    job.strip_lanes = layout->across ? lanes_across(&job) : STRIP_LANES;
    job.task_outputs = larger(TASK_PAIRS / round_up(job.length, layout->step), 1);
    if (layout->across)
        job.task_outputs = round_up(job.task_outputs, job.strip_lanes);

    Tasks tasks = {&job, take_outputs, divide_up(layout->plans[0].kept.size, job.task_outputs)};
    int threads = (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    int64_t lanes = layout->across ? smaller(job.strip_lanes, outputs_together(layout, 0)) : 1;
    int64_t parts = job.length / part_length(lanes);
    bool shares_strips = tasks.count < 4LL * threads && parts > tasks.count;
    job.part_threads = shares_strips ? threads : 1;
    run_dot_tasks(&tasks, shares_strips ? 1 : threads);
    return job.status;
}
