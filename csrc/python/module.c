// The extension module: its start-up, and the settings that the Python package wraps.
#define DEFINES_ARRAY_API
#include "python/call.h"

#include "core/base/counters.h"
#include "core/base/float_mode.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *get_num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(tensorstats_get_num_threads());
}

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), PyObject *argument) {
    int count;
    if (!PyArg_Parse(argument, "i", &count))
        return NULL;
    tensorstats_set_num_threads(count);
    Py_RETURN_NONE;
}

static PyObject *supported_isas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    const Kernels *supported[MAX_ISAS];
    int count = supported_kernels(supported);
    PyObject *names = PyList_New(0);
    for (int i = 0; names && i < count; i++)
        append(&names, PyUnicode_FromString(supported[i]->name));
    return names;
}

static PyObject *get_isa(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyUnicode_FromString(active_kernels()->name);
}

static PyObject *set_isa(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *name;
    if (!PyArg_Parse(argument, "s", &name))
        return NULL;
    const Kernels *supported[MAX_ISAS];
    for (int i = supported_kernels(supported) - 1; i >= 0; i--) {
        if (strcmp(supported[i]->name, name) == 0) {
            activate_kernels(supported[i]);
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_ValueError, "this processor cannot run %R", argument);
}

static PyObject *allow_shortcuts(PyObject *Py_UNUSED(module), PyObject *allow) {
    cpu_allow_shortcuts(allow == Py_True);
    Py_RETURN_NONE;
}

static PyObject *read_counters(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
#define COUNTER_FORMAT(id, name) "sL"
#define COUNTER_ITEM(id, name) , name, (long long)counters[COUNTER_##id]
    return Py_BuildValue("{" FOR_EACH_COUNTER(COUNTER_FORMAT) "}" FOR_EACH_COUNTER(COUNTER_ITEM));
}

static PyObject *check_type(PyObject *Py_UNUSED(module), PyObject *argument) {
    PyArrayObject *array;
    DType dtype;
    if (!PyArg_Parse(argument, "O!", &PyArray_Type, &array) ||
        !dtype_from_descriptor(PyArray_DESCR(array), "x", &dtype))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *call_in_default_float_mode(PyObject *Py_UNUSED(module), PyObject *function) {
    FloatMode mode = enter_default_float_mode();
    PyObject *result = PyObject_CallNoArgs(function);
    restore_float_mode(mode);
    return result;
}

static PyMethodDef setting_methods[] = {
    {"call_in_default_float_mode", call_in_default_float_mode, METH_O},
    {"get_num_threads", get_num_threads, METH_NOARGS},
    {"set_num_threads", set_num_threads, METH_O},
    {"supported_isas", supported_isas, METH_NOARGS},
    {"get_isa", get_isa, METH_NOARGS},
    {"set_isa", set_isa, METH_O},
    {"allow_shortcuts", allow_shortcuts, METH_O},
    {"counters", read_counters, METH_NOARGS},
    {"check_type", check_type, METH_O},
    {"array_from_capsule", array_from_capsule, METH_O},
    {NULL},
};

// NOLINTNEXTLINE(misc-use-internal-linkage): Python looks it up
PyMODINIT_FUNC PyInit__tensorstats(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tensorstats._tensorstats", NULL, -1,
                                     reduction_methods};
    if (PyArray_ImportNumPyAPI() < 0 || !load_dtypes() || !load_devices() || !load_signals() ||
        !intern_argument_names())
        return NULL;
#define DTYPE_FORMAT(...) "s"
#define DTYPE_NAME(context, id, name, ...) , name
    PyObject *names = Py_BuildValue(FOR_EACH_DTYPE(DTYPE_FORMAT, ) FOR_EACH_DTYPE(DTYPE_NAME, ));
    PyObject *module = names ? PyModule_Create(&definition) : NULL;
    PyMethodDef *groups[] = {setting_methods, device_methods,    arange_methods,
                             state_methods,   histogram_methods, error_metrics_methods};
    for (int i = 0; module && i < LENGTH(groups); i++)
        if (PyModule_AddFunctions(module, groups[i]) < 0)
            Py_CLEAR(module);
    if (module && (PyModule_AddObjectRef(module, "DeviceError", DeviceError) < 0 ||
                   PyModule_AddObjectRef(module, "DTYPE_NAMES", names) < 0 ||
                   PyModule_AddIntMacro(module, MAX_THREADS) < 0 ||
                   PyModule_AddIntMacro(module, MAX_QUANTILES) < 0 ||
                   PyModule_AddIntMacro(module, MAX_HISTOGRAM_BINS) < 0 ||
                   PyModule_AddIntMacro(module, MAX_UNBROKEN_HISTOGRAM) < 0 ||
                   PyModule_AddIntMacro(module, MAX_CAST_BLOCK) < 0 ||
                   PyModule_AddStringConstant(module, "COMPILER", __VERSION__) < 0))
        Py_CLEAR(module);
    Py_XDECREF(names);
    return module;
}
