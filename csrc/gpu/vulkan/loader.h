// Opens the Vulkan loader at run time, so that the package imports without one, and finds devices.
#pragma once

#define VK_NO_PROTOTYPES
#define VK_ENABLE_BETA_EXTENSIONS // for the name of the portability subset
#include <vulkan/vulkan.h>

#include "gpu/driver.h"

// clang-format off
#define FOR_EACH_VULKAN_FUNCTION(X) \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) \
    X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) \
    X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CreateBuffer) X(CreateCommandPool) \
    X(CreateComputePipelines) X(CreateDescriptorPool) X(CreateDescriptorSetLayout) \
    X(CreateDevice) X(CreateFence) X(CreatePipelineLayout) X(CreateShaderModule) \
    X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool) \
    X(DestroyDescriptorSetLayout) X(DestroyDevice) X(DestroyFence) X(DestroyInstance) \
    X(DestroyPipeline) X(DestroyPipelineLayout) X(DestroyShaderModule) X(DeviceWaitIdle) \
    X(EndCommandBuffer) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
    X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(MapMemory) X(QueueSubmit) X(ResetCommandBuffer) \
    X(ResetDescriptorPool) X(ResetFences) X(UpdateDescriptorSets) X(WaitForFences)
// clang-format on

#define FUNCTION_POINTER(name) PFN_vk##name name;
typedef struct {
    FOR_EACH_VULKAN_FUNCTION(FUNCTION_POINTER)
} VulkanFunctions;

typedef struct {
    VkPhysicalDevice handle;
    uint32_t queue_family;
} PhysicalDevice;

// Filled by open_instance().
extern VulkanFunctions vk;
extern PhysicalDevice physical_devices[MAX_DEVICES];

// The driver's start() and stop().
int open_instance(Adapter adapters[MAX_DEVICES], Fault *fault);
void close_instance(void);

bool has_extension(const VkExtensionProperties *extensions, uint32_t count, const char *name);

bool succeeded(VkResult result, const char *function, Fault *fault);

// Whether vk<function>(...) succeeded. If not, the fault says so.
#define CALL(fault, function, ...) succeeded(vk.function(__VA_ARGS__), "vk" #function, fault)

// The same, for a function whose last argument receives a handle. A failure leaves that undefined,
// and this makes it null, which is safe to destroy.
#define CREATE(fault, function, handle, ...) \
    (CALL(fault, function, __VA_ARGS__, &(handle)) || ((handle) = VK_NULL_HANDLE, false))
