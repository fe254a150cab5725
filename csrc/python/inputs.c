// Describes x and its masks to the library. A plain NumPy array is read here. Anything else goes to
// the adapter that the package registers, which returns NumPy views as Operands.
#include "python/binding.h"

// The fields of Operands, in tensorstats/_inputs/arguments.py.
enum { DATA, NEGATED, DEVICE, WHERE, HIDDEN_BY_X, HIDDEN_BY_WHERE, MEMORY, WHERE_MEMORY, PAGES };

static PyObject *unpack, *page_at; // the adapter's two functions

// While a thread turns a page, its working memory is in use. The count, which the GIL guards,
// spares most calls the slower look at their thread's flag.
static _Thread_local bool turning;
static int turning_threads;

// Inside a compiled model, torch.compile would take over any Python frame, even a wrapper's, and
// run it on stand-in arrays.
static PyObject *hide_from_torch_compile(PyObject *function) {
    static PyObject *hidden; // by function
    PyObject *modules = PyImport_GetModuleDict();
    PyObject *compiler = PyDict_GetItemString(modules, "torch.compiler");
    if (!compiler || !PyDict_GetItemString(modules, "torch._dynamo"))
        return Py_NewRef(function);
    hidden = hidden ?: PyDict_New();
    PyObject *wrapper = hidden ? Py_XNewRef(PyDict_GetItem(hidden, function)) : NULL;
    if (hidden && !wrapper) {
        wrapper = PyObject_CallMethod(compiler, "disable", "O", function);
        if (wrapper && PyDict_SetItem(hidden, function, wrapper) < 0)
            Py_CLEAR(wrapper);
    }
    return wrapper;
}

PyObject *call_adapter(PyObject *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    OWNED PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    if (arguments && !function)
        return PyErr_Format(PyExc_RuntimeError, "no adapter is registered; import tensorstats");
    OWNED PyObject *callable = arguments ? hide_from_torch_compile(function) : NULL;
    return callable ? PyObject_CallObject(callable, arguments) : NULL;
}

bool describe_array(Input *input, PyArrayObject *array, const char *role) {
    input->device = CPU_DEVICE;
    input->data = PyArray_BYTES(array);
    input->resident = NULL;
    input->pager = NULL;
    input->ndim = PyArray_NDIM(array);
    input->swapped = PyArray_ISBYTESWAPPED(array) && PyArray_ITEMSIZE(array) > 1;
    input->negated = false;
    input->mask_count = 0;
    for (int axis = 0; axis < input->ndim; axis++) {
        input->shape[axis] = PyArray_DIM(array, axis);
        input->strides[axis] = PyArray_STRIDE(array, axis);
    }
    DType dtype;
    return dtype_from_descriptor(PyArray_DESCR(array), role, &dtype) &&
           (set_dtype(input, dtype), true);
}

static void *field(PyObject *tuple, int index) {
    PyObject *item = PyTuple_GetItem(tuple, index);
    return item == Py_None ? NULL : item;
}

// With device memory, the array is only a stand-in for the shape and the type.
static bool describe_operand(Input *input, PyArrayObject *array, PyObject *capsule,
                             const char *role) {
    const HeldMemory *held;
    if (!describe_array(input, array, role) || (capsule && !to_memory(capsule, (void *)&held)))
        return false;
    if (capsule) {
        DType coded = input->coded; // device memory holds such elements widened
        ts_view(input, NULL, input->dtype, input->ndim, (const int64_t *)PyArray_DIMS(array));
        input->coded = coded;
        input->device = held->memory.device;
        input->resident = held->memory.resident;
        if (held->lender)
            memcpy(input->strides, held->strides, input->ndim * sizeof *held->strides);
    }
    return true;
}

static bool add_mask(Input *input, PyObject *operands, int index) {
    Input mask;
    return !operands || !field(operands, index) ||
           (describe_operand(&mask, field(operands, index),
                             index == WHERE ? field(operands, WHERE_MEMORY) : NULL, "where") &&
            CHECK(ts_add_mask(input, &mask, index != WHERE, &fault)));
}

static bool describe_operands(Input *input, PyObject *operands, const char *role) {
    if (!describe_operand(input, field(operands, DATA), field(operands, MEMORY), role))
        return false;
    input->negated = field(operands, NEGATED) == Py_True;
    input->device = (DeviceId)PyLong_AsLong(field(operands, DEVICE));
    return add_mask(input, operands, HIDDEN_BY_X);
}

bool add_where(Source *source) {
    return add_mask(&source->reduction.input, source->operands, WHERE) &&
           add_mask(&source->reduction.input, source->operands, HIDDEN_BY_WHERE);
}

