// Dot products, a strip of outputs at a time. Their sums are enclosed in balls, and rounded as any
// other sums are. The few that this leaves undecided are read again, exactly.
#include <math.h>

#include "core/base/cancel.h"
#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "cpu/cpu.h"
#include "cpu/dot/panels.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"
#include "cpu/runtime/scratch.h"

enum {
    TASK_PAIRS = 1 << 17, // roughly
    PANEL_ROWS = 8,       // at least, across
    STRIP_LANES = PAIR_PANEL / PANEL_ROWS,
    COLUMNS_BYTES = (COLUMN_SQUARES_RADIUS + 1) * (8 * STRIP_LANES + 2 * MAX_VECTOR_BYTES),
};

// It lies in the columns of a thread's scratch.
typedef struct {
    PanelBuffers buffers;
    union {
        PanelWork panel;
        ExactWork exact;
    };
    _Alignas(MAX_VECTOR_BYTES) char strip_columns[COLUMNS_BYTES], part_columns[COLUMNS_BYTES];
    char results[8 * STRIP_LANES + MAX_VECTOR_BYTES];
} Workspace;

_Static_assert(sizeof(Workspace) <= sizeof(double[COLUMN_COUNT][MAX_STRIP_LANES]), "it fits there");

typedef struct {
    const Vecdot *vecdot;
    const Kernels *kernels;
    PairLayout layout;
    Reduction sum; // tells the kernels the result's type
    int64_t length, task_outputs;
    int panel_pairs, strip_lanes;
    int part_threads; // that share one strip's positions, if the outputs are too few to share
    bool shortcuts;
    _Atomic Status status;
    pthread_mutex_t lock; // for adding up parts
} DotJob;

// Tasks, which end early once the job has failed. Each kind is a struct that begins with this.
typedef struct Tasks Tasks;
struct Tasks {
    DotJob *job;
    void (*take)(Tasks *tasks, Workspace *work, int64_t index);
    int64_t count;
    _Atomic int64_t next;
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

static void run_tasks(Tasks *tasks, int threads) {
    pool_run(take_tasks, tasks, smaller(threads, tasks->count), threads);
}

// The exact fallback. A task is a part of one output.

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
    pthread_mutex_lock(&tasks->job->lock);
    long_accumulator_merge(&whole->total->sum, &own.sum);
    whole->total->specials |= own.specials;
    pthread_mutex_unlock(&tasks->job->lock);
}

