// Runs a call: arguments, then a back end, then results or an exception.
#include "python/call.h"

#include "core/ops/state.h"
#include "cpu/cpu.h"

// Below this many elements, letting go of the GIL costs more than the work.
enum { BRIEF_CALL = 4096 };

static bool raise_status(const Call *call, const Fault *fault) {
    const Function *function = call->function;
    switch (fault->status) {
    case STATUS_OK: return true;
    case STATUS_OVERFLOW:
        if (call->reduction.requantizer)
            return raise_undefined_mean(call);
        return RAISE(PyExc_OverflowError, "the result of %s does not fit %s%s", function->name,
                     DTYPES[call->reduction.outputs[0].dtype].name,
                     function->arguments >> ARG_OVERFLOW & 1
                         ? "; pass a wider dtype, or overflow='wrap'"
                         : "");
    case STATUS_EMPTY_SLICE:
        return RAISE(
            PyExc_ValueError, "%s of an empty%s slice: no element is selected%s", function->name,
            function->skip == SKIP_NAN && !(function->arguments >> ARG_INITIAL & 1) ? " or all-NaN"
                                                                                    : "",
            function->arguments >> ARG_INITIAL & 1 ? "; pass initial" : "");
    default: return raise_fault(fault);
    }
}

void reduce_somewhere(const Call *call, Fault *fault) {
    if (call->states)
        fault->status = write_from_states(&call->reduction, call->states, call->elements);
    else if (call->device == CPU_INDEX)
        fault->status = cpu_reduce(&call->reduction);
    else if (VULKAN_BACKEND.reduce(call->device, &call->reduction, fault))
        fault->status = STATUS_OK;
}

// Dask's arrays are reduced lazily, in Python.
static bool is_lazy(PyObject *x) {
    PyObject *dask =
        PyArray_CheckExact(x) ? NULL : PyDict_GetItemString(PyImport_GetModuleDict(), "dask.array");
    PyObject *type =
        dask && PyModule_Check(dask) ? PyDict_GetItemString(PyModule_GetDict(dask), "Array") : NULL;
    return type && PyType_Check(type) && PyObject_TypeCheck(x, (PyTypeObject *)type);
}

static PyObject *reduce_lazily(const Call *call) {
    PyObject *given = name_arguments(call);
    return given ? call_package("tensorstats._inputs.dask", "reduce", "(sN)", call->function->name,
                                given)
                 : NULL;
}

static bool run(Call *call) {
    bool paged = call->reduction.input.pager;
    if (!check_not_turning())
        return false;
    if (paged)
        open_pages(call);
    bool brief = call->device == CPU_INDEX && call->elements > 0 && call->elements < BRIEF_CALL;
    Fault fault;
    if (brief)
        reduce_somewhere(call, &fault);
    else
        INTERRUPTIBLY(may_stop(call) && !call->writes_out, reduce_somewhere(call, &fault));
    return (!paged || close_pages(call)) && raise_status(call, &fault);
}

PyObject *call_function(const Function *function, PyObject *const *values, Py_ssize_t positional,
                        PyObject *keywords) {
    Call call; // kilobytes long, so only what is used is set
    call.function = function;
    memset((void *)call.arguments, 0, sizeof call.arguments);
    call.arrays = call.outs = NULL;
    call.writes_out = false;
    call.states = call.reduction.accumulator = NULL;
    call.reduction.skip = function->skip;
    call.reduction.output_count = (int)(function->last - function->first + 1);
    for (int i = 0; i < call.reduction.output_count; i++) {
        call.reduction.outputs[i] = (Output){.statistic = function->first + i};
        call.results[i] = NULL;
    }
    if (!match_arguments(&call, values, positional, keywords) || !read_options(&call))
        return NULL;
    if (is_lazy(call.arguments[ARG_X]))
        return reduce_lazily(&call);
    bool done = read_input(&call) && read_axes(&call) && read_quantization(&call) &&
                prepare_outputs(&call) && read_initial(&call) && run(&call);
    PyObject *result = done ? deliver_outputs(&call) : NULL;
    Py_XDECREF(call.arrays);
    Py_XDECREF(call.outs);
    for (int i = 0; i < call.reduction.output_count; i++)
        Py_XDECREF(call.results[i]);
    return result;
}
