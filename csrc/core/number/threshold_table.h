// A quantized result never falls as its key rises, and has 256 values. So the keys at which it
// rises say all about it, however it was defined, and any device can look it up in integers.
#pragma once

#include "core/number/dtype.h"

// Stair 0 is below an 8-bit type, 1 to 256 are its values, and the top one is above it.
enum { TOP_STAIR = 257 };

typedef struct {
    int64_t rises[TOP_STAIR]; // the least key that is above each stair
} Staircase;

INLINE int lowest_level(DType dtype) {
    return is_signed_integer(dtype) ? INT8_MIN : 0;
}

INLINE int stair_of(int64_t level, DType dtype) {
    return (int)clamp(level - lowest_level(dtype) + 1, 0, TOP_STAIR);
}

INLINE uint8_t element_on(int stair, DType dtype) {
    return (uint8_t)(stair - 1 + lowest_level(dtype));
}

typedef int StairAt(const void *context, int64_t key);

// By bisection. It holds for the keys from `least` to `greatest`.
void build_staircase(Staircase *stairs, StairAt *stair_at, const void *context, int64_t least,
                     int64_t greatest);
