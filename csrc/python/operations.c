// The operations that Python functions wrap: quantized means, histograms, quantiles and ranges.
#include "python/binding.h"

// Any object's text, for the library to look up among a setting's choices. It lasts with `holder`.
static bool read_choice(PyObject *value, PyObject **holder, const char **text) {
    *holder = PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_Repr(value);
    return *holder && PyArg_Parse(*holder, "s", text);
}

FUNCTION(quantized_mean) {
    static const char *const NAMES[] = {"scale", "zero_point", "out_scale", "out_zero_point",
                                        "tflite_threads"};
    Quantization to;
    double *const numbers[] = {&to.scale, &to.zero_point, &to.out_scale, &to.out_zero_point,
                               &to.tflite_threads};
    PyObject *q, *axis, *arithmetic, *given[5];
    int keepdims;
    DeviceId device;
    OWNED PyObject *name = NULL;
    SOURCE(source);
    if (!PyArg_ParseTuple(arguments, "OOpO&OOOOOO", &q, &axis, &keepdims, to_device, &device,
                          &arithmetic, &given[0], &given[1], &given[2], &given[3], &given[4]) ||
        !read_choice(arithmetic, &name, &to.arithmetic) ||
        !open_source(&source, q, NULL, device, "q", NULL))
        return NULL;
    for (int i = 0; i < 5; i++)
        if (!read_number(given[i], NAMES[i], numbers[i]))
            return NULL;
    npy_intp shape[MAX_DIMS];
    int ndim = reduce_over(&source, axis, keepdims, shape);
    DType dtype = source.reduction.input.dtype;
    uint64_t scalar;
    OWNED PyArrayObject *result = ndim > 0 ? new_array(dtype, ndim, shape) : NULL;
    if (ndim != 0 && !result)
        return NULL;
    void *results = result ? PyArray_DATA(result) : &scalar;
    if (!(is_brief(&source.reduction.input)
              ? CHECK(ts_quantized_mean(&source.reduction, &to, results, &fault))
              : RUN(ts_quantized_mean(&source.reduction, &to, results, &fault))))
        return NULL;
    return result ? Py_NewRef((PyObject *)result)
                  : PyArray_Scalar(&scalar, descriptor_of(dtype), NULL);
}

FUNCTION(check_bin_count) {
    Py_ssize_t count = PyNumber_AsSsize_t(arguments, NULL);
    return result_if(!PyErr_Occurred() && CHECK(ts_check_bin_count(count, &fault)), Py_None);
}

FUNCTION(histogram) {
    PyObject *x;
    Edges edges;
    int span_all;
    SOURCE(source);
    if (!PyArg_ParseTuple(arguments, "OO&p", &x, to_edges, &edges, &span_all) ||
        !open_source(&source, x, NULL, DATAS_OWN_DEVICE, "x", NULL))
        return NULL;
    set_axes(&source, ALL_AXES);
    edges.span_all = span_all;
    OWNED PyArrayObject *counts = new_array(DTYPE_INT64, 1, &(npy_intp){edges.bins});
    return result_if(
        counts && RUN(ts_histogram(&source.reduction.input, &edges, PyArray_DATA(counts), &fault)),
        counts);
}

// Parts whose counts come from a function of a pass's words and its number of bins.
typedef struct {
    Parts parts;
    PyObject *function;
} CountedParts;

static bool copy_counts(PyObject *function, const SelectPass *pass, int64_t *counts) {
    OWNED PyArrayObject *words = new_array(DTYPE_UINT64, 1, &(npy_intp){pass->word_count});
    if (!words)
        return false;
    memcpy(PyArray_DATA(words), pass->words, PyArray_NBYTES(words));
    OWNED PyObject *found = PyObject_CallFunction(function, "OL", words, (long long)pass->bins);
    OWNED PyObject *target =
        found ? PyArray_SimpleNewFromData(1, &(npy_intp){pass->bins}, NPY_INT64, counts) : NULL;
    return target && PyArray_CopyObject((PyArrayObject *)target, found) == 0;
}

static bool count_parts(Parts *parts, const SelectPass *pass, int64_t *counts) {
    PyGILState_STATE lock = PyGILState_Ensure();
    bool counted = copy_counts(((CountedParts *)parts)->function, pass, counts);
    PyGILState_Release(lock);
    return counted;
}

FUNCTION(count_pass) {
    PyObject *x, *axis;
    PyArrayObject *words;
    Py_ssize_t bins;
    SOURCE(source);
    if (!PyArg_ParseTuple(arguments, "OOOn", &x, &axis, &words, &bins) ||
        !check_dense((PyObject *)words, NPY_UINT64) ||
        !open_source(&source, x, NULL, DATAS_OWN_DEVICE, "x", NULL) ||
        reduce_over(&source, axis, false, (npy_intp[MAX_DIMS]){0}) < 0)
        return NULL;
    SelectPass pass = {PyArray_DATA(words), PyArray_SIZE(words), bins};
    OWNED PyObject *counts = PyArray_ZEROS(1, &(npy_intp){bins}, NPY_INT64, 0);
    return result_if(counts &&
                         RUN(ts_count_pass(&source.reduction.input, source.reduction.reduced_axes,
                                           &pass, PyArray_DATA((PyArrayObject *)counts), &fault)),
                     counts);
}

