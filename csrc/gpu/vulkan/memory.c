#include "gpu/vulkan/memory.h"

// The first allowed memory type with all the flags, or -1. Drivers list faster types first.
static int find_memory_type(const Adapter *adapter, uint32_t allowed, VkMemoryPropertyFlags flags) {
    for (uint32_t i = 0; i < adapter->memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (adapter->memory.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

// Vulkan promises every buffer a device-local type and a coherent one. The host reads the latter
// slowly unless it is cached as well.
static int choose_memory_type(const Adapter *adapter, uint32_t allowed, Placement placement) {
    if (placement == ON_DEVICE)
        return find_memory_type(adapter, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int cached = find_memory_type(adapter, allowed, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    return cached >= 0 ? cached : find_memory_type(adapter, allowed, coherent);
}

static bool give_memory(Buffer *buffer, const Adapter *adapter, VkDevice device,
                        Placement placement, Fault *fault) {
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(device, buffer->handle, &needs);
    VkMemoryAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = choose_memory_type(adapter, needs.memoryTypeBits, placement)};
    return CREATE(fault, AllocateMemory, buffer->memory, device, &allocation, NULL) &&
           CALL(fault, BindBufferMemory, device, buffer->handle, buffer->memory, 0) &&
           (placement == ON_DEVICE ||
            CALL(fault, MapMemory, device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->data));
}

bool create_buffer(Buffer *buffer, const Adapter *adapter, VkDevice device, int64_t bytes,
                   Placement placement, Fault *fault) {
    VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = round_up(bytes, BUFFER_PADDING),
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (placement == MAPPED_BY_HOST ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : 0)};
    *buffer = (Buffer){0};
    return CREATE(fault, CreateBuffer, buffer->handle, device, &info, NULL) &&
           give_memory(buffer, adapter, device, placement, fault);
}

void destroy_buffer(Buffer *buffer, VkDevice device) {
    vk.DestroyBuffer(device, buffer->handle, NULL);
    vk.FreeMemory(device, buffer->memory, NULL);
    *buffer = (Buffer){0};
}
