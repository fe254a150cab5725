// Turns short dense rows, one for each output, into a panel's rows.
#include "kernels/build.h"

enum { MAX_SIDE = VECTOR_BYTES / 2 };

// Deinterleaves a sequence of `count` vectors: elements 0, count, 2 * count... go to the first, 1,
// count + 1... to the second, and so on. Each round rotates an element's index by one bit.
INLINE void deinterleave(Bits *vectors, int count, int size) {
    UNROLLED_FOR (int round = 0; round < __builtin_ctz(count); round++) {
        Bits next[MAX_SIDE];
        UNROLLED_FOR (int i = 0; i < count / 2; i++) {
            next[i] = unzip_lanes(vectors[2 * i], vectors[2 * i + 1], 0, size);
            next[count / 2 + i] = unzip_lanes(vectors[2 * i], vectors[2 * i + 1], 1, size);
        }
        UNROLLED_FOR (int i = 0; i < count; i++)
            vectors[i] = next[i];
    }
}

// Transposes rows of `length` elements, a power of two, that are adjacent in memory.
INLINE void transpose_packed(const Transposition *job, int length, int size) {
    const char *source = job->source;
    char *target = job->target;
    ptrdiff_t pitch = job->pitch;
    for (int at = 0, end = job->lanes * size; at < end; at += VECTOR_BYTES) {
        Bits vectors[MAX_SIDE];
        UNROLLED_FOR (int i = 0; i < length; i++)
            vectors[i] = load_bits(source + at * length + i * VECTOR_BYTES);
        deinterleave(vectors, length, size);
        UNROLLED_FOR (int i = 0; i < length; i++)
            store_bits(target + i * pitch + at, vectors[i]);
    }
}

// Transposes a square whose rows have only `length` elements. `kept` is a constant bound on that.
INLINE void transpose_square(char *target, ptrdiff_t pitch, const char *source, ptrdiff_t stride,
                             int length, int kept, int size) {
    int side = VECTOR_BYTES / size;
    Bits vectors[MAX_SIDE];
    UNROLLED_FOR (int i = 0; i < side; i++)
        vectors[i] = length == side ? load_bits(source + i * stride)
                                    : load_first(source + i * stride, length * size);
    deinterleave(vectors, side, size);
    UNROLLED_FOR (int i = 0; i < kept; i++)
        if (i < length)
            store_bits(target + i * pitch, vectors[i]);
}

INLINE void transpose_sized(const Transposition *job, int size) {
    int side = VECTOR_BYTES / size;
    if (job->length < side && job->stride == (ptrdiff_t)job->length * size) {
        switch (job->length) {
        case 2: transpose_packed(job, 2, size); return;
        case 4: transpose_packed(job, 4, size); return;
        case 8: transpose_packed(job, 8, size); return;
        default: break;
        }
    }
    const char *ahead = job->ahead;
    for (int lane = 0; lane < job->lanes; lane += side) {
        for (int row = 0; row < job->length; row += side) {
            char *target = job->target + row * job->pitch + lane * size;
            const char *source = job->source + lane * job->stride + row * size;
            prefetch_bytes(ahead, side * VECTOR_BYTES / 2);
            ahead += side * VECTOR_BYTES / 2;
            int left = job->length - row;
            if (left >= side)
                transpose_square(target, job->pitch, source, job->stride, side, side, size);
            else if (left <= side / 4) // most of the shuffles then have no use, and drop out
                transpose_square(target, job->pitch, source, job->stride, left, side / 4, size);
            else
                transpose_square(target, job->pitch, source, job->stride, left, side, size);
        }
    }
}

void PER_ISA(transpose)(const Transposition *job, int size) {
    switch (size) {
    case 2: transpose_sized(job, 2); break;
    case 4: transpose_sized(job, 4); break;
    default: transpose_sized(job, 8);
    }
}
