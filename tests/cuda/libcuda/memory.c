// Memory, fills and copies. No address is used twice, so that a stale one shows.
#include "stand_in.h"

enum { ALIGNMENT = 256, GARBAGE = 0xa5 };

typedef struct Allocation Allocation;
struct Allocation {
    CUcontext context;
    CUdeviceptr address;
    char *host;
    PtxSpan usable; // empty until its stream has reached it
    bool is_pinned, is_being_freed;
    Allocation *next;
};

static Allocation *allocations;
static CUdeviceptr next_address = 1ULL << 55; // no host has memory there

static Allocation *allocate(size_t bytes) {
    Allocation *added = malloc(sizeof *added);
    *added = (Allocation){current_context(), next_address, memset(malloc(bytes), GARBAGE, bytes),
                          .next = allocations};
    next_address += (bytes / ALIGNMENT + 2) * ALIGNMENT;
    stand_in.objects++;
    return allocations = added;
}

static void make_usable(Allocation *allocation, size_t bytes) {
    allocation->usable = (PtxSpan){allocation->address, bytes, allocation->host, true};
}

static void release(Allocation *allocation) {
    Allocation **link = &allocations;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    free(allocation->host);
    free(allocation);
    stand_in.objects--;
}

// By its device address, or if it is pinned by the host's.
static Allocation *find(CUdeviceptr address, const void *host) {
    Allocation *found = allocations;
    while (found && !(found->is_pinned ? found->host == host : found->address == address))
        found = found->next;
    return found && found->context == current_context() && !found->is_being_freed ? found : NULL;
}

bool locate(void *context, uint64_t address, PtxSpan *span) {
    for (const Allocation *each = allocations; each; each = each->next) {
        *span = each->usable;
        if (each->context == context && address - span->start < span->bytes)
            return true;
    }
    return false;
}

static void run_allocation(const Command *command) {
    make_usable(command->object, command->count);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    REQUIRE(bytesize > 0, CUDA_ERROR_INVALID_VALUE, "no bytes");
    Allocation *allocation = allocate(bytesize);
    *dptr = allocation->address;
    return enqueue(hStream, (Command){run_allocation, .count = bytesize, .object = allocation});
}

static void run_release(const Command *command) {
    release(command->object);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    Allocation *allocation = find(dptr, NULL);
    REQUIRE(allocation, CUDA_ERROR_INVALID_VALUE, "no such allocation");
    allocation->is_being_freed = true;
    return enqueue(hStream, (Command){run_release, .object = allocation});
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    Allocation *allocation = allocate(bytesize);
    allocation->is_pinned = true;
    make_usable(allocation, Flags & CU_MEMHOSTALLOC_DEVICEMAP ? bytesize : 0);
    *pp = allocation->host;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags) {
    ENTER(IN_CONTEXT);
    const Allocation *allocation = find(0, p);
    REQUIRE(allocation && Flags == 0, CUDA_ERROR_INVALID_VALUE, "no such allocation");
    *pdptr = allocation->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    Allocation *allocation = find(0, p);
    REQUIRE(allocation, CUDA_ERROR_INVALID_VALUE, "no such allocation");
    release(allocation);
    return CUDA_SUCCESS;
}

// Where the host keeps the bytes of a command. If there are none, the context is ruined.
static char *reach(const Command *command, CUdeviceptr address, bool writes) {
    PtxSpan span;
    if (locate(command->context, address, &span) && (span.is_writable || !writes) &&
        address + command->count <= span.start + span.bytes)
        return span.host + (address - span.start);
    command->context->sticky_error = misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
    return NULL;
}

static void run_fill(const Command *command) {
    char *target = reach(command, command->target, true);
    for (uint64_t byte = 0; target && byte < command->count; byte += sizeof command->value)
        memcpy(target + byte, &command->value, sizeof command->value);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
    ENTER(IN_CONTEXT);
    REQUIRE(dstDevice % sizeof ui == 0, CUDA_ERROR_INVALID_VALUE, "misaligned");
    return N == 0 ? CUDA_SUCCESS
                  : enqueue(hStream, (Command){run_fill, .target = dstDevice,
                                               .count = N * sizeof ui, .value = ui});
}

static void run_copy(const Command *command) {
    char *target = reach(command, command->target, !command->copy);
    const char *source = command->copy ?: reach(command, command->source, false);
    if (target && source)
        memcpy(target, source, command->count);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
    ENTER(IN_CONTEXT);
    return enqueue(hStream, (Command){run_copy, .target = dst, .source = src, .count = ByteCount});
}

// Only the tests call the last two.
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    ENTER(IN_CONTEXT);
    return enqueue(hStream, (Command){run_copy, .target = dstDevice, .count = ByteCount,
                                      .copy = memcpy(malloc(ByteCount), srcHost, ByteCount)});
}

static void run_fence(const Command *command) {
    Allocation *allocation = command->object;
    allocation->usable =
        (PtxSpan){allocation->address + command->source, allocation->usable.bytes - command->source,
                  allocation->host + command->source};
}

CUresult cuFenceOff(CUdeviceptr address, size_t first, CUstream stream) {
    ENTER(IN_CONTEXT);
    return enqueue(stream, (Command){run_fence, .source = first, .object = find(address, NULL)});
}
