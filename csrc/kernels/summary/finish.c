// The statistics of a strip, in vector code. This is only a fast path: core/ops/totals.c defines
// each of them, and takes every lane with no elements, a NaN, an infinity or an undecided result.
#include "kernels/results.h"

typedef struct {
    Bits size, finite;
    Bits special; // the finite elements alone do not give the result
} Counts;

INLINE Bits excluded_count(const Strip *strip, Column column, int lane) {
    return strip->has_exclusions ? load_column(strip, column, lane) : NO_LANES;
}

INLINE Counts load_counts(const Strip *strip, int lane) {
    Bits size = splat(strip->size, 8);
    if (!strip->has_exclusions)
        return (Counts){size, size, strip->size > 0 ? NO_LANES : ALL_LANES};
    size -= load_column(strip, COLUMN_MASKED, lane);
    Bits nans = load_column(strip, COLUMN_NAN, lane);
    Bits infinities =
        load_column(strip, COLUMN_POSINF, lane) + load_column(strip, COLUMN_NEGINF, lane);
    Bits finite = size - nans - infinities;
    Skip skip = strip->reduction->skip;
    Bits counted = skip == SKIP_NOTHING ? nans + infinities
                   : skip == SKIP_NAN   ? infinities
                                        : NO_LANES;
    return (Counts){size, finite, (Bits)((finite == 0) | (counted != 0))};
}

INLINE Bits count_of(Statistic statistic, const Strip *strip, int lane, Counts counts) {
    switch (statistic) {
    case STAT_SIZE: return counts.size;
    case STAT_COUNT: return counts.finite;
    case STAT_NAN_COUNT: return excluded_count(strip, COLUMN_NAN, lane);
    case STAT_POSINF_COUNT: return excluded_count(strip, COLUMN_POSINF, lane);
    case STAT_NEGINF_COUNT: return excluded_count(strip, COLUMN_NEGINF, lane);
    case STAT_ZERO_COUNT: return counts.finite - load_column(strip, COLUMN_NONZERO, lane);
    default: return counts.size - counts.finite + load_column(strip, COLUMN_NONZERO, lane);
    }
}

INLINE void finish_counts(Destination to, Statistic statistic) {
    const Strip strip = *to.strip; // a copy, which the stores cannot alias
    for (int lane = 0; lane < strip.lanes; lane += REAL_LANES)
        store_counts(&to, lane, count_of(statistic, &strip, lane, load_counts(&strip, lane)),
                     NO_LANES);
}

// Extrema as elements, of magnitude_dtype() for STAT_ABSMAX.
INLINE Bits extreme_elements(Statistic statistic, const Strip *strip, int lane, DType dtype) {
    int size = dtype_size(dtype);
    Bits least = load_bits(element_cell(strip, COLUMN_LEAST, lane, size));
    Bits greatest = load_bits(element_cell(strip, COLUMN_GREATEST, lane, size));
    if (statistic == STAT_MIN)
        return least;
    if (statistic == STAT_ABSMAX && is_float(dtype))
        return lanes_max(float_magnitudes(least, dtype), float_magnitudes(greatest, dtype), size);
    if (statistic == STAT_ABSMAX && is_signed_integer(dtype)) {
        Bits least_leads =
            lanes_greater(~least, greatest, size) | lanes_equal(~least, greatest, size);
        return blend(least_leads, lanes_subtract(NO_LANES, least, size), greatest);
    }
    return greatest;
}

// Widens elements in place, from the last to the first.
INLINE void widen_to_float64(const Destination *to, DType dtype) {
    int size = dtype_size(dtype);
    for (int lane = (to->strip->lanes - 1) / REAL_LANES * REAL_LANES; lane >= 0;
         lane -= REAL_LANES) {
        const char *source = to->results + lane * size;
        Bits pending =
            is_wide_integer(dtype) ? too_wide(wide_magnitudes(load_bits(source), dtype)) : NO_LANES;
        store_results(to, lane, (Bits)load_reals(source, dtype), pending);
    }
}

static void apply_initial(const Destination *to, const Output *output) {
    DType dtype = to->dtype;
    int size = dtype_size(dtype);
    Bits initial = sort_keys(splat_element(output->initial, dtype), dtype);
    for (int at = 0; at < to->strip->lanes * size; at += VECTOR_BYTES) {
        Bits keys = sort_keys(load_bits(to->results + at), dtype);
        keys = output->statistic == STAT_MIN ? lanes_min(keys, initial, size)
                                             : lanes_max(keys, initial, size);
        store_bits(to->results + at, sort_keys(keys, dtype));
    }
}

