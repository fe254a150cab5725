// An open device, and how much work suits it.
#pragma once

#include "gpu/driver.h"

enum { RECORD_BYTES = 64 << 20, MAX_STAGING_BYTES = 16 << 20, BATCH_TASKS = 32 };

// X(name): what bounds the work on a device. Each but the last is a power of two.
#define FOR_EACH_LIMIT(X)                                                   \
    X(block_bytes)    /* in one allocation, and so in one binding */        \
    X(staging_bytes)  /* that cross to or from the host in one batch */     \
    X(batch_elements) /* that one batch reads, so that no watchdog fires */ \
    X(threads)        /* that fill the device */                            \
    X(lanes)          /* neighbouring threads whose loads coalesce */       \
    X(group_threads)  /* in a workgroup that reads elements */              \
    X(shared_bytes)   /* that a workgroup uses */                           \
    X(burst_bytes)    /* that a thread loads before it waits for any */     \
    X(memory_bytes)   /* in all resident arrays */

#define LIMIT_FIELD(name) int64_t name;
typedef struct {
    FOR_EACH_LIMIT(LIMIT_FIELD)
} Limits;

// Staged bytes that the host takes once the device has written them.
typedef struct Delivery Delivery;
struct Delivery {
    bool (*receive)(const Delivery *delivery, Fault *fault);
    const void *context;
    const char *data;
    int64_t first, count;
};

// The host's side of a batch of commands. See queue.h.
typedef struct {
    Buffer staging;
    bool submitted;
    int tasks, delivery_count;
    int64_t staged_bytes, elements;
    Delivery deliveries[BATCH_TASKS];
} Batch;

typedef struct {
    const Driver *driver;
    void *context; // the driver's; NULL while the device is closed
    const Adapter *adapter;
    bool trusted, lost;
    Limits limits;
    Buffer records;
    Batch batches[BATCH_COUNT];
    int filling;                          // the batch that takes new commands
    _Atomic int64_t submitted, completed; // batches so far
    _Atomic int64_t resident_bytes, resident_blocks, unreaped;
} Device;

bool open_device(Device *device, const Driver *driver, const Adapter *adapters, int index,
                 Fault *fault);
void close_device(Device *device);

// Takes the device's own limits, less any lower ceilings.
void set_limits(Device *device, const Limits *ceilings);
