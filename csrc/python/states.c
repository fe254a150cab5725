// What tensorstats/_states.py and _ledger.py need: making and merging exact states.
#include "python/call.h"

#include "core/ops/state.h"
#include "cpu/cpu.h"

static PyObject *state_bytes(PyObject *Py_UNUSED(module), PyObject *descriptor) {
    DType dtype;
    return to_dtype(descriptor, &dtype) ? PyLong_FromSize_t(state_shape(dtype).bytes) : NULL;
}

// To an array of states, or to a device accumulator's memory.
static PyObject *add_states(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Call call;
    PyObject *target;
    int of_magnitudes;
    if (!PyArg_ParseTuple(arguments, "O&Op", to_source, &call, &target, &of_magnitudes))
        return NULL;
    Reduction *reduction = &call.reduction;
    *reduction =
        (Reduction){reduction->input, reduction->reduced_axes, SKIP_NONFINITE, .output_count = 1,
                    .outputs[0].statistic = of_magnitudes ? STAT_MAGNITUDE_STATE : STAT_STATE};
    if (PyArray_Check(target))
        reduction->outputs[0].data = PyArray_BYTES((PyArrayObject *)target);
    else
        reduction->accumulator = resident_in(target);
    Fault fault;
    INTERRUPTIBLY(may_stop(&call) && !reduction->accumulator, reduce_somewhere(&call, &fault));
    return end_work(&call, &fault);
}

static PyObject *merge(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *targets, *sources;
    DType to, from;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_array, &targets, to_dtype, &to, to_array,
                          &sources, to_dtype, &from))
        return NULL;
    merge_states(PyArray_DATA(targets), to, PyArray_DATA(sources), from, PyArray_SIZE(sources));
    Py_RETURN_NONE;
}

static PyObject *accumulator_bytes(PyObject *Py_UNUSED(module), PyObject *descriptor) {
    DType dtype;
    return to_dtype(descriptor, &dtype) ? PyLong_FromLong(VULKAN_BACKEND.accumulator_bytes(dtype))
                                        : NULL;
}

static PyObject *add_accumulator(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *states, *accumulator;
    DType dtype;
    long long visited;
    if (!PyArg_ParseTuple(arguments, "O&O&O&L", to_array, &states, to_dtype, &dtype, to_array,
                          &accumulator, &visited))
        return NULL;
    return PyBool_FromLong(VULKAN_BACKEND.read_accumulator(
        PyArray_DATA(states), dtype, PyArray_DATA(accumulator), PyArray_SIZE(states), visited));
}

PyMethodDef state_methods[] = {
    {"state_bytes", state_bytes, METH_O},          {"add_states", add_states, METH_VARARGS},
    {"merge_states", merge, METH_VARARGS},         {"ledger_bytes", accumulator_bytes, METH_O},
    {"add_ledger", add_accumulator, METH_VARARGS}, {NULL},
};
