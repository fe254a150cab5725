// Builds the pipeline that reads dense float32 for `sum` or `stats`, and does nothing else. A
// driver that only pretends to have a GPU can do no more.
#include <stdio.h>

#include "gpu/vulkan/pipeline.h"
#include "gpu/vulkan/records.h"

static bool build(Word features, Fault *fault) {
    static Instance instance;
    if (!open_instance(&instance, fault))
        return false;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    Variant variant = {SHADER_SUMMARY,
                       {element_type(DTYPE_FLOAT32),
                        record_shape(DTYPE_FLOAT32, features).element_digits, features}};
    VkDevice device;
    Pipelines pipelines = {0};
    return CREATE(fault, CreateDevice, device, instance.adapters[0].handle, &info, NULL) &&
           open_pipelines(&pipelines, device, fault) && find_pipeline(&pipelines, &variant, fault);
}

int main(int count, char **arguments) {
    bool all = count > 1 && strcmp(arguments[1], "stats") == 0;
    Word rest = WANTS_SQUARES | WANTS_EXTREMA | WANTS_NONZERO;
    Fault fault;
    if (build(READS_VECTORS | WANTS_SUM | (all ? rest : 0), &fault))
        return 0;
    puts(fault.message);
    return 1;
}
