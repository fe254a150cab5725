// A compute shader with an input buffer, an output buffer and one 32-bit push constant.
#pragma once

#include "vulkan/loader.h"

enum { BINDING_COUNT = 2 };

typedef struct {
    VkDescriptorSetLayout bindings;
    VkPipelineLayout layout;
    VkPipeline handle;
} Pipeline;

// After a failure the pipeline must still be destroyed.
bool create_pipeline(Pipeline *pipeline, VkDevice device, const uint32_t *code, size_t code_bytes,
                     Fault *fault);
void destroy_pipeline(const Pipeline *pipeline, VkDevice device);
