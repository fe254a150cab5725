// Preloaded, it fails one of the extension's own requests for memory or threads, and counts the
// blocks that the extension holds.
// NOLINTBEGIN(misc-use-internal-linkage, *-reserved-identifier, cert-dcl*): it stands in for glibc
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The tests set these through ctypes.
uintptr_t extension_start, extension_end;
_Atomic int calls_until_failure; // 1 fails the next one
_Atomic int live_blocks;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

#define CALLED_BY_EXTENSION \
    ((uintptr_t)__builtin_return_address(0) - extension_start < extension_end - extension_start)

static bool is_due(void) {
    return calls_until_failure > 0 ? --calls_until_failure == 0 : false;
}

// free() may be reached by a tail call, so blocks are known by their address and not by its caller.
enum { MAX_BLOCKS = 256 };
static void *_Atomic blocks[MAX_BLOCKS];

static bool replace_block(void *old, void *block) {
    for (int i = 0; i < MAX_BLOCKS; i++) {
        void *expected = old;
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &expected, block))
            return true;
    }
    return false;
}

static void *noted(void *block) {
    live_blocks += replace_block(NULL, block);
    return block;
}

#define ALLOCATE(call) return !CALLED_BY_EXTENSION ? (call) : is_due() ? NULL : noted(call)

void *malloc(size_t size) {
    ALLOCATE(__libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
    ALLOCATE(__libc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    ALLOCATE(__libc_memalign(alignment, size));
}

void free(void *block) {
    if (block && live_blocks > 0)
        live_blocks -= replace_block(block, NULL);
    __libc_free(block);
}

// The extension is compiled with 64-bit offsets, or else without, by the Python that builds it.
#define DEFINE_MMAP(name)                                                                         \
    intptr_t name(void *at, size_t size, int protection, int flags, int file, int64_t offset) {   \
        __typeof__(name) *real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                     \
        return CALLED_BY_EXTENSION && is_due() ? -1                                               \
                                               : real(at, size, protection, flags, file, offset); \
    }
DEFINE_MMAP(mmap)
DEFINE_MMAP(mmap64)

int pthread_create(void *thread, void *attributes, void *start, void *argument) {
    typedef int Create(void *, void *, void *, void *);
    Create *real = (Create *)dlsym(RTLD_NEXT, "pthread_create");
    return CALLED_BY_EXTENSION && is_due() ? EAGAIN : real(thread, attributes, start, argument);
}
// NOLINTEND(misc-use-internal-linkage, *-reserved-identifier, cert-dcl*)
