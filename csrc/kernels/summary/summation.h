// Sums of x and x^2 over a block, in doubles, each with a proven radius, which is 0 whenever no
// addition can have rounded.
//
// Let a sum have n terms of magnitude at most M, all multiples of a power of two u. So is every
// rounded sum of them, and a multiple of u that is at most 2^53 u is a double.
//
// A *plain* sum just adds. It is used only where n M <= 2^53 u, and so is exact.
//
// A *split* sum is a compensated sum. It takes a power of two for M, and starts `high` at the pivot
// 4 n M. That stays within n M of it and above every term, so term - (new high - old high) is
// exactly what the addition lost (Dekker), at most 2^-53 * 5 n M, and goes to `low`. Taking the
// pivot off again is exact (Sterbenz), and so is adding up the lanes' highs, which are multiples of
// half its unit. Only `low` can round, and it reaches at most 2^-53 * 5 n^2 M. If that is at most
// 2^53 u the sum is exact. If not, each addition on a term's way errs by at most 2^-53 of its
// result: 2^-53 * depth * reach in all.
#pragma once

#include <math.h>

#include "kernels/summary/extrema.h"
#include "kernels/summary/tails.h"

enum {
    SUM_VALUES = 1 << 0,
    SUM_SPLIT = 1 << 1, // split the sum that is not always plain; see speculative_power()
    SUM_SQUARES = 1 << 2,
    SUM_ABSOLUTE = 1 << 3,
};

// The range of magnitudes among the terms of each lane's sum.
typedef struct {
    Reals peak;  // M
    Reals unit;  // at most u
    Bits unsafe; // the magnitudes are outside the range where the proofs hold
} Span;

typedef struct {
    double count; // n
    double depth; // the most roundings on a term's way, its own square's included
} SumSize;

typedef struct {
    Reals high, low; // a running sum: one dependency chain of additions
} Chain;

typedef struct {
    Chain values, squares;
} Chains;

// The bits from a type's least unit up to its largest magnitude.
INLINE int range_bits(DType dtype) {
    if (!is_float(dtype))
        return 8 * dtype_size(dtype);
    return (1 << exponent_bits(dtype)) + fraction_bits(dtype) - 1 - has_infinity(dtype);
}

// Whether the type alone makes a block's plain sum of this power of x exact.
INLINE bool always_plain(DType dtype, int power) {
    return power * range_bits(dtype) + __builtin_ctz(MAX_RUN_LENGTH) <= 53;
}

// The power of x whose plain sum is usually exact, but not always. Lower powers are always plain,
// and higher ones split.
INLINE int speculative_power(DType dtype) {
    return dtype == DTYPE_E5M2 ? 2 : 1;
}

INLINE bool always_split(unsigned needs, DType dtype) {
    return dtype == DTYPE_FLOAT64 || (is_wide_integer(dtype) && (needs & NEED_SQUARES));
}

// Whether the span is measured. Integers of up to 32 bits are bounded well enough by their type.
INLINE bool span_is_tracked(DType dtype) {
    return is_float(dtype) || is_wide_integer(dtype);
}

// The greatest power of two up to a magnitude, or 0 for a denormal.
INLINE Reals binade_of(Reals x) {
    return (Reals)((Bits)x & (long long)overflow_bits(DTYPE_FLOAT64));
}

// The span of the extent's lanes from `first` on.
INLINE Span span_of(Extent extent, int first, DType dtype) {
    Span span = {.unit = splat_real(1)};
    if (!span_is_tracked(dtype)) {
        span.peak = splat_real((double)(1ULL << range_bits(dtype)));
        return span;
    }
    Bits top = extent.top;
    span.peak = load_reals((const char *)&top + first * dtype_size(dtype), dtype);
    if (is_wide_integer(dtype)) {
        span.peak += 1;
        span.unsafe = too_wide(top);
        return span;
    }
    // The last bit of the bottom's binade. With only zeros this is infinite, or else enormous, and
    // may_round() is rightly false.
    Reals bottom = load_reals((const char *)&extent.bottom + first * dtype_size(dtype), dtype);
    span.unit = binade_of(bottom) / (double)(1ULL << fraction_bits(dtype));
    if (dtype == DTYPE_FLOAT64) {
        // With peaks within 2^-300 and 2^300, and bounds only from those, nothing later overflows.
        // An exact sum then has a unit above 2^-410, and any other a radius that dwarfs what an
        // underflow could lose.
        Bits tiny = (Bits)((span.peak > 0) & (span.peak < 0x1p-300));
        span.peak = blend_reals(tiny, splat_real(0x1p-300), span.peak);
        span.unsafe = (Bits)(span.peak > 0x1p300);
    }
    return span;
}

// The M of a split sum: a power of two, 2 to 4 times the peak, so it may suit the next block too.
INLINE Reals bound_for(Reals peak) {
    return 4 * binade_of(peak);
}

INLINE Bits may_round(Reals reach, Reals unit) {
    return (Bits)(reach > 0x1p53 * unit);
}

