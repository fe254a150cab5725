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

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tensorstats.h"

// Raises, and returns false.
#define RAISE(type, ...) (PyErr_Format(type, __VA_ARGS__), false)

// Makes a quick call to the library, which names `fault`, and raises if it fails.
#define CHECK(call)                    \
    ({                                 \
        Fault fault;                   \
        (call) || raise_fault(&fault); \
    })

// The same without the GIL, for a call that may be long, or wait for a thread that needs the GIL.
#define RUN(call) CHECK(WITHOUT_GIL(call))

#define WITHOUT_GIL(expression)                      \
    ({                                               \
        PyThreadState *thread = PyEval_SaveThread(); \
        __auto_type outcome = (expression);          \
        PyEval_RestoreThread(thread);                \
        outcome;                                     \
    })

// Marks a reference that is released when it goes out of scope.
#define OWNED __attribute__((cleanup(release_reference)))

static inline void release_reference(void *reference) {
    Py_XDECREF(*(PyObject **)reference);
}

// A new reference to the result, if the work was done.
static inline PyObject *result_if(bool done, void *result) {
    return done ? Py_NewRef(result) : NULL;
}

// A function of the module.
#define FUNCTION(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), __attribute__((unused)) PyObject *arguments)

// module.c

extern PyObject *AxisError, *may_share_memory; // NumPy's

bool raise_fault(const Fault *fault);

// Takes the item's reference. After a failure the list is NULL.
void append(PyObject **list, PyObject *item);

// signals.c

bool watch_signals(void);

// dtypes.c

bool load_dtypes(void);
PyArray_Descr *descriptor_of(DType dtype); // borrowed

// `role` names the argument in the error.
bool dtype_from_descriptor(PyArray_Descr *descriptor, const char *role, DType *dtype);
bool raise_unsupported_type(const char *role, PyObject *type);

// Its elements are not set.
PyArrayObject *new_array(DType dtype, int ndim, const npy_intp *shape);

// dlpack.c

// A read-only array over a DLPack capsule's host memory.
PyObject *array_from_capsule(PyObject *module, PyObject *capsule);

// (memory, shape, dtype) of a DLPack capsule's CUDA memory, from (capsule, device) and the stream
// arguments of ts_borrow().
PyObject *borrow_capsule(PyObject *module, PyObject *arguments);

// arguments.c. Those named to_* are converters for PyArg_ParseTuple.

// What device=None means, and "cuda" without an index. open_source() resolves them.
enum { DATAS_OWN_DEVICE = -1, ANY_CUDA = -2 };

bool is_text(PyObject *value, const char *text);

// A number that no double holds becomes NaN, for the library to refuse.
bool read_number(PyObject *value, const char *name, double *number);

// `axis` may be NULL or None, for all axes.
bool read_axes(PyObject *axis, int ndim, uint64_t *axes);
bool read_channel_axis(PyObject *axis, int ndim, uint64_t *other_axes);

int to_device(PyObject *value, void *device);
DeviceId device_for_host_data(DeviceId device);
int to_dtype(PyObject *value, void *dtype);

// These borrow a dense array: of float64, and of pairs of long doubles.
int to_fractions(PyObject *array, void *fractions);
int to_edges(PyObject *array, void *edges);
bool check_dense(PyObject *array, int type);

// inputs.c

// An array with its masks and reduced axes, and the objects that keep them alive.
typedef struct {
    Pager pager;
    PyObject *operands; // from the adapter; NULL for a plain array
    PyObject *page;
    Reduction reduction; // of which only the input and the axes are set
} Source;

// Declares a source that is closed at the end of the block. It is kilobytes long, so only what
// closing reads is cleared.
#define SOURCE(name)                                    \
    __attribute__((cleanup(close_source))) Source name; \
    name.operands = name.page = NULL

extern PyMethodDef input_methods[];

// As a whole array on the host, with no mask. `role` names the argument in errors.
bool describe_array(Input *input, PyArrayObject *array, const char *role);

// `where` may be NULL. For a lazy array, `deferred` is set to a function that takes the whole call,
// and nothing else is; or if that is NULL, the array is refused.
bool open_source(Source *source, PyObject *x, PyObject *where, DeviceId device, const char *role,
                 PyObject **deferred);