// The axes of the fractions come first in the results.
FUNCTION(quantiles) {
    PyObject *x, *axis, *q, *method;
    CountedParts counted = {{count_parts}};
    int keepdims, skips_nan;
    Fractions fractions;
    Output output;
    const char *text;
    OWNED PyObject *name = NULL;
    SOURCE(source);
    if (!PyArg_ParseTuple(arguments, "OOpOOpO&O", &x, &axis, &keepdims, &q, &method, &skips_nan,
                          to_dtype, &output.dtype, &counted.function) ||
        !to_fractions(q, &fractions) || !read_choice(method, &name, &text) ||
        !open_source(&source, x, NULL, DATAS_OWN_DEVICE, "x", NULL))
        return NULL;
    npy_intp shape[2 * MAX_DIMS];
    int leading = PyArray_NDIM((PyArrayObject *)q),
        kept = reduce_over(&source, axis, keepdims, shape + leading);
    for (int i = 0; i < leading; i++)
        shape[i] = PyArray_DIM((PyArrayObject *)q, i);
    OWNED PyArrayObject *results =
        kept >= 0 ? new_array(output.dtype, leading + kept, shape) : NULL;
    output.data = results ? PyArray_BYTES(results) : NULL;
    Parts *parts = counted.function == Py_None ? NULL : &counted.parts;
    return result_if(results &&
                         RUN(ts_quantiles(&source.reduction.input, parts,
                                          source.reduction.reduced_axes, fractions, text,
                                          skips_nan ? SKIP_NAN : SKIP_NOTHING, &output, &fault)),
                     results);
}

// From (magnitude, exponent, negative).
static int to_term(PyObject *tuple, void *term) {
    unsigned long long magnitude;
    int exponent, negative;
    if (!PyArg_Parse(tuple, "(Kip)", &magnitude, &exponent, &negative))
        return false;
    *(Term *)term = (Term){magnitude, exponent, negative};
    return true;
}

// From (dtype, length, start, step, scale, zero_point).
static int to_arange(PyObject *tuple, void *target) {
    Arange *range = target;
    *range = (Arange){0};
    long long length;
    PyObject *given_scale, *given_zero;
    double scale, zero_point;
    if (!PyArg_ParseTuple(tuple, "O&LO&O&OO", to_dtype, &range->dtype, &length, to_term,
                          &range->start, to_term, &range->step, &given_scale, &given_zero))
        return false;
    range->length = length;
    if (given_scale == Py_None) // what is no number reads as -1, and its error is replaced
        return PyFloat_AsDouble(given_zero) == 0 ||
               RAISE(PyExc_ValueError, "zero_point is %R, but there is no scale", given_zero);
    return read_number(given_scale, "scale", &scale) &&
           read_number(given_zero, "zero_point", &zero_point) &&
           CHECK(ts_quantize_arange(range, scale, zero_point, &fault));
}

FUNCTION(arange_fits) {
    Arange range;
    long long index;
    return PyArg_ParseTuple(arguments, "O&L", to_arange, &range, &index)
               ? PyBool_FromLong(ts_arange_fits(&range, index))
               : NULL;
}

FUNCTION(check_arange_out) {
    PyObject *out;
    Py_ssize_t length;
    return result_if(PyArg_ParseTuple(arguments, "On", &out, &length) &&
                         check_out(out, 1, &length, NULL),
                     Py_None);
}

// Into a dense array of the range's type and length, or into device memory.
FUNCTION(arange) {
    Arange range;
    PyObject *target;
    int is_new; // and so may be left half written
    const DeviceMemory *memory = NULL;
    if (!PyArg_ParseTuple(arguments, "O&Op", to_arange, &range, &target, &is_new) ||
        !(PyArray_Check(target) || to_memory(target, (void *)&memory)))
        return NULL;
    void *data = memory ? NULL : PyArray_DATA((PyArrayObject *)target);
    return result_if(RUN(ts_arange(&range, data, memory, !is_new, &fault)), Py_None);
}

// Sets attributes from a tuple of names and one of values, even on a frozen dataclass.
FUNCTION(set_fields) {
    PyObject *record, *names, *values;
    if (!PyArg_UnpackTuple(arguments, "set_fields", 3, 3, &record, &names, &values))
        return NULL;
    for (Py_ssize_t i = 0, count = PyTuple_Size(names); i < count; i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        if (!value || PyObject_GenericSetAttr(record, PyTuple_GetItem(names, i), value) < 0)
            return NULL;
    }
    return result_if(!PyErr_Occurred(), record);
}

PyMethodDef operation_methods[] = {
    {"set_fields", set_fields, METH_VARARGS},
    {"quantized_mean", quantized_mean, METH_VARARGS},
    {"check_bin_count", check_bin_count, METH_O},
    {"histogram", histogram, METH_VARARGS},
    {"count_pass", count_pass, METH_VARARGS},
    {"quantiles", quantiles, METH_VARARGS},
    {"arange_fits", arange_fits, METH_VARARGS},
    {"check_arange_out", check_arange_out, METH_VARARGS},
    {"arange", arange, METH_VARARGS},
    {NULL},
};
