// Chooses a job's kernel shape and cuts it into tasks. No choice here can change a result.
#include <stdlib.h>

#include "cpu/reduce/job.h"
#include "cpu/runtime/pool.h"

enum {
    // With 200 KiB of scratch in use for each thread, or 400 in wide strips, MAX_JOB_THREADS and
    // these two keep a call under 16 MiB.
    MAX_WIDE_STRIP_THREADS = 32,
    MAX_SHARED_BYTES = 1 << 20, // for the strips that parts merge into

    STRIP_LANES = 1024,             // so that the state stays in cache
    NARROW_STRIP_LANES = 128,       // fewer read too little of each row
    WIDE_PANEL_ROWS = 8,            // no more than the L1 cache has ways, whatever the stride
    PACKED_BYTES = 512,             // so that a panel and the next fit the L1 cache
    TASKS_PER_THREAD = 16,          // so that a slow core does not hold up the end
    FEW_OUTPUTS = 8,                // fewer would leave a panel's lanes empty
    MIN_LONG_ROWS = 1024,           // enough to pay for unpacking them
    MIN_PART_ROWS = 8 * PANEL_ROWS, // enough to pay for a merge

    // Outputs up to this long go in panels: combining a run's lanes would cost too much.
    SHORT_ROW = 64,
    SHORT_DENSE_ROW = 256,
};

static int64_t inner_stride(const Nest *nest) {
    int64_t stride = llabs(nest->loops[0].stride.of[OPERAND_DATA]);
    return stride > 0 ? stride : INT64_MAX;
}

// Whether sum_columns() will probably take the panels.
static bool takes_plain_sums(const Job *job) {
    const Input *input = job->plan.input;
    bool is_rough = (job->needs & ~NEED_SUM) == NEED_SQUARES &&
                    job->reduction->outputs[0].dtype != DTYPE_FLOAT64;
    return is_float(input->dtype) && (element_size(job) == 2 || element_size(job) == 4) &&
           input->mask_count == 0 && (job->needs == NEED_SUM || is_rough);
}

// How many narrow rows to read as one wide row, if they are adjacent, like an image's pixels.
static int choose_packing(const Job *job) {
    const Plan *plan = &job->plan;
    int64_t width = plan->kept.loops[0].extent;
    if (width < 2 || plan->input->mask_count > 0 || plan->reduced.depth > 1 ||
        !is_dense(plan, &plan->kept) ||
        plan->reduced.loops[0].stride.of[OPERAND_DATA] != width * element_size(job))
        return 1;
    int packing = 1;
    while (packing * width * element_size(job) < PACKED_BYTES &&
           2 * packing * PANEL_ROWS <= plan->reduced.size)
        packing *= 2;
    bool prefers_long_rows =
        takes_plain_sums(job) && job->schedule.threads <= MAX_WIDE_STRIP_THREADS;
    while (prefers_long_rows && packing * width * element_size(job) < LONG_ROW_BYTES &&
           2 * packing * MIN_LONG_ROWS <= plan->reduced.size)
        packing *= 2;
    return packing;
}

static Shape choose_shape(const Job *job) {
    const Nest *kept = &job->plan.kept;
    const Nest *reduced = &job->plan.reduced;
    if (kept->size < FEW_OUTPUTS)
        return SHAPE_ALONG;
    if (reduced->size > 1 && reduced->size <= SHORT_DENSE_ROW && reduced->depth == 1 &&
        is_dense(&job->plan, reduced) && element_size(job) > 1 &&
        job->plan.input->mask_count == 0 && kept->loops[0].extent >= MAX_VECTOR_BYTES)
        return SHAPE_TRANSPOSED;
    if (reduced->size <= SHORT_ROW)
        return SHAPE_ACROSS;
    if (inner_stride(reduced) <= inner_stride(kept))
        return reduced->loops[0].extent * element_size(job) < 32 ? SHAPE_ACROSS : SHAPE_ALONG;
    return kept->loops[0].extent < FEW_OUTPUTS ? SHAPE_ALONG : SHAPE_ACROSS;
}

// Whether dense pieces of different outputs alternate in memory, as the channels of images do.
static bool are_interleaved(const Plan *plan) {
    return plan->reduced.depth > 1 && has_dense_pieces(plan) &&
           inner_stride(&plan->kept) < llabs(plan->reduced.loops[1].stride.of[OPERAND_DATA]);
}

static int64_t shape_along(Job *job) {
    const Nest *reduced = &job->plan.reduced;
    job->schedule.interleaved = are_interleaved(&job->plan);
    if (!job->schedule.interleaved)
        return clamp(TASK_BYTES / (reduced->size * element_size(job) + 8), 1, STRIP_LANES);
    // Prefetching starts afresh with each round of pieces, so those are as long as the tasks allow.
    int64_t tasks = (int64_t)TASKS_PER_THREAD * job->schedule.threads;
    int64_t elements =
        larger(job->plan.kept.size * reduced->size / tasks, TASK_BYTES / element_size(job));
    return clamp(elements / reduced->loops[0].extent, 1, STRIP_LANES / 2); // there are two strips
}