// The same with no pages, so a tensor on another accelerator is copied whole. `where` takes effect
// with add_where(), so that the input can be broadcast first.
bool open_whole(Source *source, PyObject *x, PyObject *where, DeviceId device, const char *role);
bool add_where(Source *source);

static inline void close_source(Source *source) {
    Py_XDECREF(source->operands);
    Py_XDECREF(source->page);
}

// Must come before any work on the source.
void set_axes(Source *source, uint64_t reduced_axes);

// Sets the axes from an argument. Then it writes the result's shape, and returns its length or -1.
int reduce_over(Source *source, PyObject *axis, bool keepdims, npy_intp *shape);

// Whether the work is so little that letting go of the GIL would cost more.
static inline bool is_brief(const Input *input) {
    uint64_t elements = 1;
    for (int axis = 0; axis < input->ndim; axis++)
        elements *= input->shape[axis];
    return input->device == CPU_DEVICE && elements > 0 && elements < 4096;
}

// Calls a function that the adapter supplied.
PyObject *call_adapter(PyObject *function, const char *format, ...);

// outputs.c

// Whether results of this shape can safely be written to `out`. `inputs` is NULL, or an array, or
// a tuple in which the arrays count.
bool check_out(PyObject *out, int ndim, const npy_intp *shape, PyObject *inputs);
bool check_apart(PyObject *a, PyObject *b, const char *message);

// results.c. `dtype` and `out` may be NULL or None.

int to_wrap(PyObject *overflow, void *wrap);

// The type that `dtype` names, or else that of `out`, or else DTYPE_COUNT.
bool read_result_dtype(PyObject *dtype, PyObject *out, DType *result);

// The same for a product of two arrays, with its default and its checks.
bool read_product_dtype(const char *name, const Input *a, const Input *b, PyObject *dtype,
                        PyObject *out, DType *result);

// Whether the type of `out` holds every result.
bool check_room(PyObject *out, DType result);

// Checks `out`, and makes an array in C order for the library to write instead. So a call that
// fails leaves `out` as it was, and `out` may overlap an input.
PyArrayObject *new_result(DType dtype, int ndim, const npy_intp *shape, PyObject *out);

// As raise_fault(), with advice on an overflow.
bool raise_for_result(const char *name, DType dtype, const Fault *fault);

// What the call returns: `out` with a copy of the result, or else the array or its one element.
PyObject *deliver_result(PyArrayObject *result, PyObject *out);

// devices.c

extern PyMethodDef device_methods[];

// What a capsule of device memory holds.
typedef struct {
    DeviceMemory memory;
    PyObject *lender; // NULL unless it is borrowed, and then its elements have these strides:
    ptrdiff_t strides[MAX_DIMS];
} HeldMemory;

// It holds no memory yet.
PyObject *new_memory_capsule(HeldMemory **held);

// Gives a pointer to the DeviceMemory, which is also one to the HeldMemory.
int to_memory(PyObject *capsule, void *memory);

// accumulator.c

typedef struct {
    PyObject base;
    Accumulator *accumulator;
} AccumulatorObject;

extern PyObject *AccumulatorType;

bool load_accumulator_type(void);

// NULL, with nothing raised, for any other object.
static inline Accumulator *accumulator_in(PyObject *object) {
    return (PyObject *)Py_TYPE(object) == AccumulatorType
               ? ((AccumulatorObject *)object)->accumulator
               : NULL;
}

// reduce.c

typedef enum {
    ARG_X,
    ARG_AXIS,
    ARG_KEEPDIMS,
    ARG_WHERE,
    ARG_DEVICE,
    ARG_OUT,
    ARG_DTYPE,
    ARG_OVERFLOW,
    ARG_DDOF,
    ARG_ORD,
    ARG_INITIAL,
    ARG_COUNT,
} Argument;

typedef struct {
    const char *name;
    Statistic first, last; // the outputs are these and all between
    Skip skip;
    unsigned arguments; // a bit for each Argument that it takes
} Function;

bool intern_argument_names(void);
PyObject *call_reduction(const Function *function, PyObject *const *values, Py_ssize_t positional,
                         PyObject *keywords);

// vecdot.c, matmul.c and cumsum.c

PyObject *call_vecdot(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *call_matmul(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *call_cumsum(PyObject *module, PyObject *arguments, PyObject *keywords);

// functions.c, operations.c and error_metrics.c

extern PyMethodDef reduction_methods[], operation_methods[], error_metric_methods[];
