#include "gpu/vulkan/device.h"

#include <stdlib.h>

// A device that offers this extension demands that it be enabled.
static bool is_portability_subset(const Adapter *adapter) {
    uint32_t count = 0;
    vk.EnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found =
        extensions &&
        vk.EnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, extensions) >= 0 &&
        has_extension(extensions, count, VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME);
    free(extensions);
    return found;
}

static bool create_handle(Device *device, const Adapter *adapter, Fault *fault) {
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = adapter->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    const char *portability = VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME;
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = is_portability_subset(adapter),
                               .ppEnabledExtensionNames = &portability};
    return CREATE(fault, CreateDevice, device->handle, adapter->handle, &info, NULL);
}

bool open_device(Device *device, const Adapter *adapter, Fault *fault) {
    device->adapter = adapter;
    bool opened =
        create_handle(device, adapter, fault) &&
        open_queue(&device->queue, adapter, device->handle, &device->limits, fault) &&
        create_buffer(&device->records, adapter, device->handle, RECORD_BYTES, ON_DEVICE, fault);
    if (!opened)
        close_device(device);
    return opened;
}

void close_device(Device *device) {
    if (!device->handle)
        return;
    vk.DeviceWaitIdle(device->handle);
    close_queue(&device->queue);
    destroy_buffer(&device->records, device->handle);
    vk.DestroyDevice(device->handle, NULL);
    *device = (Device){0};
}

void set_limits(Device *device, const Limits *ceilings) {
    const Adapter *adapter = device->adapter;
    bool in_software = adapter->type == VK_PHYSICAL_DEVICE_TYPE_CPU;
    bool discrete = adapter->type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    device->limits = (Limits){
        // Every device allows allocations of 1 GiB.
        .block_bytes = power_of_two_within(smaller(adapter->max_binding_bytes, 1 << 30)),
        .staging_bytes = MAX_STAGING_BYTES,
        .batch_elements = in_software ? 1 << 22
                          : discrete  ? 1 << 29
                                      : 1 << 24,
        .threads = in_software ? 1 << 12 : 1 << 17,
        .lanes = in_software ? 8 : 32,
        .group_threads =
            in_software ? 64 : power_of_two_within(smaller(adapter->max_group_threads, 256)),
        .shared_bytes = power_of_two_within(smaller(adapter->max_shared_bytes, 32 << 10)),
        .burst_bytes = in_software ? 1 : 64,
        .memory_bytes = adapter->memory_bytes,
    };
#define LOWER(name)         \
    if (ceilings->name > 0) \
        device->limits.name = smaller(device->limits.name, ceilings->name);
    FOR_EACH_LIMIT(LOWER)
}
