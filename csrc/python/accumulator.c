// The library's accumulator as a Python object. The reductions take one as x, and `with` locks it.
#include "python/binding.h"

#define METHOD(name) \
    static PyObject *name(PyObject *self, __attribute__((unused)) PyObject *arguments)
#define SELF (((AccumulatorObject *)self)->accumulator)

PyObject *AccumulatorType;

// Takes the accumulator over. If there is none, raises the fault.
static PyObject *wrap(Accumulator *accumulator, const Fault *fault) {
    if (!accumulator && !raise_fault(fault))
        return NULL;
    PyObject *self = PyType_GenericAlloc((PyTypeObject *)AccumulatorType, 0);
    if (self)
        SELF = accumulator;
    else
        ts_accumulator_free(accumulator);
    return self;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                        PyObject *Py_UNUSED(keywords)) {
    PyObject *axis;
    int has_sketch;
    if (!PyArg_ParseTuple(arguments, "Op", &axis, &has_sketch))
        return NULL;
    AccumulatorOptions options = {axis != Py_None,
                                  axis == Py_None ? 0 : PyNumber_AsSsize_t(axis, NULL), has_sketch};
    Fault fault;
    return PyErr_Occurred() ? NULL : wrap(ts_accumulator_new(options, &fault), &fault);
}

static void destroy(PyObject *self) {
    ts_accumulator_free(SELF);
    PyObject_Free(self);
    Py_DECREF(AccumulatorType);
}

// (channel_axis, distribution), as the constructor takes them.
METHOD(options) {
    AccumulatorOptions given = ts_accumulator_options(SELF);
    return Py_BuildValue(
        "NN", given.has_channels ? PyLong_FromLongLong(given.channel_axis) : Py_NewRef(Py_None),
        PyBool_FromLong(given.has_sketch));
}

// (channels, dtype)
METHOD(shape) {
    int64_t channels;
    DType dtype;
    return RUN(ts_accumulator_shape(SELF, &channels, &dtype, &fault))
               ? Py_BuildValue("LO", (long long)channels, descriptor_of(dtype))
               : NULL;
}

// (x, where, device), or for ts_accumulator_add() also (axis, of_magnitudes).
METHOD(update) {
    PyObject *x, *where, *axis = NULL;
    DeviceId device;
    int of_magnitudes = false;
    uint64_t axes;
    SOURCE(source);
    const Input *batch = &source.reduction.input;
    if (!PyArg_ParseTuple(arguments, "OOO&|Op", &x, &where, to_device, &device, &axis,
                          &of_magnitudes) ||
        !open_source(&source, x, where, device, "x", NULL))
        return NULL;
    OWNED PyObject *given = options(self, NULL);
    if (!given || !(axis ? read_axes(axis, batch->ndim, &axes)
                         : read_channel_axis(PyTuple_GetItem(given, 0), batch->ndim, &axes)))
        return NULL;
    set_axes(&source, axes);
    return result_if(RUN(axis ? ts_accumulator_add(SELF, batch, axes, of_magnitudes, &fault)
                              : ts_accumulator_update(SELF, batch, &fault)),
                     Py_None);
}

METHOD(merge) {
    Accumulator *other = accumulator_in(arguments);
    if (!other)
        return PyErr_Format(PyExc_TypeError, "only an Accumulator can be merged, not %R",
                            Py_TYPE(arguments));
    return result_if(RUN(ts_accumulator_merge(SELF, other, &fault)), Py_None);
}

METHOD(pooled) {
    Fault fault;
    return wrap(WITHOUT_GIL(ts_accumulator_pooled(SELF, &fault)), &fault);
}

// [fractions][channels]
METHOD(quantiles) {
    Fractions fractions;
    long long channels;
    if (!PyArg_ParseTuple(arguments, "LO&", &channels, to_fractions, &fractions))
        return NULL;
    OWNED PyArrayObject *results =
        new_array(DTYPE_FLOAT64, 2, (npy_intp[]){fractions.count, channels});
    return result_if(results && RUN(ts_accumulator_quantiles(SELF, channels, fractions,
                                                             PyArray_DATA(results), &fault)),
                     results);
}

