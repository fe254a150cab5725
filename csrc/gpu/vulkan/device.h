// An open device, and how much work suits it.
#pragma once

#include "gpu/vulkan/queue.h"

enum { RECORD_BYTES = 64 << 20 };

typedef struct {
    VkDevice handle; // null while closed
    const Adapter *adapter;
    bool lost;
    Limits limits;
    Queue queue;
    Buffer records;
    _Atomic int64_t resident_bytes, resident_blocks, unreaped;
} Device;

bool open_device(Device *device, const Adapter *adapter, Fault *fault);
void close_device(Device *device);

// Takes the device's own limits, less any lower ceilings.
void set_limits(Device *device, const Limits *ceilings);
