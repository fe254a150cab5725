// The shaders' pipelines, built on first use and kept. All have the bindings of shaders/layout.h.
#pragma once

#include "gpu/vulkan/loader.h"
#include "layout.h"

typedef enum {
    SHADER_SUMMARY,
    SHADER_POSITION,
    SHADER_PRODUCT,
    SHADER_HISTOGRAM,
    SHADER_MERGE,
    SHADER_DEPOSIT,
    SHADER_FINISH,
    SHADER_ARANGE,
    SHADER_BASELINE,
} Shader;

// A shader, and the values of its specialisation constants.
typedef struct {
    Shader shader;
    struct {
        ElementType type;
        Word digits, features;
    } constants;
} Variant;

typedef struct Pipeline Pipeline;

typedef struct {
    VkDevice device;
    VkDescriptorSetLayout bindings;
    VkPipelineLayout layout;
    Pipeline *built; // a list
} Pipelines;

// After a failure they must still be closed.
bool open_pipelines(Pipelines *pipelines, VkDevice device, Fault *fault);
void close_pipelines(Pipelines *pipelines);

// Null after a failure.
VkPipeline find_pipeline(Pipelines *pipelines, const Variant *variant, Fault *fault);

INLINE VkDescriptorType binding_type(int binding) {
    return binding == BINDING_PARAMETERS ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                         : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

INLINE ElementType element_type(DType dtype) {
    return (ElementType){8 * dtype_size(dtype), DTYPES[dtype].precision,
                         is_float(dtype) || is_signed_integer(dtype), dtype == DTYPE_BOOL};
}
