#include "core/ops/totals.h"

#include "core/number/round.h"
#include "core/ops/state.h"

// One output's elements, less those that the reduction skips.
typedef struct {
    const Reduction *reduction;
    const Tally *tally;
    int64_t count;
    bool has_nan, has_posinf, has_neginf;
    Dyadic sum, squares;
} Sample;

static void take_sample(Sample *sample, const Reduction *reduction, const Tally *tally) {
    int64_t nans = reduction->skip == SKIP_NOTHING ? tally->nan_count : 0;
    int64_t posinfs = reduction->skip == SKIP_NONFINITE ? 0 : tally->posinf_count;
    int64_t neginfs = reduction->skip == SKIP_NONFINITE ? 0 : tally->neginf_count;
    sample->reduction = reduction;
    sample->tally = tally;
    sample->count = finite_count(tally) + nans + posinfs + neginfs;
    sample->has_nan = nans > 0;
    sample->has_posinf = posinfs > 0;
    sample->has_neginf = neginfs > 0;
}

bool sums_matter(const Reduction *reduction, const Tally *tally) {
    Sample sample;
    take_sample(&sample, reduction, tally);
    return (reduction_needs(reduction) & (NEED_SUM | NEED_SQUARES)) && sample.count > 0 &&
           sample.count == finite_count(tally);
}

static int64_t count_of(Statistic statistic, const Tally *tally) {
    switch (statistic) {
    case STAT_SIZE: return tally->size;
    case STAT_COUNT: return finite_count(tally);
    case STAT_NAN_COUNT: return tally->nan_count;
    case STAT_POSINF_COUNT: return tally->posinf_count;
    case STAT_NEGINF_COUNT: return tally->neginf_count;
    case STAT_ZERO_COUNT: return finite_count(tally) - tally->nonzero_count;
    default: return tally->size - finite_count(tally) + tally->nonzero_count;
    }
}

// The extremum of a sample that has elements and no NaN, in the output's type.
static Status extreme_element(const Sample *sample, const Output *output, uint64_t *bits) {
    DType dtype = sample->reduction->input.dtype;
    uint64_t least = sample->tally->least;
    uint64_t greatest = sample->tally->greatest;
    bool any_finite = finite_count(sample->tally) > 0;
    if (sample->has_neginf || !any_finite)
        least = infinity_bits(dtype, sample->has_neginf);
    if (sample->has_posinf || !any_finite)
        greatest = infinity_bits(dtype, !sample->has_posinf);
    if (output->statistic != STAT_ABSMAX)
        return convert_element(output->statistic == STAT_MIN ? least : greatest, dtype,
                               output->dtype, bits);
    least = magnitude_bits(least, dtype);
    greatest = magnitude_bits(greatest, dtype);
    return convert_element(least > greatest ? least : greatest, magnitude_dtype(dtype),
                           output->dtype, bits);
}

static Status extremum(const Sample *sample, const Output *output, uint64_t *bits) {
    DType dtype = output->dtype;
    Skip skip = sample->reduction->skip;
    if (sample->count == 0 && output->has_initial) {
        *bits = output->initial;
        return STATUS_OK;
    }
    if (sample->tally->size == 0 && skip != SKIP_NONFINITE)
        return STATUS_EMPTY_SLICE;
    bool nan_initial = output->has_initial && is_nan(output->initial, dtype);
    if (sample->count == 0 || sample->has_nan || (nan_initial && skip == SKIP_NOTHING)) {
        *bits = nan_bits(dtype);
        return STATUS_OK;
    }
    Status status = extreme_element(sample, output, bits);
    if (status == STATUS_OK && output->has_initial && !nan_initial &&
        sorts_below(output->initial, *bits, dtype) == (output->statistic == STAT_MIN))
        *bits = output->initial;
    return status;
}

