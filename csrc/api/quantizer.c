// Casts: checks a target and makes a Quantizer of it, for cast_report and fake_quantize alike.
#include <float.h>

#include "api/api.h"

typedef struct {
    const char *name;
    DType elements; // or DTYPE_INT8 for the levels of grid_of_format()
    ScaleRule rule;
    int block_size;
} BlockFormat;

static const BlockFormat BLOCK_FORMATS[] = {
    {"mxfp4", DTYPE_E2M1, SCALE_MX_FLOOR, 32},      {"mxfp6_e2m3", DTYPE_E2M3, SCALE_MX_FLOOR, 32},
    {"mxfp6_e3m2", DTYPE_E3M2, SCALE_MX_FLOOR, 32}, {"mxfp8_e4m3", DTYPE_E4M3, SCALE_MX_FLOOR, 32},
    {"mxfp8_e5m2", DTYPE_E5M2, SCALE_MX_FLOOR, 32}, {"mxint8", DTYPE_INT8, SCALE_MX_FLOOR, 32},
    {"nvfp4", DTYPE_E2M1, SCALE_NVFP4, 16},         {"nf4", DTYPE_INT8, SCALE_NF4, 64}};

const char *ts_block_format_name(int format) {
    return format >= 0 && format < LENGTH(BLOCK_FORMATS) ? BLOCK_FORMATS[format].name : NULL;
}

bool ts_is_cast_target(DType dtype) {
    return dtype < DTYPE_COUNT && dtype != DTYPE_BOOL && dtype != DTYPE_E8M0 &&
           dtype_size(dtype) <= (is_float(dtype) ? 4 : 2);
}

// MXINT8 counts in 64ths. Of NF4's levels, a grid has only the ends.
static Grid grid_of_format(const BlockFormat *format) {
    if (is_float(format->elements))
        return grid_of(format->elements);
    return format->rule == SCALE_NF4 ? (Grid){.lowest = -1, 1}
                                     : (Grid){fraction_bits(DTYPE_FLOAT32), -6, -2, 127.0F / 64};
}

static bool choose_format(Quantizer *quantizer, const CastTarget *target, Fault *fault) {
    static const char *const ROUNDINGS[] = {"floor", "up"};
    const char *names[LENGTH(BLOCK_FORMATS)];
    for (int i = 0; i < LENGTH(names); i++)
        names[i] = BLOCK_FORMATS[i].name;
    int index = 0, rounds_up;
    if (!find_choice("scale_rounding", target->scale_rounding ?: "floor", ROUNDINGS,
                     LENGTH(ROUNDINGS), &rounds_up, fault) ||
        (target->format &&
         !find_choice("dtype", target->format, names, LENGTH(names), &index, fault)))
        return false;
    if (!target->format && !ts_is_cast_target(target->dtype))
        return BAD_TYPE("a cast must be to a float of up to 32 bits or an integer of up to 16");
    const BlockFormat *format = &BLOCK_FORMATS[index];
    if (target->format)
        *quantizer =
            (Quantizer){grid_of_format(format), format->rule, .block_size = format->block_size};
    else
        *quantizer =
            (Quantizer){grid_of(target->dtype), target->in_blocks ? SCALE_FITTED : SCALE_GIVEN};
    if (rounds_up && quantizer->rule != SCALE_MX_FLOOR)
        return BAD_VALUE("scale_rounding is for the power-of-two scales of the MX formats");
    quantizer->rule = rounds_up ? SCALE_MX_UP : quantizer->rule;
    quantizer->saturates = target->saturates;
    quantizer->overflow = !target->format && has_infinity(target->dtype) ? INFINITY : NAN;
    return true;
}

static bool choose_blocks(Quantizer *quantizer, const Input *input, uint64_t reduced_axes,
                          const CastTarget *target, Fault *fault) {
    if (target->in_blocks && (target->block_size < 1 || target->block_size > MAX_CAST_BLOCK))
        return BAD_VALUE("block_size must be 1 to %d, not %lld", MAX_CAST_BLOCK,
                         (long long)target->block_size);
    quantizer->block_size = target->in_blocks ? target->block_size : quantizer->block_size;
    quantizer->row_length = input->ndim > 0 ? input->shape[input->ndim - 1] : 1;
    return quantizer->block_size == 0 || input->ndim == 0 ||
           reduced_axes >> (input->ndim - 1) & 1 ||
           BAD_VALUE("blocks lie along the last axis, so channel_axis must be another one");
}

static bool check_channel(const Quantizer *quantizer, const CastTarget *target, int64_t channel,
                          Fault *fault) {
    double zero = target->zero_points[channel], scale = target->scales[channel];
    double lowest = quantizer->grid.lowest, highest = quantizer->grid.highest;
    if (zero != 0 && (quantizer->rule != SCALE_GIVEN || is_float(target->dtype)))
        return BAD_VALUE("zero_point must be 0 for floats and for blocks, not %g", zero);
    if (!(zero >= lowest && zero <= highest && zero == floor(zero)))
        return BAD_VALUE("zero_point must be whole, from %g to %g, not %g", lowest, highest, zero);
    return (scale > 0 && isfinite(scale)) ||
           BAD_VALUE("scale must be finite and above 0, not %g", scale);
}