// [channels][bins]
METHOD(histogram) {
    Edges edges;
    long long channels;
    if (!PyArg_ParseTuple(arguments, "LO&", &channels, to_edges, &edges))
        return NULL;
    OWNED PyArrayObject *counts = new_array(DTYPE_INT64, 2, (npy_intp[]){channels, edges.bins});
    return result_if(counts && RUN(ts_accumulator_histogram(SELF, channels, &edges,
                                                            PyArray_DATA(counts), &fault)),
                     counts);
}

static PyObject *copy_of(const void *data, DType dtype, int ndim, const npy_intp *extents) {
    PyArrayObject *array = PyErr_Occurred() ? NULL : new_array(dtype, ndim, extents);
    if (array)
        memcpy(PyArray_DATA(array), data, PyArray_NBYTES(array));
    return (PyObject *)array;
}

// (values, reaches, counts) of some channels, from this one on.
METHOD(bins) {
    long long first;
    SketchBins found;
    if (!PyArg_Parse(arguments, "L", &first) ||
        !RUN(ts_accumulator_bins(SELF, first, &found, &fault)))
        return NULL;
    npy_intp extents[] = {found.channels, found.bins};
    PyObject *result = Py_BuildValue("NNN", copy_of(found.values, DTYPE_FLOAT64, 1, extents + 1),
                                     copy_of(found.reaches, DTYPE_FLOAT64, 1, extents + 1),
                                     copy_of(found.counts, DTYPE_INT64, 2, extents));
    free(found.values);
    return result;
}

// The library writes straight into a bytes object, since a sketch can take gigabytes.
static _Thread_local PyObject *new_bytes;

static void *allocate_bytes(size_t size) {
    PyGILState_STATE lock = PyGILState_Ensure();
    new_bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    char *data = new_bytes ? PyBytes_AsString(new_bytes) : NULL;
    PyGILState_Release(lock);
    return data;
}

METHOD(to_bytes) {
    size_t size;
    return RUN(ts_accumulator_save(SELF, allocate_bytes, &size, &fault)) ? new_bytes : NULL;
}

// It keeps the GIL, so that no other thread changes the bytes between their check and their use.
static PyObject *from_bytes(PyObject *Py_UNUSED(type), PyObject *data) {
    Py_buffer bytes;
    Fault fault;
    if (PyObject_GetBuffer(data, &bytes, PyBUF_SIMPLE) < 0)
        return NULL;
    Accumulator *made = ts_accumulator_load(bytes.buf, bytes.len, &fault);
    PyBuffer_Release(&bytes);
    return wrap(made, &fault);
}

METHOD(reduce) {
    OWNED PyObject *load = PyObject_GetAttrString(AccumulatorType, "from_bytes");
    return load ? Py_BuildValue("O(N)", load, to_bytes(self, NULL)) : NULL;
}

METHOD(lock) {
    return result_if(RUN(ts_accumulator_lock(SELF, &fault)), self);
}

METHOD(unlock) {
    ts_accumulator_unlock(SELF);
    Py_RETURN_NONE;
}

bool load_accumulator_type(void) {
    static PyMethodDef methods[] = {
        {"options", options, METH_NOARGS},      {"shape", shape, METH_NOARGS},
        {"update", update, METH_VARARGS},       {"merge", merge, METH_O},
        {"pooled", pooled, METH_NOARGS},        {"quantiles", quantiles, METH_VARARGS},
        {"histogram", histogram, METH_VARARGS}, {"bins", bins, METH_O},
        {"to_bytes", to_bytes, METH_NOARGS},    {"from_bytes", from_bytes, METH_O | METH_CLASS},
        {"__reduce__", reduce, METH_NOARGS},    {"__enter__", lock, METH_NOARGS},
        {"__exit__", unlock, METH_VARARGS},     {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"tensorstats._tensorstats.Accumulator", sizeof(AccumulatorObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    AccumulatorType = PyType_FromSpec(&spec);
    return AccumulatorType;
}
