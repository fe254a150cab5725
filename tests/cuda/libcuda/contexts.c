// The library's state, its devices, and their primary contexts.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "stand_in.h"

enum { DEVICE_COUNT = 2, STACK_DEPTH = 8 };

struct Controls stand_in;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *running; // the function that holds it
static pid_t initialiser;
static struct CUctx_st primaries[DEVICE_COUNT];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

CUresult misuse(CUresult error, const char *complaint) {
    if (!stand_in.complaint[0])
        (void)snprintf(stand_in.complaint, sizeof stand_in.complaint, "%s: %s", running, complaint);
    return error;
}

CUcontext current_context(void) {
    return depth > 0 ? stack[depth - 1] : NULL;
}

CUresult enter(const char *function, int traits) {
    pthread_mutex_lock(&lock);
    running = function;
    REQUIRE(initialiser == getpid(), CUDA_ERROR_NOT_INITIALIZED, "no cuInit in this process");
    CUcontext context = traits & IN_CONTEXT ? current_context() : NULL;
    REQUIRE(context || !(traits & IN_CONTEXT), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    REQUIRE(!context || context->references, CUDA_ERROR_CONTEXT_IS_DESTROYED, "released context");
    int64_t countdown = traits & RELEASES ? 0 : stand_in.calls_to_fail;
    stand_in.calls_to_fail -= countdown > 0;
    if (countdown == 1)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!(traits & RELEASES) && context && context->sticky_error)
        return context->sticky_error;
    return traits & UNSAFE_IN_CAPTURE ? check_no_capture() : CUDA_SUCCESS;
}

void leave(__attribute__((unused)) const CUresult *entry) {
    pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned Flags) {
    initialiser = initialiser ?: getpid();
    return Flags                     ? CUDA_ERROR_INVALID_VALUE
           : initialiser == getpid() ? CUDA_SUCCESS
                                     : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(0);
    *count = DEVICE_COUNT;
    return CUDA_SUCCESS;
}

// A handle is not its ordinal.
enum { FIRST_HANDLE = 100 };
#define REQUIRE_DEVICE(handle)                                                  \
    REQUIRE((handle) >= FIRST_HANDLE && (handle) < FIRST_HANDLE + DEVICE_COUNT, \
            CUDA_ERROR_INVALID_DEVICE, "no such device")

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(0);
    REQUIRE_DEVICE(FIRST_HANDLE + ordinal);
    *device = FIRST_HANDLE + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    ENTER(0);
    REQUIRE_DEVICE(dev);
    (void)snprintf(name, len, "Stand-in for an H100");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    ENTER(0);
    REQUIRE_DEVICE(dev);
    *bytes = 80ULL << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    ENTER(0);
    REQUIRE_DEVICE(dev);
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = 9; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *pi = 0; return CUDA_SUCCESS;
    default: return misuse(CUDA_ERROR_INVALID_VALUE, "unknown attribute");
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER(0);
    REQUIRE_DEVICE(dev);
    CUcontext context = *pctx = &primaries[dev - FIRST_HANDLE];
    context->legacy_stream.context = context;
    context->references++, stand_in.objects++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    ENTER(RELEASES);
    REQUIRE_DEVICE(dev);
    CUcontext context = &primaries[dev - FIRST_HANDLE];
    REQUIRE(context->references > 0, CUDA_ERROR_INVALID_CONTEXT, "not retained");
    context->references--, stand_in.objects--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    ENTER(RELEASES);
    REQUIRE(ctx && ctx->references > 0, CUDA_ERROR_INVALID_CONTEXT, "released context");
    REQUIRE(depth < STACK_DEPTH, CUDA_ERROR_INVALID_VALUE, "contexts are pushed and not popped");
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    ENTER(IN_CONTEXT | RELEASES);
    *pctx = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ENTER(RELEASES);
    *pctx = current_context();
    return CUDA_SUCCESS;
}
