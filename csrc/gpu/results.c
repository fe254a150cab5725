// Turns merged records into results. shaders/finish.comp does that for many outputs, so that only
// results cross to the host. A lone record is cheaper to copy than that shader is to run.
#include <math.h>

#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "gpu/job.h"

// A result costs the device about as much as reading this many elements.
enum { RESULT_COST = 256 };

_Static_assert(MAX_RECIPES == MAX_OUTPUTS, "each output has a recipe");
_Static_assert(TABLE_THRESHOLDS == TOP_INTERVAL, "the shaders read a ThresholdTable");

static const Recipe RECIPES[] = {
    [STAT_SIZE] = {.quantity = QUANTITY_COUNT + COUNT_SELECTED},
    [STAT_COUNT] = {.quantity = QUANTITY_FINITE_COUNT},
    [STAT_NAN_COUNT] = {.quantity = QUANTITY_COUNT + COUNT_NAN},
    [STAT_POSINF_COUNT] = {.quantity = QUANTITY_COUNT + COUNT_POSINF},
    [STAT_NEGINF_COUNT] = {.quantity = QUANTITY_COUNT + COUNT_NEGINF},
    [STAT_ZERO_COUNT] = {.quantity = QUANTITY_ZERO_COUNT},
    [STAT_MIN] = {.quantity = QUANTITY_LEAST},
    [STAT_MAX] = {.quantity = QUANTITY_GREATEST},
    [STAT_ABSMAX] = {.quantity = QUANTITY_LARGEST},
    [STAT_SUM] = {.quantity = QUANTITY_SUM},
    [STAT_MEAN] = {.quantity = QUANTITY_SUM, .averages = true},
    [STAT_VAR] = {.quantity = QUANTITY_SPREAD, .averages = true},
    [STAT_STD] = {.quantity = QUANTITY_SPREAD, .averages = true, .takes_root = true},
    [STAT_NORM] = {.quantity = QUANTITY_SQUARES, .takes_root = true},
    [STAT_RMS] = {.quantity = QUANTITY_SQUARES, .averages = true, .takes_root = true},
    [STAT_NONZERO_COUNT] = {.quantity = QUANTITY_COUNT + COUNT_NONZERO},
    [STAT_SUMSQ] = {.quantity = QUANTITY_SQUARES},
    [STAT_NORM1] = {.quantity = QUANTITY_SUM},
    [STAT_ARGMIN] = {.quantity = QUANTITY_POSITION},
    [STAT_ARGMAX] = {.quantity = QUANTITY_POSITION},
    [STAT_PROD] = {.quantity = QUANTITY_PRODUCT},
    [STAT_QUANTIZED_MEAN] = {.quantity = QUANTITY_LEVEL},
};

static double scaled_ddof(const Reduction *reduction) {
    return reduction->ddof * (1 << DDOF_FRACTION_BITS);
}

bool can_round_on_device(const Reduction *reduction) {
    return !keeps_states(reduction) && scaled_ddof(reduction) == trunc(scaled_ddof(reduction));
}

// Shaders write whole words.
static int result_pitch(const Output *output) {
    return (int)larger(dtype_size(output->dtype), sizeof(Word));
}

int64_t result_bytes(const Job *job) {
    if (job->rounds_on_host)
        return job->record.words * (int64_t)sizeof(Word);
    int64_t bytes = 0;
    for (int i = 0; i < job->reduction->output_count; i++)
        bytes += result_pitch(&job->reduction->outputs[i]);
    return bytes;
}

bool fail_as_cut_short(Fault *fault) {
    return fail(fault, "the driver did not run the whole shader; update the driver, or use "
                       "device=\"cpu\"");
}

static bool confirm(const Delivery *delivery, bool complete, int64_t spilled, Fault *fault) {
    const Job *job = delivery->context;
    if (!complete)
        return fail_as_cut_short(fault);
    count_event(COUNTER_SHADER_ELEMENTS, delivery->count * job->plan.reduced.size);
    count_event(COUNTER_SHADER_SPILLS, spilled);
    count_event(COUNTER_BYTES_FROM_DEVICE, delivery->count * result_bytes(job));
    return true;
}

