#include "kernels/round_balls.h"

#include "kernels/results.h"

typedef struct {
    Bits bits, decided;
} Rounded;

// Of the two doubles around a normalized centre, the one whose last bit is 1, unless the centre is
// a double itself. That rounds to any type of up to 51 bits as the centre does.
INLINE Reals round_to_odd(Ball x) {
    Bits inexact = (Bits)(x.low != 0), high = (Bits)x.high;
    Bits rounded_away = lanes_negative(high ^ (Bits)x.low, 8) & inexact;
    return (Reals)((high + rounded_away) | (inexact & 1));
}

// A margin exceeds the radius by more than the rounding of the radius (kernels/ball.h) and that of
// the two ends.
INLINE Rounded round_to_float(Ball x, DType dtype) {
    bool is_double = dtype == DTYPE_FLOAT64;
    Reals base = is_double ? x.high : (Reals){0}, rest = is_double ? x.low : round_to_odd(x);
    if (!any_set((Bits)x.radius))
        return (Rounded){round_reals(is_double ? base : rest, dtype), are_finite(x.high)};
    Reals margin = keep_where((Bits)(x.radius != 0), 1.125 * x.radius + 0x1p-50 * absolute(rest));
    Bits lower = round_reals(base + (rest - margin), dtype);
    Bits upper = round_reals(base + (rest + margin), dtype);
    return (Rounded){lower, lanes_equal(lower, upper, 8) & are_finite(x.high + margin * 0x1p100)};
}

// An integer below 2^115, modulo 2^64.
INLINE Bits low_word(Reals x) {
    x -= (x + 0x1.8p116) - 0x1.8p116;
    Reals upper_half = x + 0x1.8p84;
    return lanes_add((Bits)((U64)upper_half << 32),
                     integers_from_reals(x - (upper_half - 0x1.8p84)), 8);
}

// The high part cannot tell whether the last 2^12 values at an end of a 64-bit range are passed.
INLINE Rounded round_to_integer(Ball x, DType dtype, bool wrap) {
    bool is_wide = dtype_size(dtype) == 8;
    double highest = wrap ? 0x1p114 : (double)(largest_integer(dtype) - (is_wide ? 0xfff : 0));
    double lowest = wrap || is_signed_integer(dtype) ? -highest - 1 : 0;
    Bits bits = dtype == DTYPE_BOOL ? (Bits)(x.high != 0) & 1
                                    : lanes_add(low_word(x.high), low_word(x.low), 8);
    return (Rounded){bits, (Bits)((x.radius == 0) & (x.high >= lowest) & (x.high <= highest))};
}

INLINE Bits special_results(Reals x, DType dtype) {
    Bits infinities = blend(lanes_negative((Bits)x, 8), splat(infinity_bits(dtype, true), 8),
                            splat(infinity_bits(dtype, false), 8));
    return blend((Bits)(absolute(x) == INFINITY), infinities, splat(nan_bits(dtype), 8));
}

INLINE Rounded round_ball(Ball x, DType dtype, bool wrap) {
    if (!is_float(dtype))
        return round_to_integer(ball_normalize(x), dtype, wrap);
    Rounded rounded = round_to_float(ball_normalize(x), dtype);
    rounded.bits = blend(became_nan(rounded.bits, dtype), splat(nan_bits(dtype), 8), rounded.bits);
    Bits special = ~are_finite(x.high);
    if (!any_set(special))
        return rounded;
    return (Rounded){blend(special, special_results(x.high, dtype), rounded.bits),
                     rounded.decided | special};
}

// The fast paths, for the usual types, return a mask of the lanes that round_ball() must take. This
// one decides what is far from a tie, or is one exact double.
INLINE Bits store_narrow_float(Ball x, char *target, DType dtype) {
    Reals centre = x.high + x.low;
    Reals share = keep_where(((Bits)x.low | (Bits)x.radius) != 0, splat_real(0x1p-50));
    Reals margin = multiply_add(share, absolute(centre), 2 * x.radius);
    if (dtype != DTYPE_FLOAT32)
        return store_estimate(&(Destination){NULL, dtype, target}, 0, (Ball){centre, {0}, margin})
                   ? NO_LANES
                   : ALL_LANES;
    Singles lower = __builtin_convertvector(centre - margin, Singles);
    Singles upper = __builtin_convertvector(centre + margin, Singles);
    Words differ = (Words)(lower != upper) | ((Words)lower ^ (Words)upper); // NaNs and zeros too
    memcpy(target, &lower, sizeof lower);
    return load_widened(&differ, 4, 8, false);
}

INLINE Bits store_small_integer(Ball x, char *target) {
    Reals centre = x.high + x.low;
    store_bits(target, integers_from_reals(centre));
    return (Bits)x.radius | (Bits)(absolute(centre) >= power_of_two(SMALL_INTEGER_BITS));
}

INLINE bool round_quickly(Balls balls, int count, char *results, DType dtype) {
    Bits left = NO_LANES;
    for (ptrdiff_t i = 0; i < count; i += REAL_LANES) {
        char *target = results + i * dtype_size(dtype);
        left |= is_float(dtype) ? store_narrow_float(ball_at(balls, i), target, dtype)
                                : store_small_integer(ball_at(balls, i), target);
    }
    return !any_set(left);
}

INLINE bool round_all(Balls balls, int count, char *results, DType dtype, bool wrap) {
    Bits any = NO_LANES;
    for (ptrdiff_t i = 0; i < count; i += REAL_LANES) {
        Rounded rounded = round_ball(ball_at(balls, i), dtype, wrap);
        Bits pending = ~rounded.decided & (Bits)splat_real(1);
        if (i + REAL_LANES > count)
            pending &= first_bytes(8 * (count % REAL_LANES));
        store_narrowed(results + i * dtype_size(dtype), rounded.bits, dtype_size(dtype));
        store_bits(balls.radius + i, pending);
        any |= pending;
    }
    return any_set(any);
}

INLINE bool round_usual(Balls balls, int count, char *results, DType dtype, bool wrap) {
    return !round_quickly(balls, count, results, dtype) &&
           round_all(balls, count, results, dtype, wrap);
}

bool PER_ISA(round_balls)(Balls balls, int count, const Output *output, bool wrap) {
    switch (output->dtype) {
    case DTYPE_FLOAT16: return round_usual(balls, count, output->data, DTYPE_FLOAT16, wrap);
    case DTYPE_BFLOAT16: return round_usual(balls, count, output->data, DTYPE_BFLOAT16, wrap);
    case DTYPE_FLOAT32: return round_usual(balls, count, output->data, DTYPE_FLOAT32, wrap);
    case DTYPE_INT64: return round_usual(balls, count, output->data, DTYPE_INT64, wrap);
    case DTYPE_FLOAT64: return round_all(balls, count, output->data, DTYPE_FLOAT64, wrap);
    default: return round_all(balls, count, output->data, output->dtype, wrap);
    }
}