// The largest finite magnitude, or 0.
static bool find_peak(const Input *input, double *peak, Fault *fault) {
    Reduction absmax = {*input, ALL_AXES, SKIP_NONFINITE, .output_count = 1,
                        .outputs[0] = {STAT_ABSMAX, DTYPE_FLOAT64, (char *)peak}};
    *peak = 0;
    bool found = extent_of(input, ALL_AXES) == 0 || run_reduction(&absmax, fault);
    *peak = fmax(*peak, 0);
    return found;
}

// The shift that brings a size near 1, if it lies outside these bounds.
static int shift_for(double size, double least, double greatest) {
    bool fits = size == 0 || (size >= least && size <= greatest);
    return fits ? 0 : (int)clamp(ilogb(size), LEAST_SHIFT, GREATEST_SHIFT);
}

// Returns the memory that the quantizer points to, for the caller to free.
static float *make_quantizer(Quantizer *quantizer, const Input *input, uint64_t reduced_axes,
                             const CastTarget *target, Fault *fault) {
    if (!ts_check_input(input, fault) || !choose_format(quantizer, target, fault) ||
        !choose_blocks(quantizer, input, reduced_axes, target, fault))
        return NULL;
    int64_t channels = quantizer->channels = extent_of(input, ~reduced_axes);
    for (int64_t i = 0; i < channels; i++)
        if (!check_channel(quantizer, target, i, fault))
            return NULL;
    // Only float64 elements can lie outside float32's range.
    bool is_float64 = input->dtype == DTYPE_FLOAT64;
    bool fits_blocks = is_float64 && quantizer->rule == SCALE_FITTED;
    double peak = 0, least = is_float64 ? FLT_MIN : FLT_TRUE_MIN;
    // A float64 element at the top level must be a float32 too, with any zero point.
    double greatest = FLT_MAX / (is_float64 ? fmin(2.0 * quantizer->grid.highest + 1, 0x1p16) : 1);
    if ((fits_blocks || quantizer->rule == SCALE_NVFP4) && !find_peak(input, &peak, fault))
        return NULL;
    float *scales = allocate_zeros(3 * channels, sizeof *scales, fault);
    if (!scales)
        return NULL;
    float *zero_points = scales + channels;
    int32_t *shifts = (int32_t *)(zero_points + channels);
    for (int64_t i = 0; i < channels; i++) {
        scales[i] = 1;
        if (quantizer->rule == SCALE_GIVEN) {
            shifts[i] = shift_for(target->scales[i], least, greatest);
            scales[i] = (float)fmin(ldexp(target->scales[i], -shifts[i]), FLT_MAX);
        } else if (quantizer->rule == SCALE_NVFP4) {
            scales[i] = (float)fmin(peak, FLT_MAX) /
                        (quantizer->grid.highest * grid_of(DTYPE_E4M3).highest);
        } else {
            shifts[i] = shift_for(peak, least, FLT_MAX);
        }
        zero_points[i] = (float)target->zero_points[i];
        quantizer->has_shifts |= shifts[i] != 0;
    }
    quantizer->scales = scales;
    quantizer->zero_points = zero_points;
    quantizer->shifts = shifts;
    return scales;
}

bool ts_measure_cast(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                     CastFindings *findings, CastFindings *whole, Fault *fault) {
    ENTER_SCOPE(!input->pager);
    Quantizer quantizer;
    AUTO_FREE float *memory = make_quantizer(&quantizer, input, reduced_axes, target, fault);
    ErrorTotals pool = {0};
    Measurement measurement = {input,        NULL, &quantizer, reduced_axes, .losses = findings,
                               .pool = &pool};
    if (!memory || !run_measurement(&measurement, fault))
        return false;
    deliver_errors(&(Measurement){.losses = whole}, 0, &pool);
    return true;
}

bool ts_fake_quantize(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                      float *results, Fault *fault) {
    ENTER_SCOPE(!input->pager);
    uint64_t kept =
        input->ndim < MAX_DIMS ? ~reduced_axes & ~(ALL_AXES << input->ndim) : ~reduced_axes;
    if (input->device != CPU_DEVICE || (kept & (kept - 1)))
        return BAD_VALUE("fake_quantize runs on the CPU, with at most one channel axis");
    Quantizer quantizer;
    AUTO_FREE float *memory = make_quantizer(&quantizer, input, reduced_axes, target, fault);
    if (!memory)
        return false;
    if (!target->saturates && (target->format || !has_nan(target->dtype)))
        return BAD_VALUE("saturate=False needs a type with an infinity or a NaN, not %s",
                         target->format ?: DTYPES[target->dtype].name);
    if (quantizer.has_shifts)
        return BAD_VALUE("the results are float32, and a scale lies outside its range; rescale x");
    if (quantizer.rule == SCALE_GIVEN && quantizer.channels > 1)
        quantizer.channel_pitch = extent_of(input, ~(kept | (kept - 1)));
    return extent_of(input, ALL_AXES) == 0 ||
           (backend_of(CPU_DEVICE)->quantize(input, &quantizer, results, fault) &&
            check_pager(input, fault));
}
