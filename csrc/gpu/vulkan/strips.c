// Chooses how a job is shared among threads. No choice here can change a result.
#include "gpu/vulkan/job.h"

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
    const Input *input = job->input;
    const Limits *limits = &job->device->limits;
    int staged_bytes = (input->resident ? 0 : dtype_size(input->dtype)) +
                       (input->mask_count > 0 && !input->masks[0].resident);
    return staged_bytes == 0 ? limits->batch_elements
                             : smaller(limits->batch_elements,
                                       power_of_two_within(limits->staging_bytes / staged_bytes));
}

// A strip has the outputs that one box reaches when it follows memory order. Then boxes are as
// dense as the layout allows, and every one of them has work for all the strip's records.
static int64_t choose_strip_outputs(const Job *job, const Box *whole, int64_t most) {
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

void size_strips(Job *job, int64_t most_threads, int64_t most_outputs) {
    job->threads = smaller(job->device->limits.threads, power_of_two_within(most_threads));
    job->box_elements = choose_box_elements(job);
    Box whole;
    cut_strip(&whole, &job->plan, 0, job->plan.kept.size);
    job->lanes = choose_lanes(job, &whole);
    job->strip_outputs =
        choose_strip_outputs(job, &whole, clamp(most_outputs, 1, job->threads / job->lanes));
}
