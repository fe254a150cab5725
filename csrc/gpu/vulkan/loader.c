#include "gpu/vulkan/loader.h"

#include <stdlib.h>

#include "core/platform/platform.h"

// Homebrew's folders are not among those that macOS searches.
static const char *const LOADERS[] = {
#ifdef __APPLE__
    "libvulkan.1.dylib",
    "/opt/homebrew/lib/libvulkan.1.dylib",
    "/usr/local/lib/libvulkan.1.dylib",
#elif defined(_WIN32)
    "vulkan-1.dll",
#else
    "libvulkan.so.1",
#endif
};

static VkInstance instance;
PhysicalDevice physical_devices[MAX_DEVICES];
VulkanFunctions vk;

// NVIDIA's container runtime brings in the Vulkan driver only when it is asked to.
static const char *driver_cure(void) {
    const char *capabilities = getenv("NVIDIA_DRIVER_CAPABILITIES");
    bool has_graphics =
        capabilities && (strstr(capabilities, "graphics") || strstr(capabilities, "all"));
    if (getenv("NVIDIA_VISIBLE_DEVICES") && !has_graphics)
        return "start this NVIDIA container with "
               "NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics, or use device=\"cpu\"";
    return "install your GPU's Vulkan driver (on Debian, mesa-vulkan-drivers has those for AMD and "
           "Intel, and one in software), or use device=\"cpu\"";
}

bool succeeded(VkResult result, const char *function, Fault *fault) {
    switch (result) {
    case VK_SUCCESS: return true;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return fail(fault, "%s ran out of memory; free some, or use device=\"cpu\"", function);
    case VK_ERROR_DEVICE_LOST:
        fault->device_lost = true;
        return fail(fault, "the device was lost in %s; restart Python, or use device=\"cpu\"",
                    function);
    default: return fail(fault, "%s failed with VkResult %d; %s", function, result, driver_cure());
    }
}

bool has_extension(const VkExtensionProperties *extensions, uint32_t count, const char *name) {
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(extensions[i].extensionName, name) == 0)
            return true;
    return false;
}

static VkResult create_instance(PFN_vkGetInstanceProcAddr find, VkInstance *handle) {
    VkExtensionProperties extensions[64];
    uint32_t count = LENGTH(extensions);
    VkResult listed = ((PFN_vkEnumerateInstanceExtensionProperties)find(
        NULL, "vkEnumerateInstanceExtensionProperties"))(NULL, &count, extensions);
    // Drivers such as MoltenVK are listed only to those who ask for them.
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    bool portable = listed >= 0 && has_extension(extensions, count, portability);
    VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .pApplicationName = "tensorstats",
                                                 .apiVersion = VK_API_VERSION_1_1},
        .enabledExtensionCount = portable,
        .ppEnabledExtensionNames = &portability,
    };
    return ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, handle);
}

static bool find_compute_queue(PhysicalDevice *physical) {
    VkQueueFamilyProperties families[32];
    uint32_t count = LENGTH(families);
    vk.GetPhysicalDeviceQueueFamilyProperties(physical->handle, &count, families);
    for (physical->queue_family = 0; physical->queue_family < count; physical->queue_family++)
        if (families[physical->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT)
            return true;
    return false;
}

// A software driver's heap is a made-up figure, and its allocations fail only when first touched.
static int64_t memory_bytes(VkPhysicalDevice handle, GpuKind kind) {
    if (kind == SOFTWARE_GPU)
        return physical_memory();
    VkPhysicalDeviceMemoryProperties memory;
    vk.GetPhysicalDeviceMemoryProperties(handle, &memory);
    int64_t largest = 0;
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            largest = larger(largest, (int64_t)memory.memoryHeaps[i].size);
    return largest;
}

static Adapter describe_adapter(VkPhysicalDevice handle,
                                const VkPhysicalDeviceProperties *properties, GpuKind kind) {
    const VkPhysicalDeviceLimits *limits = &properties->limits;
    Adapter adapter = {.kind = kind,
                       .memory_bytes = memory_bytes(handle, kind),
                       .max_allocations = limits->maxMemoryAllocationCount,
                       .max_binding_bytes = limits->maxStorageBufferRange,
                       .max_group_threads = smaller(limits->maxComputeWorkGroupInvocations,
                                                    limits->maxComputeWorkGroupSize[0]),
                       .max_shared_bytes = limits->maxComputeSharedMemorySize};
    memcpy(adapter.description, properties->deviceName, sizeof properties->deviceName);
    return adapter;
}

static int find_adapters(Adapter adapters[MAX_DEVICES]) {
    static const VkPhysicalDeviceType TYPES[] = {
        [DISCRETE_GPU] = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
        [INTEGRATED_GPU] = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        [VIRTUAL_GPU] = VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
        [OTHER_GPU] = VK_PHYSICAL_DEVICE_TYPE_OTHER,
        [SOFTWARE_GPU] = VK_PHYSICAL_DEVICE_TYPE_CPU,
    };
    VkPhysicalDevice handles[MAX_DEVICES];
    uint32_t count = LENGTH(handles);
    if (vk.EnumeratePhysicalDevices(instance, &count, handles) < 0)
        return 0; // a driver whose hardware is absent
    int found = 0;
    for (GpuKind kind = 0; kind <= SOFTWARE_GPU; kind++) {
        for (uint32_t i = 0; i < count; i++) {
            VkPhysicalDeviceProperties properties;
            vk.GetPhysicalDeviceProperties(handles[i], &properties);
            PhysicalDevice physical = {handles[i]};
            if (properties.deviceType == TYPES[kind] &&
                properties.apiVersion >= VK_API_VERSION_1_1 && find_compute_queue(&physical)) {
                physical_devices[found] = physical;
                adapters[found++] = describe_adapter(handles[i], &properties, kind);
            }
        }
    }
    return found;
}

int open_instance(Adapter adapters[MAX_DEVICES], Fault *fault) {
    void *library = NULL;
    for (int i = 0; i < LENGTH(LOADERS) && !library; i++)
        library = open_shared_library(LOADERS[i]);
    PFN_vkGetInstanceProcAddr find =
        library ? (PFN_vkGetInstanceProcAddr)find_symbol(library, "vkGetInstanceProcAddr") : NULL;
    if (!find)
        return fail(fault,
                    "the Vulkan loader could not be opened (%s); install it (on Debian: "
                    "libvulkan1), or use device=\"cpu\"",
                    library_error());
    VkResult result = create_instance(find, &instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return fail(fault, "no Vulkan driver was found; %s", driver_cure());
    if (!succeeded(result, "vkCreateInstance", fault))
        return 0;
#define FIND_FUNCTION(name) vk.name = (PFN_vk##name)find(instance, "vk" #name);
    FOR_EACH_VULKAN_FUNCTION(FIND_FUNCTION)
    int count = find_adapters(adapters);
    if (count > 0)
        return count;
    close_instance();
    return fail(fault, "no driver offers a Vulkan 1.1 device; %s", driver_cure());
}

void close_instance(void) {
    vk.DestroyInstance(instance, NULL);
}
