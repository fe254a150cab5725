// Rounds a vector of balls into a result type. Rounding never reverses an order, so when both
// ends of a ball round to the same value, that is what the true value rounds to. Any other lane
// is marked as pending, for exact arithmetic to decide.
#pragma once

#include <math.h>

#include "kernels/ball.h"
#include "kernels/elements.h"

// Where vectors of results go.
typedef struct {
    Strip *strip;
    DType dtype;
    char *results;
} Destination;

// Marks lanes as undecided. That is rare, so the column is cleared only at the first mark.
INLINE void mark_pending(const Destination *to, int lane, Bits pending) {
    if (__builtin_expect(!any_set(pending), true))
        return;
    Strip *strip = to->strip;
    pending &= first_bytes(8 * (int)smaller(strip->lanes - lane, REAL_LANES));
    if (!any_set(pending))
        return;
    if (!strip->any_pending)
        memset(cell(strip, COLUMN_PENDING, 0), 0, strip->pitch);
    strip->any_pending = true;
    store_column(strip, COLUMN_PENDING, lane, pending | load_column(strip, COLUMN_PENDING, lane));
}

INLINE void store_results(const Destination *to, int lane, Bits bits, Bits pending) {
    int size = dtype_size(to->dtype);
    store_narrowed(to->results + (ptrdiff_t)lane * size, bits, size);
    mark_pending(to, lane, pending);
}

// Rounds finite doubles to a float type, as bits in 64-bit lanes. Overflow ends at overflow_bits().
INLINE Bits round_reals(Reals x, DType dtype) {
    if (dtype == DTYPE_FLOAT64)
        return (Bits)x;
    if (dtype == DTYPE_FLOAT32)
        return (Bits) __builtin_convertvector((Words) __builtin_convertvector(x, Singles), U64);
    // Adding a power of two whose last bit is worth the result's rounds away the bits below it.
    int fraction = fraction_bits(dtype);
    Bits first_binade = splat(1023 + unit_exponent(dtype) + fraction, 8);
    Bits binade = lanes_max((Bits)((U64)absolute(x) >> 52), first_binade, 8);
    U64 pivot = (U64)(binade + (52 - fraction)) << 52;
    U64 significand = (U64)(absolute(x) + (Reals)pivot) - pivot;
    Bits magnitude = (Bits)(((U64)(binade - first_binade) << fraction) + significand);
    return lanes_min(magnitude, splat(overflow_bits(dtype), 8), 8) |
           (lanes_negative((Bits)x, 8) & splat(sign_bit(dtype), 8));
}

// The lanes that overflowed a type with no infinity, and so must become the canonical NaN.
INLINE Bits became_nan(Bits bits, DType dtype) {
    if (has_infinity(dtype))
        return NO_LANES;
    return lanes_equal(bits & (long long)magnitude_mask(dtype), splat(nan_bits(dtype), 8), 8);
}

INLINE void store_integers(const Destination *to, int lane, Ball x, Bits pending) {
    double highest = (double)smaller((int64_t)(largest_integer(to->dtype) & INT64_MAX),
                                     1LL << SMALL_INTEGER_BITS);
    double lowest = is_signed_integer(to->dtype) ? -highest : 0;
    Bits decided =
        (Bits)((x.radius == 0) & (x.low == 0) & (x.high >= lowest) & (x.high <= highest));
    store_results(to, lane, integers_from_reals(x.high), pending | ~decided);
}

// Rounds and stores a ball that is normalized, or for float64 nearly so. Each margin exceeds the
// ball by more than its ends' own rounding.
INLINE void store_normalized(const Destination *to, int lane, Ball x, Bits pending) {
    if (!is_float(to->dtype)) {
        store_integers(to, lane, x, pending);
        return;
    }
    Reals lower, upper;
    if (to->dtype == DTYPE_FLOAT64) {
        Reals margin = keep_where((Bits)(x.radius != 0), 2 * x.radius + 0x1p-51 * absolute(x.low));
        lower = x.high + (x.low - margin);
        upper = x.high + (x.low + margin);
    } else {
        Bits inexact = (Bits)((x.radius != 0) | (x.low != 0));
        Reals margin = keep_where(inexact, 2 * x.radius + 0x1p-51 * absolute(x.high));
        lower = x.high - margin;
        upper = x.high + margin;
    }
    Bits bits = round_reals(lower, to->dtype);
    Bits decided = lanes_equal(bits, round_reals(upper, to->dtype), 8) & (Bits)(x.radius < 0x1p800);
    store_results(to, lane, bits, pending | ~decided | became_nan(bits, to->dtype));
}

INLINE void store_rounded(const Destination *to, int lane, Ball x, Bits pending) {
    store_normalized(to, lane, ball_normalize(x), pending);
}

// The fast path to a float type narrower than float64, for a ball with no low part and a radius of
// 0 or at least 2^-51 of its centre. Returns false if any lane is undecided; store them all again.
INLINE bool store_estimate(const Destination *to, int lane, Ball x) {
    Reals lower = x.high - 2 * x.radius, upper = x.high + 2 * x.radius;
    Bits undecided = (Bits)(x.radius - x.radius); // NOLINT(misc-redundant-expression): NaN or 0
    char *target = to->results + (ptrdiff_t)lane * dtype_size(to->dtype);
    if (to->dtype == DTYPE_FLOAT32) { // the same as below, without widening the lanes again
        Words bits = (Words) __builtin_convertvector(lower, Singles);
        undecided |= (Bits)reals_from_int32(bits ^ (Words) __builtin_convertvector(upper, Singles));
        memcpy(target, &bits, sizeof bits);
    } else {
        Bits bits = round_reals(lower, to->dtype);
        undecided |= (bits ^ round_reals(upper, to->dtype)) | became_nan(bits, to->dtype);
        store_narrowed(target, bits, dtype_size(to->dtype));
    }
    return !any_set(undecided);
}

// The fast path to float32 for exact doubles, such as plain sums. Returns false for anything else.
INLINE bool store_plain(const Destination *to, int lane, Ball x) {
    if (to->dtype != DTYPE_FLOAT32 || any_set((Bits)x.low | (Bits)x.radius))
        return false;
    Singles rounded = __builtin_convertvector(x.high, Singles);
    memcpy(to->results + lane * sizeof(float), &rounded, sizeof rounded);
    return true;
}

INLINE void store_counts(const Destination *to, int lane, Bits counts, Bits pending) {
    if (to->dtype == DTYPE_INT64)
        store_results(to, lane, counts, pending);
    else
        store_rounded(to, lane, (Ball){.high = reals_from_integers(counts)}, pending);
}
