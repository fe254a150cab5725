// What tensorstats/_devices.py and _device_array.py need of the Vulkan back end. The GIL is let go
// around every call, since the holder of the back end's lock may be waiting for it.
#include "python/binding.h"

static const char CAPSULE_NAME[] = "tensorstats.resident";

PyObject *DeviceError;

bool load_devices(void) {
    DeviceError = PyErr_NewExceptionWithDoc("tensorstats.DeviceError",
                                            "A device is missing, or could not do the work.",
                                            PyExc_RuntimeError, NULL);
    return DeviceError;
}

bool raise_fault(const Fault *fault) {
    switch (fault->status) {
    case STATUS_INTERRUPTED: return false; // the signal's handler has raised
    case STATUS_NO_MEMORY: return RAISE(PyExc_MemoryError, "tensorstats ran out of working memory");
    case STATUS_EMPTY_SLICE:
        return RAISE(PyExc_ValueError,
                     "no element is selected in some slice, and the result type has no NaN");
    default: return RAISE(DeviceError, "%s", fault->message);
    }
}

static PyObject *vulkan_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    DeviceInfo devices[MAX_DEVICES];
    Fault fault;
    int count;
    if (VULKAN_BACKEND.absence)
        return PyErr_Format(DeviceError, "%s", VULKAN_BACKEND.absence);
    WITHOUT_GIL(count = VULKAN_BACKEND.list_devices(devices, &fault));
    PyObject *list = count > 0 || raise_fault(&fault) ? PyList_New(0) : NULL;
    for (int i = 0; list && i < count; i++)
        append(&list, Py_BuildValue("ss", devices[i].description, devices[i].kind));
    return list;
}

Resident *resident_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

// A converter for PyArg_ParseTuple.
static int to_resident(PyObject *capsule, void *resident) {
    *(Resident **)resident = resident_in(capsule);
    return *(Resident **)resident != NULL;
}

static void free_capsule(PyObject *capsule) {
    VULKAN_BACKEND.free(resident_in(capsule));
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device, as_accumulator = false;
    long long bytes;
    if (!PyArg_ParseTuple(arguments, "iL|p", &device, &bytes, &as_accumulator))
        return NULL;
    Fault fault;
    Resident *resident;
    WITHOUT_GIL(resident = VULKAN_BACKEND.allocate(device, bytes, as_accumulator, &fault));
    if (!resident && !raise_fault(&fault))
        return NULL;
    PyObject *capsule = PyCapsule_New(resident, CAPSULE_NAME, free_capsule);
    if (!capsule)
        VULKAN_BACKEND.free(resident);
    return capsule;
}

static PyObject *upload(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Resident *resident;
    long long first_byte;
    PyArrayObject *array;
    int negated;
    Input input;
    if (!PyArg_ParseTuple(arguments, "O&LO!p", to_resident, &resident, &first_byte, &PyArray_Type,
                          &array, &negated) ||
        !describe_array(&input, array))
        return NULL;
    input.negated = negated;
    RETURN_NONE_IF(true, VULKAN_BACKEND.upload(resident, first_byte, &input, &fault));
}

// Into a new array of the resident one's size.
static PyObject *download(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Resident *resident;
    PyArrayObject *array;
    if (!PyArg_ParseTuple(arguments, "O&O!", to_resident, &resident, &PyArray_Type, &array))
        return NULL;
    RETURN_NONE_IF(true, VULKAN_BACKEND.download(resident, PyArray_BYTES(array), &fault));
}

static PyObject *run_baseline(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Resident *resident;
    int sums, steps;
    if (!PyArg_ParseTuple(arguments, "O&pi", to_resident, &resident, &sums, &steps))
        return NULL;
    RETURN_NONE_IF(true, VULKAN_BACKEND.run_baseline(resident, (int[]){sums, steps}, &fault));
}

static PyObject *shrink_limits(PyObject *Py_UNUSED(module), PyObject *arguments,
                               PyObject *keywords) {
    (void)arguments;
    Fault fault;
    bool done;
    WITHOUT_GIL(done = VULKAN_BACKEND.set_limit(NULL, 0, &fault));
    PyObject *key, *value;
    for (Py_ssize_t at = 0; done && keywords && PyDict_Next(keywords, &at, &key, &value);) {
        const char *name;
        long long ceiling;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(value, "L", &ceiling))
            return NULL;
        WITHOUT_GIL(done = VULKAN_BACKEND.set_limit(name, ceiling, &fault));
    }
    return done || raise_fault(&fault) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *shut_down_vulkan(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    if (VULKAN_BACKEND.shut_down)
        WITHOUT_GIL(VULKAN_BACKEND.shut_down());
    Py_RETURN_NONE;
}

static PyObject *is_inside_vulkan(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyBool_FromLong(VULKAN_BACKEND.is_in_call && VULKAN_BACKEND.is_in_call());
}

PyMethodDef device_methods[] = {
    {"is_inside_vulkan", is_inside_vulkan, METH_NOARGS},
    {"vulkan_devices", vulkan_devices, METH_NOARGS},
    {"allocate", allocate, METH_VARARGS},
    {"upload", upload, METH_VARARGS},
    {"download", download, METH_VARARGS},
    {"run_baseline", run_baseline, METH_VARARGS},
    {"shrink_limits", (PyCFunction)(void (*)(void))shrink_limits, METH_VARARGS | METH_KEYWORDS},
    {"shut_down_vulkan", shut_down_vulkan, METH_NOARGS},
    {NULL},
};
