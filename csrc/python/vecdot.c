// One call of vecdot, from Python's arguments to its result.
#include "python/binding.h"

// read_axes() raises NumPy's AxisError. The library has a clearer error for a scalar.
static bool broadcast_factors(Input *a, Input *b, PyObject *given_axis, int64_t *axis) {
    if (given_axis && !PyIndex_Check(given_axis))
        return RAISE(PyExc_TypeError, "axis must be one int, not %R", given_axis);
    *axis = given_axis ? PyNumber_AsSsize_t(given_axis, NULL) : -1;
    int ndim = a->ndim < b->ndim ? a->ndim : b->ndim;
    return !PyErr_Occurred() &&
           (!given_axis || !ndim || read_axes(given_axis, ndim, &(uint64_t){0})) &&
           CHECK(ts_broadcast_vectors(a, b, *axis, &fault));
}

PyObject *call_vecdot(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"a",     "b",   "axis",   "keepdims", "where",
                            "dtype", "out", "device", "overflow", NULL};
    PyObject *x, *y, *given_axis = NULL, *where = NULL, *dtype = NULL, *out = NULL;
    DeviceId device = DATAS_OWN_DEVICE;
    int keepdims = false;
    bool wrap = false;
    int64_t axis;
    Output output = {STAT_SUM};
    SOURCE(first);
    SOURCE(second);
    Input *a = &first.reduction.input, *b = &second.reduction.input;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|$OpOOOO&O&:vecdot", names, &x, &y,
                                     &given_axis, &keepdims, &where, &dtype, &out, to_device,
                                     &device, to_wrap, &wrap))
        return NULL;
    // Both are read on the device that was asked for, or else on that of either.
    if (!open_whole(&second, y, NULL, device, "b") ||
        !open_whole(&first, x, where, b->resident ? b->device : device, "a"))
        return NULL;
    b->device = a->device;
    if (!broadcast_factors(a, b, given_axis, &axis) || !add_where(&first) ||
        !read_product_dtype("vecdot", a, b, dtype, out, &output.dtype))
        return NULL;

    npy_intp shape[MAX_DIMS];
    int ndim = 0;
    for (int i = 0; i < a->ndim; i++) {
        bool is_summed = i == axis || i == axis + a->ndim;
        if (!is_summed || keepdims)
            shape[ndim++] = is_summed ? 1 : a->shape[i];
    }
    OWNED PyArrayObject *result = new_result(output.dtype, ndim, shape, out);
    if (!result)
        return NULL;
    output.data = PyArray_BYTES(result);
    Fault fault;
    bool done = is_brief(a) ? ts_vecdot(a, b, axis, &output, wrap, &fault)
                            : WITHOUT_GIL(ts_vecdot(a, b, axis, &output, wrap, &fault));
    return done || raise_for_result("vecdot", output.dtype, &fault) ? deliver_result(result, out)
                                                                    : NULL;
}
