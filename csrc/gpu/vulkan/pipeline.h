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
        Word limbs, features, record_words, slots, burst, group_threads;
    } constants;
} Variant;

enum {
    GROUP_THREADS = 128,  // the most that every device allows
    MAX_GROUPS = 1 << 15, // along one axis; every device allows 65,535
};

// Of a shader that takes its types as parameters, and has workgroups of GROUP_THREADS.
INLINE Variant plain_variant(Shader shader) {
    return (Variant){shader, {.group_threads = GROUP_THREADS}};
}

INLINE int64_t groups_for(int64_t threads) {
    return divide_up(threads, GROUP_THREADS);
}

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
