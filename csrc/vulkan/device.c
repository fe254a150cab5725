#include "vulkan/device.h"

#include <stdlib.h>

#include "core/counters.h"

// A device that offers this extension demands that it be enabled.
static bool is_portability_subset(const Adapter *adapter) {
    uint32_t count = 0;
    vk.EnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found =
        extensions &&
        vk.EnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, extensions) >= 0 &&
        has_extension(extensions, count, VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME);
    free(extensions);
    return found;
}

static bool create_handle(Device *device, const Adapter *adapter, Fault *fault) {
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = adapter->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    const char *portability = VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME;
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = is_portability_subset(adapter),
                               .ppEnabledExtensionNames = &portability};
    VkDevice handle;
    if (!CALL(fault, CreateDevice, adapter->handle, &info, NULL, &handle))
        return false;
    device->handle = handle;
    vk.GetDeviceQueue(handle, adapter->queue_family, 0, &device->queue);
    return true;
}

static bool create_pools(Device *device, const Adapter *adapter, Fault *fault) {
    VkCommandPoolCreateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        .queueFamilyIndex = adapter->queue_family};
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SLOT_COUNT * BINDING_COUNT};
    VkDescriptorPoolCreateInfo descriptors = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                              .maxSets = SLOT_COUNT, .poolSizeCount = 1,
                                              .pPoolSizes = &size};
    return CALL(fault, CreateCommandPool, device->handle, &commands, NULL, &device->command_pool) &&
           CALL(fault, CreateDescriptorPool, device->handle, &descriptors, NULL,
                &device->descriptor_pool);
}

static bool create_slot(Slot *slot, const Device *device, const Adapter *adapter,
                        const Shader *shader, Fault *fault) {
    VkDescriptorSetAllocateInfo descriptors = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = device->descriptor_pool,
        .descriptorSetCount = 1, .pSetLayouts = &device->pipeline.bindings};
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = device->command_pool,
                                            .commandBufferCount = 1};
    VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!create_buffer(&slot->input, adapter, device->handle, shader->input_bytes, false, fault) ||
        !create_buffer(&slot->output, adapter, device->handle, shader->output_bytes, true, fault) ||
        !CALL(fault, AllocateDescriptorSets, device->handle, &descriptors, &slot->descriptors) ||
        !CALL(fault, AllocateCommandBuffers, device->handle, &commands, &slot->commands) ||
        !CALL(fault, CreateFence, device->handle, &fence, NULL, &slot->done))
        return false;
    VkDescriptorBufferInfo buffers[BINDING_COUNT] = {{slot->input.handle, 0, VK_WHOLE_SIZE},
                                                     {slot->output.handle, 0, VK_WHOLE_SIZE}};
    VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = slot->descriptors, .descriptorCount = BINDING_COUNT,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = buffers};
    vk.UpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    return true;
}

bool open_device(Device *device, const Adapter *adapter, const Shader *shader, Fault *fault) {
    bool opened =
        create_handle(device, adapter, fault) && create_pools(device, adapter, fault) &&
        create_pipeline(&device->pipeline, device->handle, shader->code, shader->code_bytes, fault);
    for (int i = 0; opened && i < SLOT_COUNT; i++)
        opened = create_slot(&device->slots[i], device, adapter, shader, fault);
    return opened;
}

void close_device(Device *device) {
    if (!device->handle)
        return;
    vk.DeviceWaitIdle(device->handle);
    for (int i = 0; i < SLOT_COUNT; i++) {
        vk.DestroyFence(device->handle, device->slots[i].done, NULL);
        destroy_buffer(&device->slots[i].input, device->handle);
        destroy_buffer(&device->slots[i].output, device->handle);
    }
    vk.DestroyCommandPool(device->handle, device->command_pool, NULL);
    vk.DestroyDescriptorPool(device->handle, device->descriptor_pool, NULL);
    destroy_pipeline(&device->pipeline, device->handle);
    vk.DestroyDevice(device->handle, NULL);
    *device = (Device){0};
}

bool submit_slot(const Device *device, const Slot *slot, uint32_t constant, uint32_t groups,
                 Fault *fault) {
    const Pipeline *pipeline = &device->pipeline;
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (!CALL(fault, BeginCommandBuffer, slot->commands, &begin))
        return false;
    vk.CmdBindPipeline(slot->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vk.CmdBindDescriptorSets(slot->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1,
                             &slot->descriptors, 0, NULL);
    vk.CmdPushConstants(slot->commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        sizeof constant, &constant);
    vk.CmdDispatch(slot->commands, groups, 1, 1);
    // A fence alone does not make a shader's writes visible to the host.
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    vk.CmdPipelineBarrier(slot->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                          VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &slot->commands};
    count_event(COUNTER_DISPATCHES, 1);
    return CALL(fault, EndCommandBuffer, slot->commands) &&
           CALL(fault, QueueSubmit, device->queue, 1, &submission, slot->done);
}

bool await_slot(const Device *device, const Slot *slot, Fault *fault) {
    return CALL(fault, WaitForFences, device->handle, 1, &slot->done, VK_TRUE, UINT64_MAX) &&
           CALL(fault, ResetFences, device->handle, 1, &slot->done);
}
