#include "gpu/vulkan/queue.h"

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

bool check_open_to_work(Fault *fault) {
    return !closed_to_work || fail(fault, "Vulkan has been shut down, because Python is exiting");
}

static bool open_batch(Batch *batch, const Queue *queue, const Adapter *adapter, Fault *fault) {
    const uint32_t sets = BATCH_TASKS * TASK_DISPATCHES;
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, sets},
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, sets * (BINDING_COUNT - 1)}};
    VkDescriptorPoolCreateInfo descriptors = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                              .maxSets = sets, .poolSizeCount = LENGTH(sizes),
                                              .pPoolSizes = sizes};
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = queue->command_pool,
                                            .commandBufferCount = 1};
    VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkDevice device = queue->device;
    return create_buffer(&batch->staging, adapter, device,
                         STAMP_BYTES + MAX_STAGING_BYTES + BATCH_TASKS * TASK_BYTES, MAPPED_BY_HOST,
                         fault) &&
           CREATE(fault, CreateDescriptorPool, batch->descriptors, device, &descriptors, NULL) &&
           CREATE(fault, AllocateCommandBuffers, batch->commands, device, &commands) &&
           CREATE(fault, CreateFence, batch->done, device, &fence, NULL);
}

bool open_queue(Queue *queue, const Adapter *adapter, VkDevice device, const Limits *limits,
                Fault *fault) {
    queue->device = device;
    queue->limits = limits;
    vk.GetDeviceQueue(device, adapter->queue_family, 0, &queue->handle);
    VkCommandPoolCreateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        .queueFamilyIndex = adapter->queue_family};
    bool opened = open_pipelines(&queue->pipelines, device, fault) &&
                  CREATE(fault, CreateCommandPool, queue->command_pool, device, &commands, NULL);
    for (int i = 0; opened && i < BATCH_COUNT; i++)
        opened = open_batch(&queue->batches[i], queue, adapter, fault);
    return opened;
}

void close_queue(Queue *queue) {
    vk.DestroyCommandPool(queue->device, queue->command_pool, NULL);
    for (Batch *batch = queue->batches; batch < queue->batches + BATCH_COUNT; batch++) {
        vk.DestroyFence(queue->device, batch->done, NULL);
        vk.DestroyDescriptorPool(queue->device, batch->descriptors, NULL);
        destroy_buffer(&batch->staging, queue->device);
    }
    close_pipelines(&queue->pipelines);
}

static Batch *filling_batch(Queue *queue) {
    return &queue->batches[queue->filling];
}

// Orders all that came before ahead of all that follows, in this batch, the next or on the host.
static void add_barrier(const Batch *batch) {
    VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes,
                               .dstAccessMask = writes | reads};
    vk.CmdPipelineBarrier(batch->commands, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                          &barrier, 0, NULL, 0, NULL);
}

static uint32_t *stamp_of(const Batch *batch) {
    return batch->staging.data;
}

static bool submit(Queue *queue, Fault *fault) {
    Batch *batch = filling_batch(queue);
    *stamp_of(batch) = 0;
    vk.CmdFillBuffer(batch->commands, batch->staging.handle, 0, sizeof(uint32_t), STAMP);
    add_barrier(batch);
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &batch->commands};
    batch->submitted = CALL(fault, EndCommandBuffer, batch->commands) &&
                       CALL(fault, ResetFences, queue->device, 1, &batch->done) &&
                       CALL(fault, QueueSubmit, queue->handle, 1, &submission, batch->done);
    queue->submitted += batch->submitted;
    count_event(COUNTER_SUBMISSIONS, batch->submitted);
    queue->filling = (queue->filling + 1) % BATCH_COUNT;
    return batch->submitted;
}

// A wait on a lost device may report success, so the stamp has the last word.
static bool await(Queue *queue, Batch *batch, Fault *fault) {
    if (!batch->submitted)
        return true;
    if (!CALL(fault, WaitForFences, queue->device, 1, &batch->done, VK_TRUE, UINT64_MAX))
        return false;
    batch->submitted = false;
    queue->completed++;
    return *stamp_of(batch) == STAMP || succeeded(VK_ERROR_DEVICE_LOST, "a submission", fault);
}

static void empty_batch(Batch *batch) {
    batch->tasks = batch->delivery_count = 0;
    batch->staged_bytes = batch->elements = 0;
}

static bool complete(Queue *queue, Batch *batch, Fault *fault) {
    bool completed = await(queue, batch, fault);
    for (int i = 0; completed && i < batch->delivery_count; i++)
        completed = batch->deliveries[i].receive(&batch->deliveries[i], fault);
    empty_batch(batch);
    return completed;
}

static bool may_go_on(Fault *fault) {
    return check_open_to_work(fault) && (!is_interrupted() || stop(fault, STATUS_INTERRUPTED));
}

static bool is_full(const Queue *queue, const Batch *batch, int64_t bytes, int64_t elements) {
    return batch->tasks == BATCH_TASKS ||
           batch->elements + elements > queue->limits->batch_elements ||
           batch->staged_bytes + bytes > queue->limits->staging_bytes + batch->tasks * TASK_BYTES;
}

