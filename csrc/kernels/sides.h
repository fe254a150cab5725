// The two sides of some pairs of elements, widened to doubles, for exact sums of their products.
#pragma once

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
                  53 - __builtin_ctzll(any[0])};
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
