// Describes x and its masks to the back ends. tensorstats/_arguments.py turns anything but a plain
// array into plain arrays first.
#include "python/call.h"

static bool describe_data(Call *call, PyArrayObject *array) {
    Input *input = &call->reduction.input;
    if (!dtype_from_descriptor(PyArray_DESCR(array), "x", &input->dtype))
        return false;
    input->data = PyArray_BYTES(array);
    input->ndim = PyArray_NDIM(array);
    input->swapped = PyArray_ISBYTESWAPPED(array);
    call->elements = 1;
    for (int axis = 0; axis < input->ndim; axis++) {
        input->shape[axis] = PyArray_DIM(array, axis);
        input->strides[axis] = PyArray_STRIDE(array, axis);
        call->elements *= input->shape[axis];
    }
    return call->elements <= MAX_ELEMENTS ||
           RAISE(PyExc_ValueError, "x has %lld elements; the limit is 2**48",
                 (long long)call->elements);
}

// The mask is boolean, and already broadcast to the shape of x.
static void describe_mask(Input *input, PyArrayObject *array, bool hides) {
    Mask *mask = &input->masks[input->mask_count++];
    mask->data = PyArray_BYTES(array);
    mask->hides = hides;
    for (int axis = 0; axis < input->ndim; axis++)
        mask->strides[axis] = PyArray_STRIDE(array, axis);
}

bool read_input(Call *call) {
    Input *input = &call->reduction.input;
    PyObject *x = call->arguments[ARG_X];
    PyObject *where = call->arguments[ARG_WHERE];
    input->mask_count = 0;
    input->negated = false;
    if (PyArray_CheckExact(x) && !where)
        return describe_data(call, (PyArrayObject *)x);

    call->arrays =
        call_package("tensorstats._arguments", "unpack", "(OO)", x, where ? where : Py_None);
    if (!call->arrays || !describe_data(call, (PyArrayObject *)PyTuple_GetItem(call->arrays, 0)))
        return false;
    input->negated = PyTuple_GetItem(call->arrays, 1) == Py_True;
    for (int i = 0; i < MAX_MASKS; i++) { // `where` itself, then the two that hide
        PyObject *mask = PyTuple_GetItem(call->arrays, 2 + i);
        if (mask != Py_None)
            describe_mask(input, (PyArrayObject *)mask, i > 0);
    }
    return true;
}
