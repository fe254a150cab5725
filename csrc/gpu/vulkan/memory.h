// Buffers, each with an allocation of its own.
#pragma once

#include "gpu/vulkan/loader.h"

enum { BUFFER_PADDING = 16 }; // a buffer's size is a multiple of this

typedef struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    void *data; // NULL unless the host has mapped it
} Buffer;

typedef struct {
    VkBuffer buffer;
    VkDeviceSize offset, bytes;
    char *data;
} Region;

typedef enum { ON_DEVICE, MAPPED_BY_HOST } Placement;

// After a failure the buffer must still be destroyed.
bool create_buffer(Buffer *buffer, const Adapter *adapter, VkDevice device, int64_t bytes,
                   Placement placement, Fault *fault);
void destroy_buffer(Buffer *buffer, VkDevice device);
