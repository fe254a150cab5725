// An open Vulkan device. The functions here are those of gpu/driver.h.
#pragma once

#include "gpu/vulkan/loader.h"

typedef struct Pipeline Pipeline;

// What a batch of commands is recorded in.
typedef struct {
    VkDescriptorPool descriptors;
    VkCommandBuffer commands;
    VkFence done;
} Recorder;

typedef struct {
    VkDevice device;
    VkQueue queue;
    VkPhysicalDeviceMemoryProperties memory;
    VkDescriptorSetLayout bindings; // those of shaders/layout.h, which all shaders share
    VkPipelineLayout layout;
    Pipeline *pipelines; // a list
    VkCommandPool command_pool;
    Recorder recorders[BATCH_COUNT], *recording;
} Context;

INLINE VkDescriptorType binding_type(int binding) {
    return binding == BINDING_PARAMETERS ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                         : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

// memory.c
bool create_buffer(void *opened, Buffer *buffer, int64_t bytes, Placement placement, Fault *fault);
void destroy_buffer(void *opened, Buffer *buffer);

// pipeline.c. Pipelines are built on first use, and kept.
bool open_pipelines(Context *context, Fault *fault);
void close_pipelines(Context *context);
VkPipeline find_pipeline(Context *context, const Variant *variant, Fault *fault);

// commands.c
bool open_recorders(Context *context, uint32_t queue_family, Fault *fault);
void close_recorders(Context *context);
bool begin_batch(void *opened, int batch, Fault *fault);
bool record_dispatch(void *opened, const Variant *variant, const Region regions[BINDING_COUNT],
                     const int64_t groups[2], Fault *fault);
void record_fill(void *opened, Region region, Word value);
void record_copy(void *opened, Region target, Region source);
bool submit_batch(void *opened, Fault *fault);
bool wait_for_batch(void *opened, int batch, Fault *fault);
