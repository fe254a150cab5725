// Reads `initial` into the result's type. Rounding it first cannot change which value wins.
#include "python/call.h"

#include "core/base/float_mode.h"
#include "core/number/round.h"

static bool is_fraction(uint64_t bits, DType dtype) {
    if (!is_finite(bits, dtype))
        return false;
    Dyadic value;
    dyadic_set(&value, element_term(bits, dtype));
    return value.scale < 0;
}

static bool store_initial(Output *output, PyObject *initial) {
    PyArrayObject *array =
        (PyArrayObject *)call_package("tensorstats._inputs.arguments", "as_number", "(O)", initial);
    if (!array)
        return false;
    DType dtype;
    bool supported = dtype_from_descriptor(PyArray_DESCR(array), "initial", &dtype);
    uint64_t bits = supported ? load_element(PyArray_BYTES(array), dtype_size(dtype)) : 0;
    Py_DECREF(array);
    if (!supported)
        return false;
    const char *type = DTYPES[output->dtype].name;
    if (!is_float(output->dtype) && (is_fraction(bits, dtype) || is_nan(bits, dtype)))
        return RAISE(PyExc_ValueError, "initial must be a whole number for %s, not %R", type,
                     initial);
    if (!is_float(output->dtype) && magnitude_bits(bits, dtype) == 0)
        bits = 0;
    FloatMode mode = enter_default_float_mode();
    bool fits = (is_float(output->dtype) || is_finite(bits, dtype)) &&
                convert_element(bits, dtype, output->dtype, &output->initial) == STATUS_OK &&
                is_nan(output->initial, output->dtype) == is_nan(bits, dtype);
    restore_float_mode(mode);
    output->has_initial = true;
    return fits || RAISE(PyExc_OverflowError, "initial %R does not fit %s", initial, type);
}

bool read_initial(Call *call) {
    PyObject *initial = call->arguments[ARG_INITIAL];
    Output *outputs = call->reduction.outputs;
    if (!initial || call->reduction.output_count == 1)
        return !initial || store_initial(&outputs[0], initial);
    if (!PySequence_Check(initial) || PySequence_Size(initial) != 2) {
        PyErr_Clear();
        return RAISE(PyExc_TypeError,
                     "initial must be a pair (for the minimum, for the maximum), not %R", initial);
    }
    for (int i = 0; i < 2; i++) {
        PyObject *item = PySequence_GetItem(initial, i);
        bool stored = item && store_initial(&outputs[i], item);
        Py_XDECREF(item);
        if (!stored)
            return false;
    }
    return true;
}
