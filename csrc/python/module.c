// The extension module: its start-up, its exceptions and the settings.
#define DEFINES_ARRAY_API
#include "python/binding.h"

#include "python/docstrings.h"

PyObject *AxisError, *may_share_memory;
static PyObject *DeviceError;

bool raise_fault(const Fault *fault) {
    PyObject *const types[] = {
        [STATUS_NO_MEMORY] = PyExc_MemoryError,  [STATUS_OVERFLOW] = PyExc_OverflowError,
        [STATUS_EMPTY_SLICE] = PyExc_ValueError, [STATUS_INTERRUPTED] = PyExc_KeyboardInterrupt,
        [STATUS_DEVICE_ERROR] = DeviceError,     [STATUS_BAD_TYPE] = PyExc_TypeError,
        [STATUS_BAD_VALUE] = PyExc_ValueError,   [STATUS_BAD_AXIS] = AxisError,
        [STATUS_IN_USE] = PyExc_RuntimeError,
    };
    // What a signal's handler or a pager has raised is the real cause.
    return !PyErr_Occurred() && RAISE(types[fault->status], "%s", fault->message);
}

void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

// name_at(0), name_at(1) and so on, up to the first NULL. Empty names are left out.
static PyObject *all_names(const char *(*name_at)(int)) {
    OWNED PyObject *names = PyList_New(0);
    for (int i = 0; names && name_at(i); i++)
        if (*name_at(i))
            append(&names, PyUnicode_FromString(name_at(i)));
    return names ? PyList_AsTuple(names) : NULL;
}

FUNCTION(get_num_threads) {
    return PyLong_FromLong(ts_get_num_threads());
}

FUNCTION(set_num_threads) {
    Py_ssize_t count = PyNumber_AsSsize_t(arguments, NULL);
    return result_if(!PyErr_Occurred() && CHECK(ts_set_num_threads(count, &fault)), Py_None);
}

FUNCTION(supported_isas) {
    OWNED PyObject *names = all_names(ts_isa_name);
    return names ? PySequence_List(names) : NULL;
}

FUNCTION(get_isa) {
    return PyUnicode_FromString(ts_isa_name(-1));
}

FUNCTION(set_isa) {
    const char *name;
    return result_if(PyArg_Parse(arguments, "s", &name) && CHECK(ts_set_isa(name, &fault)),
                     Py_None);
}

// Takes the address of a ParallelFor, or 0.
FUNCTION(borrow_threads) {
    ts_borrow_threads((ParallelFor *)PyLong_AsVoidPtr(arguments));
    return result_if(!PyErr_Occurred(), Py_None);
}

FUNCTION(allow_shortcuts) {
    ts_allow_shortcuts(arguments == Py_True);
    Py_RETURN_NONE;
}

FUNCTION(counters) {
    OWNED PyObject *items = PyList_New(0);
    int64_t value;
    for (int i = 0; items && ts_read_counter(i, &value); i++)
        append(&items, Py_BuildValue("sL", ts_read_counter(i, &(int64_t){0}), (long long)value));
    return items ? PyObject_CallFunction((PyObject *)&PyDict_Type, "O", items) : NULL;
}

// Replaces a function by its result.
static void call_in_place(void *function) {
    *(PyObject **)function = PyObject_CallNoArgs(*(PyObject **)function);
}

FUNCTION(call_in_default_float_mode) {
    ts_in_default_float_mode(call_in_place, (void *)&arguments);
    return arguments;
}

static PyMethodDef setting_methods[] = {
    {"call_in_default_float_mode", call_in_default_float_mode, METH_O},
    {"get_num_threads", get_num_threads, METH_NOARGS},
    {"set_num_threads", set_num_threads, METH_O},
    {"supported_isas", supported_isas, METH_NOARGS},
    {"get_isa", get_isa, METH_NOARGS},
    {"set_isa", set_isa, METH_O},
    {"borrow_threads", borrow_threads, METH_O},
    {"allow_shortcuts", allow_shortcuts, METH_O},
    {"counters", counters, METH_NOARGS},
    {NULL},
};

static bool import_from(const char *module, const char *name, PyObject **value) {
    OWNED PyObject *imported = PyImport_ImportModule(module);
    *value = imported ? PyObject_GetAttrString(imported, name) : NULL;
    return *value;
}

static const char *dtype_name(int dtype) {
    return dtype < DTYPE_COUNT ? DTYPES[dtype].name : NULL;
}

static const char *widened_name(int dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? DTYPES[widened_dtype(dtype)].name : NULL;
}

static const char *cast_target_name(int dtype) {
    return dtype == DTYPE_COUNT || ts_is_cast_target(dtype) ? dtype_name(dtype) : "";
}

static bool add_names(PyObject *module, const char *constant, const char *(*name_at)(int)) {
    OWNED PyObject *names = all_names(name_at);
    return PyModule_AddObjectRef(module, constant, names) == 0;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python looks it up
PyMODINIT_FUNC PyInit__tensorstats(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tensorstats._tensorstats", NULL, -1,
                                     reduction_methods};
    DeviceError = PyErr_NewExceptionWithDoc("tensorstats.DeviceError", DOC_DeviceError,
                                            PyExc_RuntimeError, NULL);
    if (!DeviceError || PyArray_ImportNumPyAPI() < 0 ||
        !import_from("numpy.exceptions", "AxisError", &AxisError) ||
        !import_from("numpy", "may_share_memory", &may_share_memory) || !load_dtypes() ||
        !load_accumulator_type() || !watch_signals() || !intern_argument_names() ||
        !CHECK(ts_start(&fault)))
        return NULL;
    OWNED PyObject *module = PyModule_Create(&definition);
    OWNED PyObject *memory = PyLong_FromLongLong(ts_physical_memory());
    PyMethodDef *groups[] = {setting_methods,   input_methods,        device_methods,
                             operation_methods, error_metric_methods, NULL};
    for (int i = 0; module && groups[i]; i++)
        if (PyModule_AddFunctions(module, groups[i]) < 0)
            return NULL;
    return result_if(module && PyModule_AddObjectRef(module, "DeviceError", DeviceError) == 0 &&
                         PyModule_AddObjectRef(module, "Accumulator", AccumulatorType) == 0 &&
                         add_names(module, "DTYPE_NAMES", dtype_name) &&
                         add_names(module, "WIDENED_NAMES", widened_name) &&
                         add_names(module, "CAST_TARGETS", cast_target_name) &&
                         add_names(module, "BLOCK_FORMATS", ts_block_format_name) &&
                         add_names(module, "BACKENDS", ts_backend_name) &&
                         PyModule_AddObjectRef(module, "PHYSICAL_MEMORY", memory) == 0 &&
                         PyModule_AddIntMacro(module, CPU_DEVICE) == 0 &&
                         PyModule_AddIntMacro(module, ANY_CUDA) == 0 &&
                         PyModule_AddIntMacro(module, MAX_DEVICES) == 0 &&
                         PyModule_AddStringConstant(module, "COMPILER", __VERSION__) == 0,
                     module);
}
