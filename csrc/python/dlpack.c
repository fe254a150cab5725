// Imports DLPack capsules. NumPy's own importer refuses bfloat16 and float8.
#include "python/binding.h"

// The layouts and codes of DLPack's ABI, version 1.
typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; // in elements; NULL for C order
    uint64_t byte_offset;
} Tensor;

typedef struct {
    Tensor tensor;
    void *context;
    void (*deleter)(void *self);
} UnversionedTensor;

typedef struct {
    uint32_t major, minor;
    void *context;
    void (*deleter)(void *self);
    uint64_t flags;
    Tensor tensor;
} VersionedTensor;

enum { DEVICE_CPU = 1, DEVICE_CUDA, DEVICE_CUDA_HOST, DEVICE_ROCM_HOST = 11, DEVICE_MANAGED = 13 };

// By type code. A name that ends in '*' takes the width in bits there.
static const char *const TYPE_NAMES[] = {
    "int*",           "uint*",
    "float*",         "handle*",
    "bfloat*",        "complex*",
    "bool",           "float8_e3m4",
    "float8_e4m3",    "float8_e4m3b11fnuz",
    "float8_e4m3fn",  "float8_e4m3fnuz",
    "float8_e5m2",    "float8_e5m2fnuz",
    "float8_e8m0fnu", "float6_e2m3fn",
    "float6_e3m2fn",  "float4_e2m1fn",
};

static bool dtype_of(const Tensor *tensor, DType *dtype) {
    const char *pattern = tensor->type_code < sizeof TYPE_NAMES / sizeof *TYPE_NAMES
                              ? TYPE_NAMES[tensor->type_code]
                              : "unknown*";
    int stem = (int)strcspn(pattern, "*");
    char name[48];
    PyOS_snprintf(name, sizeof name, pattern[stem] ? "%.*s%d" : "%.*s", stem, pattern,
                  tensor->type_bits);
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (strcmp(DTYPES[*dtype].name, name) == 0 && tensor->type_lanes == 1 &&
            tensor->type_bits == 8 * DTYPES[*dtype].size)
            return true;
    const char *format = tensor->type_lanes != 1 ? "%s x %d"
                         : tensor->type_bits < 8 ? "packed %s"
                                                 : "%s";
    PyObject *type = PyUnicode_FromFormat(format, name, tensor->type_lanes);
    if (type)
        raise_unsupported_type("the tensor", type);
    Py_XDECREF(type);
    return false;
}

static const Tensor *open_capsule(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyCapsule_GetPointer(capsule, "dltensor"); // the older struct begins with its tensor
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major == 1)
        return &versioned->tensor;
    PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", versioned->major);
    return NULL;
}

// The deleter may run Python code, which must not meet an exception that is on its way.
static void delete_tensor(PyObject *owner) {
    void *managed = PyCapsule_GetPointer(owner, NULL);
    void (*deleter)(void *) = PyCapsule_GetContext(owner);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (deleter)
        deleter(managed);
    PyErr_Restore(type, value, traceback);
}

// Marks an open capsule as used, and returns an object whose end calls the tensor's deleter.
static PyObject *consume(PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
    void *managed = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyObject *owner = PyCapsule_New(managed, NULL, delete_tensor);
    if (owner) {
        PyCapsule_SetContext(owner, is_versioned ? ((VersionedTensor *)managed)->deleter
                                                 : ((UnversionedTensor *)managed)->deleter);
        PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    }
    return owner;
}

static bool check_on_host(const Tensor *tensor) {
    return tensor->device_type == DEVICE_CPU || tensor->device_type == DEVICE_CUDA_HOST ||
           tensor->device_type == DEVICE_ROCM_HOST ||
           RAISE(PyExc_BufferError, "the tensor is on DLPack device type %d, not in host memory",
                 tensor->device_type);
}