static int64_t shape_across(Job *job) {
    const Plan *plan = &job->plan;
    Schedule *schedule = &job->schedule;
    int64_t width = plan->kept.loops[0].extent;
    int64_t rows = clamp(plan->reduced.size, 1, PANEL_ROWS);
    int64_t lanes = STRIP_LANES;
    bool in_place =
        is_spaced(job, &plan->kept) ||
        (is_dense(plan, &plan->kept) && (schedule->packing > 1 || width >= MAX_VECTOR_BYTES));
    if (in_place)
        schedule->segment = width;
    else
        lanes = smaller(lanes, TILE_BYTES / 2 / (rows * element_size(job)));
    // Long rows read faster, but need more folds into a larger state, which pays if it is simple.
    bool is_plain = takes_plain_sums(job);
    bool is_light = is_plain || job->needs == NEED_SUM || job->needs == NEED_EXTREMA;
    if (in_place && job->needs == NEED_SUM && element_size(job) == 1 &&
        !is_float(plan->input->dtype)) { // a fold costs as much as a dozen rows of bytes
        rows = schedule->panel_rows = MAX_PANEL_ROWS;
        lanes = schedule->threads <= MAX_WIDE_STRIP_THREADS ? MAX_STRIP_LANES : lanes;
    } else if (in_place && is_light && width > STRIP_LANES &&
               schedule->threads <= MAX_WIDE_STRIP_THREADS && plan->reduced.size > PANEL_ROWS) {
        lanes = MAX_STRIP_LANES;
        // sum_columns() reads a few rows at a time, however many a panel has.
        rows = schedule->panel_rows = is_plain ? MAX_PANEL_ROWS : WIDE_PANEL_ROWS;
    } else if (in_place &&
               (is_plain || ((job->needs & NEED_EXTREMA) && (job->needs & NEED_SQUARES)))) {
        rows = schedule->panel_rows = MAX_PANEL_ROWS; // folds are much of the work
    }
    if (plan->input->mask_count > 0 && !(in_place && masks_take_whole_rows(job)))
        lanes = smaller(lanes, SELECTION_BYTES / rows);
    return lanes / MAX_VECTOR_BYTES * MAX_VECTOR_BYTES;
}

// Returns the most lanes that a strip should have.
static int64_t shape_job(Job *job) {
    Schedule *schedule = &job->schedule;
    schedule->packing = choose_packing(job);
    schedule->shape = schedule->packing > 1 ? SHAPE_ACROSS : choose_shape(job);
    switch (schedule->shape) {
    case SHAPE_ALONG: return shape_along(job);
    case SHAPE_ACROSS: return shape_across(job);
    default: schedule->segment = job->plan.kept.loops[0].extent; return STRIP_LANES;
    }
}

static void cut_strips(Schedule *schedule, int64_t outputs, int64_t lanes) {
    schedule->lanes = (int)smaller(lanes, schedule->segment);
    schedule->strips_per_segment = divide_up(schedule->segment, schedule->lanes);
    schedule->strips = outputs / schedule->segment * schedule->strips_per_segment;
}

// Gives each thread several tasks: by parts where outputs are long, else by narrower strips.
static void split_into_tasks(Job *job, int64_t bytes) {
    Schedule *schedule = &job->schedule;
    int64_t outputs = job->plan.kept.size;
    int64_t length = job->plan.reduced.size;
    int64_t tasks = clamp(bytes / TASK_BYTES, 2, (int64_t)TASKS_PER_THREAD * schedule->threads);
    if (schedule->strips >= tasks) {
        schedule->strips_per_task = larger(1, schedule->strips / tasks);
        return;
    }
    int64_t grain = schedule->shape == SHAPE_ALONG ? MAX_RUN_LENGTH
                                                   : (int64_t)MIN_PART_ROWS * schedule->packing;
    if (schedule->shape == SHAPE_ACROSS && outputs >= 2 * NARROW_STRIP_LANES * schedule->threads &&
        !takes_plain_sums(job))
        grain *= 8; // narrower strips will do, and need no merging
    if (schedule->interleaved)
        grain = smaller(job->plan.reduced.loops[0].extent, TASK_BYTES);
    if (length >= 2 * grain &&
        schedule->strips * strip_bytes(schedule->lanes, keeps_states(job->reduction)) <=
            MAX_SHARED_BYTES) {
        int64_t parts = divide_up(tasks, schedule->strips);
        schedule->part_length = round_up(divide_up(length, parts), grain);
        schedule->parts = divide_up(length, schedule->part_length);
    } else if (schedule->packing == 1 && schedule->strips < 2 * schedule->threads) {
        int64_t lanes = divide_up(outputs, 2 * (int64_t)schedule->threads);
        if (schedule->shape != SHAPE_ALONG)
            lanes = round_up(lanes, MAX_VECTOR_BYTES);
        cut_strips(schedule, outputs, smaller(schedule->lanes, lanes));
    }
}

void schedule_job(Job *job) {
    Schedule *schedule = &job->schedule;
    int64_t outputs = job->plan.kept.size;
    int64_t length = job->plan.reduced.size;
    int64_t bytes = outputs * (length * element_size(job) + 8); // a result is work too
    *schedule = (Schedule){
        SHAPE_ALONG,          .packing = 1,       .panel_rows = PANEL_ROWS, .threads = 1,
        .lanes = 1,           .segment = outputs, .strips_per_segment = 1,  .strips = 1,
        .strips_per_task = 1, .parts = 1,         .part_length = length,
    };
    if (bytes >= PARALLEL_BYTES && !job->plan.input->pager)
        schedule->threads = (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    if (outputs > 1)
        cut_strips(schedule, outputs, shape_job(job));
    if (schedule->threads > 1)
        split_into_tasks(job, bytes);
}

Range strip_outputs(const Job *job, int64_t strip) {
    const Schedule *schedule = &job->schedule;
    int64_t offset = strip % schedule->strips_per_segment * schedule->lanes;
    return (Range){strip / schedule->strips_per_segment * schedule->segment + offset,
                   smaller(schedule->lanes, schedule->segment - offset)};
}

Range part_elements(const Job *job, int64_t part) {
    int64_t first = part * job->schedule.part_length;
    return (Range){first, smaller(job->schedule.part_length, job->plan.reduced.size - first)};
}
