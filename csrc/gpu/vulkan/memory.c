// Buffers, each with an allocation of its own.
#include "gpu/vulkan/context.h"

// The first allowed memory type with all the flags, or -1. Drivers list faster types first.
static int find_memory_type(const Context *context, uint32_t allowed, VkMemoryPropertyFlags flags) {
    for (uint32_t i = 0; i < context->memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (context->memory.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

// Vulkan promises every buffer a device-local type and a coherent one. The host reads the latter
// slowly unless it is cached as well.
static int choose_memory_type(const Context *context, uint32_t allowed, Placement placement) {
    if (placement == ON_DEVICE)
        return find_memory_type(context, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int cached = find_memory_type(context, allowed, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    return cached >= 0 ? cached : find_memory_type(context, allowed, coherent);
}

static bool give_memory(const Context *context, Buffer *buffer, Placement placement, Fault *fault) {
    VkDevice device = context->device;
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(device, buffer->handle, &needs);
    VkMemoryAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = choose_memory_type(context, needs.memoryTypeBits, placement)};
    VkDeviceMemory memory;
    if (!CALL(fault, AllocateMemory, device, &allocation, NULL, &memory))
        return false;
    buffer->memory = memory;
    return CALL(fault, BindBufferMemory, device, buffer->handle, memory, 0) &&
           (placement == ON_DEVICE ||
            CALL(fault, MapMemory, device, memory, 0, VK_WHOLE_SIZE, 0, &buffer->data));
}

bool create_buffer(void *opened, Buffer *buffer, int64_t bytes, Placement placement, Fault *fault) {
    const Context *context = opened;
    VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = round_up(bytes, BUFFER_PADDING),
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (placement == MAPPED_BY_HOST ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : 0)};
    VkBuffer handle;
    bool created = CREATE(fault, CreateBuffer, handle, context->device, &info, NULL);
    *buffer = (Buffer){handle};
    return created && give_memory(context, buffer, placement, fault);
}

void destroy_buffer(void *opened, Buffer *buffer) {
    const Context *context = opened;
    vk.DestroyBuffer(context->device, buffer->handle, NULL);
    vk.FreeMemory(context->device, buffer->memory, NULL);
    *buffer = (Buffer){0};
}
