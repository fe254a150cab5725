// An open CUDA device. The functions here are those of gpu/driver.h.
//
// It shares the primary context with the frameworks, and puts all its work on one stream of its
// own. So calls can share scratch memory, whichever streams their tensors are on.
#pragma once

#include "gpu/cuda/libcuda.h"
#include "gpu/driver.h"

typedef struct Module Module;

typedef struct {
    CUdevice device;
    CUcontext primary;
    CUstream stream;
    CUevent done[BATCH_COUNT], baton; // the last passes between our stream and others
    int batch;                        // that was begun last
    CUresult unreported;              // a failure of fill() or copy()
    Module *modules;                  // a list
} Context;

// loader.c

extern CudaFunctions cu;

int open_library(Adapter adapters[MAX_DEVICES], Fault *fault);
bool is_success(CUresult result, const char *function, Fault *fault);

#define CALL(fault, function, ...) is_success(cu.function(__VA_ARGS__), "cu" #function, fault)

// Until the end of the block, the context is current, and this thread's calls are allowed beside a
// graph's capture. It lasts for one command, since the caller's own code can run between two.
#define WITHIN(context) \
    __attribute__((cleanup(end_visit), unused)) Visit visit = begin_visit(context)

typedef struct {
    bool is_pushed;
    CUstreamCaptureMode mode;
} Visit;

INLINE Visit begin_visit(const Context *context) {
    Visit visit = {cu.CtxPushCurrent(context->primary) == CUDA_SUCCESS,
                   CU_STREAM_CAPTURE_MODE_RELAXED};
    cu.ThreadExchangeStreamCaptureMode(&visit.mode);
    return visit;
}

INLINE void end_visit(Visit *visit) {
    cu.ThreadExchangeStreamCaptureMode(&visit->mode);
    if (visit->is_pushed)
        cu.CtxPopCurrent(&(CUcontext){0});
}

// modules.c. The driver compiles each on first use, and it is kept. The context must be current.
CUfunction find_kernel(Context *context, const Variant *variant, Fault *fault);
void unload_modules(Context *context);

// stream.c
bool allocate_buffer(void *opened, Buffer *buffer, int64_t bytes, Placement placement,
                     Fault *fault);
void free_buffer(void *opened, Buffer *buffer);
bool choose_batch(void *opened, int batch, Fault *fault);
bool enqueue_kernel(void *opened, const Variant *variant, const Region regions[BINDING_COUNT],
                    const int64_t groups[2], Fault *fault);
void enqueue_fill(void *opened, Region region, Word value);
void enqueue_copy(void *opened, Region target, Region source);
bool mark_batch(void *opened, Fault *fault);
bool wait_for_mark(void *opened, int batch, Fault *fault);
void wait_for_stream(void *opened);
bool follow_stream(void *opened, void *stream, Fault *fault);
bool lead_stream(void *opened, void *stream, Fault *fault);
