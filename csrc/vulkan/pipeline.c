#include "vulkan/pipeline.h"

static bool create_layouts(Pipeline *pipeline, VkDevice device, Fault *fault) {
    VkDescriptorSetLayoutBinding bindings[BINDING_COUNT];
    for (uint32_t i = 0; i < BINDING_COUNT; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = BINDING_COUNT, .pBindings = bindings};
    VkPipelineLayoutCreateInfo layout = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &pipeline->bindings,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges =
            &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(uint32_t)},
    };
    return CALL(fault, CreateDescriptorSetLayout, device, &set, NULL, &pipeline->bindings) &&
           CALL(fault, CreatePipelineLayout, device, &layout, NULL, &pipeline->layout);
}

bool create_pipeline(Pipeline *pipeline, VkDevice device, const uint32_t *code, size_t code_bytes,
                     Fault *fault) {
    VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = code_bytes, .pCode = code};
    VkShaderModule module;
    if (!create_layouts(pipeline, device, fault) ||
        !CALL(fault, CreateShaderModule, device, &source, NULL, &module))
        return false;
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main"},
        .layout = pipeline->layout,
    };
    bool created = CALL(fault, CreateComputePipelines, device, VK_NULL_HANDLE, 1, &info, NULL,
                        &pipeline->handle);
    vk.DestroyShaderModule(device, module, NULL);
    return created;
}

void destroy_pipeline(const Pipeline *pipeline, VkDevice device) {
    vk.DestroyPipeline(device, pipeline->handle, NULL);
    vk.DestroyPipelineLayout(device, pipeline->layout, NULL);
    vk.DestroyDescriptorSetLayout(device, pipeline->bindings, NULL);
}
