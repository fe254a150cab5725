// Builds the pipeline that a discrete card would use for `sum` or `stats`, and does nothing else. A
// driver that only pretends to have a GPU can do no more.
#include <stdio.h>

#include "gpu/variant.h"
#include "gpu/vulkan/context.h"

static bool build(DType dtype, Word features, Fault *fault) {
    static Adapter adapters[MAX_DEVICES];
    if (!open_instance(adapters, fault))
        return false;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    Device device = {.adapter = adapters};
    set_limits(&device, &(Limits){0});
    RecordShape record = record_shape(dtype, features);
    Variant variant =
        reading_variant(&device.limits, &record, features, record_slots(&device.limits, &record));
    Context context = {0};
    return CREATE(fault, CreateDevice, context.device, physical_devices[0].handle, &info, NULL) &&
           open_pipelines(&context, fault) && find_pipeline(&context, &variant, fault);
}

static Word features_for(const char *operation, const char *layout) {
    return WANTS_SUM |
           (strcmp(operation, "stats") == 0 ? WANTS_SQUARES | WANTS_EXTREMA | WANTS_NONZERO : 0) |
           (strstr(layout, "columns") ? READS_COLUMNS : READS_VECTORS) |
           (strstr(layout, "masked") ? READS_MASK : 0);
}

// The arguments are the operation, the type's name, and the layout.
int main(int count, char **arguments) {
    Fault fault = {.message = "no such type"};
    for (DType dtype = 0; count == 4 && dtype < DTYPE_COUNT; dtype++)
        if (strcmp(arguments[2], DTYPES[dtype].name) == 0 &&
            build(dtype, features_for(arguments[1], arguments[3]), &fault))
            return 0;
    puts(fault.message);
    return 1;
}
