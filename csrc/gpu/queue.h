// Gathers commands into short batches. There are two, so that the host fills one while the device
// runs the other. Each command sees all that the earlier ones wrote.
#pragma once

#include "gpu/device.h"

enum { TASK_DISPATCHES = BATCH_DISPATCHES / BATCH_TASKS };

// Of a batch's staging buffer.
int64_t staging_capacity(void);

// For good, and from any thread: a call that is under way fails at its next task.
void refuse_further_work(void);
bool check_open_to_work(const Driver *driver, Fault *fault);

// Begins a task: commands that go into one batch, since they share staged memory. It may stage up
// to two regions of `bytes` in all and two threshold tables, make TASK_DISPATCHES and expect one
// delivery. `elements` is its cost.
bool begin_task(Device *device, int64_t bytes, int64_t elements, Fault *fault);

Region stage(Device *device, int64_t bytes);
Region stage_copy(Device *device, const void *source, int64_t bytes);
void expect(Device *device, Delivery delivery);

typedef struct {
    Variant variant;
    const void *parameters;
    int64_t parameter_bytes;
    Region data, mask, records; // those that the shader does not use may be left out
    int64_t groups[2];          // along x and y
    Region other;
} Dispatch;

// Of a shader that takes its types as parameters, and has workgroups of GROUP_THREADS.
INLINE Variant plain_variant(Shader shader) {
    return (Variant){shader, {.group_threads = GROUP_THREADS}};
}

INLINE int64_t groups_for(int64_t threads) {
    return divide_up(threads, GROUP_THREADS);
}

bool dispatch(Device *device, const Dispatch *work, Fault *fault);

INLINE void clear_region(Device *device, Region region) {
    device->driver->fill(device->context, region, 0);
}

INLINE void copy_region(Device *device, Region target, Region source) {
    device->driver->copy(device->context, target, source);
}

// Runs all that is left, and makes its deliveries.
bool finish_work(Device *device, Fault *fault);

// Submits all that is left, which must expect no delivery. It waits only for earlier batches, and
// with an eager driver for nothing.
bool leave_running(Device *device, Fault *fault);

// After any failure: drops what is left, and notes in the fault if the device is lost.
void abandon_work(Device *device, Fault *fault);
