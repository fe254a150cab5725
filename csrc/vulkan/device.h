// An open device. It has two slots for work, so that the host fills one while the other runs.
#pragma once

#include "vulkan/memory.h"
#include "vulkan/pipeline.h"

enum { SLOT_COUNT = 2 };

// A shader, and the room that one dispatch of it needs.
typedef struct {
    const uint32_t *code;
    size_t code_bytes;
    size_t input_bytes, output_bytes;
} Shader;

typedef struct {
    Buffer input, output;
    VkDescriptorSet descriptors;
    VkCommandBuffer commands;
    VkFence done;
} Slot;

typedef struct {
    VkDevice handle; // null while closed
    VkQueue queue;
    VkCommandPool command_pool;
    VkDescriptorPool descriptor_pool;
    Pipeline pipeline;
    Slot slots[SLOT_COUNT];
} Device;

// After any failure, here or below, the device must be closed. It may then be opened again.
bool open_device(Device *device, const Adapter *adapter, const Shader *shader, Fault *fault);
void close_device(Device *device);

bool submit_slot(const Device *device, const Slot *slot, uint32_t constant, uint32_t groups,
                 Fault *fault);
bool await_slot(const Device *device, const Slot *slot, Fault *fault);
