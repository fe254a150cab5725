#include "gpu/vulkan/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __APPLE__
#define LOADER_NAME "libvulkan.1.dylib"
#else
#define LOADER_NAME "libvulkan.so.1"
#endif

#define DRIVER_CURE                                                                           \
    "install your GPU's Vulkan driver (on Debian, mesa-vulkan-drivers has those for AMD and " \
    "Intel, and one in software), or use device=\"cpu\""

VulkanFunctions vk;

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
    default: return fail(fault, "%s failed with VkResult %d; " DRIVER_CURE, function, result);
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

static bool find_compute_queue(Adapter *adapter) {
    VkQueueFamilyProperties families[32];
    uint32_t count = LENGTH(families);
    vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
    for (adapter->queue_family = 0; adapter->queue_family < count; adapter->queue_family++)
        if (families[adapter->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT)
            return true;
    return false;
}

// A software driver's heap is a made-up figure, and its allocations fail only when first touched.
static int64_t memory_bytes(const Adapter *adapter) {
    if (adapter->type == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t largest = 0;
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++)
        if (adapter->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            largest = larger(largest, (int64_t)adapter->memory.memoryHeaps[i].size);
    return largest;
}

static Adapter describe_adapter(VkPhysicalDevice handle,
                                const VkPhysicalDeviceProperties *properties, const char *kind) {
    Adapter adapter = {handle,
                       properties->deviceType,
                       .max_binding_bytes = properties->limits.maxStorageBufferRange,
                       .max_allocations = properties->limits.maxMemoryAllocationCount,
                       .max_group_threads =
                           smaller(properties->limits.maxComputeWorkGroupInvocations,
                                   properties->limits.maxComputeWorkGroupSize[0]),
                       .max_shared_bytes = properties->limits.maxComputeSharedMemorySize,
                       .info.kind = kind};
    memcpy(adapter.info.description, properties->deviceName, sizeof properties->deviceName);
    vk.GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
    adapter.memory_bytes = memory_bytes(&adapter);
    return adapter;
}

static void find_adapters(Instance *instance) {
    static const struct {
        VkPhysicalDeviceType type;
        const char *name;
    } kinds[] = {
        {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
        {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
        {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
        {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
        {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"},
    };
    VkPhysicalDevice handles[MAX_VULKAN_DEVICES];
    uint32_t count = LENGTH(handles);
    if (vk.EnumeratePhysicalDevices(instance->handle, &count, handles) < 0)
        return; // a driver whose hardware is absent
    for (int kind = 0; kind < LENGTH(kinds); kind++) {
        for (uint32_t i = 0; i < count; i++) {
            VkPhysicalDeviceProperties properties;
            vk.GetPhysicalDeviceProperties(handles[i], &properties);
            Adapter adapter = describe_adapter(handles[i], &properties, kinds[kind].name);
            if (properties.deviceType == kinds[kind].type &&
                properties.apiVersion >= VK_API_VERSION_1_1 && find_compute_queue(&adapter))
                instance->adapters[instance->adapter_count++] = adapter;
        }
    }
}

bool open_instance(Instance *instance, Fault *fault) {
    void *library = dlopen(LOADER_NAME, RTLD_NOW | RTLD_LOCAL);
    PFN_vkGetInstanceProcAddr find =
        library ? (PFN_vkGetInstanceProcAddr)dlsym(library, "vkGetInstanceProcAddr") : NULL;
    if (!find)
        return fail(fault,
                    "the Vulkan loader could not be opened (%s); install it (on Debian: "
                    "libvulkan1), or use device=\"cpu\"",
                    dlerror());
    VkInstance handle;
    VkResult result = create_instance(find, &handle);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return fail(fault, "no Vulkan driver was found; " DRIVER_CURE);
    if (!succeeded(result, "vkCreateInstance", fault))
        return false;
    instance->handle = handle;
#define FIND_FUNCTION(name) vk.name = (PFN_vk##name)find(handle, "vk" #name);
    FOR_EACH_VULKAN_FUNCTION(FIND_FUNCTION)
    find_adapters(instance);
    if (instance->adapter_count > 0)
        return true;
    close_instance(instance);
    return fail(fault, "no driver offers a Vulkan 1.1 device; " DRIVER_CURE);
}

void close_instance(Instance *instance) {
    if (instance->handle)
        vk.DestroyInstance(instance->handle, NULL);
    instance->handle = VK_NULL_HANDLE;
    instance->adapter_count = 0;
}
