// Streams, events, and the capture of graphs. Handles are never freed, so that stale ones show.
#include "stand_in.h"

struct CUevent_st {
    CUcontext context; // NULL once destroyed
    CUstream stream;   // NULL until it is recorded
    uint64_t commands; // of that stream, which it stands for
};

// One at a time, in the global mode. No graph is kept: any use of the stream spoils it.
static struct {
    CUstream stream;
    bool is_spoilt;
} capture;

static _Thread_local CUstreamCaptureMode capture_mode;

static CUresult spoil_capture(CUresult error, const char *complaint) {
    capture.is_spoilt = true;
    return misuse(error, complaint);
}

CUresult check_no_capture(void) {
    return capture.stream && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED
               ? spoil_capture(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "unsafe during a capture")
               : CUDA_SUCCESS;
}

static CUstream resolve(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY ? &current_context()->legacy_stream : stream;
}

static bool is_implicitly_captured(CUstream stream) {
    return capture.stream && capture.stream->is_blocking &&
           stream == &capture.stream->context->legacy_stream;
}

static CUresult check_stream(CUstream stream) {
    REQUIRE(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE,
            "the stream is destroyed, or of another context");
    return stream == capture.stream || is_implicitly_captured(stream)
               ? spoil_capture(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the stream is captured")
               : CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, Command command) {
    stream = resolve(stream);
    CUresult error = check_stream(stream);
    if (error) {
        free(command.copy);
        return error;
    }
    command.context = stream->context;
    Command *added = memcpy(malloc(sizeof command), &command, sizeof command);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->enqueued++;
    return CUDA_SUCCESS;
}

static void run_until(CUstream stream, uint64_t commands) {
    while (stream && stream->done < commands) {
        Command *command = stream->first;
        command->run(command);
        stream->first = command->next;
        stream->done++;
        free(command->copy);
        free(command);
    }
}

static CUresult wait_until(CUstream stream, uint64_t commands) {
    stand_in.waits++;
    run_until(stream, commands);
    return current_context()->sticky_error;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER(IN_CONTEXT);
    *phStream = malloc(sizeof **phStream);
    **phStream = (struct CUstream_st){current_context(), Flags != CU_STREAM_NON_BLOCKING};
    stand_in.objects++;
    return CUDA_SUCCESS;
}

// Its work is still done, if anything waits for it.
CUresult cuStreamDestroy(CUstream hStream) {
    ENTER(IN_CONTEXT | RELEASES);
    CUresult error = check_stream(hStream);
    if (!error)
        hStream->context = NULL, stand_in.objects--;
    return error;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    hStream = resolve(hStream);
    return check_stream(hStream) ?: wait_until(hStream, hStream->enqueued);
}

CUresult cuEventCreate(CUevent *phEvent, __attribute__((unused)) unsigned Flags) {
    ENTER(IN_CONTEXT);
    *phEvent = malloc(sizeof **phEvent);
    **phEvent = (struct CUevent_st){current_context()};
    stand_in.objects++;
    return CUDA_SUCCESS;
}

#define REQUIRE_EVENT(event) \
    REQUIRE((event) && (event)->context, CUDA_ERROR_INVALID_HANDLE, "no such event")

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER(IN_CONTEXT | RELEASES);
    REQUIRE_EVENT(hEvent);
    hEvent->context = NULL, stand_in.objects--;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER(IN_CONTEXT);
    REQUIRE_EVENT(hEvent);
    hStream = resolve(hStream);
    REQUIRE(hEvent->context == hStream->context, CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream are of different contexts");
    hEvent->stream = hStream, hEvent->commands = hStream->enqueued;
    return check_stream(hStream);
}

CUresult cuEventSynchronize(CUevent hEvent) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    REQUIRE_EVENT(hEvent);
    return wait_until(hEvent->stream, hEvent->commands);
}

static void run_wait(const Command *command) {
    run_until(command->object, command->count);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    ENTER(IN_CONTEXT);
    REQUIRE_EVENT(hEvent);
    REQUIRE(Flags == 0, CUDA_ERROR_INVALID_VALUE, "flags outside a capture");
    return enqueue(hStream,
                   (Command){run_wait, .count = hEvent->commands, .object = hEvent->stream});
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(RELEASES);
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode, *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    ENTER(IN_CONTEXT);
    REQUIRE(!capture.stream && mode == CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_NOT_SUPPORTED,
            "the stand-in has one capture, in the global mode");
    capture.stream = hStream, capture.is_spoilt = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    ENTER(IN_CONTEXT);
    REQUIRE(hStream == capture.stream, CUDA_ERROR_ILLEGAL_STATE, "the stream is not captured");
    capture.stream = NULL, *phGraph = NULL;
    return capture.is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    ENTER(IN_CONTEXT);
    hStream = resolve(hStream);
    if (is_implicitly_captured(hStream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captureStatus = hStream != capture.stream ? CU_STREAM_CAPTURE_STATUS_NONE
                     : capture.is_spoilt       ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}
