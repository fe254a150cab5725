// The back end of a build made without the Vulkan SDK.
#include "vulkan/backend.h"

static const Fault NOT_BUILT = {
    "this copy of tensorstats was built without the Vulkan SDK; install its headers and glslc "
    "(on Debian: libvulkan-dev and glslc), then reinstall tensorstats"};

int vulkan_list_devices(DeviceInfo devices[MAX_VULKAN_DEVICES], Fault *fault) {
    (void)devices;
    *fault = NOT_BUILT;
    return 0;
}

Status vulkan_reduce(int device, const Reduction *reduction, Fault *fault) {
    (void)device;
    (void)reduction;
    *fault = NOT_BUILT;
    return STATUS_DEVICE_ERROR;
}

void vulkan_shut_down(void) {
}
