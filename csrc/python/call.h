// One call of a public function, on its way from Python's arguments to a result.
#pragma once

#include "python/binding.h"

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
    ARG_QUANTIZATION,
    ARG_COUNT,
} Argument;

typedef struct {
    const char *name;
    Statistic first, last; // the outputs are these and all between
    Skip skip;
    unsigned arguments; // a bit for each Argument that it takes
} Function;

enum { CPU_INDEX = -1, WHERE_THE_DATA_LIVES = -2 };

// Turns the pages of a tensorstats._inputs.pages.Pages.
typedef struct {
    Pager pager;
    PyObject *pages;     // borrowed
    PyObject *page;      // owned
    PyObject *raised[3]; // by the first turn that failed
} PageTurner;

typedef struct {
    const Function *function;
    PyObject *arguments[ARG_COUNT]; // borrowed; NULL when absent or None
    bool keepdims;
    bool writes_out; // with no temporary, so it must not stop halfway
    int device;      // CPU_INDEX or a Vulkan device's index

    // Owned.
    PyObject *arrays;               // a tuple of x and its masks, unless x is a plain array
    PyObject *outs;                 // a tuple, if `out` was given
    PyObject *results[MAX_OUTPUTS]; // what the back end writes; NULL for a scalar

    uint64_t scalars[MAX_OUTPUTS];
    int64_t elements;
    const void *states;      // that stand for x, one for each element of its stand-in; or NULL
    PageTurner turner;       // set only if the input has a pager
    Requantizer requantizer; // only for quantized_mean
    Reduction reduction;
} Call;

// Pages are turned by Python code, which meets signals by itself.
INLINE bool may_stop(const Call *call) {
    return !call->reduction.input.pager;
}

// call.c
void reduce_somewhere(const Call *call, Fault *fault); // needs no GIL
PyObject *call_function(const Function *function, PyObject *const *values, Py_ssize_t positional,
                        PyObject *keywords);

// arguments.c
bool intern_argument_names(void);
bool match_arguments(Call *call, PyObject *const *values, Py_ssize_t positional,
                     PyObject *keywords);
PyObject *name_arguments(const Call *call); // as a dict
bool read_axes(Call *call);
bool read_options(Call *call);

// inputs.c
bool read_input(Call *call);
bool describe_operands(Call *call, PyObject *operands); // which it borrows

// sources.c: converters for PyArg_ParseTuple. After to_source(), which sets only a call's input,
// axes and device, end_work() must follow if a back end has run.
int to_source(PyObject *source, void *call);
int to_dtype(PyObject *descriptor, void *dtype);
int to_array(PyObject *array, void *target);
PyObject *end_work(Call *call, const Fault *fault);

// pages.c
void open_pages(Call *call);
bool close_pages(Call *call);

// Python code that runs during a turn cannot start another reduction on the same thread.
bool check_not_turning(void);

// outputs.c
bool prepare_outputs(Call *call);
PyObject *deliver_outputs(Call *call);

// quantization.c
bool read_quantization(Call *call);
bool raise_undefined_mean(const Call *call);

// initial.c
bool read_initial(Call *call);
