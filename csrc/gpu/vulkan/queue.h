// Gathers commands into short batches. There are two, so that the host fills one while the device
// runs the other. Each command sees all that the earlier ones wrote.
#pragma once

#include "gpu/vulkan/memory.h"
#include "gpu/vulkan/pipeline.h"

enum {
    BATCH_COUNT = 2,
    MAX_STAGING_BYTES = 16 << 20,
    BATCH_TASKS = 32,
    TASK_DISPATCHES = 8,
};

// Staged bytes that the host takes once the device has written them.
typedef struct Delivery Delivery;
struct Delivery {
    bool (*receive)(const Delivery *delivery, Fault *fault);
    const void *context;
    const char *data;
    int64_t first, count;
};

typedef struct {
    Buffer staging;
    VkDescriptorPool descriptors;
    VkCommandBuffer commands;
    VkFence done;
    bool submitted;
    int tasks, delivery_count;
    int64_t staged_bytes, elements;
    Delivery deliveries[BATCH_TASKS];
} Batch;

typedef struct {
    VkDevice device;
    VkQueue handle;
    VkCommandPool command_pool;
    Pipelines pipelines;
    const Limits *limits;
    Batch batches[BATCH_COUNT];
    int filling;
    _Atomic int64_t submitted, completed; // batches so far
} Queue;

// After a failure the queue must still be closed.
bool open_queue(Queue *queue, const Adapter *adapter, VkDevice device, const Limits *limits,
                Fault *fault);
void close_queue(Queue *queue);

// For good, and from any thread: a call that is under way fails at its next task.
void refuse_further_work(void);
bool check_open_to_work(Fault *fault);

// Begins a task: commands that go into one batch, since they share staged memory. It may stage up
// to two regions of `bytes` in all and two threshold tables, make TASK_DISPATCHES and expect one
// delivery. `elements` is its cost.
bool begin_task(Queue *queue, int64_t bytes, int64_t elements, Fault *fault);

Region stage(Queue *queue, int64_t bytes);
Region stage_copy(Queue *queue, const void *source, size_t bytes);
void expect(Queue *queue, Delivery delivery);

typedef struct {
    Variant variant;
    const void *parameters;
    size_t parameter_bytes;
    Region data, mask, records; // those that the shader does not use may be left out
    int64_t groups[2];          // along x and y
} Dispatch;

bool dispatch(Queue *queue, const Dispatch *work, Fault *fault);
void clear_region(Queue *queue, Region region);
void copy_region(Queue *queue, Region target, Region source);

// Runs all that is left, and makes its deliveries.
bool finish_work(Queue *queue, Fault *fault);

// Submits all that is left, and waits only for earlier batches. It must expect no delivery.
bool leave_running(Queue *queue, Fault *fault);

// After any failure: drops what is left, and notes in the fault if the device is lost.
void abandon_work(Queue *queue, Fault *fault);
