// Reads scales and zero points, and the other arguments of quantized_mean.
#include "python/call.h"

#include "core/base/float_mode.h"

static const char *const ARITHMETICS[] = {"exact", "tflite-optimized", "tflite-reference",
                                          "xnnpack"};

bool read_scale(PyObject *value, const char *name, double *scale) {
    *scale = number_or_nan(value);
    // By its bits, since the caller's float mode may take a denormal for 0.
    uint64_t bits = double_bits(*scale);
    return (bits > 0 && bits < overflow_bits(DTYPE_FLOAT64)) ||
           RAISE(PyNumber_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                 "%s must be one positive, finite number, not %R", name, value);
}

static bool read_integer(PyObject *value, const char *name, int lowest, int highest, int *integer) {
    double number = number_or_nan(value);
    if (!(number >= lowest && number <= highest && number == floor(number)))
        return RAISE(PyNumber_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                     "%s must be an integer from %d to %d, not %R", name, lowest, highest, value);
    *integer = (int)number;
    return true;
}

bool read_zero_point(PyObject *value, const char *name, DType dtype, int *zero_point) {
    return read_integer(value, name, lowest_level(dtype), lowest_level(dtype) + UINT8_MAX,
                        zero_point);
}

static bool read_arithmetic(PyObject *value, Arithmetic *arithmetic) {
    for (*arithmetic = 0; (int)*arithmetic < LENGTH(ARITHMETICS); ++*arithmetic)
        if (is_text(value, ARITHMETICS[*arithmetic]))
            return true;
    return RAISE(PyExc_ValueError, "arithmetic must be '%s', '%s', '%s' or '%s', not %R",
                 ARITHMETICS[0], ARITHMETICS[1], ARITHMETICS[2], ARITHMETICS[3], value);
}

// The tuple is that of tensorstats/_quantized_mean.py.
static bool read_parameters(Requantizer *to, PyObject *tuple) {
    PyObject *scale, *zero_point, *out_scale, *out_zero_point, *arithmetic, *threads;
    return PyArg_UnpackTuple(tuple, "quantization", 6, 6, &scale, &zero_point, &out_scale,
                             &out_zero_point, &arithmetic, &threads) &&
           read_scale(scale, "scale", &to->scale) &&
           read_zero_point(zero_point, "zero_point", to->dtype, &to->zero_point) &&
           read_scale(out_scale, "out_scale", &to->out_scale) &&
           read_zero_point(out_zero_point, "out_zero_point", to->dtype, &to->out_zero_point) &&
           read_arithmetic(arithmetic, &to->arithmetic) &&
           read_integer(threads, "tflite_threads", 1, INT32_MAX, &to->threads);
}

static bool check_input(const Input *input) {
    if (input->dtype != DTYPE_INT8 && input->dtype != DTYPE_UINT8)
        return RAISE(PyExc_TypeError, "q must be int8 or uint8, not %s", DTYPES[input->dtype].name);
    return input->mask_count == 0 ||
           RAISE(PyExc_TypeError, "q is a masked array, which quantized_mean does not take");
}

static bool read_shape(Requantizer *to, const Reduction *reduction) {
    const Input *input = &reduction->input;
    to->count = to->channels = 1;
    for (int axis = 0; axis < input->ndim; axis++)
        to->count *= reduction->reduced_axes >> axis & 1 ? input->shape[axis] : 1;
    if (to->count == 0 || to->count > MAX_MEAN_ELEMENTS)
        return RAISE(PyExc_ValueError,
                     "quantized_mean needs 1 to 2**44 elements in each mean, not %lld",
                     (long long)to->count);
    if (to->arithmetic != ARITHMETIC_TFLITE_OPTIMIZED)
        return true;
    if (input->ndim != 4 || reduction->reduced_axes != (1 << 1 | 1 << 2))
        return RAISE(PyExc_ValueError,
                     "the 'tflite-optimized' arithmetic is defined only over axes 1 and 2 of a 4-d "
                     "shape; for any other, TFLite uses 'tflite-reference'");
    to->channels = input->shape[3];
    return true;
}

static bool fits_float32(double scale) {
    return (float)scale > 0 && isfinite((float)scale);
}

static bool prepare(Call *call) {
    Requantizer *to = &call->requantizer;
    const char *name = ARITHMETICS[to->arithmetic];
    if (to->arithmetic != ARITHMETIC_EXACT && to->dtype != DTYPE_INT8)
        return RAISE(PyExc_ValueError, "the '%s' arithmetic is defined only for int8, not uint8",
                     name);
    FloatMode mode = enter_default_float_mode();
    bool scales_fit = to->arithmetic == ARITHMETIC_EXACT ||
                      (fits_float32(to->scale) && fits_float32(to->out_scale));
    bool prepared = scales_fit && prepare_requantizer(to);
    restore_float_mode(mode);
    if (!scales_fit)
        return RAISE(PyExc_ValueError,
                     "the '%s' arithmetic is defined only where scale and out_scale fit float32",
                     name);
    return prepared || raise_undefined_mean(call);
}

bool raise_undefined_mean(const Call *call) {
    return RAISE(PyExc_ValueError,
                 "the '%s' arithmetic is not defined here: with these scales and %lld elements in "
                 "a mean, that kernel overflows 32 bits; use arithmetic='exact'",
                 ARITHMETICS[call->requantizer.arithmetic], (long long)call->requantizer.count);
}

bool read_quantization(Call *call) {
    Reduction *reduction = &call->reduction;
    Requantizer *to = &call->requantizer;
    reduction->requantizer = NULL;
    if (call->function->first != STAT_QUANTIZED_MEAN)
        return true;
    reduction->requantizer = to;
    *to = (Requantizer){.dtype = reduction->input.dtype};
    return check_input(&reduction->input) &&
           read_parameters(to, call->arguments[ARG_QUANTIZATION]) && read_shape(to, reduction) &&
           prepare(call);
}
