// The last step of a quantized mean: from the sum of an output's elements to its level, in each of
// the arithmetics that docs/quantization.md defines.
#pragma once

#include <math.h>

#include "core/number/threshold_table.h"

// Then a sum, less its zero points, is exact in a double.
#define MAX_MEAN_ELEMENTS (1LL << 44)

typedef enum {
    ARITHMETIC_EXACT,
    ARITHMETIC_TFLITE_OPTIMIZED,
    ARITHMETIC_TFLITE_REFERENCE,
    ARITHMETIC_XNNPACK,
} Arithmetic;

struct Requantizer {
    Arithmetic arithmetic;
    DType dtype;
    double scale, out_scale;
    int zero_point, out_zero_point;
    int64_t count; // elements in each mean
    int64_t channels;
    int threads; // both for ARITHMETIC_TFLITE_OPTIMIZED

    // prepare_requantizer() sets the rest. A level is near (sum - offset) * factor + bias.
    double offset, factor, bias;
    int32_t multiplier; // TFLite's factor: this times 2^(left_shift - right_shift - 31)
    int left_shift, right_shift;
    int64_t short_slice, short_channels; // TFLite's first slices are shorter by one channel
};

// False if the arithmetic overflows 32 bits upstream, whatever the elements are.
bool prepare_requantizer(Requantizer *to);

// A level that no int32 holds stands for an overflow upstream.
INLINE bool is_defined(double level) {
    return level >= INT32_MIN && level <= INT32_MAX;
}

// Far outside any 8-bit type, even with a zero point added.
enum { SATURATED_LEVEL = 1024 };

INLINE int saturate(double level) {
    return (int)fmin(fmax(level, -SATURATED_LEVEL), SATURATED_LEVEL);
}

INLINE uint8_t level_element(int level, DType dtype) {
    int raised = level > lowest_level(dtype) ? level : lowest_level(dtype);
    return raised < lowest_level(dtype) + UINT8_MAX ? raised : lowest_level(dtype) + UINT8_MAX;
}

INLINE double estimate_level(const Requantizer *to, double sum) {
    return (sum - to->offset) * to->factor;
}

// Three roundings move an estimate by less than 2^-41, so it rounds as the exact level does unless
// it is more than this from an integer.
#define NEARLY_HALF (0.5 - 0x1p-40)

INLINE bool is_near_tie(double x) {
    return fabs(x - rint(x)) > NEARLY_HALF && fabs(x) < SATURATED_LEVEL;
}

// The next three hold for sums whose levels are defined. They have no branch, so that a loop over
// them becomes vector code.

INLINE double tflite_operand(const Requantizer *to, double sum) {
    return (sum - to->offset) * (1 << to->left_shift);
}

// Less the bias. A rounding multiplication, then a rounding shift whose ties go up or away from 0.
INLINE int32_t tflite_level(const Requantizer *to, double sum, bool ties_go_up) {
    int64_t product = (int64_t)(int32_t)tflite_operand(to, sum) * to->multiplier;
    int32_t high = (int32_t)((product + (1 << 30)) >> 31);
    int32_t mask = (int32_t)((1U << to->right_shift) - 1);
    int32_t threshold = (mask >> 1) - ((high >> 31) & (ties_go_up - 1));
    return (high >> to->right_shift) + ((high & mask) > threshold);
}

// Ties go away from 0. Adding the float just below 1/2 does that with no double rounding.
INLINE int32_t xnnpack_level(const Requantizer *to, double sum) {
    float x = fmaf((float)sum, (float)to->factor, (float)to->bias);
    float size = fabsf(x) + 0x1.fffffep-2F;
    return (int32_t)copysignf(size < SATURATED_LEVEL ? size : SATURATED_LEVEL, x);
}

// Some consecutive outputs that round alike.
typedef struct {
    int64_t count;
    bool ties_go_up;
} Stretch;

// The stretch that begins at an output, counted in C order.
Stretch stretch_at(const Requantizer *to, int64_t output);

// In any arithmetic, and never in doubt.
double level_of(const Requantizer *to, double sum, bool ties_go_up);

// The key is the sum. The intervals outside the type stand for an overflow upstream.
void requantizer_thresholds(const Requantizer *to, bool ties_go_up, ThresholdTable *table);
