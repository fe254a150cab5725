// What a back end provides. csrc/api reaches one only through this table, and has checked every
// request. Any thread may call any function. One that returns false or NULL has filled in the
// fault.
#pragma once

#include "core/ops/arange.h"
#include "core/ops/cumsum.h"
#include "core/ops/error_metrics.h"
#include "core/ops/matmul.h"
#include "core/ops/radix_select.h"
#include "core/ops/vecdot.h"
#include "core/parallel_for.h"

// The terms on which another library lends device memory. See ts_borrow().
typedef struct {
    void *stream;
    bool is_owners_stream;
} Loan;

typedef struct {
    const char *name;    // in names of devices: "vulkan:0"
    const char *absence; // why this build lacks the back end, whose functions are then all NULL

    // Returns their number; when that is 0, the fault says why.
    int (*list_devices)(DeviceInfo devices[MAX_DEVICES], Fault *fault);

    // Operations. `device` is an index into that list, and any resident operand is on that device.
    bool (*reduce)(int device, const Reduction *reduction, Fault *fault);
    bool (*histogram)(int device, const Histogram *histogram, Fault *fault);
    bool (*measure)(int device, const Measurement *measurement, Fault *fault); // of some elements
    bool (*vecdot)(int device, const Vecdot *vecdot, Fault *fault);
    // Into `data` on the CPU, and into `resident` on any other device. Every element fits.
    bool (*arange)(const Arange *range, char *data, const Resident *resident, Fault *fault);

    // Optional operations. Without the first, quantiles are found by radix select on `histogram`.
    bool (*quantiles)(const Quantiles *quantiles, Fault *fault);
    bool (*quantize)(const Input *input, const Quantizer *quantizer, float *results, Fault *fault);
    bool (*matmul)(const Matmul *matmul, Fault *fault);
    bool (*cumsum)(const Cumsum *cumsum, Fault *fault);

    // Device memory, which the CPU does not have. A device accumulator is memory that calls add to
    // without waiting. It starts as zeros, and has 4 bytes to MAX_ACCUMULATOR_BYTES.
    Resident *(*allocate)(int device, int64_t bytes, bool as_accumulator, Fault *fault);
    Resident *(*borrow)(int device, const Input *view, Loan loan, Fault *fault);
    void (*free)(Resident *resident);
    // Copies a host array's elements, in C order, to the memory from `first_byte` on.
    bool (*upload)(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault);
    bool (*download)(const Resident *resident, char *target, Fault *fault);
    // The bytes of one output's totals in a device accumulator.
    int (*accumulator_bytes)(DType dtype);
    // Adds a downloaded copy of one to `count` states. False unless each saw `visited` elements.
    bool (*read_accumulator)(void *states, DType dtype, const void *copy, int64_t count,
                             int64_t visited);

    // The life of a back end. Each is optional.
    bool (*start)(Fault *fault); // reads the environment
    // Runs the caller's code in the middle of a call, in such a way that it may make a call itself.
    bool (*call_out)(bool (*callback)(void));
    bool (*is_in_call)(void); // whether this thread holds a lock that others may wait for
    void (*shut_down)(void);  // frees everything, for good

    // The CPU's settings, as tensorstats.h describes them.
    int (*get_threads)(void);
    bool (*set_threads)(int64_t count, Fault *fault);
    void (*borrow_threads)(ParallelFor *parallel_for);
    const char *(*isa_name)(int rank);
    bool (*set_isa)(const char *name, Fault *fault);

    // For tests and benchmarks; each is optional. set_limit() lowers one of the back end's limits
    // by name, or with NULL restores them all. run_baseline() runs a plain kernel over an array.
    void (*allow_shortcuts)(bool allow);
    bool (*set_limit)(const char *name, int64_t ceiling, Fault *fault);
    bool (*run_baseline)(const Resident *resident, const int *options, Fault *fault);
} Backend;

enum { MAX_ACCUMULATOR_BYTES = 1 << 27 }; // what every device can bind

extern const Backend CPU_BACKEND, VULKAN_BACKEND, CUDA_BACKEND;
