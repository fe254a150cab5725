// What the binding's files share. A function that returns bool or a pointer has raised when it
// returns false or NULL.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tensorstats_array_api
#ifndef DEFINES_ARRAY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/backend.h"
#include "core/base/cancel.h"
#include "core/ops/reduction.h"

// Raises, and returns false.
#define RAISE(type, ...) (PyErr_Format(type, __VA_ARGS__), false)

#define WITHOUT_GIL(statement)                       \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        statement;                                   \
        PyEval_RestoreThread(thread);                \
    } while (0)

// The same, and if `may_stop`, a signal's handler may end the work with its exception.
#define INTERRUPTIBLY(may_stop, statement)            \
    do {                                              \
        CancelToken token = signal_cancel_token();    \
        set_cancel_token((may_stop) ? &token : NULL); \
        WITHOUT_GIL(statement);                       \
        set_cancel_token(NULL);                       \
    } while (0)

// Makes a call to a back end, which fills in `fault` if it returns false.
#define RETURN_NONE_IF(may_stop, call)      \
    Fault fault;                            \
    bool done;                              \
    INTERRUPTIBLY(may_stop, done = (call)); \
    return done || raise_fault(&fault) ? Py_NewRef(Py_None) : NULL

// module.c

// Takes the item's reference. After a failure the list is NULL.
void append(PyObject **list, PyObject *item);

// signals.c

bool load_signals(void);
CancelToken signal_cancel_token(void);

// devices.c

extern PyObject *DeviceError;
extern PyMethodDef device_methods[];

bool load_devices(void);
bool raise_fault(const Fault *fault);

// What a capsule from allocate() holds.
Resident *resident_in(PyObject *capsule);

// arguments.c

bool is_text(PyObject *value, const char *text);

// NaN for anything but a real number.
double number_or_nan(PyObject *value);

// quantization.c

bool read_scale(PyObject *value, const char *name, double *scale);
bool read_zero_point(PyObject *value, const char *name, DType dtype, int *zero_point);

// The private functions of arange.c, states.c, histogram.c and error_metrics.c.
extern PyMethodDef arange_methods[], state_methods[], histogram_methods[], error_metrics_methods[];

// inputs.c

// As a whole array on the host, with no mask.
bool describe_array(Input *input, PyArrayObject *array);

// package.c

// Calls a function of the Python package. The format is Py_BuildValue's, for a tuple.
PyObject *call_package(const char *module, const char *function, const char *format, ...);

// dtypes.c

bool load_dtypes(void);
PyArray_Descr *descriptor_of(DType dtype); // borrowed

// `role` names the argument in the error.
bool dtype_from_descriptor(PyArray_Descr *descriptor, const char *role, DType *dtype);
bool raise_unsupported_type(const char *role, PyObject *type);

// dlpack.c

// A read-only array over a DLPack capsule's host memory.
PyObject *array_from_capsule(PyObject *module, PyObject *capsule);

// functions.c

extern PyMethodDef reduction_methods[];
