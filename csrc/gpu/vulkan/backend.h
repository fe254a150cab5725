// The Vulkan back end. It starts on first use, and any thread may call it. A function that returns
// false or NULL has filled in the fault.
#pragma once

#include "core/base/status.h"
#include "core/ops/arange.h"
#include "core/ops/histogram.h"
#include "core/ops/reduction.h"

enum { MAX_VULKAN_DEVICES = 32 };

// Why Vulkan could not do something.
typedef struct {
    Status status;
    bool device_lost;
    char message[400]; // for STATUS_DEVICE_ERROR: the cause, and what would help
} Fault;

typedef struct {
    char description[256];
    const char *kind;
} DeviceInfo;

// Lists the devices, best first. Returns their number; when that is 0, the fault says why.
int vulkan_list_devices(DeviceInfo devices[MAX_VULKAN_DEVICES], Fault *fault);

// Writes the reduction's outputs. Any resident operand is on this device.
bool vulkan_reduce(int device, const Reduction *reduction, Fault *fault);

bool vulkan_histogram(int device, const Histogram *histogram, Fault *fault);

// A device accumulator is memory that calls add to without waiting. It starts as zeros, and has 4
// bytes to 128 MiB.
Resident *vulkan_allocate(int device, int64_t bytes, bool as_accumulator, Fault *fault);
void vulkan_free(Resident *resident);

// For each output, in a device accumulator of states.
int vulkan_accumulator_bytes(DType dtype);

// Adds a copy of such a device accumulator to states. False unless each output has seen `visited`
// elements.
bool vulkan_read_accumulator(void *states, DType dtype, const void *accumulator, int64_t count,
                             int64_t visited);

// Copies a host array's elements, in C order, to the resident memory from `first_byte` on.
bool vulkan_upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault);
bool vulkan_download(const Resident *resident, char *target, Fault *fault);

// The array has the range's type and length, and every element fits.
bool vulkan_write_arange(const Resident *resident, const Arange *range, Fault *fault);

// For the benchmark: only reads an array, or sums it inexactly, `steps` times 16 bytes per thread.
bool vulkan_run_baseline(const Resident *resident, bool sums, int steps, Fault *fault);

// Whether this thread is in a call, as it is when that asks about interrupts.
bool vulkan_is_in_call(void);

// X(name): what bounds the work on a device. Each but the last is a power of two.
#define FOR_EACH_LIMIT(X)                                                   \
    X(block_bytes)    /* in one allocation, and so in one binding */        \
    X(staging_bytes)  /* that cross to or from the host in one batch */     \
    X(batch_elements) /* that one batch reads, so that no watchdog fires */ \
    X(threads)        /* that fill the device */                            \
    X(lanes)          /* neighbouring threads whose loads coalesce */       \
    X(memory_bytes)   /* in all resident arrays */

#define LIMIT_FIELD(name) int64_t name;
typedef struct {
    FOR_EACH_LIMIT(LIMIT_FIELD)
} Limits;

// For tests: lowers the limits of every device to these. A field that is 0 lowers nothing.
bool vulkan_shrink_limits(const Limits *ceilings, Fault *fault);

// Frees everything, for good. Some drivers crash at exit unless this happens before their own
// destructors run.
void vulkan_shut_down(void);