static bool receive_results(const Delivery *delivery, Fault *fault) {
    const Job *job = delivery->context;
    const Word *flags = (const Word *)delivery->data;
    if (!confirm(delivery, !flags[FLAG_INCOMPLETE], flags[FLAG_SPILLED], fault))
        return false;
    if (flags[FLAG_EMPTY_SLICE] || flags[FLAG_OVERFLOW])
        return stop(fault, flags[FLAG_EMPTY_SLICE] ? STATUS_EMPTY_SLICE : STATUS_OVERFLOW);
    const char *results = (const char *)(flags + FLAG_COUNT);
    for (int i = 0; i < job->reduction->output_count; i++) {
        const Output *output = &job->reduction->outputs[i];
        int pitch = result_pitch(output);
        scatter_results(&job->plan, delivery->first, delivery->count,
                        results + pitch - dtype_size(output->dtype), pitch, output);
        results += delivery->count * pitch;
    }
    count_event(COUNTER_SHADER_RESULTS, delivery->count);
    return true;
}

static bool receive_records(const Delivery *delivery, Fault *fault) {
    const Job *job = delivery->context;
    bool complete = true;
    int64_t spilled = 0;
    Status status = STATUS_OK;
    for (int64_t i = 0; i < delivery->count && complete && status == STATUS_OK; i++) {
        Record record = {(const Word *)delivery->data + i, delivery->count};
        complete = read_count(record, COUNT_VISITED) == job->plan.reduced.size;
        spilled += read_count(record, COUNT_SPILLED);
        if (complete) {
            Tally tally;
            Sums sums;
            read_totals(record, &job->record, &tally, &sums);
            status =
                write_results(job->reduction, &tally, &sums,
                              locate_output(&job->plan, delivery->first + i).of[OPERAND_OUTPUT]);
        }
    }
    return confirm(delivery, complete, spilled, fault) &&
           (status == STATUS_OK || stop(fault, status));
}

static Slicing slicing_from(const Requantizer *to, int64_t first) {
    if (!to || to->arithmetic != ARITHMETIC_TFLITE_OPTIMIZED)
        return (Slicing){0};
    return (Slicing){first % to->channels, to->channels, to->short_slice, to->short_channels};
}

static bool round_on_device(const Job *job, Area area, int64_t first, Region results,
                            Fault *fault) {
    const Reduction *reduction = job->reduction;
    Finish finish = {.area = area,
                     .type = element_type(reduction->input.dtype),
                     .visited = job->plan.reduced.size,
                     .ddof = (int64_t)scaled_ddof(reduction),
                     .square_word = job->record.square_word,
                     .record_words = job->record.words,
                     .skips_nan = reduction->skip != SKIP_NOTHING,
                     .skips_infinity = reduction->skip == SKIP_NONFINITE,
                     .wraps = reduction->wrap,
                     .slicing = slicing_from(reduction->requantizer, first)};
    Word word = FLAG_COUNT;
    for (int i = 0; i < reduction->output_count; i++) {
        const Output *output = &reduction->outputs[i];
        Recipe *recipe = &finish.recipes[i];
        *recipe = RECIPES[output->statistic];
        recipe->type = element_type(output->dtype);
        recipe->has_initial = output->has_initial;
        recipe->initial = output->initial << (64 - recipe->type.bits);
        recipe->first_word = word;
        word += area.outputs * result_pitch(output) / sizeof(Word);
    }
    memset(results.data, 0, FLAG_COUNT * sizeof(Word));
    Dispatch work = {plain_variant(SHADER_FINISH),
                     &finish,
                     sizeof finish,
                     .data = results,
                     .records = all_records(job),
                     .groups = {groups_for(area.outputs), reduction->output_count}};
    if (reduction->requantizer)
        work.mask = stage_copy(job->device, job->threshold_tables, sizeof job->threshold_tables);
    return dispatch(job->device, &work, fault);
}

bool collect_results(const Job *job, Area area, int64_t first, Fault *fault) {
    Device *device = job->device;
    int64_t outputs = area.outputs;
    int64_t bytes = FLAG_COUNT * (int64_t)sizeof(Word) + outputs * result_bytes(job);
    if (!begin_task(device, bytes, outputs * job->reduction->output_count * RESULT_COST, fault))
        return false;
    Region staged = stage(device, bytes);
    expect(device, (Delivery){job->rounds_on_host ? receive_records : receive_results, job,
                              staged.data, first, outputs});
    if (!job->rounds_on_host)
        return round_on_device(job, area, first, staged, fault);
    copy_region(device, staged, area_region(job, area));
    return true;
}
