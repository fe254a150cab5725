// Records and submits batches of commands, with a barrier after each command.
#include "gpu/vulkan/context.h"

static bool open_recorder(Recorder *recorder, const Context *context, Fault *fault) {
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, BATCH_DISPATCHES},
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, BATCH_DISPATCHES * (BINDING_COUNT - 1)}};
    VkDescriptorPoolCreateInfo descriptors = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                              .maxSets = BATCH_DISPATCHES,
                                              .poolSizeCount = LENGTH(sizes), .pPoolSizes = sizes};
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = context->command_pool,
                                            .commandBufferCount = 1};
    VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkDevice device = context->device;
    return CREATE(fault, CreateDescriptorPool, recorder->descriptors, device, &descriptors, NULL) &&
           CREATE(fault, AllocateCommandBuffers, recorder->commands, device, &commands) &&
           CREATE(fault, CreateFence, recorder->done, device, &fence, NULL);
}

bool open_recorders(Context *context, uint32_t queue_family, Fault *fault) {
    vk.GetDeviceQueue(context->device, queue_family, 0, &context->queue);
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = queue_family};
    bool opened =
        CREATE(fault, CreateCommandPool, context->command_pool, context->device, &pool, NULL);
    for (int i = 0; opened && i < BATCH_COUNT; i++)
        opened = open_recorder(&context->recorders[i], context, fault);
    return opened;
}

void close_recorders(Context *context) {
    vk.DestroyCommandPool(context->device, context->command_pool, NULL);
    for (int i = 0; i < BATCH_COUNT; i++) {
        vk.DestroyFence(context->device, context->recorders[i].done, NULL);
        vk.DestroyDescriptorPool(context->device, context->recorders[i].descriptors, NULL);
    }
}

bool begin_batch(void *opened, int batch, Fault *fault) {
    Context *context = opened;
    const Recorder *recorder = context->recording = &context->recorders[batch];
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return CALL(fault, ResetCommandBuffer, recorder->commands, 0) &&
           CALL(fault, ResetDescriptorPool, context->device, recorder->descriptors, 0) &&
           CALL(fault, BeginCommandBuffer, recorder->commands, &begin);
}

static VkCommandBuffer commands_of(const Context *context) {
    return context->recording->commands;
}

// Orders all that came before ahead of all that follows, in this batch, the next or on the host.
static void add_barrier(const Context *context) {
    VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes,
                               .dstAccessMask = writes | reads};
    vk.CmdPipelineBarrier(commands_of(context), stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                          &barrier, 0, NULL, 0, NULL);
}

static bool bind_regions(const Context *context, const Region regions[BINDING_COUNT],
                         Fault *fault) {
    VkDescriptorSetAllocateInfo allocation = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = context->recording->descriptors,
                                              .descriptorSetCount = 1,
                                              .pSetLayouts = &context->bindings};
    VkDescriptorSet set;
    if (!CALL(fault, AllocateDescriptorSets, context->device, &allocation, &set))
        return false;
    VkDescriptorBufferInfo buffers[BINDING_COUNT];
    VkWriteDescriptorSet writes[BINDING_COUNT];
    for (int i = 0; i < BINDING_COUNT; i++) {
        // A binding that specialisation leaves unused must still be valid.
        const Region *region = &regions[regions[i].buffer ? i : BINDING_PARAMETERS];
        buffers[i] = (VkDescriptorBufferInfo){region->buffer, region->offset,
                                              round_up(region->bytes, BUFFER_PADDING)};
        writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = binding_type(i),
                                           .pBufferInfo = &buffers[i]};
    }
    vk.UpdateDescriptorSets(context->device, BINDING_COUNT, writes, 0, NULL);
    vk.CmdBindDescriptorSets(commands_of(context), VK_PIPELINE_BIND_POINT_COMPUTE, context->layout,
                             0, 1, &set, 0, NULL);
    return true;
}

bool record_dispatch(void *opened, const Variant *variant, const Region regions[BINDING_COUNT],
                     const int64_t groups[2], Fault *fault) {
    VkPipeline pipeline = find_pipeline(opened, variant, fault);
    if (!pipeline || !bind_regions(opened, regions, fault))
        return false;
    vk.CmdBindPipeline(commands_of(opened), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk.CmdDispatch(commands_of(opened), groups[0], groups[1], 1);
    add_barrier(opened);
    return true;
}

void record_fill(void *opened, Region region, Word value) {
    vk.CmdFillBuffer(commands_of(opened), region.buffer, region.offset, region.bytes, value);
    add_barrier(opened);
}

void record_copy(void *opened, Region target, Region source) {
    VkBufferCopy copy = {source.offset, target.offset, source.bytes};
    vk.CmdCopyBuffer(commands_of(opened), source.buffer, target.buffer, 1, &copy);
    add_barrier(opened);
}

bool submit_batch(void *opened, Fault *fault) {
    const Context *context = opened;
    const Recorder *recorder = context->recording;
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &recorder->commands};
    return CALL(fault, EndCommandBuffer, recorder->commands) &&
           CALL(fault, ResetFences, context->device, 1, &recorder->done) &&
           CALL(fault, QueueSubmit, context->queue, 1, &submission, recorder->done);
}

bool wait_for_batch(void *opened, int batch, Fault *fault) {
    const Context *context = opened;
    return CALL(fault, WaitForFences, context->device, 1, &context->recorders[batch].done, VK_TRUE,
                UINT64_MAX);
}
