// Runs a reduction, strip by strip.
#include "gpu/job.h"
#include "gpu/operations.h"

enum { MERGE_FAN_IN = 32 }; // parts that a thread of merge.comp reads

static Word features_for(unsigned needs) {
    return (needs & NEED_EXTREMA ? WANTS_EXTREMA : 0) | (needs & NEED_NONZERO ? WANTS_NONZERO : 0) |
           (needs & NEED_SUM ? WANTS_SUM : 0) | (needs & NEED_SQUARES ? WANTS_SQUARES : 0) |
           (needs & NEED_ABSOLUTE ? WANTS_MAGNITUDES : 0) |
           (needs & NEED_POSITION ? WANTS_POSITION : 0) |
           (needs & NEED_PRODUCT ? WANTS_PRODUCT : 0);
}

static void schedule(Job *job) {
    const Reduction *reduction = job->reduction;
    job->features = features_for(reduction_needs(reduction));
    job->record = record_shape(reduction->input.dtype, job->features);
    job->rounds_on_host =
        is_summary(job) && (job->plan.kept.size == 1 || !can_round_on_device(reduction));
    job->max_rounds = dtype_size(reduction->input.dtype) == 8 ? MAX_ROUNDS / 2 : MAX_ROUNDS;
    int record_bytes = job->record.words * (int)sizeof(Word);
    const Limits *limits = &job->device->limits;
    if (is_summary(job))
        job->slots = record_slots(limits, &job->record);
    // Merged records follow the first ones, and are at most half as many in all.
    size_strips(job, RECORD_BYTES / record_bytes * 2 / 3,
                limits->staging_bytes / result_bytes(job));
}

// Threads that share the parts of an output. They pay only when outputs are few.
static Word merge_lanes(const Job *job, Area area) {
    int64_t spare = job->device->limits.threads / job->record.words / area.outputs;
    int64_t most = job->features & WANTS_PRODUCT ? 1 : smaller(spare, GROUP_THREADS);
    return power_of_two_within(smaller(area.parts / 2, most));
}

// Leaves one record for each output in `area`, or adds it to the accumulator's from `first` on.
static bool merge_parts(const Job *job, Area *area, int64_t first, Fault *fault) {
    const Resident *accumulator = job->reduction->accumulator;
    int digits = job->features & WANTS_PRODUCT ? 0 : job->record.words - RECORD_TAIL;
    if (!begin_task(job->device, 0, 0, fault))
        return false;
    for (bool done = area->parts == 1 && !accumulator; !done; done = area->parts == 1) {
        Word lanes = merge_lanes(job, *area);
        Word parts = divide_up(area->parts, (int64_t)lanes * MERGE_FAN_IN);
        bool deposits = accumulator && parts == 1;
        Area target = {deposits ? first * job->record.words : area->start + area_words(job, *area),
                       area->outputs, parts};
        Merge merge = {*area, target,  job->features, job->record.square_word, job->record.words,
                       lanes, deposits};
        Dispatch work = {plain_variant(SHADER_MERGE),
                         &merge,
                         sizeof merge,
                         deposits ? block_at(accumulator, 0) : (Region){0},
                         .records = all_records(job),
                         .groups = {groups_for((int64_t)target.outputs * parts * lanes),
                                    PIECE_HEAD + 1 + digits}};
        if (!dispatch(job->device, &work, fault))
            return false;
        count_passes(job, target, 2);
        *area = target;
    }
    return true;
}

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault) {
    Job job = {device, &reduction->input, reduction};
    plan_reduction(&job.plan, reduction);
    if (job.plan.kept.size == 0)
        return true;
    schedule(&job);
    for (int up = 0; reduction->requantizer && !job.rounds_on_host && up < 2; up++)
        requantizer_thresholds(reduction->requantizer, up, &job.threshold_tables[up]);
    Box strip;
    for (int64_t first = 0; first < job.plan.kept.size; first += strip.outputs) {
        cut_strip(&strip, &job.plan, first, job.strip_outputs);
        Launch launch = plan_launch(&job, &strip);
        Area area = launch.area;
        if (!begin_task(device, 0, 0, fault))
            return false;
        count_passes(&job, area, 2); // cleared, and read in the end
        clear_region(device, area_region(&job, area));
        if (!feed_strip(&job, &strip, launch, fault) || !merge_parts(&job, &area, first, fault) ||
            !(reduction->accumulator || collect_results(&job, area, first, fault)))
            return false;
    }
    return (reduction->accumulator ? leave_running : finish_work)(device, fault);
}

static RecordShape accumulator_shape(DType dtype) {
    return record_shape(dtype, features_for(statistic_needs(STAT_STATE)));
}

int accumulator_bytes(DType dtype) {
    return accumulator_shape(dtype).words * (int)sizeof(Word);
}

bool read_accumulator(void *states, DType dtype, const void *accumulator, int64_t count,
                      int64_t visited) {
    RecordShape shape = accumulator_shape(dtype);
    Reduction reduction = {{dtype},
                           .skip = SKIP_NONFINITE,
                           .output_count = 1,
                           .outputs[0] = {STAT_STATE, .data = states}};
    for (int64_t i = 0; i < count; i++) {
        Record record = {(const Word *)accumulator + i * shape.words, 1};
        if (read_count(record, COUNT_VISITED) != visited)
            return false;
        count_event(COUNTER_SHADER_SPILLS, read_count(record, COUNT_SPILLED));
        Tally tally;
        Sums sums;
        read_totals(record, &shape, &tally, &sums);
        write_results(&reduction, &tally, &sums, i);
    }
    return true;
}
