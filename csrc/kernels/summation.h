// The second pass over a block: sums of x and x^2 in doubles, each with a proven radius, which is
// 0 whenever no addition can have rounded.
//
// Let a sum have n terms of magnitude at most M, all multiples of some u. So is every rounded sum
// of them, and a multiple of u that is at most 2^53 u is a double.
//
// A *plain* sum just adds. Its partial sums reach at most n M.
//
// A *split* sum starts `high` at the pivot 4 n M. It stays within a factor 2 of that and above
// every term, so term - (new high - old high) is exactly what the addition lost (Dekker), at most
// 2^-52 of the pivot, and goes to `low`. Taking the pivot off again is exact (Sterbenz), and so is
// adding up the lanes' highs, which share its unit. Only `low` can round: it reaches 2^-50 n^2 M.
//
// Either way the sum is exact if that reach is at most 2^53 u. Otherwise each addition on a term's
// way to the total errs by at most 2^-53 of its result: 2^-53 * depth * reach in all.
#pragma once

#include <math.h>

#include "kernels/ball.h"
#include "kernels/scan.h"

// Independent sums in flight, to cover the latency of an addition.
enum { CHAINS = 4 };

enum {
    SUM_SPLIT = 1 << 0,
    SUM_SQUARES = 1 << 1,
    SUM_ABSOLUTE = 1 << 2,
};

// The terms of each lane's sum.
typedef struct {
    Reals peak;   // M
    Reals unit;   // at most u
    Bits unsafe;  // the magnitudes are outside the range where the proofs hold
    double count; // n
    double depth; // the most roundings on a term's way, its own square's included
} Span;

typedef struct {
    Reals high, low;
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

// A scan's top and bottom as elements, in memory for load_reals().
typedef struct {
    char top[CHAINS * VECTOR_BYTES], bottom[CHAINS * VECTOR_BYTES];
} SpanBits;

INLINE void store_span(SpanBits *bits, int offset, const Scan *scan, DType dtype) {
    store_bits(bits->top + offset, scan->top);
    store_bits(bits->bottom + offset,
               lanes_subtract(scan->bottom, highest_keys(dtype), dtype_size(dtype)));
}

INLINE Span load_span(const SpanBits *bits, int offset, int count, int depth, DType dtype) {
    Span span = {.unit = splat_real(1), .count = count, .depth = depth};
    if (!span_is_scanned(dtype)) {
        span.peak = splat_real((double)(1ULL << range_bits(dtype)));
        return span;
    }
    span.peak = load_reals(bits->top + offset, dtype);
    if (is_wide_integer(dtype)) {
        span.peak += 1;
        span.unsafe = too_wide(load_bits(bits->top + offset));
        return span;
    }
    // No float has a last bit below 2^-precision of itself.
    span.unit =
        load_reals(bits->bottom + offset, dtype) / (double)(1ULL << DTYPES[dtype].precision);
    if (dtype == DTYPE_FLOAT64) {
        // With peaks within 2^-300 and 2^300, nothing later overflows. An exact sum then has a
        // unit above 2^-410, and any other a radius that dwarfs what an underflow could lose.
        Bits tiny = (Bits)((span.peak > 0) & (span.peak < 0x1p-300));
        span.peak = choose_real(tiny, splat_real(0x1p-300), span.peak);
        span.unsafe = (Bits)(span.peak > 0x1p300);
    }
    return span;
}

INLINE Span squared_span(Span span) {
    span.peak *= span.peak;
    span.unit *= span.unit;
    return span;
}

INLINE Reals pivot_of(Span span) {
    return 4 * span.count * span.peak;
}

INLINE Bits may_round(Reals reach, Span span) {
    return (Bits)(reach > 0x1p53 * span.unit);
}

// The lanes for which a plain sum of x is not provably exact.
INLINE Bits needs_split(Span span, DType dtype) {
    if (dtype_size(dtype) == 8)
        return ALL_LANES;
    return always_plain(dtype, 1) ? NO_LANES : may_round(span.count * span.peak, span);
}

// Calls function(mode, ...) with the cheapest constant mode that serves the needs.
#define WITH_SUM_MODE(needs, split, function, ...)                          \
    ((needs) & NEED_ABSOLUTE                                                \
         ? function(SUM_SPLIT | SUM_ABSOLUTE, __VA_ARGS__)                  \
         : ((needs) & NEED_SQUARES                                          \
                ? ((split) ? function(SUM_SPLIT | SUM_SQUARES, __VA_ARGS__) \
                           : function(SUM_SQUARES, __VA_ARGS__))            \
                : ((split) ? function(SUM_SPLIT, __VA_ARGS__) : function(0, __VA_ARGS__))))

INLINE Chains start_chains(Span span, unsigned mode, DType dtype) {
    Chains chains = {0};
    if (mode & SUM_SPLIT)
        chains.values.high = pivot_of(span);
    if ((mode & SUM_SQUARES) && !always_plain(dtype, 2))
        chains.squares.high = pivot_of(squared_span(span));
    return chains;
}

INLINE void add_to_chains(Chains *chains, const char *source, unsigned mode, DType dtype) {
    Reals x = load_reals(source, dtype);
    if (mode & SUM_ABSOLUTE)
        x = absolute(x);
    Reals before = chains->values.high;
    chains->values.high += x;
    if (mode & SUM_SPLIT)
        chains->values.low += x - (chains->values.high - before);
    if (!(mode & SUM_SQUARES))
        return;
    before = chains->squares.high;
    chains->squares.high = multiply_add(x, x, before);
    if (always_plain(dtype, 2))
        return;
    Reals gained = before - chains->squares.high;
    bool square_is_double = dtype_size(dtype) < 4 || dtype == DTYPE_FLOAT32;
    chains->squares.low +=
        square_is_double ? multiply_add(x, x, gained) : product_residual(x, x, gained);
}

// Takes the pivots off, after which chains of the same span may be added up.
INLINE Chains end_chains(Chains chains, Span span, unsigned mode, DType dtype) {
    Chains start = start_chains(span, mode, dtype);
    chains.values.high -= start.values.high;
    chains.squares.high -= start.squares.high;
    return chains;
}

// A plain sum is only ever used where it is exact.
INLINE Ball enclose(Chain chain, Span span, bool split) {
    if (!split)
        return (Ball){.high = chain.high};
    Reals reach = 0x1p-50 * span.count * span.count * span.peak;
    Reals radius = keep_where(may_round(reach, span), 0x1p-53 * span.depth * reach);
    return (Ball){chain.high, chain.low, choose_real(span.unsafe, splat_real(INFINITY), radius)};
}

INLINE void fold_chains(Strip *strip, int lane, Chains chains, Span span, bool fresh, unsigned mode,
                        DType dtype) {
    if (strip->needs & NEED_SUM)
        fold_ball(strip, COLUMN_SUM, lane, enclose(chains.values, span, mode & SUM_SPLIT), fresh);
    if (mode & SUM_SQUARES)
        fold_ball(strip, COLUMN_SQUARES, lane,
                  enclose(chains.squares, squared_span(span), !always_plain(dtype, 2)), fresh);
}
