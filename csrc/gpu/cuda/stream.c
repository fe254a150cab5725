// Memory and commands, in the order of our stream. A buffer's handle is its device address.
#include "gpu/cuda/context.h"

// Unlike cuMemAlloc and cuMemFree, the stream-ordered calls do not wait for the device.
bool allocate_buffer(void *opened, Buffer *buffer, int64_t bytes, Placement placement,
                     Fault *fault) {
    const Context *context = opened;
    WITHIN(context);
    *buffer = (Buffer){0};
    size_t size = round_up(bytes, BUFFER_PADDING);
    CUdeviceptr address;
    void *data = NULL;
    if (placement == MAPPED_BY_HOST &&
        !CALL(fault, MemHostAlloc, &data, size, CU_MEMHOSTALLOC_DEVICEMAP))
        return false;
    buffer->data = data;
    if (!(data ? CALL(fault, MemHostGetDevicePointer, &address, data, 0)
               : CALL(fault, MemAllocAsync, &address, size, context->stream)))
        return false;
    buffer->handle = (void *)address; // NOLINT(performance-no-int-to-ptr): never dereferenced
    return true;
}

void free_buffer(void *opened, Buffer *buffer) {
    const Context *context = opened;
    WITHIN(context);
    if (buffer->data)
        cu.MemFreeHost(buffer->data);
    else if (buffer->handle)
        cu.MemFreeAsync((CUdeviceptr)buffer->handle, context->stream);
    *buffer = (Buffer){0};
}

static CUdeviceptr address_of(Region region) {
    return (CUdeviceptr)region.buffer + region.offset;
}

bool choose_batch(void *opened, int batch, Fault *fault __attribute__((unused))) {
    Context *context = opened;
    context->batch = batch;
    context->unreported = CUDA_SUCCESS;
    return true;
}

static bool check_transfers(const Context *context, Fault *fault) {
    return is_success(context->unreported, "a fill or a copy", fault);
}

bool enqueue_kernel(void *opened, const Variant *variant, const Region regions[BINDING_COUNT],
                    const int64_t groups[2], Fault *fault) {
    Context *context = opened;
    WITHIN(context);
    CUdeviceptr addresses[BINDING_COUNT];
    void *parameters[BINDING_COUNT];
    for (int i = 0; i < BINDING_COUNT; i++) {
        addresses[i] = address_of(regions[i]);
        parameters[i] = i == BINDING_PARAMETERS ? (void *)regions[i].data : &addresses[i];
    }
    CUfunction kernel = find_kernel(context, variant, fault);
    return kernel && check_transfers(context, fault) &&
           (groups[0] * groups[1] == 0 ||
            CALL(fault, LaunchKernel, kernel, groups[0], groups[1], 1,
                 variant->constants.group_threads, 1, 1, 0, context->stream, parameters, NULL));
}

void enqueue_fill(void *opened, Region region, Word value) {
    Context *context = opened;
    WITHIN(context);
    context->unreported = context->unreported
                              ?: cu.MemsetD32Async(address_of(region), value,
                                                   region.bytes / sizeof value, context->stream);
}

void enqueue_copy(void *opened, Region target, Region source) {
    Context *context = opened;
    WITHIN(context);
    context->unreported = context->unreported
                              ?: cu.MemcpyAsync(address_of(target), address_of(source),
                                                source.bytes, context->stream);
}

bool mark_batch(void *opened, Fault *fault) {
    const Context *context = opened;
    WITHIN(context);
    return check_transfers(context, fault) &&
           CALL(fault, EventRecord, context->done[context->batch], context->stream);
}

bool wait_for_mark(void *opened, int batch, Fault *fault) {
    const Context *context = opened;
    WITHIN(context);
    return CALL(fault, EventSynchronize, context->done[batch]);
}

void wait_for_stream(void *opened) {
    const Context *context = opened;
    WITHIN(context);
    cu.StreamSynchronize(context->stream);
}

static bool pass_baton(const Context *context, CUstream from, CUstream to, Fault *fault) {
    return CALL(fault, EventRecord, context->baton, from) &&
           CALL(fault, StreamWaitEvent, to, context->baton, 0);
}

// A captured stream has not run, and its graph could not add to the host's part of a result.
bool follow_stream(void *opened, void *stream, Fault *fault) {
    const Context *context = opened;
    WITHIN(context);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = cu.StreamIsCapturing(stream, &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE)
        return fail(fault, "a tensor cannot be read while a CUDA graph is being captured on its "
                           "stream; read it after the graph has been replayed");
    return is_success(result, "cuStreamIsCapturing", fault) &&
           pass_baton(context, stream, context->stream, fault);
}

bool lead_stream(void *opened, void *stream, Fault *fault) {
    const Context *context = opened;
    WITHIN(context);
    return pass_baton(context, context->stream, stream, fault);
}
