#include "core/ops/requantizer.h"

#include "core/ops/arange.h"

enum { TFLITE_VECTOR = 16, TFLITE_LEAST_SLICE = 8 }; // channels

// Sets the multiplier to the factor's leading 31 bits, and returns its exponent.
static int quantize_factor(Requantizer *to, double factor) {
    int exponent;
    int64_t bits = llround(frexp(factor, &exponent) * 0x1p31);
    int carry = (int)(bits >> 31);
    exponent += carry;
    to->multiplier = exponent < -31 ? 0 : (int32_t)(bits >> carry);
    return exponent < -31 ? 0 : exponent;
}

static bool set_shifts(Requantizer *to, int exponent) {
    to->left_shift = (int)larger(exponent, 0);
    to->right_shift = (int)larger(-exponent, 0);
    return to->left_shift < 31;
}

static bool prepare_tflite_optimized(Requantizer *to, float scale, float out_scale) {
    int64_t slices = clamp(to->channels / TFLITE_LEAST_SLICE, 1, to->threads);
    to->short_slice = to->channels / slices;
    to->short_channels = (slices - to->channels % slices) * to->short_slice;
    float factor = scale / ((float)to->count * out_scale);
    float zero = (float)to->zero_point * scale / out_scale;
    to->offset = 0;
    to->bias = to->out_zero_point - (double)truncf(zero > 0 ? zero + 0.5F : zero - 0.5F);
    return is_defined((double)to->channels) && is_defined(zero) && is_defined(to->bias) &&
           isfinite(factor) && set_shifts(to, quantize_factor(to, factor));
}

static bool prepare_tflite_reference(Requantizer *to, float scale, float out_scale) {
    int exponent = quantize_factor(to, (double)scale / out_scale);
    int gain = (int)smaller(63 - __builtin_clzll(to->count), 31 + exponent);
    to->multiplier = (int32_t)(((int64_t)to->multiplier << gain) / to->count);
    return is_defined(to->offset) && set_shifts(to, exponent - gain);
}

static bool prepare_xnnpack(Requantizer *to, float scale, float out_scale) {
    float factor = scale / out_scale * (1 / (float)to->count);
    to->factor = factor;
    to->bias = (float)to->out_zero_point - (float)to->offset * factor;
    return is_defined(to->offset) && isfinite(to->factor) && isfinite(to->bias);
}

bool prepare_requantizer(Requantizer *to) {
    to->offset = (double)(to->count * to->zero_point);
    to->bias = to->out_zero_point;
    if (to->arithmetic == ARITHMETIC_EXACT) { // a larger factor would saturate just the same
        to->factor = fmin(to->scale / to->out_scale / (double)to->count, SATURATED_LEVEL);
        return true;
    }
    float scale = (float)to->scale, out_scale = (float)to->out_scale;
    if (!is_defined((double)to->count))
        return false;
    switch (to->arithmetic) {
    case ARITHMETIC_TFLITE_OPTIMIZED: return prepare_tflite_optimized(to, scale, out_scale);
    case ARITHMETIC_TFLITE_REFERENCE: return prepare_tflite_reference(to, scale, out_scale);
    default: return prepare_xnnpack(to, scale, out_scale);
    }
}

// TFLite's threads each take a slice of the channels. In whole vectors of a slice, ties go up.
Stretch stretch_at(const Requantizer *to, int64_t output) {
    if (to->arithmetic != ARITHMETIC_TFLITE_OPTIMIZED)
        return (Stretch){INT64_MAX, false};
    int64_t channel = output % to->channels;
    bool is_long = channel >= to->short_channels;
    int64_t slice = to->short_slice + is_long;
    int64_t place = (channel - (is_long ? to->short_channels : 0)) % slice;
    int64_t vectors = slice / TFLITE_VECTOR * TFLITE_VECTOR;
    return (Stretch){(place < vectors ? vectors : slice) - place, place < vectors};
}

// Whether |sum - offset| * scale / (count * out_scale) is at least `below` + 1/2. The two sides are
// nearly equal, and one is below 2^120, so shifting the other to match cannot overflow.
static bool reaches_tie(const Requantizer *to, double sum, int below) {
    Term scale = normalized_term(double_term(to->scale));
    Term out_scale = normalized_term(double_term(to->out_scale));
    unsigned __int128 value = (unsigned __int128)(int64_t)(2 * fabs(sum - to->offset));
    unsigned __int128 tie = (unsigned __int128)(2 * below + 1) * to->count;
    int gap = scale.exponent - out_scale.exponent;
    return value * scale.magnitude << larger(gap, 0) >= tie * out_scale.magnitude
                                                            << larger(-gap, 0);
}

static double exact_level(const Requantizer *to, double sum) {
    double x = estimate_level(to, sum);
    if (!is_near_tie(x))
        return saturate(rint(x)) + to->bias;
    int below = (int)fabs(x);
    return copysign(below + reaches_tie(to, sum, below), x) + to->bias;
}

double level_of(const Requantizer *to, double sum, bool ties_go_up) {
    if (to->arithmetic == ARITHMETIC_EXACT)
        return exact_level(to, sum);
    if (!is_defined(sum))
        return sum;
    if (to->arithmetic == ARITHMETIC_XNNPACK)
        return xnnpack_level(to, sum);
    double operand = tflite_operand(to, sum);
    return is_defined(operand) ? tflite_level(to, sum, ties_go_up) + to->bias : operand;
}

typedef struct {
    const Requantizer *to;
    bool ties_go_up;
} Rounding;

static int interval_at_sum(const void *context, int64_t sum) {
    const Rounding *rounding = context;
    DType dtype = rounding->to->dtype;
    double level = level_of(rounding->to, (double)sum, rounding->ties_go_up);
    int interval = interval_of(saturate(level), dtype);
    return is_defined(level) ? (int)clamp(interval, 1, TOP_INTERVAL - 1) : interval;
}

void requantizer_thresholds(const Requantizer *to, bool ties_go_up, ThresholdTable *table) {
    int64_t least = to->count * lowest_level(to->dtype);
    build_threshold_table(table, interval_at_sum, &(Rounding){to, ties_go_up}, least,
                          least + to->count * UINT8_MAX);
}
