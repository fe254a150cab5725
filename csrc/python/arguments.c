// Turns Python's numbers, axes, devices and types into the library's, which checks their values.
#include "python/binding.h"

bool is_text(PyObject *value, const char *text) {
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

bool read_number(PyObject *value, const char *name, double *number) {
    *number = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);
    if (*number != -1 || !PyErr_Occurred())
        return true;
    PyErr_Clear();
    *number = NAN;
    return PyNumber_Check(value) ||
           RAISE(PyExc_TypeError, "%s must be one number, not %R", name, value);
}

typedef bool TakeAxis(uint64_t *axes, int64_t axis, int ndim, Fault *fault);

static bool read_axis(PyObject *item, int ndim, TakeAxis *take, uint64_t *axes) {
    bool is_channel = take == ts_other_axes;
    if (!PyIndex_Check(item))
        return RAISE(PyExc_TypeError, "%s, not %R",
                     is_channel ? "channel_axis must be None or one int"
                                : "axis must be None, an int or a tuple of ints",
                     item);
    Py_ssize_t axis = PyNumber_AsSsize_t(item, NULL);
    Fault fault;
    if (axis == -1 && PyErr_Occurred())
        return false;
    if (take(axes, axis, ndim, &fault))
        return true;
    if (fault.status != STATUS_BAD_AXIS)
        return raise_fault(&fault);
    OWNED PyObject *error =
        PyObject_CallFunction(AxisError, "Ois", item, ndim, is_channel ? "channel_axis" : NULL);
    if (error)
        PyErr_SetObject(AxisError, error);
    return false;
}

// An array or a tensor may be one integer, or else a row of them.
static bool is_row(PyObject *axis) {
    if (PyLong_Check(axis) || !PyIndex_Check(axis))
        return PyTuple_Check(axis) || PyList_Check(axis);
    OWNED PyObject *one = PyNumber_Index(axis);
    PyErr_Clear();
    return !one;
}

static bool read_each(PyObject *row, int ndim, TakeAxis *take, uint64_t *axes) {
    OWNED PyObject *items = PySequence_Tuple(row);
    if (items && take == ts_other_axes && PyTuple_Size(items) != 1)
        return RAISE(PyExc_ValueError, "channel_axis must be None or one int, not %R", row);
    for (Py_ssize_t i = 0; items && i < PyTuple_Size(items); i++)
        if (!read_axis(PyTuple_GetItem(items, i), ndim, take, axes))
            return false;
    return items;
}

bool read_axes(PyObject *axis, int ndim, uint64_t *axes) {
    *axes = axis && axis != Py_None ? 0 : ALL_AXES;
    return *axes || (is_row(axis) ? read_each : read_axis)(axis, ndim, ts_add_axis, axes);
}

bool read_channel_axis(PyObject *axis, int ndim, uint64_t *other_axes) {
    *other_axes = ALL_AXES;
    return axis == Py_None || (PyIndex_Check(axis) && is_row(axis) ? read_each : read_axis)(
                                  axis, ndim, ts_other_axes, other_axes);
}

// None, a name, or a Device, which has one.
int to_device(PyObject *value, void *device) {
    *(DeviceId *)device = value == Py_None ? DATAS_OWN_DEVICE : CPU_DEVICE;
    if (value == Py_None || is_text(value, "cpu"))
        return true;
    OWNED PyObject *name =
        PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_GetAttrString(value, "name");
    const char *text;
    if (!name || !PyUnicode_Check(name)) {
        PyErr_Clear();
        return RAISE(PyExc_TypeError, "device must be a name such as 'cpu' or 'vulkan', not %R",
                     value);
    }
    if (!PyArg_Parse(name, "s", &text) || !RUN(ts_find_device(text, device, &fault)))
        return false;
    if (PyOS_stricmp(text, "cuda") == 0)
        *(DeviceId *)device = ANY_CUDA;
    return true;
}

DeviceId device_for_host_data(DeviceId device) {
    return device == DATAS_OWN_DEVICE ? CPU_DEVICE
           : device == ANY_CUDA       ? FIRST_CUDA_DEVICE
                                      : device;
}

// NumPy's name for a PyTorch type, which prints as "torch.float32". Anything else stays as it is.
static PyObject *without_torch(PyObject *value) {
    if (PyType_Check(value) || PyArray_DescrCheck(value) || PyUnicode_Check(value))
        return Py_NewRef(value);
    OWNED PyObject *text = PyObject_Str(value);
    const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    return name && strncmp(name, "torch.", 6) == 0 ? PyUnicode_FromString(name + 6)
                                                   : result_if(name, value);
}

int to_dtype(PyObject *value, void *dtype) {
    OWNED PyObject *name = without_torch(value);
    OWNED PyArray_Descr *descriptor = NULL;
    return name && PyArray_DescrConverter(name, &descriptor) &&
           dtype_from_descriptor(descriptor, "dtype", dtype);
}

bool check_dense(PyObject *array, int type) {
    return (PyArray_Check(array) && PyArray_ISCARRAY_RO((PyArrayObject *)array) &&
            PyArray_TYPE((PyArrayObject *)array) == type) ||
           RAISE(PyExc_TypeError, "a dense, aligned array of the right type is needed");
}

int to_fractions(PyObject *array, void *fractions) {
    if (!check_dense(array, NPY_DOUBLE))
        return false;
    *(Fractions *)fractions =
        (Fractions){PyArray_SIZE((PyArrayObject *)array), PyArray_DATA((PyArrayObject *)array)};
    return true;
}

int to_edges(PyObject *array, void *edges) {
    if (!check_dense(array, NPY_LONGDOUBLE))
        return false;
    *(Edges *)edges =
        (Edges){PyArray_SIZE((PyArrayObject *)array) / 2 - 1, PyArray_DATA((PyArrayObject *)array)};
    return CHECK(ts_check_bin_count(((Edges *)edges)->bins, &fault));
}
