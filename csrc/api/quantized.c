// The operations that take a scale and a zero point: the quantized mean, and arange.
#include "api/api.h"

static const char *const ARITHMETICS[] = {"exact", "tflite-optimized", "tflite-reference",
                                          "xnnpack"};

static bool is_quantized_type(DType dtype) {
    return dtype == DTYPE_INT8 || dtype == DTYPE_UINT8;
}

static bool take_scale(double value, const char *name, double *scale, Fault *fault) {
    *scale = value;
    return (value > 0 && isfinite(value)) ||
           BAD_VALUE("%s must be one positive, finite number, not %g", name, value);
}

static bool take_integer(double value, const char *name, int lowest, int highest, int *integer,
                         Fault *fault) {
    if (!(value >= lowest && value <= highest && value == floor(value)))
        return BAD_VALUE("%s must be an integer from %d to %d, not %g", name, lowest, highest,
                         value);
    *integer = (int)value;
    return true;
}

static bool take_zero_point(double value, const char *name, DType dtype, int *zero_point,
                            Fault *fault) {
    return take_integer(value, name, lowest_level(dtype), lowest_level(dtype) + UINT8_MAX,
                        zero_point, fault);
}

static bool take_quantization(Requantizer *to, const Quantization *given, Fault *fault) {
    int arithmetic = 0;
    bool taken =
        take_scale(given->scale, "scale", &to->scale, fault) &&
        take_zero_point(given->zero_point, "zero_point", to->dtype, &to->zero_point, fault) &&
        take_scale(given->out_scale, "out_scale", &to->out_scale, fault) &&
        take_zero_point(given->out_zero_point, "out_zero_point", to->dtype, &to->out_zero_point,
                        fault) &&
        find_choice("arithmetic", given->arithmetic, ARITHMETICS, LENGTH(ARITHMETICS), &arithmetic,
                    fault) &&
        take_integer(given->tflite_threads, "tflite_threads", 1, INT32_MAX, &to->threads, fault);
    to->arithmetic = arithmetic;
    return taken;
}

static bool fits_float32(double scale) {
    return (float)scale > 0 && isfinite((float)scale);
}

// Whether the arithmetic is defined for this type, shape and scales.
static bool check_arithmetic(const Requantizer *to, const Reduction *reduction, Fault *fault) {
    const char *name = ARITHMETICS[to->arithmetic];
    if (to->count == 0 || to->count > MAX_MEAN_ELEMENTS)
        return BAD_VALUE("quantized_mean needs 1 to 2**44 elements in each mean, not %lld",
                         (long long)to->count);
    if (to->arithmetic == ARITHMETIC_EXACT)
        return true;
    if (to->arithmetic == ARITHMETIC_TFLITE_OPTIMIZED &&
        (reduction->input.ndim != 4 || reduction->reduced_axes != (1 << 1 | 1 << 2)))
        return BAD_VALUE("the '%s' arithmetic is defined only over axes 1 and 2 of a 4-d shape; "
                         "for any other, TFLite uses 'tflite-reference'",
                         name);
    if (to->dtype != DTYPE_INT8)
        return BAD_VALUE("the '%s' arithmetic is defined only for int8, not uint8", name);
    return (fits_float32(to->scale) && fits_float32(to->out_scale)) ||
           BAD_VALUE("the '%s' arithmetic is defined only where scale and out_scale fit float32",
                     name);
}

// Flattened, as ts_reduce() is.
__attribute__((flatten)) bool ts_quantized_mean(Reduction *reduction,
                                                const Quantization *quantization, void *results,
                                                Fault *fault) {
    const Input *input = &reduction->input;
    ENTER_SCOPE(!input->pager);
    if (!ts_check_input(input, fault))
        return false;
    if (!is_quantized_type(given_dtype(input)))
        return BAD_TYPE("q must be int8 or uint8, not %s", DTYPES[given_dtype(input)].name);
    if (input->mask_count > 0)
        return BAD_TYPE("q is a masked array, which quantized_mean does not take");
    Requantizer to = {
        .dtype = input->dtype, .count = extent_of(input, reduction->reduced_axes), .channels = 1};
    if (!take_quantization(&to, quantization, fault) || !check_arithmetic(&to, reduction, fault))
        return false;
    if (to.arithmetic == ARITHMETIC_TFLITE_OPTIMIZED)
        to.channels = input->shape[3];
    reduction->skip = SKIP_NOTHING;
    reduction->ddof = 0;
    reduction->wrap = false;
    reduction->accumulator = NULL;
    reduction->requantizer = &to;
    reduction->output_count = 1;
    reduction->outputs[0] = (Output){STAT_QUANTIZED_MEAN, to.dtype, results};
    bool done =
        prepare_requantizer(&to) ? run_reduction(reduction, fault) : stop(fault, STATUS_OVERFLOW);
    reduction->requantizer = NULL;
    if (done)
        return true;
    return fault->status == STATUS_OVERFLOW &&
           BAD_VALUE("the '%s' arithmetic is not defined here: with these scales and %lld elements "
                     "in a mean, that kernel overflows 32 bits; use arithmetic='exact'",
                     ARITHMETICS[to.arithmetic], (long long)to.count);
}

bool ts_quantize_arange(Arange *range, double scale, double zero_point, Fault *fault) {
    ENTER_SCOPE(false);
    if (!is_quantized_type(range->dtype))
        return BAD_VALUE("with a scale, dtype must be int8 or uint8, not %s",
                         DTYPES[range->dtype].name);
    return take_scale(scale, "scale", &range->scale, fault) &&
           take_zero_point(zero_point, "zero_point", range->dtype, &range->zero_point, fault);
}

static bool is_within_float64(Term term) {
    return term.exponent >= -1074 && normalized_term(term).exponent <= 1024 - 64;
}

bool ts_arange_fits(const Arange *range, int64_t index) {
    uint64_t bits;
    return range->length == 0 || is_coded(range->dtype) || // which ts_arange() refuses
           (is_within_float64(range->start) && is_within_float64(range->step) &&
            arange_element(range, index, &bits));
}

bool ts_arange(const Arange *range, void *data, const DeviceMemory *memory, bool runs_to_end,
               Fault *fault) {
    ENTER_SCOPE(!runs_to_end);
    if (is_coded(range->dtype))
        return BAD_TYPE("a range cannot have the type %s", DTYPES[range->dtype].name);
    if (range->dtype >= DTYPE_COUNT || (uint64_t)range->length > MAX_ELEMENTS ||
        (memory && memory->bytes != range->length * dtype_size(range->dtype)))
        return BAD_VALUE("a range needs a known type, at most 2**48 elements, and room for them");
    bool has_exponents = range->start.exponent != 0 || range->step.exponent != 0;
    if (!ts_arange_fits(range, 0) || !ts_arange_fits(range, range->length - 1) ||
        (has_exponents && !is_float(range->dtype) && range->scale == 0))
        return BAD_VALUE("the range's elements do not fit %s", DTYPES[range->dtype].name);
    return backend_of(memory ? memory->device : CPU_DEVICE)
        ->arange(range, data, memory ? memory->resident : NULL, fault);
}
