// The calls behind compare, cast_report and fake_quantize.
#include "python/binding.h"

// The fields of CastFindings and of Differences.
#define CAST_FIELDS(X) X(sqnr_db, f8) X(overflowed, i8) X(flushed, i8) X(subnormal, i8)
#define DIFFERENCE_FIELDS(X) \
    X(max_abs, f8)           \
    X(max_ulp, f8) X(rel_l2, f8) X(sqnr_db, f8) X(cosine, f8) X(worst_index, i8) X(mismatches, i8)
#define FIELD_FORMAT(name, type) "(ss)"
#define FIELD_ITEM(name, type) , #name, #type
#define FIELD_LIST(FIELDS) Py_BuildValue("[" FIELDS(FIELD_FORMAT) "]" FIELDS(FIELD_ITEM))

// A structured array. Takes the reference to the list of its fields.
static PyArrayObject *new_findings(int ndim, const npy_intp *shape, PyObject *list) {
    OWNED PyObject *fields = list;
    PyArray_Descr *descriptor;
    return fields && PyArray_DescrConverter(fields, &descriptor)
               ? (PyArrayObject *)PyArray_Empty(ndim, shape, descriptor, 0)
               : NULL;
}

// From a Cast of tensorstats/_quantization/grid.py. Writes the shape of the channels, and returns
// its length or -1.
static int open_cast(PyObject *cast, Source *source, CastTarget *target, npy_intp *shape) {
    PyObject *x, *axes, *dtype, *block_size;
    Fractions scales, zero_points;
    int saturates;
    *target = (CastTarget){0};
    if (!PyArg_Parse(cast, "(OOOO&O&Ops)", &x, &axes, &dtype, to_fractions, &scales, to_fractions,
                     &zero_points, &block_size, &saturates, &target->scale_rounding) ||
        !(PyUnicode_Check(dtype) ? PyArg_Parse(dtype, "s", &target->format)
                                 : to_dtype(dtype, &target->dtype)))
        return -1;
    target->scales = scales.values;
    target->zero_points = zero_points.values;
    target->saturates = saturates;
    target->in_blocks = block_size != Py_None;
    target->block_size = target->in_blocks ? PyNumber_AsSsize_t(block_size, NULL) : 0;
    int ndim = !PyErr_Occurred() && open_source(source, x, NULL, DATAS_OWN_DEVICE, "x", NULL)
                   ? reduce_over(source, axes, false, shape)
                   : -1;
    if (ndim < 0 ||
        (scales.count == PyArray_MultiplyList(shape, ndim) && zero_points.count == scales.count))
        return ndim;
    PyErr_SetString(PyExc_ValueError, "each channel needs a scale and a zero point");
    return -1;
}

// The findings of each channel, and of all.
FUNCTION(measure_cast) {
    CastTarget target;
    npy_intp shape[MAX_DIMS];
    SOURCE(source);
    int ndim = open_cast(arguments, &source, &target, shape);
    OWNED PyArrayObject *each =
        ndim >= 0 ? new_findings(ndim, shape, FIELD_LIST(CAST_FIELDS)) : NULL;
    OWNED PyArrayObject *whole = each ? new_findings(0, NULL, FIELD_LIST(CAST_FIELDS)) : NULL;
    return whole && RUN(ts_measure_cast(&source.reduction.input, source.reduction.reduced_axes,
                                        &target, PyArray_DATA(each), PyArray_DATA(whole), &fault))
               ? PyTuple_Pack(2, each, whole)
               : NULL;
}

FUNCTION(fake_quantize) {
    CastTarget target;
    npy_intp shape[MAX_DIMS];
    SOURCE(source);
    if (open_cast(arguments, &source, &target, shape) < 0)
        return NULL;
    const Input *input = &source.reduction.input;
    uint64_t axes = source.reduction.reduced_axes;
    set_axes(&source, ALL_AXES); // pages come in C order
    OWNED PyArrayObject *results =
        new_array(DTYPE_FLOAT32, input->ndim, (const npy_intp *)input->shape);
    return result_if(results &&
                         RUN(ts_fake_quantize(input, axes, &target, PyArray_DATA(results), &fault)),
                     results);
}

// Both are read on the device that was asked for, or else on that of either. Writes the result's
// shape, and returns its length or -1.
static int open_pair(PyObject *call, Source *actual, Source *reference, npy_intp *shape) {
    PyObject *x, *y, *axis, *where;
    DeviceId device;
    if (!PyArg_ParseTuple(call, "OOOOO&", &x, &y, &axis, &where, to_device, &device) ||
        !open_source(actual, x, NULL, device, "actual", NULL))
        return -1;
    Input *first = &actual->reduction.input;
    if (!open_source(reference, y, where, first->resident ? first->device : device, "reference",
                     NULL))
        return -1;
    first->device = reference->reduction.input.device;
    int ndim = reduce_over(actual, axis, false, shape);
    if (ndim >= 0)
        set_axes(reference, actual->reduction.reduced_axes);
    return ndim;
}

