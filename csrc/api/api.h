// What the files of csrc/api share.
#pragma once

#include <stdlib.h>

#include "core/backend.h"
#include "core/base/cancel.h"
#include "core/base/float_mode.h"
#include "tensorstats.h"

// These fill in `fault`, and are false.
#define BAD_VALUE(...) (refuse(fault, STATUS_BAD_VALUE, __VA_ARGS__), false)
#define BAD_TYPE(...) (refuse(fault, STATUS_BAD_TYPE, __VA_ARGS__), false)

// Marks a pointer that is freed when it goes out of scope.
#define AUTO_FREE __attribute__((cleanup(free_pointee)))

INLINE void free_pointee(void *pointer) {
    free(*(void **)pointer);
}

// devices.c

extern const Backend *const BACKENDS[];

INLINE const Backend *backend_of(DeviceId device) {
    return BACKENDS[device / MAX_DEVICES];
}

INLINE int index_of(DeviceId device) {
    return device % MAX_DEVICES;
}

bool check_device(DeviceId device, Fault *fault);
bool is_in_device_call(void);

// runtime.c

typedef struct {
    CancelToken token, *outer_token;
    FloatMode callers_mode;
} Scope;

// Until the end of the block, the floating-point mode is the default, and the work can be
// interrupted if `may_stop`.
#define ENTER_SCOPE(may_stop)                          \
    __attribute__((cleanup(leave_scope))) Scope scope; \
    enter_scope(&scope, may_stop)

void enter_scope(Scope *scope, bool may_stop);
void leave_scope(Scope *scope);

// Zeros, and never NULL for a count of 0.
void *allocate_zeros(int64_t count, size_t size, Fault *fault);

// inputs.c

// The product of the extents of these axes.
INLINE int64_t extent_of(const Input *input, uint64_t axes) {
    int64_t extent = 1;
    for (int axis = 0; axis < input->ndim; axis++)
        extent *= axes >> axis & 1 ? input->shape[axis] : 1;
    return extent;
}

// False if the input's pager has failed, so that what was computed from it is void.
INLINE bool check_pager(const Input *input, Fault *fault) {
    return !input->pager || input->pager->end >= 0 || stop(fault, STATUS_INTERRUPTED);
}

typedef struct {
    char text[160];
} ShapeText;

// As Python writes a tuple, and cut short if it is very long.
ShapeText shape_text(const Input *input);

bool check_same_shape(const Input *actual, const Input *reference, Fault *fault);

// For an operation that only the CPU has, and that takes no pager.
bool check_on_host(const Input *input, const char *operation, Fault *fault);

// Finds a name among the choices for a setting.
bool find_choice(const char *setting, const char *name, const char *const choices[], int count,
                 int *index, Fault *fault);

// reduce.c

bool check_outputs(const Reduction *reduction, Fault *fault);

// Of any statistic, with no checks.
bool run_reduction(const Reduction *reduction, Fault *fault);

// Back ends write no coded type. Extrema of one pass through memory of their own, `length` for each
// output. They come from an accumulator's `states`, if it is given.
bool reduce_to_codes(const Reduction *reduction, int64_t length, const void *states, Fault *fault);

INLINE bool has_coded_output(const Reduction *reduction) {
    return is_coded(reduction->outputs[0].dtype) ||
           (reduction->output_count == 2 && is_coded(reduction->outputs[1].dtype));
}

// error_metrics.c

// With no checks.
bool run_measurement(const Measurement *measurement, Fault *fault);

// histogram.c

// The nearest double.
double element_value(uint64_t bits, DType dtype);

// A bin for each bit pattern of a type of 8 or 16 bits, in sort order, and then one for NaNs.
Binning pattern_binning(DType dtype);

INLINE uint64_t pattern_at(int64_t bin, DType dtype) {
    return element_from_key((uint64_t)bin << (64 - 8 * dtype_size(dtype)), dtype);
}

bool run_histogram(const Histogram *histogram, Fault *fault);
bool check_edges(const Edges *edges, Fault *fault);
bool check_fractions(Fractions fractions, Fault *fault);

// Adds to the count of a value's bin. Values must come in rising order, with `bin` starting at 0.
void count_value(const Edges *edges, double value, int64_t times, int64_t *bin, int64_t *counts);
