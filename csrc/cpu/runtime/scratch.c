#include "cpu/runtime/scratch.h"

#include "core/platform/platform.h"

static ThreadKey key;

static size_t scratch_bytes(void) {
    return sizeof(Scratch) + strip_bytes(MAX_STRIP_LANES, false);
}

static void release(void *scratch) {
    unmap_pages(scratch, scratch_bytes());
}

__attribute__((constructor)) static void create_key(void) {
    key = create_thread_key(release);
}

Scratch *thread_scratch(void) {
    Scratch *scratch = thread_value(key);
    if (scratch)
        return scratch;
    scratch = map_pages(scratch_bytes());
    if (!scratch || set_thread_value(key, scratch))
        return scratch;
    release(scratch);
    return NULL;
}

Scratch *set_scratch_aside(void) {
    Scratch *scratch = thread_value(key);
    set_thread_value(key, NULL);
    return scratch;
}

void take_scratch_back(Scratch *scratch) {
    void *other = thread_value(key);
    if (other)
        release(other);
    set_thread_value(key, scratch);
}
