// Storage buffers that the host has mapped.
#pragma once

#include "vulkan/loader.h"

typedef struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    void *data;
} Buffer;

// After a failure the buffer must still be destroyed.
bool create_buffer(Buffer *buffer, const Adapter *adapter, VkDevice device, size_t bytes,
                   bool host_reads, Fault *fault);
void destroy_buffer(const Buffer *buffer, VkDevice device);
