// The shaders, embedded, and their pipelines.
#include <stdlib.h>

#include "core/base/counters.h"
#include "gpu/vulkan/context.h"

struct Pipeline {
    Variant variant;
    VkPipeline handle;
    Pipeline *next;
};

// clang-format off
static const uint32_t SUMMARY[] =
#include "summary.comp.inc"
, SUMMARY_WITHOUT_COLUMNS[] =
#include "summary_without_columns.comp.inc"
, POSITION[] =
#include "position.comp.inc"
, PRODUCT[] =
#include "product.comp.inc"
, HISTOGRAM[] =
#include "histogram.comp.inc"
, MERGE[] =
#include "merge.comp.inc"
, FINISH[] =
#include "finish.comp.inc"
, ARANGE[] =
#include "arange.comp.inc"
, BASELINE[] =
#include "baseline.comp.inc"
, ERRORS[] =
#include "errors.comp.inc"
, MAXIMA[] =
#include "maxima.comp.inc"
;
// clang-format on

#define MODULE(name) \
    {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = sizeof(name), .pCode = (name)}
#define SOURCE(name) [SHADER_##name] = MODULE(name)
static const VkShaderModuleCreateInfo SOURCES[] = {
    SOURCE(SUMMARY), SOURCE(POSITION), SOURCE(PRODUCT),  SOURCE(HISTOGRAM), SOURCE(MERGE),
    SOURCE(FINISH),  SOURCE(ARANGE),   SOURCE(BASELINE), SOURCE(ERRORS),    SOURCE(MAXIMA)};

static const VkShaderModuleCreateInfo *source_of(const Variant *variant) {
    static const VkShaderModuleCreateInfo WITHOUT_COLUMNS = MODULE(SUMMARY_WITHOUT_COLUMNS);
    return variant->shader == SHADER_SUMMARY && !(variant->constants.features & READS_COLUMNS)
               ? &WITHOUT_COLUMNS
               : &SOURCES[variant->shader];
}

bool open_pipelines(Context *context, Fault *fault) {
    VkDevice device = context->device;
    VkDescriptorSetLayoutBinding bindings[BINDING_COUNT];
    for (int i = 0; i < BINDING_COUNT; i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){i, binding_type(i), 1, VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = BINDING_COUNT, .pBindings = bindings};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1, .pSetLayouts = &context->bindings};
    return CREATE(fault, CreateDescriptorSetLayout, context->bindings, device, &set, NULL) &&
           CREATE(fault, CreatePipelineLayout, context->layout, device, &layout, NULL);
}

void close_pipelines(Context *context) {
    for (Pipeline *pipeline = context->pipelines, *next; pipeline; pipeline = next) {
        next = pipeline->next;
        vk.DestroyPipeline(context->device, pipeline->handle, NULL);
        free(pipeline);
    }
    vk.DestroyPipelineLayout(context->device, context->layout, NULL);
    vk.DestroyDescriptorSetLayout(context->device, context->bindings, NULL);
}

static bool build(const Context *context, Pipeline *pipeline, Fault *fault) {
    const Variant *variant = &pipeline->variant;
    VkSpecializationMapEntry entries[CONSTANT_COUNT];
    for (uint32_t i = 0; i < CONSTANT_COUNT; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * (uint32_t)sizeof(Word), sizeof(Word)};
    VkSpecializationInfo constants = {CONSTANT_COUNT, entries, sizeof variant->constants,
                                      &variant->constants};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = context->layout,
    };
    bool built = CREATE(fault, CreateShaderModule, info.stage.module, context->device,
                        source_of(variant), NULL) &&
                 CREATE(fault, CreateComputePipelines, pipeline->handle, context->device,
                        VK_NULL_HANDLE, 1, &info, NULL);
    vk.DestroyShaderModule(context->device, info.stage.module, NULL);
    count_event(COUNTER_PIPELINES, built);
    return built;
}

VkPipeline find_pipeline(Context *context, const Variant *variant, Fault *fault) {
    for (const Pipeline *pipeline = context->pipelines; pipeline; pipeline = pipeline->next)
        if (memcmp(&pipeline->variant, variant, sizeof *variant) == 0)
            return pipeline->handle;
    Pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) {
        stop(fault, STATUS_NO_MEMORY);
        return VK_NULL_HANDLE;
    }
    *pipeline = (Pipeline){*variant, .next = context->pipelines};
    if (!build(context, pipeline, fault)) {
        free(pipeline);
        return VK_NULL_HANDLE;
    }
    context->pipelines = pipeline;
    return pipeline->handle;
}