// Whether a plain sum of `count` such powers may round in some lane. Adding k to the exponent field
// of the bottom gives at most 2^(k + precision) units, denormal or not.
INLINE bool needs_split(Extent extent, int count, unsigned needs, DType dtype) {
    int size = dtype_size(dtype), power = speculative_power(dtype);
    if (!(needs & (power == 2 ? NEED_SQUARES : NEED_SUM)) || always_plain(dtype, power))
        return false;
    if (size == 8)
        return always_split(needs, dtype);
    int count_bits = 31 - __builtin_clz(2 * larger(count, 1) - 1);
    uint64_t headroom = (uint64_t)((53 - count_bits) / power - DTYPES[dtype].precision)
                        << fraction_bits(dtype);
    return any_set(lanes_greater(lanes_subtract(extent.top, extent.bottom, size),
                                 splat(headroom, size), size));
}

// Without squares, the two halves of 64-bit integers are summed apart, and both sums are plain.
INLINE bool sums_halves(unsigned mode, DType dtype) {
    return is_wide_integer(dtype) && !(mode & SUM_SQUARES);
}

INLINE bool splits_values(unsigned mode, DType dtype) {
    return (mode & SUM_SPLIT) && !always_plain(dtype, 1) && !sums_halves(mode, dtype);
}

INLINE bool splits_squares(unsigned mode, DType dtype) {
    return (mode & SUM_SQUARES) && !always_plain(dtype, 2) &&
           (speculative_power(dtype) < 2 || (mode & SUM_SPLIT));
}

INLINE bool has_pivot(unsigned mode, DType dtype) {
    return splits_values(mode, dtype) || splits_squares(mode, dtype);
}

INLINE Chains start_chains(Reals bound, double count, unsigned mode, DType dtype) {
    Chains chains = {0};
    if (splits_values(mode, dtype))
        chains.values.high = 4 * count * bound;
    if (splits_squares(mode, dtype))
        chains.squares.high = 4 * count * bound * bound;
    return chains;
}

// a + b on the FMA unit. Some processors have separate adders, and this keeps both kinds busy.
INLINE Reals add_on_fma_unit(Reals a, Reals b) {
    return multiply_add(a, splat_real(1), b);
}

INLINE void add_halves(Chain *chain, Bits integers, unsigned mode, DType dtype) {
    bool is_signed = is_signed_integer(dtype);
    if (is_signed && (mode & SUM_ABSOLUTE)) {
        integers = lanes_subtract(wide_magnitudes(integers, dtype), lanes_negative(integers, 8), 8);
        is_signed = false;
    }
    Bits upper = is_signed ? integers >> 32 : (Bits)((U64)integers >> 32);
    chain->high = multiply_add(reals_from_integers(upper), splat_real(0x1p32), chain->high);
    chain->low += reals_from_integers(integers & UINT32_MAX);
}

INLINE void add_to_chains(Chains *chains, Reals x, unsigned mode, DType dtype) {
    if (mode & SUM_ABSOLUTE)
        x = absolute(x);
    Reals before = chains->values.high;
    if (splits_values(mode, dtype)) {
        chains->values.high += x;
        chains->values.low =
            add_on_fma_unit(x - (chains->values.high - before), chains->values.low);
    } else {
        chains->values.high = add_on_fma_unit(x, before);
    }
    if (!(mode & SUM_SQUARES))
        return;
    before = chains->squares.high;
    chains->squares.high = multiply_add(x, x, before);
    if (!splits_squares(mode, dtype))
        return;
    Reals gained = before - chains->squares.high;
    bool square_is_double = dtype_size(dtype) < 4 || dtype == DTYPE_FLOAT32;
    chains->squares.low +=
        square_is_double ? multiply_add(x, x, gained) : product_residual(x, x, gained);
}

// Takes the pivots off, after which chains with the same bound may be added up.
INLINE Chains end_chains(Chains chains, Reals bound, double count, unsigned mode, DType dtype) {
    Chains start = start_chains(bound, count, mode, dtype);
    chains.values.high -= start.values.high;
    chains.squares.high -= start.squares.high;
    return chains;
}

INLINE Ball enclose_split(Chain chain, Reals bound, Reals unit, Bits unsafe, SumSize length) {
    Reals reach = 5 * 0x1p-53 * length.count * length.count * bound;
    Reals radius = keep_where(may_round(reach, unit), 0x1p-53 * length.depth * reach);
    return (Ball){chain.high, chain.low, blend_reals(unsafe, splat_real(INFINITY), radius)};
}

// Ended chains, which were started from `bound`, as balls.
INLINE Enclosure enclose(Chains chains, Reals bound, Span span, SumSize length, unsigned mode,
                         DType dtype) {
    Enclosure sums = {{chains.values.high, chains.values.low}};
    if (splits_values(mode, dtype))
        sums.values = enclose_split(chains.values, bound, span.unit, span.unsafe, length);
    if (splits_squares(mode, dtype))
        sums.squares = enclose_split(chains.squares, bound * bound, span.unit * span.unit,
                                     span.unsafe, length);
    else if (mode & SUM_SQUARES)
        sums.squares.high = chains.squares.high;
    return sums;
}
