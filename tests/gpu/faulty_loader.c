// Stands in for the Vulkan loader, and passes every call on to the real one until told to fail,
// to edit the shaders, or to pose as a GPU.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// NOLINTBEGIN(misc-use-internal-linkage): the tests set these through ctypes
void *real_loader;
int calls_until_failure; // 1 fails the next one
VkResult failure;
bool drops_commands; // as a lost device may, with no error
bool drops_last_group, drops_dispatches;
int missing_bytes; // at the end of each new buffer
int live_allocations;
void (*edit_shader)(uint32_t *words, size_t count);
bool is_integrated;
bool is_discrete;    // its own memory cannot be mapped, and all memory starts as garbage
bool has_low_limits; // the least that Vulkan allows
// NOLINTEND(misc-use-internal-linkage)

static bool is_due(void) {
    return calls_until_failure > 0 ? --calls_until_failure == 0 : false;
}

// These take at most six arguments, none of them floats, so one signature passes them all on.
// clang-format off
#define FOR_EACH_PLAIN_FUNCTION(X) \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(CreateCommandPool) X(CreateComputePipelines) X(CreateDescriptorPool) \
    X(CreateDescriptorSetLayout) X(CreateDevice) X(CreateFence) X(CreatePipelineLayout) \
    X(EndCommandBuffer) X(ResetCommandBuffer) X(ResetFences) \
    X(WaitForFences)
// clang-format on

#define DEFINE_PLAIN(name)                                                               \
    static VkResult (*real##name)(void *, void *, void *, void *, void *, void *);       \
    static VkResult faulty##name(void *a, void *b, void *c, void *d, void *e, void *f) { \
        return is_due() ? failure : real##name(a, b, c, d, e, f);                        \
    }
FOR_EACH_PLAIN_FUNCTION(DEFINE_PLAIN)

static PFN_vkGetPhysicalDeviceProperties realGetPhysicalDeviceProperties;
static void faultyGetPhysicalDeviceProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceProperties *properties) {
    realGetPhysicalDeviceProperties(device, properties);
    if (is_integrated)
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (is_discrete)
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    if (has_low_limits) {
        properties->limits.maxComputeWorkGroupInvocations = 128;
        properties->limits.maxComputeSharedMemorySize = 16384;
    }
}

// A software driver has one type of memory, which stands behind both of the discrete card's.
enum { CARD_MEMORY, HOST_MEMORY };
static VkDeviceMemory last_card_memory;

static PFN_vkGetPhysicalDeviceMemoryProperties realGetPhysicalDeviceMemoryProperties;
static void faultyGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                                    VkPhysicalDeviceMemoryProperties *memory) {
    realGetPhysicalDeviceMemoryProperties(device, memory);
    if (is_discrete) {
        memory->memoryTypeCount = 2;
        memory->memoryTypes[CARD_MEMORY].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
        memory->memoryTypes[HOST_MEMORY].propertyFlags =
            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    }
}

static PFN_vkCreateBuffer realCreateBuffer;
static VkResult faultyCreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
                                   const VkAllocationCallbacks *hooks, VkBuffer *buffer) {
    VkBufferCreateInfo actual = *info;
    actual.size -= missing_bytes;
    return is_due() ? failure : realCreateBuffer(device, &actual, hooks, buffer);
}

static PFN_vkGetBufferMemoryRequirements realGetBufferMemoryRequirements;
static void faultyGetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                              VkMemoryRequirements *needs) {
    realGetBufferMemoryRequirements(device, buffer, needs);
    needs->size += missing_bytes;
    needs->memoryTypeBits |= (uint32_t)is_discrete << HOST_MEMORY;
}

static PFN_vkMapMemory realMapMemory;
static VkResult faultyMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                                VkDeviceSize size, VkMemoryMapFlags flags, void **data) {
    if (memory == last_card_memory)
        return VK_ERROR_MEMORY_MAP_FAILED;
    return is_due() ? failure : realMapMemory(device, memory, offset, size, flags, data);
}

static PFN_vkUnmapMemory realUnmapMemory;
static PFN_vkAllocateMemory realAllocateMemory;
static VkResult faultyAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                     const VkAllocationCallbacks *hooks, VkDeviceMemory *memory) {
    VkMemoryAllocateInfo actual = *info;
    if (is_discrete)
        actual.memoryTypeIndex = 0;
    VkResult result = is_due() ? failure : realAllocateMemory(device, &actual, hooks, memory);
    live_allocations += result == VK_SUCCESS;
    void *data;
    if (is_discrete && realMapMemory(device, *memory, 0, VK_WHOLE_SIZE, 0, &data) == VK_SUCCESS) {
        memset(data, 0xa5, drops_dispatches ? 0 : info->allocationSize);
        realUnmapMemory(device, *memory);
        last_card_memory = info->memoryTypeIndex == CARD_MEMORY ? *memory : VK_NULL_HANDLE;
    }
    return result;
}

static PFN_vkCreateShaderModule realCreateShaderModule;
static VkResult faultyCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                         const VkAllocationCallbacks *hooks,
                                         VkShaderModule *module) {
    uint32_t *words = malloc(info->codeSize);
    if (!words)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkShaderModuleCreateInfo edited = *info;
    edited.pCode = memcpy(words, info->pCode, info->codeSize);
    if (edit_shader)
        edit_shader(words, info->codeSize / sizeof *words);
    VkResult result = is_due() ? failure : realCreateShaderModule(device, &edited, hooks, module);
    free(words);
    return result;
}

static PFN_vkFreeMemory realFreeMemory;
static void faultyFreeMemory(VkDevice device, VkDeviceMemory memory,
                             const VkAllocationCallbacks *hooks) {
    live_allocations -= memory != VK_NULL_HANDLE;
    realFreeMemory(device, memory, hooks);
}

static PFN_vkQueueSubmit realQueueSubmit;
static VkResult faultyQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submissions,
                                  VkFence fence) {
    return is_due() ? failure
                    : realQueueSubmit(queue, drops_commands ? 0 : count, submissions, fence);
}

static PFN_vkCmdDispatch realCmdDispatch;
static void faultyCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!drops_dispatches)
        realCmdDispatch(commands, x - drops_last_group, y, z);
    drops_last_group = false;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): the package looks it up
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *wanted) {
    PFN_vkGetInstanceProcAddr find =
        (PFN_vkGetInstanceProcAddr)dlsym(real_loader, "vkGetInstanceProcAddr");
    PFN_vkVoidFunction real = find(instance, wanted);
    if (instance)
        realUnmapMemory = (PFN_vkUnmapMemory)find(instance, "vkUnmapMemory");
#define SUBSTITUTE(name)                           \
    if (strcmp(wanted, "vk" #name) == 0) {         \
        real##name = (__typeof__(real##name))real; \
        return (PFN_vkVoidFunction)faulty##name;   \
    }
    FOR_EACH_PLAIN_FUNCTION(SUBSTITUTE)
    SUBSTITUTE(AllocateMemory)
    SUBSTITUTE(GetPhysicalDeviceProperties)
    SUBSTITUTE(GetPhysicalDeviceMemoryProperties)
    SUBSTITUTE(GetBufferMemoryRequirements)
    SUBSTITUTE(MapMemory)
    SUBSTITUTE(CreateShaderModule)
    SUBSTITUTE(FreeMemory)
    SUBSTITUTE(CreateBuffer)
    SUBSTITUTE(QueueSubmit)
    SUBSTITUTE(CmdDispatch)
    return real;
}
