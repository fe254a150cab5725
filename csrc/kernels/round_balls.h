// Rounds a whole array of balls, for the operations that have as many results as elements.
#pragma once

#include "kernels/ball.h"
#include "kernels/lanes.h"

// Each plane can be read and written up to a whole vector.
typedef struct {
    double *high, *low, *radius;
} Balls;

INLINE Ball ball_at(Balls balls, ptrdiff_t i) {
    return (Ball){(Reals)load_bits(balls.high + i), (Reals)load_bits(balls.low + i),
                  (Reals)load_bits(balls.radius + i)};
}

INLINE void put_ball(Balls balls, ptrdiff_t i, Ball x) {
    store_bits(balls.high + i, (Bits)x.high);
    store_bits(balls.low + i, (Bits)x.low);
    store_bits(balls.radius + i, (Bits)x.radius);
}

// Writes whole vectors of results to the output, and returns whether any is undecided. If so, the
// radius of those becomes 1, and that of the others 0. A high part that is not finite is the
// result. Any other is below 2^900, or else its radius is not finite.
bool PER_ISA(round_balls)(Balls balls, int count, const Output *output, bool wrap);
