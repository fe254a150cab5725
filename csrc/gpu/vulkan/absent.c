// The back end of a build made without the Vulkan SDK.
#include "gpu/vulkan/backend.h"

// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static bool refuse(Fault *fault) {
    *fault = (Fault){STATUS_DEVICE_ERROR,
                     .message = "this copy of tensorstats was built without the Vulkan SDK; "
                                "install its headers and glslc (on Debian: libvulkan-dev and "
                                "glslc), then reinstall tensorstats"};
    return false;
}

int vulkan_list_devices(DeviceInfo devices[MAX_VULKAN_DEVICES], Fault *fault) {
    return refuse(fault);
}

bool vulkan_reduce(int device, const Reduction *reduction, Fault *fault) {
    return refuse(fault);
}

bool vulkan_histogram(int device, const Histogram *histogram, Fault *fault) {
    return refuse(fault);
}

int vulkan_accumulator_bytes(DType dtype) {
    return 0;
}

bool vulkan_read_accumulator(void *states, DType dtype, const void *accumulator, int64_t count,
                             int64_t visited) {
    return false;
}

Resident *vulkan_allocate(int device, int64_t bytes, bool as_accumulator, Fault *fault) {
    refuse(fault);
    return NULL;
}

void vulkan_free(Resident *resident) {
}

bool vulkan_upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault) {
    return refuse(fault);
}

bool vulkan_download(const Resident *resident, char *target, Fault *fault) {
    return refuse(fault);
}

bool vulkan_write_arange(const Resident *resident, const Arange *range, Fault *fault) {
    return refuse(fault);
}

bool vulkan_run_baseline(const Resident *resident, bool sums, int steps, Fault *fault) {
    return refuse(fault);
}

bool vulkan_is_in_call(void) {
    return false;
}

bool vulkan_shrink_limits(const Limits *ceilings, Fault *fault) {
    return refuse(fault);
}

void vulkan_shut_down(void) {
}
// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
