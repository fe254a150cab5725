// What tensorstats/_cast_report.py and _comparison.py need.
#include "python/call.h"

#include "cpu/cpu.h"

static PyObject *count_parts(PyObject *Py_UNUSED(module), PyObject *argument) {
    long long length;
    return PyArg_Parse(argument, "L", &length) ? PyLong_FromLongLong(error_metrics_parts(length))
                                               : NULL;
}

static PyObject *measure_cast(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    Cast cast;
    PyArrayObject *scales, *zero_points, *findings;
    long long block_size, row_length;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&LLdO&", to_source, &call, to_dtype, &cast.dtype,
                          to_array, &scales, to_array, &zero_points, &block_size, &row_length,
                          &cast.gain, to_array, &findings))
        return NULL;
    cast.scales = PyArray_DATA(scales);
    cast.zero_points = PyArray_DATA(zero_points);
    cast.block_size = block_size;
    cast.row_length = row_length;
    cast.findings = PyArray_DATA(findings);
    Fault fault;
    INTERRUPTIBLY(may_stop(&call), fault.status = cpu_measure_cast(
                                       &call.reduction.input, call.reduction.reduced_axes, &cast));
    return end_work(&call, &fault);
}

static PyObject *measure_differences(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call actual, reference;
    Comparison comparison;
    PyArrayObject *findings;
    if (!PyArg_ParseTuple(arguments, "O&O&dO&", to_source, &actual, to_source, &reference,
                          &comparison.gain, to_array, &findings))
        return NULL;
    comparison.findings = PyArray_DATA(findings);
    Fault fault;
    INTERRUPTIBLY(may_stop(&actual) && may_stop(&reference),
                  fault.status = cpu_compare(&actual.reduction.input, &reference.reduction.input,
                                             actual.reduction.reduced_axes, &comparison));
    bool read = !reference.reduction.input.pager || close_pages(&reference);
    PyObject *result = end_work(&actual, &fault);
    if (!read)
        Py_CLEAR(result);
    return result;
}

PyMethodDef error_metrics_methods[] = {
    {"deviation_parts", count_parts, METH_O},
    {"measure_cast", measure_cast, METH_VARARGS},
    {"measure_differences", measure_differences, METH_VARARGS},
    {NULL},
};
