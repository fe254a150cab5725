// Rough sums: floats of up to 32 bits in plain doubles, with no extrema and no pivot, and a bound
// on the error. They suffice for a variance or norm of 32 bits or fewer.
//
// A float32's square is a double, and no sum here overflows or underflows. Each addition on a
// term's way errs by at most 2^-53 of a partial sum. The magnitudes of n terms add up to Q for the
// squares, and to at most sqrt(n Q) for the values (Cauchy-Schwarz). So the error is 2^-53 * depth
// of that, to first order. The radii allow twice as much, which also covers Q's own error.
#pragma once

#include "kernels/summary/pass.h"

enum {
    ROUGH_CHAINS = 4,
    ROUGH_LANES = ROUGH_CHAINS * REAL_LANES,
    ROUGH_BACKOFF = 16, // panels or runs to skip after rough sums have failed
};

typedef struct {
    Reals values, squares;
} RoughSums;

INLINE RoughSums add_roughly(RoughSums sums, Reals x) {
    return (RoughSums){sums.values + x, multiply_add(x, x, sums.squares)};
}

INLINE bool rough_sums_suffice(const Strip *strip) {
    DType result = strip->reduction->outputs[0].dtype;
    return (strip->needs & ~NEED_SUM) == NEED_SQUARES && is_float(result) &&
           result != DTYPE_FLOAT64;
}

INLINE void back_off_rough_sums(Strip *strip) {
    strip->speculation.rough_backoff = ROUGH_BACKOFF;
    strip->speculation.misses++;
}

// The lanes that hold a NaN or an infinity, or that a radius would probably leave undecided: where
// the variance cancels, and where the squares have so few bits that results are often ties.
INLINE Bits need_exact_sums(const Strip *strip, RoughSums sums, SumSize length, bool has_squares) {
    if (!has_squares)
        return (Bits)(sums.values * 0 != 0);
    Reals sum = strip->needs & NEED_SUM ? sums.values : (Reals){0};
    Bits cancels = ~(Bits)(sum * sum <= (1 - 0x1p-15 * length.depth) * length.count * sums.squares);
    int leading_bits = 20 + DTYPES[strip->reduction->outputs[0].dtype].precision;
    Bits is_coarse = (Bits)((U64)sums.squares << leading_bits == 0) & (Bits)(sums.squares > 0);
    return cancels | is_coarse; // an infinity is coarse
}

// An upper bound on sqrt(x). Halving the bits follows the root's tangents at the powers of 4.
INLINE Reals root_bound(Reals x) {
    return keep_where((Bits)(x > 0), (Reals)(((U64)x >> 1) + (1023ULL << 51)));
}

// A cheaper fold_ball(), which bounds the one rounding of the low part and does not measure it.
INLINE void fold_roughly(Strip *strip, Column column, int lane, Reals x, Reals radius, bool fresh) {
    Ball sum = {x, .radius = radius};
    if (!fresh) {
        Ball before = load_ball(strip, column, lane);
        sum = two_sum(before.high, x);
        sum.low += before.low;
        sum.radius = multiply_add(absolute(sum.low), splat_real(0x1p-53), before.radius + radius);
    }
    fold_ball(strip, column, lane, sum, true);
}

// A sum without squares must be exact.
INLINE void fold_rough_sums(Strip *strip, int lane, RoughSums sums, SumSize length, bool fresh,
                            bool has_squares) {
    if (!has_squares) {
        fold_ball(strip, COLUMN_SUM, lane, (Ball){sums.values + 0}, fresh); // never -0
        return;
    }
    double share = 0x1p-52 * length.depth;
    fold_roughly(strip, COLUMN_SQUARES, lane, sums.squares, share * sums.squares, fresh);
    if (strip->needs & NEED_SUM)
        fold_roughly(strip, COLUMN_SUM, lane, sums.values,
                     share * root_bound(length.count * sums.squares), fresh);
}