bool begin_task(Queue *queue, int64_t bytes, int64_t elements, Fault *fault) {
    Batch *batch = filling_batch(queue);
    if (!may_go_on(fault))
        return false;
    if (batch->tasks > 0 && is_full(queue, batch, bytes, elements)) {
        if (!submit(queue, fault) || !complete(queue, filling_batch(queue), fault))
            return false;
        batch = filling_batch(queue);
    }
    batch->elements += elements;
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return batch->tasks++ > 0 ||
           (CALL(fault, ResetCommandBuffer, batch->commands, 0) &&
            CALL(fault, ResetDescriptorPool, queue->device, batch->descriptors, 0) &&
            CALL(fault, BeginCommandBuffer, batch->commands, &begin));
}

Region stage(Queue *queue, int64_t bytes) {
    Batch *batch = filling_batch(queue);
    int64_t offset = STAMP_BYTES + batch->staged_bytes;
    batch->staged_bytes += round_up(bytes, REGION_ALIGNMENT);
    return (Region){batch->staging.handle, offset, bytes, (char *)batch->staging.data + offset};
}

Region stage_copy(Queue *queue, const void *source, size_t bytes) {
    Region region = stage(queue, (int64_t)bytes);
    memcpy(region.data, source, bytes);
    return region;
}

void expect(Queue *queue, Delivery delivery) {
    Batch *batch = filling_batch(queue);
    batch->deliveries[batch->delivery_count++] = delivery;
}

static bool bind_regions(Queue *queue, const Region regions[BINDING_COUNT], Fault *fault) {
    const Batch *batch = filling_batch(queue);
    VkDescriptorSetAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = batch->descriptors,
        .descriptorSetCount = 1, .pSetLayouts = &queue->pipelines.bindings};
    VkDescriptorSet set;
    if (!CALL(fault, AllocateDescriptorSets, queue->device, &allocation, &set))
        return false;
    VkDescriptorBufferInfo buffers[BINDING_COUNT];
    VkWriteDescriptorSet writes[BINDING_COUNT];
    for (int i = 0; i < BINDING_COUNT; i++) {
        // A binding that specialisation leaves unused must still be valid.
        const Region *region = &regions[regions[i].buffer ? i : BINDING_PARAMETERS];
        // Shaders read whole words, or up to four of them. Buffers are padded for that.
        buffers[i] = (VkDescriptorBufferInfo){region->buffer, region->offset,
                                              round_up((int64_t)region->bytes, BUFFER_PADDING)};
        writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = binding_type(i),
                                           .pBufferInfo = &buffers[i]};
    }
    vk.UpdateDescriptorSets(queue->device, BINDING_COUNT, writes, 0, NULL);
    vk.CmdBindDescriptorSets(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                             queue->pipelines.layout, 0, 1, &set, 0, NULL);
    return true;
}

bool dispatch(Queue *queue, const Dispatch *work, Fault *fault) {
    Region parameters = stage_copy(queue, work->parameters, work->parameter_bytes);
    Region regions[BINDING_COUNT] = {[BINDING_PARAMETERS] = parameters,
                                     [BINDING_DATA] = work->data,
                                     [BINDING_MASK] = work->mask,
                                     [BINDING_RECORDS] = work->records};
    VkPipeline pipeline = find_pipeline(&queue->pipelines, &work->variant, fault);
    if (!pipeline || !bind_regions(queue, regions, fault))
        return false;
    const Batch *batch = filling_batch(queue);
    vk.CmdBindPipeline(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk.CmdDispatch(batch->commands, work->groups[0], work->groups[1], 1);
    add_barrier(batch);
    return true;
}

void clear_region(Queue *queue, Region region) {
    const Batch *batch = filling_batch(queue);
    vk.CmdFillBuffer(batch->commands, region.buffer, region.offset, region.bytes, 0);
    add_barrier(batch);
}

void copy_region(Queue *queue, Region target, Region source) {
    const Batch *batch = filling_batch(queue);
    VkBufferCopy copy = {source.offset, target.offset, source.bytes};
    vk.CmdCopyBuffer(batch->commands, source.buffer, target.buffer, 1, &copy);
    add_barrier(batch);
}

bool finish_work(Queue *queue, Fault *fault) {
    bool finished = filling_batch(queue)->tasks == 0 || submit(queue, fault);
    for (int i = 0; finished && i < BATCH_COUNT; i++)
        finished = complete(queue, &queue->batches[(queue->filling + i) % BATCH_COUNT], fault);
    return finished;
}

bool leave_running(Queue *queue, Fault *fault) {
    return filling_batch(queue)->tasks == 0 ||
           (submit(queue, fault) && complete(queue, filling_batch(queue), fault));
}

void abandon_work(Queue *queue, Fault *fault) {
    for (int i = 0; i < BATCH_COUNT; i++) {
        Batch *batch = &queue->batches[(queue->filling + i) % BATCH_COUNT];
        Fault later; // a batch that may still be running can never be filled again
        fault->device_lost |= !await(queue, batch, &later);
        empty_batch(batch);
    }
}