static void finish_extrema(const Destination *to, const Output *output) {
    const Strip *strip = to->strip;
    DType dtype = strip->reduction->input.dtype;
    DType natural = output->statistic == STAT_ABSMAX ? magnitude_dtype(dtype) : dtype;
    int size = dtype_size(dtype);
    bool unusual = (to->dtype != natural && to->dtype != DTYPE_FLOAT64) ||
                   (output->has_initial && is_nan(output->initial, to->dtype));
    bool may_be_special = unusual || strip->has_exclusions || strip->size == 0;
    for (int lane = 0; may_be_special && lane < strip->lanes; lane += REAL_LANES)
        mark_pending(to, lane, unusual ? ALL_LANES : load_counts(strip, lane).special);
    for (int lane = 0; lane < strip->lanes; lane += VECTOR_BYTES / size)
        store_bits(to->results + lane * size,
                   extreme_elements(output->statistic, strip, lane, dtype));
    if (natural == DTYPE_FLOAT32 && to->dtype == DTYPE_FLOAT64) // the commonest, as constants
        widen_to_float64(&(Destination){to->strip, DTYPE_FLOAT64, to->results}, DTYPE_FLOAT32);
    else if (to->dtype != natural && !unusual)
        widen_to_float64(to, natural);
    if (output->has_initial)
        apply_initial(to, output);
}

// The lanes whose extrema are equal. That proves a variance of 0 where the sums are too inexact.
INLINE Bits constant_lanes(const Strip *strip, int lane) {
    if (!(strip->needs & NEED_EXTREMA) || dtype_size(strip->reduction->input.dtype) != 8)
        return NO_LANES;
    return lanes_equal(load_column(strip, COLUMN_LEAST, lane),
                       load_column(strip, COLUMN_GREATEST, lane), 8);
}

// (n * squares - sum^2) / (n * (n - ddof))
INLINE Ball variance(const Strip *strip, int lane, Reals count, Bits *pending) {
    Ball degrees = two_sum(count, splat_real(-strip->reduction->ddof));
    *pending |= (Bits)((degrees.high <= 0) | (degrees.low != 0));
    Ball spread =
        ball_subtract(ball_scale(ball_normalize(load_ball(strip, COLUMN_SQUARES, lane)), count),
                      ball_square(ball_normalize(load_ball(strip, COLUMN_SUM, lane))));
    Bits varies = ~constant_lanes(strip, lane);
    spread = ball_normalize((Ball){keep_where(varies, spread.high), keep_where(varies, spread.low),
                                   keep_where(varies, spread.radius)});
    Ball divisor = two_product(count, degrees.high);
    if (any_set((Bits)(divisor.low != 0)))
        return ball_divide(ball_divide(spread, count), degrees.high);
    return ball_divide(spread, divisor.high);
}

INLINE Ball moment(Statistic statistic, const Strip *strip, int lane, Reals count, Bits *pending) {
    switch (statistic) {
    case STAT_MEAN: return ball_divide(ball_normalize(load_ball(strip, COLUMN_SUM, lane)), count);
    case STAT_VAR: return variance(strip, lane, count, pending);
    case STAT_STD: return ball_root(ball_normalize(variance(strip, lane, count, pending)));
    case STAT_NORM: return ball_root(ball_normalize(load_ball(strip, COLUMN_SQUARES, lane)));
    case STAT_RMS:
        return ball_root(
            ball_normalize(ball_divide(load_ball(strip, COLUMN_SQUARES, lane), count)));
    case STAT_SUMSQ: return load_ball(strip, COLUMN_SQUARES, lane);
    default: return load_ball(strip, COLUMN_SUM, lane);
    }
}

// The statistic in plain doubles, which nearly always decides a result type narrower than that. A
// rounding errs by at most 2^-53 of its result, and the radii allow 2^-50 for the few on the way.
INLINE Ball estimate(Statistic statistic, const Strip *strip, int lane, double count, double ddof) {
    bool spread = statistic == STAT_VAR || statistic == STAT_STD;
    Ball total = load_ball(
        strip, statistic_needs(statistic) & NEED_SQUARES ? COLUMN_SQUARES : COLUMN_SUM, lane);
    Ball x = {total.high + total.low, .radius = total.radius};
    x.radius += keep_where(statistic == STAT_SUM ? (Bits)((total.low != 0) | (total.radius != 0))
                                                 : ALL_LANES,
                           0x1p-50 * absolute(x.high));
    if (spread) { // sum^2 / n is at most the sum of squares, so that radius covers its roundings
        Ball sum = load_ball(strip, COLUMN_SUM, lane);
        Reals centre = sum.high + sum.low;
        x.high -= centre * centre * (1 / count);
        x.radius += x.radius + sum.radius * (2 * absolute(centre) + sum.radius) * (1 / count);
    }
    if (spread || statistic == STAT_MEAN || statistic == STAT_RMS) {
        double scale = 1 / (spread ? count - ddof : count);
        x = (Ball){x.high * scale, .radius = x.radius * scale};
    }
    if (statistic == STAT_STD || statistic == STAT_NORM || statistic == STAT_RMS) {
        Reals root = square_root(x.high);
        x = (Ball){root, .radius = x.radius / root};
    }
    return x;
}

