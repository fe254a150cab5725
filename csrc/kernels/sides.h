// The two sides of some pairs of elements, widened to doubles, for exact sums of their products.
#pragma once

#include "core/base/counters.h"
#include "kernels/extraction.h"

// One side of the pairs. Only for 64-bit integers are the doubles not the elements themselves.
typedef struct {
    const double *values;
    const char *integers; // or NULL
    bool is_signed;
    const char *ahead; // where the next tile is likely to lie
    ptrdiff_t size;
} Side;

INLINE Side side_of(const double *values, const char *data, DType dtype, int length) {
    ptrdiff_t size = dtype_size(dtype);
    return (Side){values, is_wide_integer(dtype) ? data : NULL, is_signed_integer(dtype),
                  data + length * size, size};
}

INLINE bool is_rounded(Side side, double value) {
    return side.integers && fabs(value) >= 0x1p53;
}

INLINE Term term_at(Side side, ptrdiff_t i) {
    if (!is_rounded(side, side.values[i]))
        return double_term(side.values[i]);
    uint64_t bits = load_element(side.integers + 8 * i, 8);
    return side.is_signed ? integer_term((int64_t)bits) : (Term){bits};
}

// The bits that some doubles use.
typedef struct {
    double peak;   // a power of two above them all
    double least;  // one at most the least that is not 0
    int precision; // of the longest significand
    bool is_finite;
} Span;

// Only the high half of a lane is compared, since the exponent is there.
INLINE Span span_of(const Reals *values, int vectors) {
    Bits greatest = NO_LANES, least = ALL_LANES, any = splat(1ULL << 52, 8);
    for (int i = 0; i < vectors; i++) {
        Bits size = (Bits)absolute(values[i]);
        greatest = unsigned_max(greatest, size, 4);
        least = unsigned_min(least, size - 1, 4);
        any |= size;
    }
    FOR_EACH_DISTANCE (distance, 8) {
        greatest = unsigned_max(greatest, exchange(greatest, distance), 4);
        least = unsigned_min(least, exchange(least, distance), 4);
        any |= exchange(any, distance);
    }
    long long exponent = (long long)overflow_bits(DTYPE_FLOAT64);
    return (Span){2 * ((Reals)(greatest & exponent))[0], ((Reals)(least & exponent))[0],
                  53 - __builtin_ctzll(any[0]), (greatest[0] & exponent) != exponent};
}

// Whether add_products() takes the values.
INLINE bool is_tame(Side side, Span span) {
    return span.peak <= 0x1p300 && span.least >= 0x1p-300 && !is_rounded(side, span.peak / 2);
}

static inline void add_one_by_one(LongAccumulator *sum, Side a, Side b, int first, int end) {
    for (int i = first; i < end; i++) {
        Term x = term_at(a, i), y = term_at(b, i);
        long_accumulator_add_wide(sum, (unsigned __int128)x.magnitude * y.magnitude,
                                  x.exponent + y.exponent, x.negative != y.negative);
    }
}

// Whether products are doubles, and are multiples of 2^-122 of their peak. Two levels of extraction
// then leave remainders of 2^-80 of it, and a double holds any sum of EXACT_BLOCK of those.
INLINE bool is_narrow(Span span) {
    return span.precision <= 26 && span.peak * (1 << span.precision) <= span.least * 0x1p62;
}

// The first level of an extraction, for a product that is a double whether it is fused or not.
INLINE Reals extract_product(Extractor *extractor, Reals a, Reals b) {
    Reals before = extractor->chains[0];
    extractor->chains[0] = multiply_add(a, b, before);
    return multiply_add(a, b, before - extractor->chains[0]);
}

// Sum k is of side k / 2 times side (k + 1) / 2. Those from `first` to before `end` are wanted.
typedef struct {
    LongAccumulator *of[3];
    int first, end;
} PairSums;

INLINE void add_in_one_round(PairSums sums, const Side sides[2], int first, int end,
                             const double peaks[3]) {
    Extractor upper[3], lower[3];
    Reals rests[3] = {0};
    UNROLLED_FOR (int k = sums.first; k < sums.end; k++) {
        upper[k] = start_extraction(1, peaks[k]);
        lower[k] = start_extraction(1, 0x1p-40 * peaks[k]);
    }
    for (int i = first; i < end; i += REAL_LANES) {
        Reals x[2];
        UNROLLED_FOR (int k = 0; k < 2; k++) {
            x[k] = (Reals)load_bits(sides[k].values + i);
            __builtin_prefetch(sides[k].ahead + i * sides[k].size, 0, 2);
        }
        UNROLLED_FOR (int k = sums.first; k < sums.end; k++)
            rests[k] += extract(&lower[k], extract_product(&upper[k], x[k / 2], x[(k + 1) / 2]));
    }
    UNROLLED_FOR (int k = sums.first; k < sums.end; k++) {
        end_extraction(&(Total){sums.of[k]}, &upper[k]);
        end_extraction(&(Total){sums.of[k]}, &lower[k]);
        long_accumulator_add(sums.of[k], double_term(reals_total(rests[k])[0]));
    }
}

// Adds up to EXACT_BLOCK pairs. Returns false, and adds nothing, if one is not finite.
INLINE bool add_block(PairSums sums, const Side sides[2], int first, int end, Reals *work) {
    const Reals *values[] = {(const Reals *)(sides[0].values + first),
                             (const Reals *)(sides[1].values + first)};
    int vectors = (int)divide_up(end - first, REAL_LANES);
    Span a = span_of(values[0], vectors), b = span_of(values[1], vectors);
    double peaks[] = {a.peak * a.peak, a.peak * b.peak, b.peak * b.peak};
    if (!a.is_finite || !b.is_finite)
        return false;
    if (!is_tame(sides[0], a) || !is_tame(sides[1], b)) {
        count_event(COUNTER_SCALAR_BLOCKS, 1);
        for (int k = sums.first; k < sums.end; k++)
            add_one_by_one(sums.of[k], sides[k / 2], sides[(k + 1) / 2], first, end);
    } else if (is_narrow(a) && is_narrow(b)) {
        add_in_one_round(sums, sides, first, end, peaks);
    } else {
        Total total = {.ahead = {sides[0].ahead + first * sides[0].size,
                                 sides[1].ahead + first * sides[1].size}};
        for (int k = sums.first; k < sums.end; k++) {
            total.sum = sums.of[k];
            add_products(&total, values[k / 2], values[(k + 1) / 2], vectors, peaks[k], work);
        }
    }
    return true;
}
