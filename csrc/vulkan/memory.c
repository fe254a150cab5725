#include "vulkan/memory.h"

// The first allowed memory type with all the flags, or -1. Drivers list faster types first.
static int find_memory_type(const Adapter *adapter, uint32_t allowed, VkMemoryPropertyFlags flags) {
    VkPhysicalDeviceMemoryProperties properties;
    vk.GetPhysicalDeviceMemoryProperties(adapter->handle, &properties);
    for (uint32_t i = 0; i < properties.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (properties.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

bool create_buffer(Buffer *buffer, const Adapter *adapter, VkDevice device, size_t bytes,
                   bool host_reads, Fault *fault) {
    VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    if (!CALL(fault, CreateBuffer, device, &info, NULL, &buffer->handle))
        return false;
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(device, buffer->handle, &needs);
    // Every buffer can have coherent memory. Reading it is slow unless it is cached as well.
    VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int type = find_memory_type(adapter, needs.memoryTypeBits,
                                coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    if (type < 0 || !host_reads)
        type = find_memory_type(adapter, needs.memoryTypeBits, coherent);
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .allocationSize = needs.size, .memoryTypeIndex = type};
    return CALL(fault, AllocateMemory, device, &allocation, NULL, &buffer->memory) &&
           CALL(fault, BindBufferMemory, device, buffer->handle, buffer->memory, 0) &&
           CALL(fault, MapMemory, device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->data);
}

void destroy_buffer(const Buffer *buffer, VkDevice device) {
    vk.DestroyBuffer(device, buffer->handle, NULL);
    vk.FreeMemory(device, buffer->memory, NULL);
}