INLINE void finish_moments_as(Destination to, Statistic statistic) {
    const Strip strip = *to.strip; // a copy, which the stores cannot alias

    double ddof = strip.reduction->ddof;
    bool try_estimate = is_float(to.dtype) && to.dtype != DTYPE_FLOAT64 && !strip.has_exclusions &&
                        strip.size > 0 && (double)strip.size > ddof;
    for (int lane = 0; lane < strip.lanes; lane += REAL_LANES) {
        if (try_estimate && statistic == STAT_SUM &&
            store_plain(&to, lane, load_ball(&strip, COLUMN_SUM, lane)))
            continue;
        if (try_estimate &&
            store_estimate(&to, lane, estimate(statistic, &strip, lane, (double)strip.size, ddof)))
            continue;
        Counts counts = load_counts(&strip, lane);
        Bits pending = counts.special;
        Ball result = moment(statistic, &strip, lane, reals_from_integers(counts.finite), &pending);
        store_rounded(&to, lane, result, pending);
    }
}

// A moment of Stats, where all the elements count. The columns of the exclusions are then free, and
// keep the variance for its root, which comes next.
INLINE void finish_field(Destination to, Statistic statistic) {
    Strip strip = *to.strip; // a copy, which the stores cannot alias
    Reals count = splat_real((double)strip.size);
    for (int lane = 0; lane < strip.lanes; lane += REAL_LANES) {
        prefetch(to.results + 8LL * (strip.lanes + lane)); // for the next strip
        Bits pending = NO_LANES;
        Ball x = statistic == STAT_STD ? ball_root(load_ball(&strip, COLUMN_MASKED, lane))
                                       : moment(statistic, &strip, lane, count, &pending);
        if (statistic == STAT_VAR)
            fold_ball(&strip, COLUMN_MASKED, lane, ball_normalize(x), true);
        store_normalized(&to, lane, statistic == STAT_SUM ? ball_normalize(x) : x, pending);
    }
}

// The commonest result types get loops of their own.
INLINE void finish_moments(Destination to, Statistic statistic) {
    const Strip *strip = to.strip;
    bool is_field =
        strip->reduction->output_count == MAX_OUTPUTS && !strip->has_exclusions && strip->size > 0;
    for (Statistic each = STAT_SUM; is_field && each <= STAT_RMS; each++)
        is_field = strip->reduction->outputs[each].dtype == DTYPE_FLOAT64;
    if (is_field)
        finish_field((Destination){to.strip, DTYPE_FLOAT64, to.results}, statistic);
    else if (to.dtype == DTYPE_FLOAT32 && statistic != STAT_RMS)
        finish_moments_as((Destination){to.strip, DTYPE_FLOAT32, to.results}, statistic);
    else
        finish_moments_as(to, statistic);
}

void PER_ISA(finish_summary)(Strip *strip, const Output *output, char *results) {
    Destination to = {strip, output->dtype, results};
    switch (output->statistic) {
    case STAT_MIN:
    case STAT_MAX:
    case STAT_ABSMAX: finish_extrema(&to, output); break;
    case STAT_SUM:
    case STAT_NORM1: finish_moments(to, STAT_SUM); break;
    case STAT_MEAN: finish_moments(to, STAT_MEAN); break;
    case STAT_VAR: finish_moments(to, STAT_VAR); break;
    case STAT_STD: finish_moments(to, STAT_STD); break;
    case STAT_NORM: finish_moments(to, STAT_NORM); break;
    case STAT_RMS: finish_moments(to, STAT_RMS); break;
    case STAT_SUMSQ: finish_moments(to, STAT_SUMSQ); break;
    case STAT_QUANTIZED_MEAN: PER_ISA(finish_quantized_mean)(strip, results); break;
    default:
        if (to.dtype == DTYPE_INT64)
            finish_counts((Destination){strip, DTYPE_INT64, results}, output->statistic);
        else
            finish_counts(to, output->statistic);
    }
}
