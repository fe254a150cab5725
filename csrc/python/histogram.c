// What histograms, quantiles and distributions need: counting passes.
#include "python/call.h"

#include "core/base/float_mode.h"
#include "cpu/cpu.h"

typedef struct {
    int device;
    Fault fault;
} Placement;

static Status histogram_on(const Histogram *histogram, void *context) {
    Placement *on = context;
    if (on->device == CPU_INDEX)
        return cpu_histogram(histogram);
    return VULKAN_BACKEND.histogram(on->device, histogram, &on->fault) ? STATUS_OK
                                                                       : on->fault.status;
}

// The target is an array of counts, a tuple of pages, or a device accumulator's memory.
static PyObject *count(Call *call, Histogram histogram, PyObject *target) {
    histogram.input = &call->reduction.input;
    histogram.reduced_axes = call->reduction.reduced_axes;
    if (PyArray_Check(target))
        histogram.counts = PyArray_DATA((PyArrayObject *)target);
    else if (!histogram.pages)
        histogram.accumulator = resident_in(target);
    Placement on = {call->device};
    FloatMode mode = enter_default_float_mode();
    bool is_unbroken = histogram.accumulator ||
                       (on.device == CPU_INDEX && call->elements <= MAX_UNBROKEN_HISTOGRAM);
    INTERRUPTIBLY(may_stop(call) && !is_unbroken, on.fault.status = histogram_on(&histogram, &on));
    restore_float_mode(mode);
    return end_work(call, &on.fault);
}

// The bounds are elements, widened to 64 bits. They become keys in place.
static PyObject *count_between(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    PyArrayObject *bounds;
    PyObject *counts;
    if (!PyArg_ParseTuple(arguments, "O&O&O", to_source, &call, to_array, &bounds, &counts))
        return NULL;
    uint64_t *keys = PyArray_DATA(bounds);
    int length = (int)PyArray_SIZE(bounds);
    for (int i = 0; i < length; i++)
        keys[i] = key_of(keys[i], call.reduction.input.dtype);
    return count(&call, (Histogram){.outputs = 1, .binning = {BY_BOUNDS, length + 1, keys, length}},
                 counts);
}

// Of a type of 8 or 16 bits, in the order of their keys, and then the NaNs.
static PyObject *count_patterns(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    PyObject *target;
    if (!PyArg_ParseTuple(arguments, "O&O", to_source, &call, &target))
        return NULL;
    int bits = 8 * dtype_size(call.reduction.input.dtype);
    Binning binning = {BY_DIGIT, (1 << bits) + 1, .key_count = 1, .digit_bits = bits};
    return count(&call, (Histogram){.outputs = 1, .binning = binning}, target);
}

static PyObject *count_binades(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    long long first, outputs;
    PyObject *target;
    if (!PyArg_ParseTuple(arguments, "O&LLO", to_source, &call, &first, &outputs, &target))
        return NULL;
    Histogram histogram = {.first = first,
                           .outputs = outputs,
                           .binning = {BY_BINADE, binade_bins(call.reduction.input.dtype)}};
    void *pages[MAX_PAGES];
    for (int i = 0; PyTuple_Check(target) && i < histogram.binning.bins / PAGE_BINS; i++) {
        PyObject *page = PyTuple_GetItem(target, i);
        pages[i] = page == Py_None ? NULL : PyArray_DATA((PyArrayObject *)page);
        histogram.has_narrow_pages |= pages[i] && PyArray_ITEMSIZE((PyArrayObject *)page) == 4;
        histogram.pages = pages;
    }
    return count(&call, histogram, target);
}

static PyObject *binade_layout(PyObject *Py_UNUSED(module), PyObject *descriptor) {
    DType dtype;
    return to_dtype(descriptor, &dtype)
               ? Py_BuildValue("iL", binade_offset(dtype), (long long)binade_bins(dtype))
               : NULL;
}

// The results have a row for each fraction.
static PyObject *select_quantiles(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    PyArrayObject *fractions, *results;
    int method, skips_nan;
    Quantiles quantiles = {&call.reduction.input};
    if (!PyArg_ParseTuple(arguments, "O&O&ipO&O&", to_source, &call, to_array, &fractions, &method,
                          &skips_nan, to_array, &results, to_dtype, &quantiles.dtype))
        return NULL;
    quantiles.reduced_axes = call.reduction.reduced_axes;
    quantiles.count = (int)PyArray_SIZE(fractions);
    quantiles.fractions = PyArray_DATA(fractions);
    quantiles.method = method;
    quantiles.skips_nan = skips_nan;
    quantiles.outputs = PyArray_DIM(results, 1);
    quantiles.length = call.elements / larger(quantiles.outputs, 1);
    quantiles.results = PyArray_BYTES(results);
    Placement on = {call.device};
    FloatMode mode = enter_default_float_mode();
    INTERRUPTIBLY(may_stop(&call),
                  on.fault.status = on.device == CPU_INDEX
                                        ? cpu_select(&quantiles)
                                        : radix_select(&quantiles, histogram_on, &on));
    restore_float_mode(mode);
    return end_work(&call, &on.fault);
}

PyMethodDef histogram_methods[] = {
    {"count_between", count_between, METH_VARARGS},
    {"count_patterns", count_patterns, METH_VARARGS},
    {"count_binades", count_binades, METH_VARARGS},
    {"binade_layout", binade_layout, METH_O},
    {"select_quantiles", select_quantiles, METH_VARARGS},
    {NULL},
};
