#include "vulkan/reduce.h"

#include "vulkan/job.h"

static Word features_for(unsigned needs) {
    return (needs & NEED_EXTREMA ? WANTS_EXTREMA : 0) | (needs & NEED_NONZERO ? WANTS_NONZERO : 0) |
           (needs & NEED_SUM ? WANTS_SUM : 0) | (needs & NEED_SQUARES ? WANTS_SQUARES : 0) |
           (needs & NEED_ABSOLUTE ? WANTS_MAGNITUDES : 0) |
           (needs & NEED_POSITION ? WANTS_POSITION : 0) |
           (needs & NEED_PRODUCT ? WANTS_PRODUCT : 0);
}

// As many as make the loads of neighbouring threads dense, if each then has a whole round.
static int64_t choose_lanes(const Job *job, const Box *whole) {
    int64_t lanes = smaller(job->device->limits.lanes, job->threads);
    int run = run_level(whole);
    if (run < 0)
        return 1;
    for (int level = 0; level < run; level++)
        lanes /= whole->nest.loops[level].extent;
    return power_of_two_within(smaller(lanes, whole->nest.loops[run].extent / ROUND_ELEMENTS));
}

static int64_t choose_box_elements(const Job *job) {
    const Input *input = &job->reduction->input;
    const Limits *limits = &job->device->limits;
    int staged_bytes = (input->resident ? 0 : dtype_size(input->dtype)) +
                       (input->mask_count > 0 && !input->masks[0].resident);
    return staged_bytes == 0 ? limits->batch_elements
                             : smaller(limits->batch_elements,
                                       power_of_two_within(limits->staging_bytes / staged_bytes));
}

// A strip has the outputs that one box reaches when it follows memory order. Then boxes are as
// dense as the layout allows, and every one of them has work for all the strip's records.
static int64_t choose_strip_outputs(const Job *job, const Box *whole) {
    int64_t most = smaller(job->threads / job->lanes,
                           larger(job->device->limits.staging_bytes / result_bytes(job), 1));
    int64_t elements = 1, outputs = 1;
    for (int level = 0; level < whole->nest.depth; level++) {
        int64_t steps = clamp(whole->nest.loops[level].extent, 1, job->box_elements / elements);
        if (is_kept(whole, level)) {
            steps = smaller(steps, most / outputs);
            outputs *= steps;
        }
        elements *= steps;
    }
    return outputs;
}

static void schedule(Job *job) {
    const Reduction *reduction = job->reduction;
    job->features = features_for(reduction_needs(reduction));
    job->record = record_shape(reduction->input.dtype, job->features);
    job->rounds_on_host = !(job->features & (WANTS_POSITION | WANTS_PRODUCT)) &&
                          (job->plan.kept.size == 1 || !can_round_on_device(reduction));
    // Merged records follow the first ones, and are at most half as many in all.
    int64_t records = RECORD_BYTES / (job->record.words * (int)sizeof(Word)) * 2 / 3;
    job->threads = smaller(job->device->limits.threads, power_of_two_within(records));
    job->box_elements = choose_box_elements(job);
    Box whole;
    cut_strip(&whole, &job->plan, 0, job->plan.kept.size);
    job->lanes = choose_lanes(job, &whole);
    job->strip_outputs = choose_strip_outputs(job, &whole);
}

// Leaves one record for each output in `area`.
static bool merge_parts(const Job *job, Area *area, Fault *fault) {
    int digits = job->features & WANTS_PRODUCT ? 0 : job->record.words - RECORD_TAIL;
    if (!begin_task(&job->device->queue, 0, 0, fault))
        return false;
    while (area->record_count > area->outputs) {
        Word parts = divide_up(area->record_count / area->outputs, MERGE_FAN_IN);
        Area target = {area->start + area->record_count * job->record.words, parts * area->outputs,
                       area->outputs, .lanes = 1};
        Merge merge = {*area, target, job->features, job->record.square_word, job->record.words};
        Dispatch work = {{SHADER_MERGE},
                         &merge,
                         sizeof merge,
                         .records = all_records(job),
                         .threads = target.record_count,
                         .pieces = COUNT_KINDS + 1 + digits};
        if (!dispatch(&job->device->queue, &work, fault))
            return false;
        *area = target;
    }
    return true;
}

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault) {
    Job job = {device, reduction};
    plan_reduction(&job.plan, reduction);
    if (job.plan.kept.size == 0)
        return true;
    schedule(&job);
    for (int up = 0; reduction->requantizer && !job.rounds_on_host && up < 2; up++)
        requantizer_staircase(reduction->requantizer, up, &job.staircases[up]);
    Box strip;
    for (int64_t first = 0; first < job.plan.kept.size; first += strip.outputs) {
        cut_strip(&strip, &job.plan, first, job.strip_outputs);
        Area area;
        if (!feed_strip(&job, &strip, &area, fault) || !merge_parts(&job, &area, fault) ||
            !collect_results(&job, area, first, fault))
            return false;
    }
    return finish_work(&device->queue, fault);
}
