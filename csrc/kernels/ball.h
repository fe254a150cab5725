// Ball arithmetic: a true value lies within `radius` of the double-double high + low, which has
// about 106 bits. Nearly every rounding error is measured, not estimated, so a result that was
// computed exactly has radius 0 and can decide even a tie.
//
// Radii are themselves rounded, by a relative 2^-53 a step. Fewer than 2^49 steps lead to any of
// them, which costs less than the factor 2 that kernels/results.h allows.
// kernels/summary/summation.h keeps magnitudes where nothing here overflows or underflows.
#pragma once

#include "kernels/build.h"

typedef struct {
    Reals high, low, radius;
} Ball;

// a + b exactly, for any order of magnitudes (Knuth's TwoSum).
INLINE Ball two_sum(Reals a, Reals b) {
    Reals sum = a + b;
    Reals b_share = sum - a;
    return (Ball){.high = sum, .low = (a - (sum - b_share)) + (b - b_share)};
}

INLINE Ball two_product(Reals a, Reals b) {
    Reals product = a * b;
    return (Ball){.high = product, .low = product_residual(a, b, -product)};
}

// Makes `high` the double nearest to the centre, so that |low| <= 2^-53 |high|.
INLINE Ball ball_normalize(Ball x) {
    Ball normalized = two_sum(x.high, x.low);
    normalized.radius = x.radius;
    return normalized;
}

// head + tail, where tail.high is about as small as head.low.
INLINE Ball ball_join(Ball head, Ball tail, Reals radius) {
    Ball low = two_sum(head.low, tail.high);
    return (Ball){head.high, low.high, radius + (absolute(low.low) + absolute(tail.low))};
}

INLINE Ball ball_add(Ball a, Ball b) {
    return ball_join(two_sum(a.high, b.high), two_sum(a.low, b.low), a.radius + b.radius);
}

INLINE Ball ball_subtract(Ball a, Ball b) {
    return ball_add(a, (Ball){-b.high, -b.low, b.radius});
}

// x * factor, for a factor that is not negative.
INLINE Ball ball_scale(Ball x, Reals factor) {
    return ball_join(two_product(x.high, factor), two_product(x.low, factor), x.radius * factor);
}

// The square of a normalized ball. In high^2 + 2 high low + low^2 the second term is rounded, and
// the third, at most 2^-54 of the second, is dropped. A radius r adds r (2 |centre| + r).
INLINE Ball ball_square(Ball x) {
    Reals cross = 2 * x.high * x.low;
    Reals radius = x.radius * (3 * absolute(x.high) + x.radius) + 0x1p-52 * absolute(cross);
    return ball_join(two_product(x.high, x.high), (Ball){.high = cross}, radius);
}

// x / divisor, for a positive divisor. The remainder of a rounded quotient is always a double. The
// low part need not be a rounded quotient, since what it misses is measured.
INLINE Ball ball_divide(Ball x, Reals divisor) {
    Reals high = x.high / divisor;
    Ball remainder = two_sum(product_residual(-high, divisor, x.high), x.low);
    Reals inverse = 1 / divisor, low = remainder.high * inverse;
    Reals lost =
        absolute(remainder.low) + absolute(product_residual(-low, divisor, remainder.high));
    return (Ball){high, low, (x.radius + lost) * inverse};
}

// The root of a normalized ball whose true value is not negative. One Newton step from the rounded
// root r is at most 2^-52 r; its three roundings and the series' next term each err by at most
// 2^-53 of it. The radius carries over as |sqrt(a) - sqrt(b)| <= |a - b| / sqrt(b). A centre below
// 0, or at 0 with a radius, gives a radius that is not finite.
INLINE Ball ball_root(Ball x) {
    Reals root = square_root(x.high);
    Reals divisor = blend_reals((Bits)((x.high == 0) & (x.radius == 0)), splat_real(1), root);
    Reals inverse = 1 / divisor;
    Reals step = (product_residual(-root, root, x.high) + x.low) * (inverse / 2);
    return (Ball){root, step, x.radius * inverse + 0x1p-50 * absolute(step)};
}

INLINE Ball load_ball(const Strip *strip, Column column, int lane) {
    return (Ball){(Reals)load_column(strip, column, lane),
                  (Reals)load_column(strip, column + 1, lane),
                  (Reals)load_column(strip, column + 2, lane)};
}

// Adds to a strip's sum, or starts it.
INLINE void fold_ball(Strip *strip, Column column, int lane, Ball x, bool fresh) {
    if (!fresh)
        x = ball_add(load_ball(strip, column, lane), x);
    store_column(strip, column, lane, (Bits)x.high);
    store_column(strip, column + 1, lane, (Bits)x.low);
    store_column(strip, column + 2, lane, (Bits)x.radius);
}
