// The read limit: threads that do nothing but read an array.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { PIECE = 1 << 20, LINE = 64, MAX_THREADS = 1024 };

typedef uint64_t Line __attribute__((vector_size(LINE)));

typedef struct {
    const char *data;
    int64_t bytes;
    int64_t prefetch_distance;
    _Atomic int64_t next;
    _Atomic uint64_t checksum; // keeps the loads from being optimised away
} Reading;

static void *read_pieces(void *context) {
    Reading *reading = context;
    const char *data = reading->data;
    int64_t distance = reading->prefetch_distance;
    Line seen = {0};
    for (int64_t at; (at = atomic_fetch_add(&reading->next, PIECE)) < reading->bytes;) {
        int64_t end = at + PIECE < reading->bytes ? at + PIECE : reading->bytes;
        for (; at + LINE <= end; at += LINE) {
            Line line;
            if (distance > 0)
                __builtin_prefetch(data + at + distance);
            memcpy(&line, data + at, LINE);
            seen |= line;
        }
    }
    for (int i = 0; i < LINE / 8; i++)
        reading->checksum |= seen[i];
    return NULL;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): ctypes looks it up
uint64_t read_bytes(const char *data, int64_t bytes, int threads, int prefetch_distance) {
    int64_t skipped = (int64_t)(-(uintptr_t)data % LINE); // so that no load straddles two lines
    Reading reading = {data + skipped, bytes - skipped, prefetch_distance, 0, 0};
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    while (started < threads - 1 && !pthread_create(&helpers[started], NULL, read_pieces, &reading))
        started++;
    read_pieces(&reading);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return reading.checksum;
}
