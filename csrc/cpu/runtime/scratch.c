#include "cpu/runtime/scratch.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_key_t key;

static size_t scratch_bytes(void) {
    return sizeof(Scratch) + strip_bytes(MAX_STRIP_LANES, false);
}

static void release(void *scratch) {
    munmap(scratch, scratch_bytes());
}

__attribute__((constructor)) static void create_key(void) {
    pthread_key_create(&key, release);
}

// Fresh pages are aligned and zeroed, and cost nothing until they are touched.
Scratch *thread_scratch(void) {
    Scratch *scratch = pthread_getspecific(key);
    if (scratch)
        return scratch;
    scratch =
        mmap(NULL, scratch_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (scratch == MAP_FAILED)
        return NULL;
    if (pthread_setspecific(key, scratch) == 0)
        return scratch;
    release(scratch);
    return NULL;
}

Scratch *set_scratch_aside(void) {
    Scratch *scratch = pthread_getspecific(key);
    pthread_setspecific(key, NULL);
    return scratch;
}

void take_scratch_back(Scratch *scratch) {
    void *other = pthread_getspecific(key);
    if (other)
        release(other);
    pthread_setspecific(key, scratch);
}
