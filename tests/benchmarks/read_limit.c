// The read limit: threads that do nothing but read an array.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

enum { PIECE = 1 << 20, LINE = 64, MAX_THREADS = 1024 };

// As wide as a register. GCC keeps a wider vector on the stack, which halves the speed.
#if defined __AVX512F__
enum { VECTOR = 64 };
#elif defined __AVX2__
enum { VECTOR = 32 };
#else
enum { VECTOR = 16 };
#endif
typedef uint64_t Vector __attribute__((vector_size(VECTOR)));

typedef struct {
    const char *data;
    int64_t bytes;
    int streams; // places in a piece that are read side by side
    int prefetch_distance;
    _Atomic int64_t next;
    _Atomic uint64_t checksum; // keeps the loads from being optimised away
} Reading;

static Vector read_line(const char *line, int prefetch_distance) {
    if (prefetch_distance > 0)
        __builtin_prefetch(line + prefetch_distance);
    Vector seen = {0};
    for (int at = 0; at < LINE; at += VECTOR)
        seen |= *(const Vector *)(line + at);
    return seen;
}

static void *read_pieces(void *context) {
    Reading *reading = context;
    int streams = reading->streams, distance = reading->prefetch_distance;
    Vector seen = {0};
    for (int64_t at; (at = atomic_fetch_add(&reading->next, PIECE)) < reading->bytes;) {
        int64_t bytes = reading->bytes - at < PIECE ? reading->bytes - at : PIECE;
        int64_t pitch = bytes / LINE / streams * LINE;
        const char *piece = reading->data + at;
        for (const char *line = piece; line < piece + pitch; line += LINE)
            for (int stream = 0; stream < streams; stream++)
                seen |= read_line(line + stream * pitch, distance);
    }
    for (int i = 0; i < VECTOR / 8; i++)
        reading->checksum |= seen[i];
    return NULL;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): ctypes looks it up
uint64_t read_bytes(const char *data, int64_t bytes, int threads, int streams, int distance) {
    int64_t skipped = (int64_t)(-(uintptr_t)data % LINE); // so that no load straddles two lines
    Reading reading = {data + skipped, bytes - skipped, streams, distance, 0, 0};
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    while (started < threads - 1 && !pthread_create(&helpers[started], NULL, read_pieces, &reading))
        started++;
    read_pieces(&reading);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return reading.checksum;
}