static void read_again(DotJob *job, Workspace *work, DotTotal *total, int64_t output) {
    count_event(COUNTER_READ_AGAIN, 1);
    Rereading parts = {{job, reread_part, divide_up(job->length, TASK_PAIRS)}, output, total};
    if (parts.tasks.count == 1)
        add_exactly(job, work, total, output, 0);
    else
        run_tasks(&parts.tasks, job->part_threads);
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

static void finish_outputs(DotJob *job, Workspace *work, Strip *strip) {
    const Plan *plan = &job->layout.plans[0];
    const Output *output = &job->sum.outputs[0];
    job->kernels->summary->finish(strip, output, work->results);
    scatter_results(plan, strip->first_output, strip->lanes, work->results,
                    dtype_size(output->dtype), output);
    int finalized = 0;
    for (int lane = 0; lane < strip->lanes && (strip->any_pending || !job->shortcuts); lane++) {
        if (job->shortcuts && !integer_at(strip, COLUMN_PENDING, lane))
            continue;
        int64_t index = strip->first_output + lane;
        DotTotal total = {0};
        if (!job->shortcuts || !take_ball(job, &total, strip, lane))
            read_again(job, work, &total, index);
        if (job->status != STATUS_OK)
            return;
        Status status =
            write_dot(job->vecdot, locate_output(plan, index).of[OPERAND_OUTPUT], &total);
        if (status != STATUS_OK)
            job->status = status;
        finalized++;
    }
    count_event(COUNTER_ROUNDED_EXACTLY, finalized);
}

// The balls. A task is a part of each output of a strip.

typedef struct {
    Tasks tasks;
    Strip *strip;
    int64_t part_length;
} Enclosing;

static void enclose(const DotJob *job, Workspace *work, Strip *strip, int64_t start, int64_t end) {
    const PairLayout *layout = &job->layout;
    int64_t row = round_up(layout->across ? strip->lanes : end - start, layout->step);
    int64_t rows = larger(job->panel_pairs / row, 1);
    int64_t outputs = layout->across ? strip->lanes : rows;
    int64_t positions = layout->across ? rows : job->panel_pairs;
    for (int64_t lane = 0; lane < strip->lanes; lane += outputs) {
        for (int64_t position = start; position < end; position += positions) {
            Patch patch = {strip->first_output + lane, position,
                           (int)smaller(outputs, strip->lanes - lane),
                           (int)smaller(positions, end - position), layout->across};
            PairPanel panel = find_panel(layout, patch, &work->buffers);
            panel.first_lane = (int)lane;
            panel.fresh = position == start;
            job->kernels->dots->enclose(strip, &panel, &work->panel);
        }
    }
}

static void enclose_part(Tasks *tasks, Workspace *work, int64_t part) {
    Enclosing *whole = (Enclosing *)tasks;
    DotJob *job = tasks->job;
    Strip own = *whole->strip;
    own.columns = work->part_columns;
    int64_t start = part * whole->part_length;
    enclose(job, work, &own, start, smaller(start + whole->part_length, job->length));
    pthread_mutex_lock(&job->lock);
    job->kernels->summary->merge(whole->strip, &own, 0, 0);
    pthread_mutex_unlock(&job->lock);
}

static void take_strip(DotJob *job, Workspace *work, int64_t first, int lanes) {
    Strip strip = empty_strip(&job->sum, NEED_SUM, lanes, work->strip_columns);
    strip.first_output = first;
    strip.size = job->length;
    int64_t part_length = round_up(divide_up(TASK_PAIRS, lanes), MAX_STEP);
    Enclosing parts = {
        {job, enclose_part, divide_up(job->length, part_length)}, &strip, part_length};
    if (parts.tasks.count == 1) {
        enclose(job, work, &strip, 0, job->length);
    } else {
        memset(cell(&strip, COLUMN_SUM, 0), 0, (COLUMN_SQUARES - COLUMN_SUM) * strip.pitch);
        run_tasks(&parts.tasks, job->part_threads);
    }
    if (job->status == STATUS_OK)
        finish_outputs(job, work, &strip);
}

static void take_outputs(Tasks *tasks, Workspace *work, int64_t task) {
    DotJob *job = tasks->job;
    int64_t output = task * job->task_outputs;
    int64_t end = smaller(output + job->task_outputs, job->layout.plans[0].kept.size);
    for (int64_t lanes; output < end && job->status == STATUS_OK; output += lanes) {
        lanes = smaller(end - output, outputs_together(&job->layout, output));
        lanes = smaller(lanes, job->strip_lanes);
        take_strip(job, work, output, (int)lanes);
    }
}

Status cpu_vecdot(const Vecdot *vecdot) {
    DotJob job = {vecdot, active_kernels(), .shortcuts = cpu_allows_shortcuts(),
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    job.sum.output_count = 1;
    job.sum.outputs[0] = vecdot->output;
    PairLayout *layout = &job.layout;
    lay_out_pairs(layout, vecdot, dot_step(job.kernels->vector_bytes));
    job.length = layout->plans[0].reduced.size;
    bool in_place = is_read_in_place(vecdot->a->dtype, vecdot->b->dtype, vecdot->output.dtype);
    job.panel_pairs = in_place && !layout->is_masked ? PAIR_PANEL : WIDENED_PANEL;
    job.strip_lanes = layout->across ? job.panel_pairs / PANEL_ROWS : STRIP_LANES;
    job.task_outputs = larger(TASK_PAIRS / round_up(job.length, layout->step), 1);
    if (layout->across)
        job.task_outputs = round_up(job.task_outputs, job.strip_lanes);

    Tasks tasks = {&job, take_outputs, divide_up(layout->plans[0].kept.size, job.task_outputs)};
    int threads = (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    int64_t strip_pairs = job.length * (layout->across ? job.strip_lanes : 1);
    bool shares_strips = tasks.count < 4LL * threads && strip_pairs / TASK_PAIRS > tasks.count;
    job.part_threads = shares_strips ? threads : 1;
    run_tasks(&tasks, shares_strips ? 1 : threads);
    return job.status;
}
