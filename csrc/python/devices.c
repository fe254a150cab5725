// Devices, and memory on them.
#include "python/binding.h"

static const char CAPSULE_NAME[] = "tensorstats.memory";

FUNCTION(device_id) {
    DeviceId device;
    if (arguments == Py_None)
        return PyErr_Format(PyExc_TypeError, "device must be a name such as 'cpu', not None");
    return to_device(arguments, &device) ? PyLong_FromLong(device_for_host_data(device)) : NULL;
}

FUNCTION(device_name) {
    DeviceId device;
    char name[DEVICE_NAME_BYTES];
    if (!PyArg_Parse(arguments, "i", &device))
        return NULL;
    ts_device_name(device, name);
    return PyUnicode_FromString(name);
}

// (name, description, kind) of each device of a back end.
FUNCTION(list_devices) {
    int backend;
    DeviceInfo devices[MAX_DEVICES];
    Fault fault;
    if (!PyArg_Parse(arguments, "i", &backend))
        return NULL;
    int count = WITHOUT_GIL(ts_list_devices(backend, devices, &fault));
    if (count == 0 && !raise_fault(&fault))
        return NULL;
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        char name[DEVICE_NAME_BYTES];
        ts_device_name(backend * MAX_DEVICES + i, name);
        append(&list, Py_BuildValue("sss", name, devices[i].description, devices[i].kind));
    }
    return list;
}

int to_memory(PyObject *capsule, void *memory) {
    *(DeviceMemory **)memory = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    return *(DeviceMemory **)memory != NULL;
}

static void free_capsule(PyObject *capsule) {
    HeldMemory *held = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    ts_free(&held->memory);
    Py_XDECREF(held->lender);
    PyMem_Free(held);
}

PyObject *new_memory_capsule(HeldMemory **held) {
    *held = PyMem_Calloc(1, sizeof **held);
    PyObject *capsule = *held ? PyCapsule_New(*held, CAPSULE_NAME, free_capsule) : PyErr_NoMemory();
    if (!capsule)
        PyMem_Free(*held);
    return capsule;
}

FUNCTION(allocate) {
    DeviceId device;
    long long bytes;
    if (!PyArg_ParseTuple(arguments, "iL", &device, &bytes))
        return NULL;
    HeldMemory *held;
    OWNED PyObject *capsule = new_memory_capsule(&held);
    return result_if(capsule && RUN(ts_allocate(&held->memory, device, bytes, &fault)), capsule);
}

FUNCTION(upload) {
    const DeviceMemory *memory;
    long long first_byte;
    PyArrayObject *array;
    int negated;
    Input input;
    if (!PyArg_ParseTuple(arguments, "O&LO!p", to_memory, &memory, &first_byte, &PyArray_Type,
                          &array, &negated) ||
        !describe_array(&input, array, "x"))
        return NULL;
    input.negated = negated;
    return result_if(RUN(ts_upload(memory, first_byte, &input, &fault)), Py_None);
}

// Into a new array of the memory's size.
FUNCTION(download) {
    const DeviceMemory *memory;
    PyArrayObject *array;
    return result_if(
        PyArg_ParseTuple(arguments, "O&O!", to_memory, &memory, &PyArray_Type, &array) &&
            RUN(ts_download(memory, PyArray_DATA(array), &fault)),
        Py_None);
}

FUNCTION(run_baseline) {
    const DeviceMemory *memory;
    int o[8] = {0};
    return result_if(PyArg_ParseTuple(arguments, "O&|iiiiiiii", to_memory, &memory, o, o + 1, o + 2,
                                      o + 3, o + 4, o + 5, o + 6, o + 7) &&
                         RUN(ts_run_baseline(memory, o, &fault)),
                     Py_None);
}

// Restores every limit, and then lowers those that are named.
static PyObject *shrink_limits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none),
                               PyObject *ceilings) {
    bool done = RUN(ts_set_limit(NULL, 0, &fault));
    PyObject *key, *value;
    for (Py_ssize_t at = 0; done && ceilings && PyDict_Next(ceilings, &at, &key, &value);) {
        const char *name;
        long long ceiling;
        done = PyArg_Parse(key, "s", &name) && PyArg_Parse(value, "L", &ceiling) &&
               RUN(ts_set_limit(name, ceiling, &fault));
    }
    return result_if(done, Py_None);
}

FUNCTION(shut_down) {
    return result_if(WITHOUT_GIL((ts_shut_down(), true)), Py_None);
}

PyMethodDef device_methods[] = {
    {"device_id", device_id, METH_O},
    {"device_name", device_name, METH_O},
    {"list_devices", list_devices, METH_O},
    {"allocate", allocate, METH_VARARGS},
    {"borrow", borrow_capsule, METH_VARARGS},
    {"upload", upload, METH_VARARGS},
    {"download", download, METH_VARARGS},
    {"run_baseline", run_baseline, METH_VARARGS},
    {"shrink_limits", (PyCFunction)(void (*)(void))shrink_limits, METH_VARARGS | METH_KEYWORDS},
    {"shut_down", shut_down, METH_NOARGS},
    {NULL},
};