// With `pools`, a pair: the findings of each output, and of all.
static PyObject *find_differences(PyObject *call, bool pools) {
    npy_intp shape[MAX_DIMS];
    SOURCE(actual);
    SOURCE(reference);
    int ndim = open_pair(call, &actual, &reference, shape);
    OWNED PyArrayObject *each =
        ndim >= 0 ? new_findings(ndim, shape, FIELD_LIST(DIFFERENCE_FIELDS)) : NULL;
    OWNED PyArrayObject *whole =
        each && pools ? new_findings(0, NULL, FIELD_LIST(DIFFERENCE_FIELDS)) : NULL;
    if (!(pools ? whole : each) ||
        !RUN(ts_compare(&actual.reduction.input, &reference.reduction.input,
                        actual.reduction.reduced_axes, PyArray_DATA(each),
                        whole ? PyArray_DATA(whole) : NULL, &fault)))
        return NULL;
    return pools ? PyTuple_Pack(2, each, whole) : Py_NewRef((PyObject *)each);
}

FUNCTION(compare) {
    return find_differences(arguments, false);
}

FUNCTION(compare_and_pool) {
    return find_differences(arguments, true);
}

// States are an array of int64 with one more axis than the results.
static npy_intp state_words(void) {
    return (npy_intp)(ts_comparison_state_bytes() / sizeof(int64_t));
}

static bool check_states(PyArrayObject *states) {
    return check_dense((PyObject *)states, NPY_INT64) &&
           ((PyArray_NDIM(states) > 0 &&
             PyArray_DIM(states, PyArray_NDIM(states) - 1) == state_words()) ||
            RAISE(PyExc_ValueError, "these are not the states of a comparison"));
}

// Takes the arguments of compare, then the piece's first index and the whole's shape as arrays.
FUNCTION(compare_piece) {
    PyObject *call;
    PyArrayObject *start, *whole;
    npy_intp shape[MAX_DIMS + 1];
    SOURCE(actual);
    SOURCE(reference);
    if (!PyArg_ParseTuple(arguments, "O!OO", &PyTuple_Type, &call, &start, &whole) ||
        !check_dense((PyObject *)start, NPY_INT64) || !check_dense((PyObject *)whole, NPY_INT64))
        return NULL;
    int ndim = open_pair(call, &actual, &reference, shape);
    if (ndim < 0)
        return NULL;
    const Input *input = &actual.reduction.input;
    if (PyArray_SIZE(start) != input->ndim || PyArray_SIZE(whole) != input->ndim)
        return PyErr_Format(PyExc_ValueError, "a piece needs as many axes as its whole");
    shape[ndim] = state_words();
    OWNED PyArrayObject *states = (PyArrayObject *)PyArray_ZEROS(ndim + 1, shape, NPY_INT64, 0);
    Piece piece = {PyArray_DATA(start), PyArray_DATA(whole)};
    return result_if(states && RUN(ts_compare_piece(input, &reference.reduction.input,
                                                    actual.reduction.reduced_axes, &piece,
                                                    PyArray_DATA(states), &fault)),
                     states);
}

FUNCTION(merge_comparisons) {
    PyArrayObject *a, *b;
    if (!PyArg_ParseTuple(arguments, "OO", &a, &b) || !check_states(a) || !check_states(b))
        return NULL;
    if (!PyArray_SAMESHAPE(a, b))
        return PyErr_Format(PyExc_ValueError, "the pieces have different outputs");
    PyArrayObject *sum = (PyArrayObject *)PyArray_Copy(a);
    if (sum)
        ts_merge_comparisons(PyArray_DATA(sum), PyArray_DATA(b), PyArray_SIZE(b) / state_words());
    return (PyObject *)sum;
}

FUNCTION(finish_comparisons) {
    PyArrayObject *states = (PyArrayObject *)arguments;
    PyArrayObject *found = check_states(states)
                               ? new_findings(PyArray_NDIM(states) - 1, PyArray_DIMS(states),
                                              FIELD_LIST(DIFFERENCE_FIELDS))
                               : NULL;
    if (found)
        ts_finish_comparisons(PyArray_DATA(states), PyArray_SIZE(found), PyArray_DATA(found));
    return (PyObject *)found;
}

PyMethodDef error_metric_methods[] = {
    {"measure_cast", measure_cast, METH_O},
    {"fake_quantize", fake_quantize, METH_O},
    {"compare", compare, METH_VARARGS},
    {"compare_and_pool", compare_and_pool, METH_VARARGS},
    {"compare_piece", compare_piece, METH_VARARGS},
    {"merge_comparisons", merge_comparisons, METH_VARARGS},
    {"finish_comparisons", finish_comparisons, METH_O},
    {NULL},
};