// (n * squares - sum^2) / (n * (n - ddof)), or its root.
static uint64_t variance(const Sample *sample, bool root, DType dtype) {
    Dyadic count, left, right, spread;
    dyadic_set(&count, integer_term(sample->count));
    dyadic_multiply(&left, &count, &sample->squares);
    dyadic_multiply(&right, &sample->sum, &sample->sum);
    dyadic_subtract(&spread, &left, &right);

    Dyadic ddof, freedom, divisor;
    dyadic_set(&ddof, double_term(sample->reduction->ddof));
    dyadic_subtract(&freedom, &count, &ddof);
    if (freedom.negative || freedom.length == 0) { // NumPy's var divides by 0; its nanvar is NaN
        bool infinite = spread.length > 0 && sample->reduction->skip != SKIP_NAN;
        return infinite ? infinity_bits(dtype, false) : nan_bits(dtype);
    }
    dyadic_multiply(&divisor, &count, &freedom);
    return round_quotient(&spread, &divisor, root, dtype);
}

static uint64_t nonfinite_moment(const Sample *sample, Statistic statistic, DType dtype) {
    bool keeps_sign = statistic == STAT_SUM || statistic == STAT_MEAN;
    bool cancels = keeps_sign ? sample->has_posinf && sample->has_neginf
                              : statistic == STAT_VAR || statistic == STAT_STD;
    if (sample->has_nan || cancels)
        return nan_bits(dtype);
    return infinity_bits(dtype, keeps_sign && sample->has_neginf);
}

static Status moment(const Sample *sample, const Output *output, uint64_t *bits) {
    Statistic statistic = output->statistic;
    DType dtype = output->dtype;
    bool of_spread = statistic == STAT_VAR || statistic == STAT_STD;
    bool averages = of_spread || statistic == STAT_MEAN || statistic == STAT_RMS;
    bool root = statistic == STAT_STD || statistic == STAT_NORM || statistic == STAT_RMS;
    const Dyadic *total = statistic_needs(statistic) & NEED_SUM ? &sample->sum : &sample->squares;
    if (sample->count == 0) {
        *bits = averages ? nan_bits(dtype) : 0;
    } else if (sample->count > finite_count(sample->tally)) {
        *bits = nonfinite_moment(sample, statistic, dtype);
    } else if (of_spread) {
        *bits = variance(sample, root, dtype);
    } else if (averages || root) {
        Dyadic divisor;
        dyadic_set(&divisor, integer_term(averages ? sample->count : 1));
        *bits = round_quotient(total, &divisor, root, dtype);
    } else {
        return round_value(total, dtype, sample->reduction->wrap, bits);
    }
    return STATUS_OK;
}

static Status quantized_mean(const Sample *sample, int64_t index, uint64_t *bits) {
    const Requantizer *to = sample->reduction->requantizer;
    uint64_t sum;
    round_value(&sample->sum, DTYPE_INT64, true, &sum);
    double level = level_of(to, (double)(int64_t)sum, stretch_at(to, index).ties_go_up);
    *bits = level_element(saturate(level), to->dtype);
    return is_defined(level) ? STATUS_OK : STATUS_OVERFLOW;
}

static void add_to_state(const Reduction *reduction, const Tally *tally, const Sums *sums,
                         int64_t index) {
    StateShape shape = state_shape(reduction->input.dtype);
    State *state = state_at(reduction->outputs[0].data, &shape, index);
    state_add_tally(state, &shape, tally);
    if (sums_matter(reduction, tally))
        state_add_sums(state, &shape, sums);
}

Status write_results(const Reduction *reduction, const Tally *tally, const Sums *sums,
                     int64_t index) {
    if (keeps_states(reduction)) {
        add_to_state(reduction, tally, sums, index);
        return STATUS_OK;
    }
    Sample sample;
    take_sample(&sample, reduction, tally);
    if (sums_matter(reduction, tally)) {
        long_accumulator_read(&sums->values, &sample.sum);
        long_accumulator_read(&sums->squares, &sample.squares);
    }
    for (int i = 0; i < reduction->output_count; i++) {
        const Output *output = &reduction->outputs[i];
        unsigned needs = statistic_needs(output->statistic);
        uint64_t bits;
        Status status;
        if (output->statistic == STAT_QUANTIZED_MEAN)
            status = quantized_mean(&sample, index, &bits);
        else if (needs & (NEED_SUM | NEED_SQUARES))
            status = moment(&sample, output, &bits);
        else if (needs & NEED_EXTREMA)
            status = extremum(&sample, output, &bits);
        else
            status = convert_element(count_of(output->statistic, tally), DTYPE_INT64, output->dtype,
                                     &bits);
        if (status != STATUS_OK)
            return status;
        write_result(output, index, bits);
    }
    return STATUS_OK;
}
