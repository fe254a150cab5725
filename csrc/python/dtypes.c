// Translates between our dtypes and NumPy's.
#include "python/binding.h"

static PyArray_Descr *descriptors[DTYPE_COUNT];

bool load_dtypes(void) {
    PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes"); // teaches NumPy its types' names
    if (!ml_dtypes)
        return false;
    Py_DECREF(ml_dtypes);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        PyObject *name = PyUnicode_FromString(DTYPES[dtype].name);
        bool found = name && PyArray_DescrConverter(name, &descriptors[dtype]);
        Py_XDECREF(name);
        if (!found)
            return false;
    }
    return true;
}

PyArray_Descr *descriptor_of(DType dtype) {
    return descriptors[dtype];
}

bool raise_unsupported_type(const char *role, PyObject *type) {
    return RAISE(PyExc_TypeError,
                 "%s has the unsupported type %S; tensorstats takes bool, int8-64, uint8-64, "
                 "float16, bfloat16, float32, float64, float8_e4m3fn and float8_e5m2",
                 role, type);
}

bool dtype_from_descriptor(PyArray_Descr *descriptor, const char *role, DType *dtype) {
    // C's long and long long are separate NumPy types of one width.
    int number = descriptor->type_num;
    number = number == NPY_LONGLONG ? NPY_INT64 : number == NPY_ULONGLONG ? NPY_UINT64 : number;
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (descriptors[*dtype]->type_num == number)
            return true;
    return raise_unsupported_type(role, (PyObject *)descriptor);
}
