// One call of cumsum, from Python's arguments to its result.
#include "python/binding.h"

static bool read_one_axis(PyObject *axis, int ndim, uint64_t *axes) {
    OWNED PyObject *one = axis == Py_None ? Py_NewRef(axis) : PyNumber_Index(axis);
    PyErr_Clear();
    return one ? read_axes(one, ndim, axes)
               : RAISE(PyExc_TypeError, "axis must be None or one int, not %R", axis);
}

// Puts the input's axes in the order of its memory. `places` says where each has gone.
static void sort_axes(Input *input, uint64_t *axes, npy_intp *places) {
    Input given = *input;
    uint64_t given_axes = *axes;
    *axes = 0;
    for (int axis = 0; axis < input->ndim; axis++) {
        int place = 0;
        for (int other = 0; other < input->ndim; other++) {
            ptrdiff_t gap = llabs(given.strides[other]) - llabs(given.strides[axis]);
            place += gap > 0 || (gap == 0 && other < axis);
        }
        places[axis] = place;
        input->shape[place] = given.shape[axis];
        input->strides[place] = given.strides[axis];
        *axes |= (given_axes >> axis & 1) << place;
    }
}

// Whether the last axis is not the one with the shortest steps, broadcast ones aside.
static bool is_transposed(const Input *input) {
    for (int axis = 0, last = input->ndim - 1; axis < last; axis++)
        if (input->strides[axis] != 0 && llabs(input->strides[axis]) < llabs(input->strides[last]))
            return true;
    return false;
}

PyObject *call_cumsum(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"x", "axis", "dtype", "out", "overflow", NULL};
    PyObject *x, *axis = Py_None, *dtype = NULL, *out = Py_None;
    bool wrap = false;
    Output output = {STAT_SUM};
    uint64_t axes;
    SOURCE(source);
    Input *input = &source.reduction.input;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O$OOO&:cumsum", names, &x, &axis,
                                     &dtype, &out, to_wrap, &wrap) ||
        !open_whole(&source, x, NULL, CPU_DEVICE, "x") || !CHECK(ts_check_input(input, &fault)) ||
        !read_one_axis(axis, input->ndim, &axes) || !read_result_dtype(dtype, out, &output.dtype))
        return NULL;
    if (output.dtype == DTYPE_COUNT)
        output.dtype = ts_result_dtype(STAT_SUM, given_dtype(input));
    if (!CHECK(ts_check_result("cumsum", STAT_SUM, given_dtype(input), output.dtype, &fault)))
        return NULL;
    // As in NumPy, a new result lies in memory as x does.
    npy_intp places[MAX_DIMS];
    bool sorts =
        axis != Py_None && out == Py_None && input->mask_count == 0 && is_transposed(input);
    if (sorts)
        sort_axes(input, &axes, places);
    const npy_intp *shape = (const npy_intp *)input->shape;
    npy_intp size = PyArray_MultiplyList(shape, input->ndim);
    OWNED PyArrayObject *result = axis == Py_None || input->ndim == 0
                                      ? new_result(output.dtype, 1, &size, out)
                                      : new_result(output.dtype, input->ndim, shape, out);
    if (!result)
        return NULL;
    output.data = PyArray_BYTES(result);
    Fault fault;
    if (!WITHOUT_GIL(ts_cumsum(input, axes, &output, wrap, &fault)) &&
        !raise_for_result("cumsum", output.dtype, &fault))
        return NULL;
    return sorts ? PyArray_Transpose(result, &(PyArray_Dims){places, input->ndim})
                 : deliver_result(result, out);
}
