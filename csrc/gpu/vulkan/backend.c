// The Vulkan back end: the shared GPU code, on this folder's driver.
#include "gpu/backend.h"

#include <stdlib.h>

#include "gpu/vulkan/context.h"

// A device that offers this extension demands that it be enabled.
static bool is_portability_subset(VkPhysicalDevice physical) {
    uint32_t count = 0;
    vk.EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found = extensions &&
                 vk.EnumerateDeviceExtensionProperties(physical, NULL, &count, extensions) >= 0 &&
                 has_extension(extensions, count, VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME);
    free(extensions);
    return found;
}

static bool create_device(Context *context, const PhysicalDevice *physical, Fault *fault) {
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = physical->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    const char *portability = VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME;
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = is_portability_subset(physical->handle),
                               .ppEnabledExtensionNames = &portability};
    vk.GetPhysicalDeviceMemoryProperties(physical->handle, &context->memory);
    return CREATE(fault, CreateDevice, context->device, physical->handle, &info, NULL);
}

static void wait_until_idle(void *opened) {
    vk.DeviceWaitIdle(((Context *)opened)->device);
}

static void close_context(void *opened) {
    Context *context = opened;
    if (context->device) {
        close_recorders(context);
        close_pipelines(context);
        vk.DestroyDevice(context->device, NULL);
    }
    free(context);
}

static void *open_context(int index, Fault *fault) {
    const PhysicalDevice *physical = &physical_devices[index];
    Context *context = calloc(1, sizeof *context);
    if (!context)
        stop(fault, STATUS_NO_MEMORY);
    else if (create_device(context, physical, fault) && open_pipelines(context, fault) &&
             open_recorders(context, physical->queue_family, fault))
        return context;
    else
        close_context(context);
    return NULL;
}

static const Driver DRIVER = {
    "Vulkan",
    .start = open_instance,
    .stop = close_instance,
    .open = open_context,
    .wait_until_idle = wait_until_idle,
    .close = close_context,
    .create_buffer = create_buffer,
    .destroy_buffer = destroy_buffer,
    .begin = begin_batch,
    .dispatch = record_dispatch,
    .fill = record_fill,
    .copy = record_copy,
    .submit = submit_batch,
    .wait = wait_for_batch,
};

DEFINE_GPU_BACKEND(VULKAN_BACKEND, "vulkan", DRIVER);
