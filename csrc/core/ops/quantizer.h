// Quantization: an element x becomes y = level(x / scale) * scale. Each step is one float32
// operation, with subnormals kept, as in the libraries that define the formats.
// kernels/quantize.c and shaders/quantize.glsl both follow docs/quantization.md.
#pragma once

#include <math.h>

#include "core/number/dyadic.h"

// The levels of a type: floats of `fraction_bits` that are multiples of 2^unit_exponent.
typedef struct {
    int fraction_bits, unit_exponent;
    float lowest, highest;
    float least_normal; // 0 for integers
    bool has_negative_zero;
} Grid;

// Where an element's scale comes from. All but the first look at its block's largest magnitude.
typedef enum {
    SCALE_GIVEN,
    SCALE_FITTED,
    SCALE_MX_FLOOR,
    SCALE_MX_UP,
    SCALE_NVFP4,
    SCALE_NF4, // which also has levels of its own
} ScaleRule;

enum {
    MAX_CAST_BLOCK = 2048,
    // A float32 times 2^shift is always a double.
    LEAST_SHIFT = -925,
    GREATEST_SHIFT = 896,
};

typedef struct {
    Grid grid;
    ScaleRule rule;
    bool saturates;
    float overflow;                 // otherwise the magnitude of what an overflow gives
    int64_t block_size, row_length; // blocks lie along the last axis; 0 without them
    // Of each channel. For NVFP4 the scale is the tensor's. A channel whose scale float32 cannot
    // hold is divided by 2^shift first, and multiplied by it last.
    const float *scales, *zero_points;
    const int32_t *shifts;
    bool has_shifts;
    // If the pitch is 0, a channel is an output. If not, it changes after so many elements.
    int64_t channels, channel_pitch;
} Quantizer;

#define NVFP4_LEAST_SCALE 0x1p-6F
#define NF4_LEAST_PEAK 1e-38F
static const float NF4_LEVELS[] = {-1,           -0.6961928F,  -0.52507305F,  -0.3949175F,
                                   -0.28444138F, -0.18477343F, -0.091050036F, 0,
                                   0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                                   0.44070983F,  0.562617F,    0.72295684F,   1};

// A value above this takes a level after the i-th.
INLINE float nf4_cut(int i) {
    return (NF4_LEVELS[i] + NF4_LEVELS[i + 1]) / 2;
}

// Of a float type of up to 32 bits, or an integer type of up to 16.
INLINE Grid grid_of(DType dtype) {
    if (!is_float(dtype)) {
        float highest = (float)largest_integer(dtype);
        return (Grid){fraction_bits(DTYPE_FLOAT32), 0, is_signed_integer(dtype) ? -highest - 1 : 0,
                      highest};
    }
    Term top = element_term(overflow_bits(dtype) - 1, dtype);
    float highest = ldexpf((float)top.magnitude, top.exponent);
    return (Grid){fraction_bits(dtype),
                  unit_exponent(dtype),
                  -highest,
                  highest,
                  ldexpf(1, unit_exponent(dtype) + fraction_bits(dtype)),
                  !is_nan(sign_bit(dtype), dtype)};
}

// An element that float32 cannot hold is rounded to it first. Where the scale is a power of two
// that rounding is to odd, which makes the level the one that a single rounding would give.
INLINE bool may_round_to_odd(const Quantizer *quantizer) {
    ScaleRule rule = quantizer->rule;
    return (rule == SCALE_GIVEN || rule == SCALE_MX_FLOOR || rule == SCALE_MX_UP) &&
           quantizer->grid.highest < __FLT_MAX__;
}
