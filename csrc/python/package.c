// Calls back into the Python package, for the arguments that are easier to read there.
#include "python/binding.h"

// Inside a compiled model, torch.compile would take over any Python frame, even a wrapper's, and
// run it on stand-in arrays. Takes the function's reference.
static PyObject *hide_from_torch_compile(PyObject *function) {
    static PyObject *hidden; // by function
    PyObject *modules = PyImport_GetModuleDict();
    PyObject *compiler = PyDict_GetItemString(modules, "torch.compiler");
    if (!function || !compiler || !PyDict_GetItemString(modules, "torch._dynamo"))
        return function;
    if (!hidden)
        hidden = PyDict_New();
    PyObject *wrapper = hidden ? Py_XNewRef(PyDict_GetItem(hidden, function)) : NULL;
    if (hidden && !wrapper) {
        wrapper = PyObject_CallMethod(compiler, "disable", "O", function);
        if (wrapper && PyDict_SetItem(hidden, function, wrapper) < 0)
            Py_CLEAR(wrapper);
    }
    Py_DECREF(function);
    return wrapper;
}

PyObject *call_package(const char *module, const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *imported = arguments ? PyImport_ImportModule(module) : NULL;
    PyObject *callable =
        imported ? hide_from_torch_compile(PyObject_GetAttrString(imported, function)) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(imported);
    Py_XDECREF(arguments);
    return result;
}
