// Rough sums: float32 added in plain doubles, with no extrema and no pivot, and a bound on the
// error. They suffice for a variance or norm of 32 bits or fewer.
//
// A float32's square is a double, and no sum here overflows or underflows. Each addition on a
// term's way errs by at most 2^-53 of a partial sum. The magnitudes of n terms add up to Q for the
// squares, and to at most sqrt(n Q) for the values (Cauchy-Schwarz). So the error is 2^-53 * depth
// of that, to first order. The radii allow twice as much, which also covers Q's own error.
#pragma once

#include "kernels/summary/chunk.h"

enum {
    ROUGH_CHAINS = 4,
    ROUGH_LANES = ROUGH_CHAINS * REAL_LANES,
    ROUGH_BYTES = ROUGH_LANES * sizeof(float),
    MIN_ROUGH_ROWS = 4, // fewer elements are too often nearly equal
    ROUGH_BACKOFF = 16, // panels or runs to skip after rough sums have failed
};

typedef struct {
    Reals values, squares;
} RoughSums;

INLINE RoughSums add_roughly(RoughSums sums, Reals x) {
    return (RoughSums){sums.values + x, multiply_add(x, x, sums.squares)};
}

INLINE void add_rough_step(RoughSums *sums, const char *source) {
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++)
        sums[i] = add_roughly(sums[i], load_reals(source + i * VECTOR_BYTES / 2, DTYPE_FLOAT32));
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
// the variance cancels, and where elements have so few bits that results are often ties.
INLINE Bits need_exact_sums(RoughSums sums, SumSize length, unsigned needs) {
    Reals sum = needs & NEED_SUM ? sums.values : (Reals){0};
    Bits cancels = ~(Bits)(sum * sum <= (1 - 0x1p-15 * length.depth) * length.count * sums.squares);
    Bits is_coarse = (Bits)((U64)sums.squares << 44 == 0) & (Bits)(sums.squares > 0); // or infinite
    return cancels | is_coarse;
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

INLINE void fold_rough_sums(Strip *strip, int lane, RoughSums sums, SumSize length, bool fresh,
                            unsigned needs) {
    double share = 0x1p-52 * length.depth;
    fold_roughly(strip, COLUMN_SQUARES, lane, sums.squares, share * sums.squares, fresh);
    if (needs & NEED_SUM)
        fold_roughly(strip, COLUMN_SUM, lane, sums.values,
                     share * root_bound(length.count * sums.squares), fresh);
}

// Sums ROUGH_LANES of a panel's lanes, or returns false and leaves the strip as it was.
INLINE bool try_rough_sums(Strip *strip, const Chunk *chunk) {
    int rows = chunk->rows;
    PrefetchPattern pattern = chunk->pattern;
    RoughSums sums[ROUGH_CHAINS];
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++)
        sums[i] = (RoughSums){0};
    for (ptrdiff_t row = 0; row < rows; row++) {
        prefetch_for_row(&pattern, row, ROUGH_BYTES);
        add_rough_step(sums, chunk->panel->rows[row] + chunk->offset * sizeof(float));
    }
    SumSize length = {rows, rows};
    Bits unsuited = NO_LANES;
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++)
        unsuited |= need_exact_sums(sums[i], length, strip->needs);
    if (any_set(unsuited))
        return false;
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
        int lane = chunk->lane + i * REAL_LANES;
        fold_rough_sums(strip, lane, sums[i], length, chunk->fresh, strip->needs);
        if (chunk->fresh && !chunk->last) // a later panel may need a pivot
            store_column(strip, COLUMN_BOUND, lane, (Bits)bound_for(root_bound(sums[i].squares)));
    }
    return true;
}

// The same for a run. A term passes its chain's additions, 3 between chains and 3 between lanes.
INLINE bool try_rough_run(Strip *strip, const Run *run) {
    int bytes = run->length * (int)sizeof(float);
    RoughSums sums[ROUGH_CHAINS] = {0}, total = {0};
    char padded[ROUGH_BYTES];
    for (ptrdiff_t at = 0; at < bytes; at += ROUGH_BYTES) {
        prefetch_for_run(run->data, run->ahead, at);
        const char *source = run->data + at;
        add_rough_step(sums, at + ROUGH_BYTES <= bytes
                                 ? source
                                 : pad_tail(padded, ROUGH_BYTES, source, bytes - (int)at));
    }
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++)
        total = (RoughSums){total.values + sums[i].values, total.squares + sums[i].squares};
    total = (RoughSums){reals_total(total.values), reals_total(total.squares)};
    int depth = run->length / ROUGH_LANES + 7;
    if (any_set(need_exact_sums(total, (SumSize){run->length, depth}, strip->needs)))
        return false;
    fold_rough_sums(strip, run->lane, total, (SumSize){run->length, depth}, run->fresh,
                    strip->needs);
    return true;
}
