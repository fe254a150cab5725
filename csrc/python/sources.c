// Runs work on a tensorstats._inputs.sources.Source: operands that Python has unpacked, and their
// axes.
#include "python/call.h"

int to_source(PyObject *source, void *target) {
    Call *call = target;
    PyObject *operands, *rest;
    unsigned long long axes;
    if (!PyArg_ParseTuple(source, "OKO", &operands, &axes, &rest) ||
        !describe_operands(call, operands) || !check_not_turning())
        return false;
    call->reduction.reduced_axes = axes;
    if (call->reduction.input.pager)
        open_pages(call);
    return true;
}

PyObject *end_work(Call *call, const Fault *fault) {
    if (call->reduction.input.pager && !close_pages(call))
        return NULL;
    return fault->status == STATUS_OK || raise_fault(fault) ? Py_NewRef(Py_None) : NULL;
}

int to_dtype(PyObject *descriptor, void *dtype) {
    return PyArray_DescrCheck(descriptor)
               ? dtype_from_descriptor((PyArray_Descr *)descriptor, "dtype", dtype)
               : RAISE(PyExc_TypeError, "%R is not a dtype", descriptor);
}

int to_array(PyObject *array, void *target) {
    *(PyArrayObject **)target = (PyArrayObject *)array;
    return (PyArray_Check(array) && PyArray_ISCARRAY_RO((PyArrayObject *)array)) ||
           RAISE(PyExc_TypeError, "a dense, aligned array is needed");
}
