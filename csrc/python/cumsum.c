// One call of cumsum, from Python's arguments to its result.
#include "python/binding.h"

static bool read_one_axis(PyObject *axis, int ndim, uint64_t *axes) {
    OWNED PyObject *one = axis == Py_None ? Py_NewRef(axis) : PyNumber_Index(axis);
    PyErr_Clear();
    return one ? read_axes(one, ndim, axes)
               : RAISE(PyExc_TypeError, "axis must be None or one int, not %R", axis);
}

PyObject *call_cumsum(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"x", "axis", "dtype", "out", "overflow", NULL};
    PyObject *x, *axis = Py_None, *dtype = NULL, *out = NULL;
    bool wrap = false;
    Output output = {STAT_SUM};
    uint64_t axes;
    SOURCE(source);
    const Input *input = &source.reduction.input;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O$OOO&:cumsum", names, &x, &axis,
                                     &dtype, &out, to_wrap, &wrap) ||
        !open_whole(&source, x, NULL, CPU_DEVICE, "x") || !CHECK(ts_check_input(input, &fault)) ||
        !read_one_axis(axis, input->ndim, &axes) || !read_result_dtype(dtype, out, &output.dtype))
        return NULL;
    if (output.dtype == DTYPE_COUNT)
        output.dtype = ts_result_dtype(STAT_SUM, given_dtype(input));
    if (!CHECK(ts_check_result("cumsum", STAT_SUM, given_dtype(input), output.dtype, &fault)))
        return NULL;
    const npy_intp *shape = (const npy_intp *)input->shape;
    npy_intp size = PyArray_MultiplyList(shape, input->ndim);
    OWNED PyArrayObject *result = axis == Py_None || input->ndim == 0
                                      ? new_result(output.dtype, 1, &size, out)
                                      : new_result(output.dtype, input->ndim, shape, out);
    if (!result)
        return NULL;
    output.data = PyArray_BYTES(result);
    Fault fault;
    return WITHOUT_GIL(ts_cumsum(input, axes, &output, wrap, &fault)) ||
                   raise_for_result("cumsum", output.dtype, &fault)
               ? deliver_result(result, out)
               : NULL;
}
