// A pass starts from guesses, taken from the block before: that there is no NaN, that a plain sum
// will do, how large the values are. Its scan then shows whether they held. If one did not, the
// pass is run again from the cache, so a guess can cost time but never a bit.
#pragma once

#include "kernels/summary/pass.h"

INLINE ScanMode cheapest_scan(unsigned needs, DType dtype) {
    if (!(needs & (NEED_EXTREMA | NEED_NONZERO)) &&
        !(is_wide_integer(dtype) && (needs & NEED_SQUARES)))
        return SCAN_SPAN;
    // Narrow floats are often zero, and their scan is cheap beside their sums.
    return is_float(dtype) && dtype_size(dtype) >= 4 ? SCAN_EXTREMA : SCAN_FULL;
}

INLINE ScanMode guess_scan(const Strip *strip, const uint8_t *selection, DType dtype) {
    if (selection || strip->guesses.nonfinite)
        return SCAN_SIFT;
    ScanMode scan = cheapest_scan(strip->needs, dtype);
    return scan == SCAN_EXTREMA && strip->guesses.zeros ? SCAN_FULL : scan;
}

INLINE unsigned sum_mode(unsigned needs, bool split, DType dtype) {
    if (!(needs & (NEED_SUM | NEED_SQUARES)))
        return 0;
    if (guessed_power(dtype) == 2)
        split = split && (needs & NEED_SQUARES);
    else if (dtype_size(dtype) == 8)
        split = always_split(needs, dtype);
    else
        split = !always_plain(dtype, 1) && (split || (needs & NEED_ABSOLUTE));
    return SUM_VALUES | (split ? SUM_SPLIT : 0) | (needs & NEED_SQUARES ? SUM_SQUARES : 0) |
           (needs & NEED_ABSOLUTE ? SUM_ABSOLUTE : 0);
}

INLINE unsigned guess_sums(const Strip *strip, DType dtype) {
    return sum_mode(strip->needs, strip->guesses.split, dtype);
}

// Whether the scan was careful enough for what it found. If not, corrects the guess.
INLINE bool scan_holds(Strip *strip, Extent extent, ScanMode scan, DType dtype) {
    if (!is_float(dtype) || scan == SCAN_SIFT)
        return true;
    if (any_set(nonfinite_lanes(extent.top, dtype))) {
        strip->guesses.nonfinite = true;
        return false;
    }
    if (scan == SCAN_EXTREMA && (strip->needs & ~NEED_EXTREMA) &&
        any_set(lanes_equal(extent.bottom, NO_LANES, dtype_size(dtype)))) {
        strip->guesses.zeros = true;
        return false;
    }
    return true;
}

// Whether a pair of modes can occur, and so must be compiled. Extrema come with both sums or none.
INLINE bool can_occur(ScanMode scan, unsigned sums, DType dtype) {
    if (scan == SCAN_SIFT || scan == cheapest_scan(NEED_SUM, dtype))
        return true;
    return (scan == SCAN_FULL || scan == cheapest_scan(NEED_EXTREMA, dtype)) &&
           (!sums || (sums & SUM_SQUARES));
}

// Calls loop(scan, sums, ..., dtype) with both modes as constants.
#define WITH_MODES(loop, scan, sums, dtype, ...)                      \
    do {                                                              \
        WITH_SCAN(SCAN_SPAN, loop, scan, sums, dtype, __VA_ARGS__)    \
        WITH_SCAN(SCAN_EXTREMA, loop, scan, sums, dtype, __VA_ARGS__) \
        WITH_SCAN(SCAN_FULL, loop, scan, sums, dtype, __VA_ARGS__)    \
        WITH_SCAN(SCAN_SIFT, loop, scan, sums, dtype, __VA_ARGS__)    \
        __builtin_unreachable();                                      \
    } while (0)
#define WITH_SCAN(...)                                     \
    WITH_CASE(NEED_SUM, false, __VA_ARGS__)                \
    WITH_CASE(NEED_SUM, true, __VA_ARGS__)                 \
    WITH_CASE(NEED_SQUARES, false, __VA_ARGS__)            \
    WITH_CASE(NEED_SQUARES, true, __VA_ARGS__)             \
    WITH_CASE(NEED_SUM | NEED_ABSOLUTE, true, __VA_ARGS__) \
    WITH_CASE(0, false, __VA_ARGS__)
#define WITH_CASE(needs, split, SCAN, loop, scan, sums, dtype, ...)                  \
    if (can_occur(SCAN, sum_mode(needs, split, dtype), dtype) && (scan) == (SCAN) && \
        (sums) == sum_mode(needs, split, dtype)) {                                   \
        loop(SCAN, sum_mode(needs, split, dtype), __VA_ARGS__, dtype);               \
        break;                                                                       \
    }
