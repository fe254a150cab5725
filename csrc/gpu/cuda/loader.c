// Opens libcuda, lists its devices, and puts its errors into words.
#include <stdio.h>

#include "core/platform/platform.h"
#include "gpu/cuda/context.h"

#ifdef _WIN32
#define LIBCUDA "nvcuda.dll"
#else
#define LIBCUDA "libcuda.so.1"
#endif

CudaFunctions cu;

// After these, every call in the context fails until the process ends.
static bool is_sticky(CUresult result) {
    return result == CUDA_ERROR_ECC_UNCORRECTABLE ||
           (result >= CUDA_ERROR_ILLEGAL_ADDRESS && result <= CUDA_ERROR_LAUNCH_FAILED &&
            result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
}

bool is_success(CUresult result, const char *function, Fault *fault) {
    if (result == CUDA_SUCCESS)
        return true;
    const char *cause = NULL;
    cu.GetErrorString(result, &cause);
    fault->device_lost |= is_sticky(result);
    const char *cure = is_sticky(result)                    ? "the device was lost: restart Python"
                       : result == CUDA_ERROR_OUT_OF_MEMORY ? "free some"
                       : result == CUDA_ERROR_NOT_INITIALIZED
                           ? "if this process was forked, use the \"spawn\" start method"
                           : "check NVIDIA's driver with nvidia-smi";
    return fail(fault, "%s failed with CUDA error %u (%s); %s, or use device=\"cpu\"", function,
                result, cause ?: "unknown", cure);
}

static bool describe_device(Adapter *adapter, int ordinal, Fault *fault) {
    CUdevice device;
    char name[128];
    size_t bytes;
    int is_integrated, major, minor;
    if (!CALL(fault, DeviceGet, &device, ordinal) ||
        !CALL(fault, DeviceGetName, name, sizeof name, device) ||
        !CALL(fault, DeviceTotalMem, &bytes, device) ||
        !CALL(fault, DeviceGetAttribute, &is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device) ||
        !CALL(fault, DeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
              device) ||
        !CALL(fault, DeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
              device))
        return false;
    // Every CUDA device has these limits on a block.
    *adapter = (Adapter){.kind = is_integrated ? INTEGRATED_GPU : DISCRETE_GPU,
                         .memory_bytes = (int64_t)bytes,
                         .max_allocations = INT64_MAX,
                         .max_binding_bytes = INT64_MAX,
                         .max_group_threads = 1024,
                         .max_shared_bytes = 48 << 10};
    (void)snprintf(adapter->description, sizeof adapter->description, "%s (sm_%d%d)", name, major,
                   minor);
    return true;
}

static bool find_functions(void *library, Fault *fault) {
#define SYMBOL(name, version, ...) {"cu" #name #version, (void **)&cu.name},
    static const struct {
        const char *name;
        void **address;
    } SYMBOLS[] = {FOR_EACH_CUDA_FUNCTION(SYMBOL)};
    for (int i = 0; i < LENGTH(SYMBOLS); i++) {
        *SYMBOLS[i].address = find_symbol(library, SYMBOLS[i].name);
        if (!*SYMBOLS[i].address)
            return fail(fault, "NVIDIA's driver has no %s; update it, or use device=\"cpu\"",
                        SYMBOLS[i].name);
    }
    return true;
}

// In CUDA's order, so that "cuda:N" means what it does in the frameworks.
int open_library(Adapter adapters[MAX_DEVICES], Fault *fault) {
    void *library = open_shared_library(LIBCUDA);
    if (!library)
        return fail(fault,
                    "libcuda could not be opened (%s); install NVIDIA's driver, or use "
                    "device=\"cpu\"",
                    library_error());
    int count;
    if (!find_functions(library, fault) || !CALL(fault, Init, 0) ||
        !CALL(fault, DeviceGetCount, &count))
        return 0;
    count = (int)smaller(count, MAX_DEVICES);
    for (int i = 0; i < count; i++)
        if (!describe_device(&adapters[i], i, fault))
            return 0;
    return count ?: fail(fault, "NVIDIA's driver offers no device; use device=\"cpu\"");
}
