// Chooses a job's kernel shape and cuts it into tasks. No choice here can change a result.
#include <stdlib.h>

#include "cpu/job.h"
#include "cpu/pool.h"

enum {
    // With a scratch of 200 KiB each, these two keep a call under 16 MiB.
    MAX_JOB_THREADS = 64,
    MAX_SHARED_BYTES = 1 << 20, // for the strips that parts merge into

    TASKS_PER_THREAD = 16, // so that a slow core does not hold up the end
    SHORT_ROW = 64,        // elements; shorter rows are not worth combining lanes for
    FEW_OUTPUTS = 8,       // fewer would leave a panel's lanes empty
    FOLDED_LANES = 512,
    MIN_PART_ROWS = 8 * PANEL_ROWS, // enough to pay for a merge
};

static int64_t inner_stride(const Nest *nest) {
    int64_t stride = llabs(nest->loops[0].stride.of[OPERAND_DATA]);
    return stride > 0 ? stride : INT64_MAX;
}

// Narrow rows that lie end to end, like the pixels of an image, can be read as wide ones.
static int choose_fold(const Job *job) {
    const Plan *plan = &job->plan;
    int64_t width = plan->kept.loops[0].extent;
    if (width < 2 || plan->input->mask_count > 0 || plan->reduced.depth > 1 ||
        !is_dense(plan, &plan->kept) ||
        plan->reduced.loops[0].stride.of[OPERAND_DATA] != width * element_size(job))
        return 1;
    int fold = 1;
    while (2 * fold * width <= FOLDED_LANES && 2 * fold * PANEL_ROWS <= plan->reduced.size)
        fold *= 2;
    return fold;
}

static Shape choose_shape(const Job *job) {
    const Nest *kept = &job->plan.kept;
    const Nest *reduced = &job->plan.reduced;
    if (kept->size < FEW_OUTPUTS)
        return SHAPE_ALONG;
    if (reduced->size <= SHORT_ROW)
        return SHAPE_ACROSS;
    if (inner_stride(reduced) <= inner_stride(kept))
        return reduced->loops[0].extent * element_size(job) < 32 ? SHAPE_ACROSS : SHAPE_ALONG;
    return kept->loops[0].extent < FEW_OUTPUTS ? SHAPE_ALONG : SHAPE_ACROSS;
}

static int across_lanes(const Job *job, bool in_place) {
    int64_t rows = clamp(job->plan.reduced.size, 1, PANEL_ROWS);
    int64_t lanes = STRIP_LANES;
    if (!in_place)
        lanes = smaller(lanes, TILE_BYTES / 2 / (rows * element_size(job)));
    for (int i = 0; i < job->plan.input->mask_count; i++)
        if (job->plan.kept.loops[0].stride.of[OPERAND_MASK + i] != 0 || !in_place ||
            (job->needs & NEED_POSITION))
            lanes = smaller(lanes, SELECTION_BYTES / rows);
    return (int)(lanes / MAX_VECTOR_BYTES * MAX_VECTOR_BYTES);
}

static void cut_strips(Schedule *schedule, int64_t outputs, int64_t lanes) {
    schedule->lanes = (int)smaller(lanes, schedule->segment);
    schedule->strips_per_segment = divide_up(schedule->segment, schedule->lanes);
    schedule->strips = outputs / schedule->segment * schedule->strips_per_segment;
}

// Gives each thread several tasks: by parts where outputs are long, else by narrower strips.
static void share_out(Job *job, int64_t bytes) {
    Schedule *schedule = &job->schedule;
    int64_t outputs = job->plan.kept.size;
    int64_t length = job->plan.reduced.size;
    int64_t tasks = clamp(bytes / TASK_BYTES, 2, (int64_t)TASKS_PER_THREAD * schedule->threads);
    if (schedule->strips >= tasks) {
        schedule->strips_per_task = larger(1, schedule->strips / (4 * tasks));
        return;
    }
    int64_t grain =
        schedule->shape == SHAPE_ALONG ? MAX_RUN_LENGTH : (int64_t)MIN_PART_ROWS * schedule->fold;
    if (length >= 2 * grain &&
        schedule->strips * strip_bytes(schedule->lanes) <= MAX_SHARED_BYTES) {
        int64_t parts = divide_up(tasks, schedule->strips);
        schedule->part_length = round_up(divide_up(length, parts), grain);
        schedule->parts = divide_up(length, schedule->part_length);
    } else if (schedule->fold == 1 && schedule->strips < 2 * schedule->threads) {
        int64_t lanes = divide_up(outputs, 2 * (int64_t)schedule->threads);
        cut_strips(schedule, outputs, smaller(schedule->lanes, round_up(lanes, MAX_VECTOR_BYTES)));
    }
}

void schedule_job(Job *job) {
    const Plan *plan = &job->plan;
    Schedule *schedule = &job->schedule;
    int64_t outputs = plan->kept.size;
    int64_t length = plan->reduced.size;
    int64_t output_bytes = length * element_size(job) + 8; // a result is work too
    *schedule = (Schedule){SHAPE_ALONG,        .fold = 1,
                           .threads = 1,       .lanes = 1,
                           .segment = outputs, .strips_per_segment = 1,
                           .strips = 1,        .strips_per_task = 1,
                           .parts = 1,         .part_length = length};
    if (outputs > 1) {
        int64_t width = plan->kept.loops[0].extent;
        schedule->fold = choose_fold(job);
        schedule->shape = schedule->fold > 1 ? SHAPE_ACROSS : choose_shape(job);
        bool in_place = schedule->shape == SHAPE_ACROSS && is_dense(plan, &plan->kept) &&
                        (schedule->fold > 1 || width >= MAX_VECTOR_BYTES);
        if (in_place)
            schedule->segment = width;
        cut_strips(schedule, outputs,
                   schedule->shape == SHAPE_ACROSS
                       ? across_lanes(job, in_place)
                       : clamp(TASK_BYTES / output_bytes, 1, STRIP_LANES));
    }
    if (outputs * output_bytes >= PARALLEL_BYTES)
        schedule->threads = (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    if (schedule->threads > 1)
        share_out(job, outputs * output_bytes);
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
