// One pass over a block, which tracks extrema and sums at once. Runs and panels share its step.
#pragma once

#include "kernels/summary/summation.h"

enum {
    // Independent sums, to cover an addition's latency: as many as the registers hold.
    CHAINS = VECTOR_BYTES == 64 ? 4 : 2,
    MAX_STEP_CHAINS = 8,
    MAX_STEP_BYTES = CHAINS * VECTOR_BYTES,
};

// Forces an array through memory. A store and narrow loads cost less here than shuffles.
#define THROUGH_MEMORY(array) __asm__("" : "+m"(array))

// The loop's state. A step takes one element into each of its lanes.
typedef struct {
    Extrema extrema[CHAINS];
    Chains chains[MAX_STEP_CHAINS];
    // Bytes are summed in integers. Their 16-bit squares are added in pairs, as 32-bit words; the
    // odd ones are also summed alone, and subtracting those leaves the even ones.
    U16 byte_sums[2];
    U32 square_pairs[2], odd_squares[2];
} Pass;

INLINE int step_vectors(DType dtype) {
    return (int)larger(1, CHAINS * dtype_size(dtype) / 8);
}

INLINE int step_bytes(DType dtype) {
    return step_vectors(dtype) * VECTOR_BYTES;
}

INLINE int step_lanes(DType dtype) {
    return step_bytes(dtype) / dtype_size(dtype);
}

INLINE int step_chains(DType dtype) {
    return step_lanes(dtype) / REAL_LANES;
}

INLINE bool is_byte_integer(DType dtype) {
    return dtype_size(dtype) == 1 && !is_float(dtype);
}

// What a loop with much arithmetic prefetches. On a Zen 3 it is a sixteenth faster with one stream,
// a page ahead, than with the several that suit a light loop.
INLINE const char *ahead_of_heavy_loop(const Run *run) {
    return run->ahead || VECTOR_BYTES == 64 ? run->ahead : run->data + PAGE_BYTES;
}

INLINE void start_pass(Pass *pass, const Reals *bounds, double count, unsigned sums, DType dtype) {
    UNROLLED_FOR (int i = 0; i < step_vectors(dtype); i++)
        pass->extrema[i] = empty_extrema(dtype);
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++)
        pass->chains[i] = start_chains(bounds[i], count, sums, dtype);
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        pass->byte_sums[i] = (U16){0};
        pass->square_pairs[i] = pass->odd_squares[i] = (U32){0};
    }
}

// Sums a step of bytes. A lane takes at most 128 steps, so sums fit 16 bits and sums of squares 23.
INLINE void add_bytes(Pass *pass, const char *source, unsigned sums, DType dtype) {
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        Bits x = load_widened(source + i * VECTOR_BYTES / 2, 1, 2, is_signed_integer(dtype));
        if (sums & SUM_ABSOLUTE)
            x = lanes_max(x, (Bits)(-(I16)x), 2);
        pass->byte_sums[i] += (U16)x;
        if (sums & SUM_SQUARES) {
            U32 pairs = (U32)((U16)x * (U16)x);
            pass->square_pairs[i] += pairs;
            pass->odd_squares[i] += pairs >> 16;
        }
    }
}

// The byte sums of chain i, as doubles. Its lanes are a quarter of a vector of 16-bit ones.
INLINE Chains ended_bytes(const Pass *pass, int i, unsigned sums, DType dtype) {
    enum { HALF_BYTES = VECTOR_BYTES / 2, QUARTER_BYTES = VECTOR_BYTES / 4 };
    int vector = i / 4, quarter = i % 4, half = quarter / 2;
    U16 values = pass->byte_sums[vector];
    U32 odd = pass->odd_squares[vector], even = pass->square_pairs[vector] - (odd << 16);
    Bits evens = load_widened((const char *)&even + half * HALF_BYTES, 4, 8, false);
    Bits odds = load_widened((const char *)&odd + half * HALF_BYTES, 4, 8, false);
    Bits squares = evens | odds << 32;
    DType sum_type =
        is_signed_integer(dtype) && !(sums & SUM_ABSOLUTE) ? DTYPE_INT16 : DTYPE_UINT16;
    return (Chains){{load_reals((const char *)&values + quarter * QUARTER_BYTES, sum_type)},
                    {load_reals((const char *)&squares + quarter % 2 * HALF_BYTES, DTYPE_INT32)}};
}

// Sums a step of elements, which the source holds as the type `stored`.
INLINE void add_elements(Pass *pass, const char *source, DType stored, unsigned sums, DType dtype) {
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++) {
        const char *elements = source + i * REAL_LANES * dtype_size(stored);
        if (sums_halves(sums, dtype))
            add_halves(&pass->chains[i].values, load_bits(elements), sums, dtype);
        else
            add_to_chains(&pass->chains[i], load_reals(elements, stored), sums, dtype);
    }
}

// Sums a step of float8 by way of float16. ended_chains() applies float8_scale(), once.
INLINE void add_float8(Pass *pass, const char *source, unsigned sums, DType dtype) {
    U16 halves[2];
    UNROLLED_FOR (int i = 0; i < 2; i++)
        halves[i] =
            FLOAT8_AS_FLOAT16((U16)load_widened(source + i * VECTOR_BYTES / 2, 1, 2, true), dtype);
    THROUGH_MEMORY(halves);
    add_elements(pass, (const char *)halves, DTYPE_FLOAT16, sums, dtype);
}

// Tracks and sums one step. Only the first `bytes` bytes are present, and zeros follow them.
INLINE void take_step(Pass *pass, const char *source, const uint8_t *selection, int bytes,
                      Tracking tracking, unsigned sums, DType dtype) {
    int size = dtype_size(dtype);
    char clean[MAX_STEP_BYTES];
    UNROLLED_FOR (int i = 0; i < step_vectors(dtype); i++) {
        int at = i * VECTOR_BYTES;
        Bits present = bytes >= step_bytes(dtype)
                           ? ALL_LANES
                           : first_bytes((int)clamp(bytes - at, 0, VECTOR_BYTES));
        Bits selected =
            tracking == TRACK_EXCLUDE ? selected_lanes(selection, at / size, size) : ALL_LANES;
        store_bits(clean + at, track_vector(&pass->extrema[i], load_elements(source + at, dtype),
                                            present, selected, tracking, dtype));
    }
    if (!sums)
        return;
    if (tracking == TRACK_EXCLUDE || dtype == DTYPE_BOOL) {
        THROUGH_MEMORY(clean);
        source = clean;
    }
#ifdef __clang__ // which would take the loaded vectors apart, lane by lane, to spare a load
    __asm__("" : "+r"(source));
#endif
    if (is_byte_integer(dtype))
        add_bytes(pass, source, sums, dtype);
    else if (size == 1)
        add_float8(pass, source, sums, dtype);
    else
        add_elements(pass, source, dtype, sums, dtype);
}

INLINE Chains ended_chains(const Pass *pass, int i, Reals bound, double count, unsigned sums,
                           DType dtype) {
    if (dtype == DTYPE_E4M3) {
        double scale = float8_scale(dtype);
        return (Chains){{.high = scale * pass->chains[i].values.high},
                        {.high = scale * scale * pass->chains[i].squares.high}};
    }
    return is_byte_integer(dtype) ? ended_bytes(pass, i, sums, dtype)
                                  : end_chains(pass->chains[i], bound, count, sums, dtype);
}
