#include "gpu/queue.h"

#include "core/base/cancel.h"
#include "core/base/counters.h"

enum {
    REGION_ALIGNMENT = 256, // the most that a device may ask of a binding's offset
    // For a task's parameters, threshold tables and padding.
    TASK_BYTES = (TASK_DISPATCHES + 2) * (sizeof(Walk) + REGION_ALIGNMENT) +
        2 * sizeof(ThresholdTable),
    // The stamp, a batch's last write, comes first in its staging buffer.
    STAMP_BYTES = REGION_ALIGNMENT,
    STAMP = 1,
};
_Static_assert(sizeof(Walk) >= sizeof(Finish), "TASK_BYTES counts on the largest parameters");

static _Atomic bool closed_to_work;

void refuse_further_work(void) {
    closed_to_work = true;
}

bool check_open_to_work(const Driver *driver, Fault *fault) {
    return !closed_to_work ||
           fail(fault, "%s has been shut down, because the process is exiting", driver->name);
}

int64_t staging_capacity(void) {
    return STAMP_BYTES + MAX_STAGING_BYTES + BATCH_TASKS * TASK_BYTES;
}

static Batch *filling_batch(Device *device) {
    return &device->batches[device->filling];
}

static uint32_t *stamp_of(const Batch *batch) {
    return batch->staging.data;
}

static bool submit(Device *device, Fault *fault) {
    Batch *batch = filling_batch(device);
    *stamp_of(batch) = 0;
    device->driver->fill(device->context, (Region){batch->staging.handle, 0, sizeof(Word)}, STAMP);
    batch->submitted = device->driver->submit(device->context, fault);
    device->submitted += batch->submitted;
    count_event(COUNTER_SUBMISSIONS, batch->submitted);
    device->filling = (device->filling + 1) % BATCH_COUNT;
    return batch->submitted;
}

// A wait on a lost device may report success, so the stamp has the last word.
static bool await(Device *device, Batch *batch, Fault *fault) {
    if (!batch->submitted)
        return true;
    if (!device->driver->wait(device->context, (int)(batch - device->batches), fault))
        return false;
    batch->submitted = false;
    device->completed++;
    fault->device_lost |= *stamp_of(batch) != STAMP;
    return *stamp_of(batch) == STAMP ||
           fail(fault,
                "the device was lost in a submission; restart Python, or use device=\"cpu\"");
}

static void empty_batch(Batch *batch) {
    batch->tasks = batch->delivery_count = 0;
    batch->staged_bytes = batch->elements = 0;
}

static bool complete(Device *device, Batch *batch, Fault *fault) {
    bool completed = await(device, batch, fault);
    for (int i = 0; completed && i < batch->delivery_count; i++)
        completed = batch->deliveries[i].receive(&batch->deliveries[i], fault);
    empty_batch(batch);
    return completed;
}

static bool may_go_on(const Device *device, Fault *fault) {
    return check_open_to_work(device->driver, fault) &&
           (!is_interrupted() || stop(fault, STATUS_INTERRUPTED));
}

static bool is_full(const Device *device, const Batch *batch, int64_t bytes, int64_t elements) {
    if (device->driver->is_eager)
        return batch->delivery_count == BATCH_TASKS ||
               batch->staged_bytes + bytes > device->limits.staging_bytes;
    return batch->tasks == BATCH_TASKS ||
           batch->elements + elements > device->limits.batch_elements ||
           batch->staged_bytes + bytes > device->limits.staging_bytes + batch->tasks * TASK_BYTES;
}

bool begin_task(Device *device, int64_t bytes, int64_t elements, Fault *fault) {
    Batch *batch = filling_batch(device);
    if (!may_go_on(device, fault))
        return false;
    if (batch->tasks > 0 && is_full(device, batch, bytes, elements)) {
        if (!submit(device, fault) || !complete(device, filling_batch(device), fault))
            return false;
        batch = filling_batch(device);
    }
    batch->elements += elements;
    return batch->tasks++ > 0 || device->driver->begin(device->context, device->filling, fault);
}

Region stage(Device *device, int64_t bytes) {
    Batch *batch = filling_batch(device);
    int64_t offset = STAMP_BYTES + batch->staged_bytes;
    batch->staged_bytes += round_up(bytes, REGION_ALIGNMENT);
    return (Region){batch->staging.handle, offset, bytes, (char *)batch->staging.data + offset};
}

Region stage_copy(Device *device, const void *source, int64_t bytes) {
    Region region = stage(device, bytes);
    memcpy(region.data, source, bytes);
    return region;
}

void expect(Device *device, Delivery delivery) {
    Batch *batch = filling_batch(device);
    batch->deliveries[batch->delivery_count++] = delivery;
}

bool dispatch(Device *device, const Dispatch *work, Fault *fault) {
    Region parameters = device->driver->is_eager
                            ? (Region){.data = (char *)work->parameters}
                            : stage_copy(device, work->parameters, work->parameter_bytes);
    Region regions[BINDING_COUNT] = {[BINDING_PARAMETERS] = parameters,
                                     [BINDING_DATA] = work->data,
                                     [BINDING_MASK] = work->mask,
                                     [BINDING_RECORDS] = work->records,
                                     [BINDING_OTHER] = work->other};
    count_event(COUNTER_DISPATCHES, 1);
    return device->driver->dispatch(device->context, &work->variant, regions, work->groups, fault);
}

bool finish_work(Device *device, Fault *fault) {
    bool finished = filling_batch(device)->tasks == 0 || submit(device, fault);
    for (int i = 0; finished && i < BATCH_COUNT; i++)
        finished = complete(device, &device->batches[(device->filling + i) % BATCH_COUNT], fault);
    return finished;
}

bool leave_running(Device *device, Fault *fault) {
    Batch *batch = filling_batch(device);
    if (batch->tasks == 0)
        return true;
    if (!device->driver->is_eager)
        return submit(device, fault) && complete(device, filling_batch(device), fault);
    batch->tasks = 1; // it stays open, for any number of calls
    count_event(COUNTER_SUBMISSIONS, 1);
    return device->driver->submit(device->context, fault);
}

void abandon_work(Device *device, Fault *fault) {
    if (device->driver->is_eager)
        device->driver->wait_until_idle(device->context);
    for (int i = 0; i < BATCH_COUNT; i++) {
        Batch *batch = &device->batches[(device->filling + i) % BATCH_COUNT];
        Fault later = {0}; // a batch that may still be running can never be filled again
        fault->device_lost |= !await(device, batch, &later);
        empty_batch(batch);
    }
}
