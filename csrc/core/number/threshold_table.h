// A threshold table maps an integer key to an 8-bit quantized result. The result never falls as the
// key rises, so the keys at which it steps up define it, and any device can look it up in integers.
#pragma once

#include "core/number/dtype.h"

// Interval 0 is below an 8-bit type, 1 to 256 are its values, and the top one is above it.
enum { TOP_INTERVAL = 257 };

typedef struct {
    int64_t thresholds[TOP_INTERVAL]; // the least key that is above each interval
} ThresholdTable;

INLINE int lowest_level(DType dtype) {
    return is_signed_integer(dtype) ? INT8_MIN : 0;
}

INLINE int interval_of(int64_t level, DType dtype) {
    return (int)clamp(level - lowest_level(dtype) + 1, 0, TOP_INTERVAL);
}

INLINE uint8_t element_in(int interval, DType dtype) {
    return (uint8_t)(interval - 1 + lowest_level(dtype));
}

typedef int IntervalAt(const void *context, int64_t key);

// By bisection. It holds for the keys from `least` to `greatest`.
void build_threshold_table(ThresholdTable *table, IntervalAt *interval_at, const void *context,
                           int64_t least, int64_t greatest);
