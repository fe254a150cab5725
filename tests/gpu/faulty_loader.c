// Stands in for the Vulkan loader, and passes every call on to the real one until told to fail.
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// NOLINTBEGIN(misc-use-internal-linkage): the tests set these through ctypes
void *real_loader;
int calls_until_failure; // 1 fails the next one
VkResult failure;
bool drops_commands; // as a lost device may, with no error
bool drops_last_group;
int live_allocations;
// NOLINTEND(misc-use-internal-linkage)

static bool is_due(void) {
    return calls_until_failure > 0 ? --calls_until_failure == 0 : false;
}

// These take at most six arguments, none of them floats, so one signature passes them all on.
// clang-format off
#define FOR_EACH_PLAIN_FUNCTION(X) \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) X(CreateDescriptorPool) \
    X(CreateDescriptorSetLayout) X(CreateDevice) X(CreateFence) X(CreatePipelineLayout) \
    X(CreateShaderModule) X(EndCommandBuffer) X(MapMemory) X(ResetCommandBuffer) X(ResetFences) \
    X(WaitForFences)
// clang-format on

#define DEFINE_PLAIN(name)                                                               \
    static VkResult (*real##name)(void *, void *, void *, void *, void *, void *);       \
    static VkResult faulty##name(void *a, void *b, void *c, void *d, void *e, void *f) { \
        return is_due() ? failure : real##name(a, b, c, d, e, f);                        \
    }
FOR_EACH_PLAIN_FUNCTION(DEFINE_PLAIN)

static PFN_vkAllocateMemory realAllocateMemory;
static VkResult faultyAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                     const VkAllocationCallbacks *hooks, VkDeviceMemory *memory) {
    VkResult result = is_due() ? failure : realAllocateMemory(device, info, hooks, memory);
    live_allocations += result == VK_SUCCESS;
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
    realCmdDispatch(commands, x - drops_last_group, y, z);
    drops_last_group = false;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): the package looks it up
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *wanted) {
    PFN_vkVoidFunction real =
        ((PFN_vkGetInstanceProcAddr)dlsym(real_loader, "vkGetInstanceProcAddr"))(instance, wanted);
#define SUBSTITUTE(name)                           \
    if (strcmp(wanted, "vk" #name) == 0) {         \
        real##name = (__typeof__(real##name))real; \
        return (PFN_vkVoidFunction)faulty##name;   \
    }
    FOR_EACH_PLAIN_FUNCTION(SUBSTITUTE)
    SUBSTITUTE(AllocateMemory)
    SUBSTITUTE(FreeMemory)
    SUBSTITUTE(QueueSubmit)
    SUBSTITUTE(CmdDispatch)
    return real;
}
