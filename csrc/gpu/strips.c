// Chooses how a job is shared among threads. No choice here can change a result.
#include "gpu/job.h"

// A record is cleared, written and read. It should stand for so many times its bytes of input.
enum { INPUT_PER_RECORD = 32 };

// The threads that an output needs, if none in its workgroup is to be idle.
static int64_t threads_per_output(const Job *job) {
    return merges_in_groups(job) ? job->device->limits.group_threads / job->slots : 1;
}

// As many as make the loads of neighbouring threads dense, if each then has a whole round, or else
// a step and nothing better to do.
static int64_t choose_lanes(const Job *job, const Box *whole) {
    const Limits *limits = &job->device->limits;
    int64_t lanes = smaller(limits->lanes, limits->threads);
    int run = run_level(whole);
    if (run < 0)
        return 1;
    for (int level = 0; level < run; level++)
        lanes /= whole->nest.loops[level].extent;
    int64_t steps = whole->nest.loops[run].extent / STEP_ELEMENTS;
    return power_of_two_within(
        smaller(lanes, clamp(threads_per_output(job), steps / ROUND_STEPS, steps)));
}

static int64_t choose_box_elements(const Job *job) {
    const Input *input = job->input;
    const Limits *limits = &job->device->limits;
    int staged_bytes = (input->resident ? 0 : dtype_size(input->dtype)) +
                       (input->mask_count > 0 && !input->masks[0].resident);
    int64_t elements = divide_up(limits->batch_elements, element_cost(job));
    return staged_bytes == 0
               ? elements
               : smaller(elements, power_of_two_within(limits->staging_bytes / staged_bytes));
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

static int64_t most_group_outputs(const Job *job) {
    return job->device->limits.group_threads / larger(job->lanes, threads_per_output(job));
}

void size_strips(Job *job, int64_t most_records, int64_t most_outputs) {
    job->most_records = most_records;
    job->box_elements = choose_box_elements(job);
    Box whole;
    cut_strip(&whole, &job->plan, 0, job->plan.kept.size);
    job->lanes = choose_lanes(job, &whole);
    most_outputs = smaller(most_outputs, job->device->limits.threads);
    most_outputs = smaller(most_outputs, most_records / (merges_in_groups(job) ? 1 : job->lanes));
    job->strip_outputs = choose_strip_outputs(
        job, &whole, clamp(most_outputs, 1, MAX_GROUPS * most_group_outputs(job)));
}

static int64_t run_length(const Box *box) {
    int run = run_level(box);
    return run < 0 ? 1 : box->nest.loops[run].extent;
}

int64_t tiles_per_run(const Job *job, const Box *box) {
    return divide_up(run_length(box), job->lanes * ROUND_ELEMENTS);
}

int64_t count_tiles(const Job *job, const Box *box) {
    return box->nest.size / box->outputs / run_length(box) * tiles_per_run(job, box);
}

static int64_t choose_teams(const Job *job, const Box *strip) {
    if (strip->nest.size == 0)
        return 1;
    Box box;
    cut_box(&box, strip, &(Input){0}, 0, job->box_elements);
    int64_t most = job->device->limits.threads;
    int64_t threads = clamp(most / strip->outputs, threads_per_output(job), most);
    return clamp(threads / job->lanes, 1, count_tiles(job, &box));
}

static int64_t worthwhile_parts(const Job *job) {
    int64_t record_bytes = job->record.words * (int64_t)sizeof(Word);
    int64_t bytes = job->plan.reduced.size * dtype_size(job->input->dtype);
    return larger(bytes / (INPUT_PER_RECORD * record_bytes), 1);
}

// A workgroup takes as few outputs as keep its threads busy and its loads dense, since it writes a
// record for each. Where those would be too many, its loads are half as wide, and teams fewer.
Launch plan_launch(const Job *job, const Box *strip) {
    const Limits *limits = &job->device->limits;
    int64_t teams = choose_teams(job, strip), group_teams = limits->group_threads / job->lanes;
    int64_t outputs = larger(group_teams / power_of_two_within(teams), limits->lanes / job->lanes);
    outputs = smaller(clamp(outputs, 1, most_group_outputs(job)),
                      power_of_two_within(2 * strip->outputs - 1));
    int64_t most_parts = job->most_records / strip->outputs;
    if (merges_in_groups(job) && outputs > 1 &&
        teams * outputs > worthwhile_parts(job) * group_teams) {
        outputs /= 2;
        most_parts = smaller(most_parts, worthwhile_parts(job));
    }
    teams = smaller(teams, merges_in_groups(job) ? most_parts * group_teams / outputs
                                                 : most_parts / job->lanes);
    int64_t parts =
        merges_in_groups(job) ? divide_up(teams * outputs, group_teams) : teams * job->lanes;
    return (Launch){{0, strip->outputs, parts}, teams, outputs};
}
