// Reads a call's arguments, other than its arrays.
#include "python/call.h"

#include <math.h>

static const char *const NAMES[ARG_COUNT] = {"x",      "axis", "keepdims", "where",
                                             "device", "out",  "dtype",    "overflow",
                                             "ddof",   "ord",  "initial",  "quantization"};
static PyObject *interned_names[ARG_COUNT];

bool intern_argument_names(void) {
    for (int i = 0; i < ARG_COUNT; i++) {
        interned_names[i] = PyUnicode_InternFromString(NAMES[i]);
        if (!interned_names[i])
            return false;
    }
    return true;
}

static Argument find_argument(PyObject *keyword) {
    for (Argument i = 0; i < ARG_COUNT; i++)
        if (keyword == interned_names[i])
            return i;
    Argument found = 0;
    while (found < ARG_COUNT && PyUnicode_CompareWithASCIIString(keyword, NAMES[found]) != 0)
        found++;
    return found;
}

bool match_arguments(Call *call, PyObject *const *values, Py_ssize_t positional,
                     PyObject *keywords) {
    const char *name = call->function->name;
    if (positional > 2)
        return RAISE(PyExc_TypeError, "%s() takes only x and axis by position, not %zd arguments",
                     name, positional);
    Py_ssize_t count = positional + (keywords ? PyTuple_Size(keywords) : 0);
    for (Py_ssize_t i = 0; i < count; i++) {
        Argument argument = (Argument)i;
        if (i >= positional) {
            PyObject *keyword = PyTuple_GetItem(keywords, i - positional);
            argument = find_argument(keyword);
            if (!(call->function->arguments >> argument & 1))
                return RAISE(PyExc_TypeError, "%s() got an unexpected keyword argument %R", name,
                             keyword);
            if (argument < positional)
                return RAISE(PyExc_TypeError, "%s() got multiple values for argument %R", name,
                             keyword);
        }
        if (values[i] != Py_None || argument == ARG_X)
            call->arguments[argument] = values[i];
    }
    return call->arguments[ARG_X] || RAISE(PyExc_TypeError, "%s() is missing its argument x", name);
}

PyObject *name_arguments(const Call *call) {
    PyObject *named = PyDict_New();
    for (int i = 0; named && i < ARG_COUNT; i++)
        if (call->arguments[i] && PyDict_SetItem(named, interned_names[i], call->arguments[i]) < 0)
            Py_CLEAR(named);
    return named;
}

static bool add_axis(Reduction *reduction, PyObject *item) {
    if (PyBool_Check(item) || !PyIndex_Check(item))
        return RAISE(PyExc_TypeError, "axis must be None, an int or a tuple of ints, not %R", item);
    int ndim = reduction->input.ndim;
    Py_ssize_t axis = PyNumber_AsSsize_t(item, NULL);
    if (axis == -1 && PyErr_Occurred())
        return false;
    // As in NumPy's sum, a scalar counts as one element along an axis of its own.
    int axes = ndim > 0 ? ndim : 1;
    if (axis < -axes || axis >= axes) {
        Py_XDECREF(
            call_package("tensorstats._inputs.arguments", "raise_axis_error", "(Oi)", item, ndim));
        return false;
    }
    axis += axis < 0 ? axes : 0;
    if (reduction->reduced_axes >> axis & 1)
        return RAISE(PyExc_ValueError, "axis %zd is repeated", axis);
    reduction->reduced_axes |= 1ULL << axis;
    return true;
}

bool read_axes(Call *call) {
    PyObject *axis = call->arguments[ARG_AXIS];
    call->reduction.reduced_axes = axis ? 0 : UINT64_MAX;
    if (!axis || !PyTuple_Check(axis))
        return !axis || add_axis(&call->reduction, axis);
    for (Py_ssize_t i = 0; i < PyTuple_Size(axis); i++)
        if (!add_axis(&call->reduction, PyTuple_GetItem(axis, i)))
            return false;
    return true;
}

bool is_text(PyObject *value, const char *text) {
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

double number_or_nan(PyObject *value) {
    double number = PyFloat_AsDouble(value);
    if (number != -1 || !PyErr_Occurred())
        return number;
    PyErr_Clear();
    return NAN;
}

static bool read_ddof(Call *call, PyObject *ddof) {
    call->reduction.ddof = number_or_nan(ddof);
    return fabs(call->reduction.ddof) <= (double)MAX_ELEMENTS ||
           RAISE(PyNumber_Check(ddof) ? PyExc_ValueError : PyExc_TypeError,
                 "ddof must be a number between -2**48 and 2**48, not %R", ddof);
}

static bool read_overflow(Call *call, PyObject *overflow) {
    call->reduction.wrap = is_text(overflow, "wrap");
    return call->reduction.wrap || is_text(overflow, "raise") ||
           RAISE(PyExc_ValueError, "overflow must be 'raise' or 'wrap', not %R", overflow);
}

static bool read_ord(Call *call, PyObject *ord) {
    Output *output = &call->reduction.outputs[0];
    double order = number_or_nan(ord);
    if (order == INFINITY) // the norm of nothing is 0
        *output = (Output){STAT_ABSMAX, .has_initial = true, .initial = 0};
    else if (order == 1)
        output->statistic = STAT_NORM1;
    else if (order != 2)
        return RAISE(PyExc_ValueError, "ord must be 1, 2 or inf, not %R", ord);
    return true;
}

static bool read_device(Call *call, PyObject *device) {
    call->device = CPU_INDEX;
    if (is_text(device, "cpu"))
        return true;
    PyObject *index = call_package("tensorstats._inputs.devices", "device_index", "(O)", device);
    if (!index)
        return false;
    call->device = (int)PyLong_AsLong(index);
    Py_DECREF(index);
    return true;
}

bool read_options(Call *call) {
    PyObject *const *given = call->arguments;
    int keepdims = given[ARG_KEEPDIMS] ? PyObject_IsTrue(given[ARG_KEEPDIMS]) : 0;
    call->keepdims = keepdims > 0;
    call->device = WHERE_THE_DATA_LIVES;
    call->reduction.ddof = 0;
    call->reduction.wrap = false;
    return keepdims >= 0 && (!given[ARG_DDOF] || read_ddof(call, given[ARG_DDOF])) &&
           (!given[ARG_OVERFLOW] || read_overflow(call, given[ARG_OVERFLOW])) &&
           (!given[ARG_ORD] || read_ord(call, given[ARG_ORD])) &&
           (!given[ARG_DEVICE] || read_device(call, given[ARG_DEVICE]));
}
