// Speculation. A pass assumes what held in the block before: that there is no NaN, that a plain sum
// will do, how large the values are. Its extrema then show whether that was so. If not, the pass is
// run again from the cache, so a misspeculation costs time but never changes a result.
#pragma once

#include "kernels/summary/pass.h"

INLINE Tracking cheapest_tracking(unsigned needs, DType dtype) {
    if (!(needs & (NEED_EXTREMA | NEED_NONZERO)) &&
        !(is_wide_integer(dtype) && (needs & NEED_SQUARES)))
        return TRACK_SPAN;
    // Narrow floats are often zero, and tracking them is cheap beside their sums.
    return is_float(dtype) && dtype_size(dtype) >= 4 ? TRACK_EXTREMA : TRACK_FULL;
}

INLINE Tracking speculate_tracking(const Strip *strip, const uint8_t *selection, DType dtype) {
    if (selection || strip->speculation.nonfinite)
        return TRACK_EXCLUDE;
    Tracking tracking = cheapest_tracking(strip->needs, dtype);
    return tracking == TRACK_EXTREMA && strip->speculation.zeros ? TRACK_FULL : tracking;
}

INLINE unsigned sum_mode(unsigned needs, bool split, DType dtype) {
    if (!(needs & (NEED_SUM | NEED_SQUARES)))
        return 0;
    if (speculative_power(dtype) == 2)
        split = split && (needs & NEED_SQUARES);
    else if (dtype_size(dtype) == 8)
        split = always_split(needs, dtype);
    else
        split = !always_plain(dtype, 1) && (split || (needs & NEED_ABSOLUTE));
    return SUM_VALUES | (split ? SUM_SPLIT : 0) | (needs & NEED_SQUARES ? SUM_SQUARES : 0) |
           (needs & NEED_ABSOLUTE ? SUM_ABSOLUTE : 0);
}

INLINE unsigned speculate_sums(const Strip *strip, DType dtype) {
    return sum_mode(strip->needs, strip->speculation.split, dtype);
}

// Whether the tracking mode could handle what it found. If not, corrects the speculation.
INLINE bool tracking_holds(Strip *strip, Extent extent, Tracking tracking, DType dtype) {
    if (!is_float(dtype) || tracking == TRACK_EXCLUDE)
        return true;
    if (any_set(nonfinite_lanes(extent.top, dtype))) {
        strip->speculation.nonfinite = true;
        return false;
    }
    if (tracking == TRACK_EXTREMA && (strip->needs & ~NEED_EXTREMA) &&
        any_set(lanes_equal(extent.bottom, NO_LANES, dtype_size(dtype)))) {
        strip->speculation.zeros = true;
        return false;
    }
    return true;
}

// Adds a run's counts to the strip, and speculates from them.
INLINE void fold_run_counts(Strip *strip, const Run *run, const Extrema *counts, Tracking tracking,
                            DType dtype) {
    int size = dtype_size(dtype);
    int64_t left_out = 0;
    strip->speculation.nonfinite = false;
    UNROLLED_FOR (int which = 0; which < EXCLUDED_KINDS; which++) {
        if (tracking != TRACK_EXCLUDE)
            break;
        int64_t count = lanes_total(excluded(counts, which, size), size);
        begin_exclusions(strip);
        set_integer_at(strip, COLUMN_MASKED + which, run->lane,
                       integer_at(strip, COLUMN_MASKED + which, run->lane) + count);
        strip->speculation.nonfinite |= which != EXCLUDED_MASKED && count > 0;
        left_out += count;
    }
    int64_t nonzero = tracking < TRACK_FULL ? run->length : lanes_total(counts->nonzero, size);
    strip->speculation.zeros = is_float(dtype) && nonzero + left_out < run->length;
    if (strip->needs & NEED_NONZERO)
        fold_count(strip, COLUMN_NONZERO, run->lane, splat(nonzero, 8), run->fresh);
}

// Whether a pair of modes can occur, and so must be compiled. Extrema come with both sums or none.
INLINE bool can_occur(Tracking tracking, unsigned sums, DType dtype) {
    if (tracking == TRACK_EXCLUDE || tracking == cheapest_tracking(NEED_SUM, dtype))
        return true;
    return (tracking == TRACK_FULL || tracking == cheapest_tracking(NEED_EXTREMA, dtype)) &&
           (!sums || (sums & SUM_SQUARES));
}

// Calls loop(tracking, sums, ..., dtype) with both modes as constants.
#define WITH_MODES(loop, tracking, sums, dtype, ...)                           \
    do {                                                                       \
        WITH_TRACKING(TRACK_SPAN, loop, tracking, sums, dtype, __VA_ARGS__)    \
        WITH_TRACKING(TRACK_EXTREMA, loop, tracking, sums, dtype, __VA_ARGS__) \
        WITH_TRACKING(TRACK_FULL, loop, tracking, sums, dtype, __VA_ARGS__)    \
        WITH_TRACKING(TRACK_EXCLUDE, loop, tracking, sums, dtype, __VA_ARGS__) \
        __builtin_unreachable();                                               \
    } while (0)
#define WITH_TRACKING(...)                                 \
    WITH_CASE(NEED_SUM, false, __VA_ARGS__)                \
    WITH_CASE(NEED_SUM, true, __VA_ARGS__)                 \
    WITH_CASE(NEED_SQUARES, false, __VA_ARGS__)            \
    WITH_CASE(NEED_SQUARES, true, __VA_ARGS__)             \
    WITH_CASE(NEED_SUM | NEED_ABSOLUTE, true, __VA_ARGS__) \
    WITH_CASE(0, false, __VA_ARGS__)
#define WITH_CASE(needs, split, TRACKING, loop, tracking, sums, dtype, ...)                      \
    if (can_occur(TRACKING, sum_mode(needs, split, dtype), dtype) && (tracking) == (TRACKING) && \
        (sums) == sum_mode(needs, split, dtype)) {                                               \
        loop(TRACKING, sum_mode(needs, split, dtype), __VA_ARGS__, dtype);                       \
        break;                                                                                   \
    }
