// What tensorstats/_ranges.py needs: checking a range against its type, and writing it.
#include "python/binding.h"

#include "cpu/cpu.h"

// A converter for PyArg_ParseTuple.
static int to_term(PyObject *tuple, void *target) {
    unsigned long long magnitude;
    int exponent, negative;
    if (!PyArg_Parse(tuple, "(Kip)", &magnitude, &exponent, &negative))
        return false;
    *(Term *)target = (Term){magnitude, exponent, negative};
    return true;
}

static bool read_range_quantization(Arange *range, PyObject *scale, PyObject *zero_point) {
    if (scale == Py_None)
        return number_or_nan(zero_point) == 0 ||
               RAISE(PyExc_ValueError, "zero_point is %R, but there is no scale", zero_point);
    if (range->dtype != DTYPE_INT8 && range->dtype != DTYPE_UINT8)
        return RAISE(PyExc_ValueError, "with a scale, dtype must be int8 or uint8, not %s",
                     DTYPES[range->dtype].name);
    return read_scale(scale, "scale", &range->scale) &&
           read_zero_point(zero_point, "zero_point", range->dtype, &range->zero_point);
}

// The same, for a tensorstats._functions.ranges.Progression.
static int to_arange(PyObject *tuple, void *target) {
    Arange *range = target;
    *range = (Arange){0};
    PyArray_Descr *descriptor;
    Py_ssize_t length;
    PyObject *scale, *zero_point;
    if (!PyArg_ParseTuple(tuple, "O!nO&O&OO", &PyArrayDescr_Type, &descriptor, &length, to_term,
                          &range->start, to_term, &range->step, &scale, &zero_point))
        return false;
    range->length = length;
    return dtype_from_descriptor(descriptor, "dtype", &range->dtype) &&
           read_range_quantization(range, scale, zero_point);
}

static PyObject *element_fits(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Arange range;
    Py_ssize_t index;
    uint64_t bits;
    if (!PyArg_ParseTuple(arguments, "O&n", to_arange, &range, &index))
        return NULL;
    return PyBool_FromLong(range.length == 0 || arange_element(&range, index, &bits));
}

// Into a dense array of the range's type and length, or such an array's memory on a device.
static PyObject *write_arange(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Arange range;
    PyObject *target;
    int is_new; // and so may be left half written
    if (!PyArg_ParseTuple(arguments, "O&Op", to_arange, &range, &target, &is_new))
        return NULL;
    if (PyArray_Check(target)) {
        INTERRUPTIBLY(is_new, cpu_write_arange(&range, PyArray_BYTES((PyArrayObject *)target)));
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    const Resident *resident = resident_in(target);
    if (!resident)
        return NULL;
    RETURN_NONE_IF(is_new, VULKAN_BACKEND.arange(&range, NULL, resident, &fault));
}

PyMethodDef arange_methods[] = {
    {"element_fits", element_fits, METH_VARARGS},
    {"write_progression", write_arange, METH_VARARGS},
    {NULL},
};
