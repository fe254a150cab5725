// Translates between our dtypes and NumPy's.
#include "python/binding.h"

static PyArray_Descr *descriptors[DTYPE_COUNT];

// For each of NumPy's own types, 1 more than ours, or 0. It spares a small call a search.
static uint8_t by_number[NPY_NTYPES_LEGACY];

bool load_dtypes(void) {
    OWNED PyObject *ml_dtypes =
        PyImport_ImportModule("ml_dtypes"); // teaches NumPy its types' names
    for (int dtype = 0; ml_dtypes && dtype < DTYPE_COUNT; dtype++) {
        OWNED PyObject *name = PyUnicode_FromString(DTYPES[dtype].name);
        if (!name || !PyArray_DescrConverter(name, &descriptors[dtype]))
            return false;
        if (descriptors[dtype]->type_num < NPY_NTYPES_LEGACY)
            by_number[descriptors[dtype]->type_num] = dtype + 1;
    }
    // C's long is a NumPy type of its own, as wide as long long or, on Windows, as int.
    by_number[NPY_INT] = by_number[NPY_INT32];
    by_number[NPY_UINT] = by_number[NPY_UINT32];
    by_number[NPY_LONGLONG] = by_number[NPY_INT64];
    by_number[NPY_ULONGLONG] = by_number[NPY_UINT64];
    return ml_dtypes;
}

PyArray_Descr *descriptor_of(DType dtype) {
    return descriptors[dtype];
}

PyArrayObject *new_array(DType dtype, int ndim, const npy_intp *shape) {
    return (PyArrayObject *)PyArray_SimpleNewFromDescr(
        ndim, shape, (PyArray_Descr *)Py_NewRef((PyObject *)descriptors[dtype]));
}

bool raise_unsupported_type(const char *role, PyObject *type) {
#define LISTED(context, id, name, ...) ", " name
    return RAISE(PyExc_TypeError, "%s has the unsupported type %S; tensorstats takes %s", role,
                 type, &(FOR_ALL_DTYPES(LISTED, ))[2]);
}

bool dtype_from_descriptor(PyArray_Descr *descriptor, const char *role, DType *dtype) {
    int number = descriptor->type_num;
    if ((unsigned)number < NPY_NTYPES_LEGACY && by_number[number]) {
        *dtype = by_number[number] - 1;
        return true;
    }
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (descriptors[*dtype]->type_num == number)
            return true;
    return raise_unsupported_type(role, (PyObject *)descriptor);
}
