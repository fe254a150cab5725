#include "core/layout/gather.h"

#include <stdlib.h>

#include "core/number/codes.h"

enum { PREFETCH_BYTES = 4096, LONG_RUN = 64 };

// A vector that every processor has, at any address.
#define PIECE_OF(type) type __attribute__((vector_size(16), aligned(1)))
typedef PIECE_OF(uint16_t) Piece;

INLINE void copy_sized(char *restrict target, ptrdiff_t target_stride, const char *restrict source,
                       ptrdiff_t source_stride, int64_t count, int size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_stride, source + i * source_stride, size);
}

INLINE void copy_strided(char *target, ptrdiff_t target_stride, const char *source,
                         ptrdiff_t source_stride, int64_t count, int size) {
    if (target_stride == size && source_stride == size) {
        memcpy(target, source, count * size);
        return;
    }
    switch (size) {
    case 1: copy_sized(target, target_stride, source, source_stride, count, 1); break;
    case 2: copy_sized(target, target_stride, source, source_stride, count, 2); break;
    case 4: copy_sized(target, target_stride, source, source_stride, count, 4); break;
    default: copy_sized(target, target_stride, source, source_stride, count, 8);
    }
}

void copy_elements(char *target, const char *source, ptrdiff_t stride, int64_t count, int size) {
    copy_strided(target, size, source, stride, count, size);
}

// A piece of elements. With every other one, it also reads the gap after the last.
INLINE Piece load_piece(const char *source, ptrdiff_t stride, int size) {
    typedef PIECE_OF(uint32_t) Words;
    typedef PIECE_OF(uint64_t) Longs;
#define AT(i) load_element(source + (i) * stride, size)
    if (stride == size)
        return *(const Piece *)source;
    if (size == 4 && stride == 8) {
        Words a = *(const Words *)source, b = *(const Words *)(source + sizeof a);
        return (Piece)(Words){a[0], a[2], b[0], b[2]};
    }
    if (size == 2)
        return (Piece){AT(0), AT(1), AT(2), AT(3), AT(4), AT(5), AT(6), AT(7)};
    return size == 4 ? (Piece)(Words){AT(0), AT(1), AT(2), AT(3)} : (Piece)(Longs){AT(0), AT(1)};
}

// Reverses each element's bytes with shifts and shuffles of 16 bits, which any processor has.
INLINE Piece swap_bytes(Piece x, int size) {
    x = x << 8 | x >> 8;
    if (size == 4)
        return (Piece){x[1], x[0], x[3], x[2], x[5], x[4], x[7], x[6]};
    return size == 8 ? (Piece){x[3], x[2], x[1], x[0], x[7], x[6], x[5], x[4]} : x;
}

// A run, and where to prefetch relative to it.
typedef struct {
    char *target;
    const char *source;
    int64_t count;
    ptrdiff_t ahead;
    bool swapped;
} LongRun;

// Gathers four pieces at a time, and returns how many elements that is. It stops short of the last
// element if there are gaps, since the array may end there.
INLINE int64_t gather_pieces(LongRun run, ptrdiff_t stride, bool swapped, int size) {
    int64_t step = (int)sizeof(Piece) / size;
    int64_t whole = (run.count - (stride == 2LL * size)) & -(4 * step);
    for (Piece *target = (Piece *)run.target; (char *)target < run.target + whole * size;) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            if (i == 0 || stride != size) // four dense pieces are one cache line
                __builtin_prefetch(run.source + run.ahead);
            Piece piece = load_piece(run.source, stride, size);
            *target++ = swapped ? swap_bytes(piece, size) : piece;
            run.source += step * stride;
        }
    }
    return whole;
}

INLINE int64_t gather_sized(LongRun run, ptrdiff_t stride, int size) {
    if (stride == size)
        return run.swapped ? gather_pieces(run, size, true, size) : 0;
    if (stride == 2LL * size && !run.swapped)
        return gather_pieces(run, 2LL * size, false, size);
    return gather_pieces(run, stride, run.swapped, size);
}

static int64_t gather_long_run(LongRun run, ptrdiff_t stride, int size) {
    switch (size) {
    case 1: return 0;
    case 2: return gather_sized(run, stride, 2);
    case 4: return gather_sized(run, stride, 4);
    default: return gather_sized(run, stride, 8);
    }
}

INLINE void decode_sized(char *restrict target, const uint8_t *restrict codes, ptrdiff_t stride,
                         int64_t count, const uint16_t *table, int size) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++)
        store_element(target + i * size, table[codes[i * stride]], size);
}

// Makes a run dense, and widens it if it is `coded`.
INLINE void gather_run(char *target, const char *source, ptrdiff_t stride, int64_t count, int size,
                       DType coded) {
    if (!coded)
        copy_strided(target, size, source, stride, count, size);
    else if (size == 1)
        decode_sized(target, (const uint8_t *)source, stride, count, decoding_table(coded), 1);
    else
        decode_sized(target, (const uint8_t *)source, stride, count, decoding_table(coded), 2);
}