static bool check_on_cuda(const Tensor *tensor, DeviceId device) {
    return ((tensor->device_type == DEVICE_CUDA || tensor->device_type == DEVICE_MANAGED) &&
            tensor->device_id == device - FIRST_CUDA_DEVICE) ||
           RAISE(PyExc_BufferError, "the tensor is on DLPack device (%d, %d), not on cuda:%d",
                 tensor->device_type, tensor->device_id, device - FIRST_CUDA_DEVICE);
}

// An empty tensor may have no address, which NumPy would take as a request to allocate.
static char *address_of(const Tensor *tensor) {
    static int64_t nothing;
    return tensor->data ? (char *)tensor->data + tensor->byte_offset : (char *)&nothing;
}

static bool describe_layout(const Tensor *tensor, DType dtype, npy_intp *shape, npy_intp *strides) {
    if (tensor->ndim < 0 || tensor->ndim > MAX_DIMS)
        return RAISE(PyExc_ValueError, "the tensor has %d dimensions; the limit is %d",
                     tensor->ndim, MAX_DIMS);
    if (tensor->ndim > 0 && !tensor->shape)
        return RAISE(PyExc_BufferError, "the tensor has no shape");
    if (tensor->byte_offset >> 56)
        return RAISE(PyExc_BufferError, "the tensor's offset reaches outside any memory");
    bool empty = false;
    __int128 reach = 0; // in elements
    for (int axis = 0; axis < tensor->ndim; axis++) {
        shape[axis] = tensor->shape[axis];
        // An axis with one element may have any stride.
        int64_t step = tensor->strides && shape[axis] > 1 ? tensor->strides[axis] : 0;
        reach += (step < 0 ? -(__int128)step : step) * (shape[axis] - (__int128)1);
        if (reach >> 56)
            return RAISE(PyExc_BufferError, "the tensor's strides reach outside any memory");
        strides[axis] = step * DTYPES[dtype].size;
        empty |= shape[axis] == 0;
    }
    return tensor->data || empty || RAISE(PyExc_BufferError, "the tensor has no data in memory");
}

PyObject *array_from_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Tensor *tensor = open_capsule(capsule);
    DType dtype;
    npy_intp shape[MAX_DIMS], strides[MAX_DIMS];
    if (!tensor || !check_on_host(tensor) || !dtype_of(tensor, &dtype) ||
        !describe_layout(tensor, dtype, shape, strides))
        return NULL;
    PyObject *array = PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef((PyObject *)descriptor_of(dtype)), tensor->ndim,
        shape, tensor->strides ? strides : NULL, address_of(tensor), 0, NULL);
    PyObject *owner = array ? consume(capsule) : NULL;
    if (!owner || PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *borrow_capsule(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    DeviceId device;
    void *stream;
    int is_owners_stream;
    if (!PyArg_ParseTuple(arguments, "OiKp", &capsule, &device, &stream, &is_owners_stream))
        return NULL;
    const Tensor *tensor = open_capsule(capsule);
    DType dtype;
    npy_intp shape[MAX_DIMS], strides[MAX_DIMS] = {0};
    if (!tensor || !check_on_cuda(tensor, device) || !dtype_of(tensor, &dtype) ||
        !describe_layout(tensor, dtype, shape, strides))
        return NULL;
    Input view;
    ts_view(&view, address_of(tensor), dtype, tensor->ndim, tensor->shape);
    view.device = device;
    for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++)
        view.strides[axis] = strides[axis];
    HeldMemory *held;
    OWNED PyObject *memory = new_memory_capsule(&held);
    if (!memory)
        return NULL;
    memcpy(held->strides, view.strides, sizeof view.strides);
    held->lender = consume(capsule);
    if (!held->lender || !RUN(ts_borrow(&held->memory, &view, stream, is_owners_stream, &fault)))
        return NULL;
    return Py_BuildValue("ONO", memory, PyArray_IntTupleFromIntp(view.ndim, shape),
                         descriptor_of(dtype));
}
