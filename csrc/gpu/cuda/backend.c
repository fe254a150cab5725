// The CUDA back end: the shared GPU code, on this folder's driver.
#include "gpu/backend.h"

#include <stdlib.h>

#include "gpu/cuda/context.h"

static bool create_event(CUevent *event, Fault *fault) {
    return CALL(fault, EventCreate, event, CU_EVENT_DISABLE_TIMING);
}

// Non-blocking, so that it and the legacy default stream do not wait for each other.
static bool create_stream(Context *context, Fault *fault) {
    WITHIN(context);
    bool created = CALL(fault, StreamCreate, &context->stream, CU_STREAM_NON_BLOCKING) &&
                   create_event(&context->baton, fault);
    for (int i = 0; created && i < BATCH_COUNT; i++)
        created = create_event(&context->done[i], fault);
    return created;
}

static void destroy_stream(Context *context) {
    WITHIN(context);
    if (!context->stream)
        return;
    cu.StreamSynchronize(context->stream); // the last buffers are freed on it
    cu.StreamDestroy(context->stream);
    unload_modules(context);
    if (context->baton)
        cu.EventDestroy(context->baton);
    for (int i = 0; i < BATCH_COUNT && context->done[i]; i++)
        cu.EventDestroy(context->done[i]);
}

static void close_context(void *opened) {
    Context *context = opened;
    if (context->primary) {
        destroy_stream(context);
        cu.DevicePrimaryCtxRelease(context->device);
    }
    free(context);
}

static void *open_context(int index, Fault *fault) {
    Context *context = calloc(1, sizeof *context);
    if (!context)
        stop(fault, STATUS_NO_MEMORY);
    else if (CALL(fault, DeviceGet, &context->device, index) &&
             CALL(fault, DevicePrimaryCtxRetain, &context->primary, context->device) &&
             create_stream(context, fault))
        return context;
    else
        close_context(context);
    return NULL;
}

// libcuda has no counterpart to cuInit.
static void leave_library_open(void) {
}

static const Driver DRIVER = {
    "CUDA",
    .is_eager = true,
    .start = open_library,
    .stop = leave_library_open,
    .open = open_context,
    .wait_until_idle = wait_for_stream,
    .close = close_context,
    .create_buffer = allocate_buffer,
    .destroy_buffer = free_buffer,
    .begin = choose_batch,
    .dispatch = enqueue_kernel,
    .fill = enqueue_fill,
    .copy = enqueue_copy,
    .submit = mark_batch,
    .wait = wait_for_mark,
    .follow = follow_stream,
    .lead = lead_stream,
};

DEFINE_GPU_BACKEND(CUDA_BACKEND, "cuda", DRIVER);