static bool open_operands(Source *source, PyObject *x, PyObject *where, DeviceId device,
                          const char *role, PyObject **deferred, bool may_page) {
    Input *input = &source->reduction.input;
    if (turning_threads > 0 && turning)
        return RAISE(
            PyExc_RuntimeError,
            "tensorstats was called again while it was copying a tensor from an accelerator");
    if (PyArray_CheckExact(x) && (!where || where == Py_None)) {
        bool described = describe_array(input, (PyArrayObject *)x, role);
        input->device = device_for_host_data(device);
        return described;
    }
    source->operands =
        call_adapter(unpack, "(OONO)", x, where ?: Py_None,
                     device == DATAS_OWN_DEVICE ? Py_NewRef(Py_None) : PyLong_FromLong(device),
                     may_page ? Py_True : Py_False);
    if (!source->operands || PyTuple_Check(source->operands))
        return source->operands && describe_operands(input, source->operands, role);
    if (!deferred)
        return RAISE(
            PyExc_TypeError,
            "%s is a Dask array, which this function does not read in chunks; pass %s.compute()",
            role, role);
    *deferred = source->operands;
    return true;
}

bool open_source(Source *source, PyObject *x, PyObject *where, DeviceId device, const char *role,
                 PyObject **deferred) {
    return open_operands(source, x, where, device, role, deferred, true) &&
           ((deferred && *deferred) || add_where(source));
}

bool open_whole(Source *source, PyObject *x, PyObject *where, DeviceId device, const char *role) {
    return open_operands(source, x, where, device, role, NULL, false);
}

// A page is (first, data, flags). An exception stays set on this thread until the call returns.
static bool turn_to(Pager *pager, int64_t element) {
    Source *source = (Source *)pager;
    PyGILState_STATE lock = PyGILState_Ensure();
    Py_CLEAR(source->page);
    turning = true;
    turning_threads++;
    if (!PyErr_Occurred())
        source->page = call_adapter(page_at, "(OKL)", field(source->operands, PAGES),
                                    source->reduction.reduced_axes, element);
    turning_threads--;
    turning = false;
    if (source->page) {
        PyArrayObject *data = field(source->page, 1), *flags = field(source->page, 2);
        int64_t first = PyLong_AsLongLong(field(source->page, 0));
        *pager = (Pager){first, first + PyArray_SIZE(data), PyArray_BYTES(data),
                         flags ? PyArray_BYTES(flags) : NULL, turn_to};
    }
    PyGILState_Release(lock);
    return source->page;
}

void set_axes(Source *source, uint64_t reduced_axes) {
    source->reduction.reduced_axes = reduced_axes;
    if (source->operands && field(source->operands, PAGES)) {
        source->pager = (Pager){.turn_to = turn_to};
        ts_use_pager(&source->reduction.input, &source->pager, reduced_axes);
    }
}

int reduce_over(Source *source, PyObject *axis, bool keepdims, npy_intp *shape) {
    const Input *input = &source->reduction.input;
    uint64_t axes = ALL_AXES;
    if (axis && !read_axes(axis, input->ndim, &axes))
        return -1;
    set_axes(source, axes);
    int ndim = 0;
    for (int i = 0; i < input->ndim; i++)
        if (!(axes >> i & 1) || keepdims)
            shape[ndim++] = axes >> i & 1 ? 1 : input->shape[i];
    return ndim;
}

FUNCTION(register_adapter) {
    bool done = PyArg_ParseTuple(arguments, "OO", &unpack, &page_at);
    Py_XINCREF(unpack);
    Py_XINCREF(page_at);
    return result_if(done, Py_None);
}

// Checks an input, and returns what can stand for x, where and device in several calls.
FUNCTION(check_input) {
    PyObject *x, *where = Py_None;
    DeviceId device = DATAS_OWN_DEVICE;
    SOURCE(source);
    if (!PyArg_ParseTuple(arguments, "O|OO&", &x, &where, to_device, &device) ||
        !open_source(&source, x, where, device, "x", NULL) ||
        !CHECK(ts_check_input(&source.reduction.input, &fault)))
        return NULL;
    return Py_XNewRef(source.operands)
               ?: call_adapter(unpack, "(OOi)", x, Py_None, source.reduction.input.device);
}

// The axes that an `axis` or else a `channel_axis` reduces, as a tuple.
FUNCTION(reduced_axes) {
    int ndim;
    PyObject *axis, *channel_axis = NULL;
    uint64_t axes;
    if (!PyArg_ParseTuple(arguments, "iO|O", &ndim, &axis, &channel_axis) ||
        !(channel_axis ? read_channel_axis(channel_axis, ndim, &axes)
                       : read_axes(axis, ndim, &axes)))
        return NULL;
    OWNED PyObject *list = PyList_New(0);
    for (int i = 0; list && i < ndim && i < MAX_DIMS; i++)
        if (axes >> i & 1)
            append(&list, PyLong_FromLong(i));
    return list ? PyList_AsTuple(list) : NULL;
}

PyMethodDef input_methods[] = {
    {"register_adapter", register_adapter, METH_VARARGS},
    {"check_input", check_input, METH_VARARGS},
    {"reduced_axes", reduced_axes, METH_VARARGS},
    {"array_from_capsule", array_from_capsule, METH_O},
    {NULL},
};