INLINE void normalize_sized(const Input *input, char *tile, int64_t count, int size) {
    // Negation flips a float's sign bit, and is two's complement for an integer.
    bool twos_complement = input->negated && !is_float(input->dtype);
    uint64_t flip = twos_complement ? UINT64_MAX : input->negated ? sign_bit(input->dtype) : 0;
    bool swapped = input->swapped;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_element(tile + i * size, size);
        if (swapped)
            bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        store_element(tile + i * size, (bits ^ flip) + twos_complement, size);
    }
}

static void normalize(const Input *input, char *tile, int64_t count) {
    switch (dtype_size(input->dtype)) {
    case 1: normalize_sized(input, tile, count, 1); break;
    case 2: normalize_sized(input, tile, count, 2); break;
    case 4: normalize_sized(input, tile, count, 4); break;
    default: normalize_sized(input, tile, count, 8);
    }
}

// Copies elements or, for OPERAND_MASK, their flags.
static void gather_pages(const Input *input, int operand, Cursor *cursor, int64_t count,
                         char *tile) {
    Pager *pager = input->pager;
    DType coded = operand == OPERAND_DATA ? input->coded : 0;
    int size = operand == OPERAND_DATA ? dtype_size(input->dtype) : 1, stored = coded ? 1 : size;
    ptrdiff_t stride = cursor->nest->loops[0].stride.of[operand];
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t element = cursor->at.of[operand] / stored;
        if (pager->end >= 0 && (element < pager->first || element >= pager->end) &&
            !pager->turn_to(pager, element))
            pager->end = -1;
        if (pager->end < 0) {
            memset(tile, 0, count * size);
            return;
        }
        run = smaller(cursor_run(cursor), count - done);
        run = smaller(run, divide_up((pager->end - element) * stored, larger(stride, 1)));
        const char *page = operand == OPERAND_DATA ? pager->data : pager->flags;
        gather_run(tile + done * size, page + (element - pager->first) * stored, stride, run, size,
                   coded);
        cursor_advance(cursor, run);
    }
}

void gather_ahead(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                  int64_t count, char *tile, ptrdiff_t ahead) {
    const Input *input = plan->input;
    int size = dtype_size(input->dtype);
    Cursor cursor;
    cursor_start(&cursor, nest, base, first);
    if (input->pager) {
        gather_pages(input, OPERAND_DATA, &cursor, count, tile);
        return;
    }
    ptrdiff_t stride = nest->loops[0].stride.of[OPERAND_DATA];
    for (int64_t done = 0, run; done < count; done += run) {
        run = smaller(cursor_run(&cursor), count - done);
        const char *source = input->data + cursor.at.of[OPERAND_DATA];
        char *target = tile + done * size;
        bool is_long = run >= LONG_RUN && !input->coded && !input->negated;
        int64_t taken = is_long
                            ? gather_long_run((LongRun){target, source, run, ahead, input->swapped},
                                              stride, size)
                            : 0;
        target += taken * size;
        gather_run(target, source + taken * stride, stride, run - taken, size, input->coded);
        if (input->swapped || input->negated)
            normalize(input, target, run - taken);
        cursor_advance(&cursor, run);
    }
}

void gather_elements(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                     int64_t count, char *tile) {
    ptrdiff_t stride = nest->loops[0].stride.of[OPERAND_DATA];
    ptrdiff_t steps = PREFETCH_BYTES / power_of_two_within(llabs(stride));
    gather_ahead(plan, nest, base, first, count, tile, steps * stride);
}

INLINE void apply_strided(uint8_t *restrict tile, const char *restrict flags, ptrdiff_t stride,
                          bool hides, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        tile[i] &= (flags[i * stride] != 0) ^ hides;
}

static void apply_mask(uint8_t *tile, const char *flags, ptrdiff_t stride, bool hides,
                       int64_t count) {
    switch (stride) { // the constant strides become vector loops
    case 0: apply_strided(tile, flags, 0, hides, count); break;
    case 1: apply_strided(tile, flags, 1, hides, count); break;
    default: apply_strided(tile, flags, stride, hides, count);
    }
}

bool gather_selection(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                      int64_t count, uint8_t *tile) {
    Cursor cursor;
    cursor_start(&cursor, nest, base, first);
    if (plan->input->pager) {
        gather_pages(plan->input, OPERAND_MASK, &cursor, count, (char *)tile);
        return !memchr(tile, 0, count);
    }
    memset(tile, 1, count);
    for (int64_t done = 0, run; done < count; done += run) {
        run = smaller(cursor_run(&cursor), count - done);
        for (int i = 0; i < plan->input->mask_count; i++) {
            const Mask *mask = &plan->input->masks[i];
            apply_mask(tile + done, mask->data + cursor.at.of[OPERAND_MASK + i],
                       nest->loops[0].stride.of[OPERAND_MASK + i], mask->hides, run);
        }
        cursor_advance(&cursor, run);
    }
    return !memchr(tile, 0, count);
}

void scatter_results(const Plan *plan, int64_t first, int64_t count, const char *results, int pitch,
                     const Output *output) {
    int size = dtype_size(output->dtype);
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, first);
    for (int64_t done = 0, run; done < count; done += run) {
        run = smaller(cursor_run(&cursor), count - done);
        copy_strided(output->data + cursor.at.of[OPERAND_OUTPUT] * size,
                     plan->kept.loops[0].stride.of[OPERAND_OUTPUT] * size, results + done * pitch,
                     pitch, run, size);
        cursor_advance(&cursor, run);
    }
}
