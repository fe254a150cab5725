// Builds the pipeline that a GPU would use for `sum` or `stats` of a dense array, and does nothing
// else. A driver that only pretends to have a GPU can do no more.
#include <stdio.h>

#include "gpu/records.h"
#include "gpu/vulkan/context.h"

enum { SLOTS = 32, BURST_BYTES = 64 }; // as in gpu/reduce.c and gpu/device.c

static bool build(DType dtype, Word features, Fault *fault) {
    static Adapter adapters[MAX_DEVICES];
    if (!open_instance(adapters, fault))
        return false;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    RecordShape record = record_shape(dtype, features);
    Variant variant = {SHADER_SUMMARY,
                       {element_type(dtype), record.limbs, features, record.words, SLOTS,
                        BURST_BYTES / STEP_ELEMENTS / dtype_size(dtype), GROUP_THREADS}};
    Context context = {0};
    return CREATE(fault, CreateDevice, context.device, physical_devices[0].handle, &info, NULL) &&
           open_pipelines(&context, fault) && find_pipeline(&context, &variant, fault);
}

// The arguments are the operation and the type's name.
int main(int count, char **arguments) {
    Fault fault = {.message = "no such type"};
    for (DType dtype = 0; count == 3 && dtype < DTYPE_COUNT; dtype++) {
        Word rest =
            strcmp(arguments[1], "stats") == 0 ? WANTS_SQUARES | WANTS_EXTREMA | WANTS_NONZERO : 0;
        if (strcmp(arguments[2], DTYPES[dtype].name) == 0 &&
            build(dtype, READS_VECTORS | WANTS_SUM | rest, &fault))
            return 0;
    }
    puts(fault.message);
    return 1;
}
