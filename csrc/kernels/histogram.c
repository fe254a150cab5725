// Finds the bins of a tile's elements, by the rules of core/ops/histogram.h. An element that is not
// to be counted gets the bin after the last, or is dropped.
#include "kernels/lanes.h"

enum { FEW_SLOTS = 8, STEP_VECTORS = 4 };

typedef struct {
    BinLookup lookup; // a copy, which the stores cannot alias
    const char *data;
    int length;
    uint32_t *bins;
} BinTask;

INLINE uint64_t element_at(const BinTask *task, int index, DType dtype) {
    return load_element(task->data + (ptrdiff_t)index * dtype_size(dtype), dtype_size(dtype));
}

INLINE U64 aligned_keys(U64 aligned, DType dtype) {
    U64 flips = (U64)splat(is_float(dtype) || is_signed_integer(dtype) ? 1ULL << 63 : 0, 8);
    return aligned ^ (is_float(dtype) ? flips | (U64)lanes_negative((Bits)aligned, 8) : flips);
}

INLINE uint32_t search_bounds(const Binning *binning, uint64_t element, DType dtype) {
    uint64_t key = key_of(element, dtype);
    return !is_finite(element, dtype) ? binning->bins
           : key == UINT64_MAX        ? binning->key_count
                                      : count_below(binning->keys, binning->key_count, key + 1);
}

INLINE Bits place_on_line(const Line *line, Bits x, int size) {
    typedef VECTOR_OF(float, VECTOR_BYTES) Floats;
    if (size == 8)
        return (Bits)(((Reals)x - line->origin) * line->slope + (line->pivot + 1));
    return (Bits)(((Floats)x - (float)line->origin) * (float)line->slope +
                  (float)(line->pivot + 1));
}

// Bins a vector by the linear map. Returns the lanes that lie within the margin of an integer,
// whose bin may be one too high. Zeros never do: they often are a bound, and half of the elements.
INLINE Bits bin_vector(const BinTask *task, ptrdiff_t index, int size, DType dtype) {
    const Line *line = &task->lookup.line;
    int64_t one = 1LL << line->fraction_bits, start = bits_of_real(line->pivot, size);
    int64_t middle = start + one / 2, last = middle + task->lookup.binning.key_count * one;
    Bits x = size == 4 ? load_bits(task->data + 4 * index)
                       : (Bits)load_nearest(task->data, index, dtype);
    Bits place = lanes_min(lanes_max(place_on_line(line, x, size), splat(middle, size), size),
                           splat(last, size), size);
    place =
        blend(lanes_equal(x, NO_LANES, size), splat(middle + line->bin_of_zero * one, size), place);
    place = lanes_subtract(place, splat(start - line->margin, size), size);
    if (size == 4)
        store_bits(task->bins + index, (Bits)((U32)place >> line->fraction_bits));
    else
        store_narrowed(task->bins + index, (Bits)((U64)place >> line->fraction_bits), 4);
    return lanes_greater(splat(2 * line->margin + 1, size), place & splat(one - 1, size), size);
}

// An element that is far from an integer lies between two known bounds. Any other needs one
// comparison, with the nearest bound.
INLINE void bin_by_line(BinTask task, int size, DType dtype) {
    const Binning *binning = &task.lookup.binning;
    int lanes = VECTOR_BYTES / size, step = STEP_VECTORS * lanes, end = task.length & -step;
    for (ptrdiff_t i = 0; i < end; i += step) {
        prefetch_for_run(task.data, NULL, i * dtype_size(dtype));
        Bits is_near[STEP_VECTORS], any_near = NO_LANES;
        UNROLLED_FOR (int vector = 0; vector < STEP_VECTORS; vector++)
            any_near |= is_near[vector] = bin_vector(&task, i + vector * lanes, size, dtype);
        if (__builtin_expect(!any_set(any_near), true))
            continue;
        for (int at = (int)i; at < i + step; at++) {
            if (!((const char *)is_near)[(at - i) * size])
                continue;
            uint64_t element = element_at(&task, at, dtype);
            task.bins[at] -= task.bins[at] > 0 && is_finite(element, dtype) &&
                             key_of(element, dtype) < binning->keys[task.bins[at] - 1];
        }
    }
    for (int i = end; i < task.length; i++)
        task.bins[i] = search_bounds(binning, element_at(&task, i, dtype), dtype);
}

// The fast path of bin_by_binade(), in 32-bit lanes. It stops at the first step with a denormal, a
// NaN or an infinity, and returns how many elements it took.
INLINE int bin_normal_floats(BinTask task, DType dtype) {
    enum { LANES = VECTOR_BYTES / 4 };
    int fraction = fraction_bits(dtype), size = dtype_size(dtype), spare = 32 - 8 * size;
    uint32_t first_row = 1023 - DTYPES[dtype].bias - binade_offset(dtype);
    int32_t least = 1 << fraction, infinity = (int32_t)overflow_bits(dtype);
    ptrdiff_t i = 0;
    for (; i + STEP_VECTORS * LANES <= task.length; i += STEP_VECTORS * LANES) {
        Bits top = NO_LANES, bottom = ALL_LANES; // the least magnitude less 1, but for zeros
        UNROLLED_FOR (int vector = 0; vector < STEP_VECTORS; vector++) {
            ptrdiff_t at = i + vector * LANES;
            U32 x = (U32)load_widened(task.data + at * size, size, 4, false);
            U32 magnitude = x & (uint32_t)magnitude_mask(dtype), bin = magnitude >> (fraction - 6);
            top = lanes_max(top, (Bits)magnitude, 4);
            bottom = unsigned_min(bottom, (Bits)(magnitude - 1), 4);
            bin += (bin & -64) + ((first_row << 7) & (U32)((I32)magnitude > 0));
            store_bits(task.bins + at, (Bits)(bin | (x >> (25 - spare) & 64)));
        }
        if (any_set((Bits)(((I32)top >= infinity) | ((U32)bottom < (uint32_t)least - 1))))
            break;
    }
    return (int)i;
}

// Whether all elements lie in one of four ranges of bit patterns, each a start and a length.
INLINE bool lie_in_ranges(const Tile *tile, const uint64_t *ranges, int size) {
    uint64_t sign = 1ULL << (8 * size - 1); // added to both sides, for a signed comparison
    Bits all = tile->length * size % VECTOR_BYTES == 0 ? ALL_LANES : NO_LANES;
    for (ptrdiff_t at = 0; at + VECTOR_BYTES <= (ptrdiff_t)tile->length * size;
         at += VECTOR_BYTES) {
        prefetch_for_run(tile->data, NULL, at);
        Bits x = load_bits(tile->data + at), any = NO_LANES;
        UNROLLED_FOR (int i = 0; i < 8; i += 2)
            any |= lanes_greater(splat(ranges[i + 1] + sign, size),
                                 lanes_add(x, splat(sign - ranges[i], size), size), size);
        all &= any;
    }
    return !any_set(~all);
}

INLINE void bin_by_binade(BinTask task, DType dtype) {
    int done = dtype == DTYPE_FLOAT32 || dtype == DTYPE_BFLOAT16 || dtype == DTYPE_FLOAT16
                   ? bin_normal_floats(task, dtype)
                   : 0;
    for (int i = done; i < task.length; i += REAL_LANES) {
        Reals x = load_nearest(task.data, i, dtype);
        U64 size = (U64)absolute(x);
        U64 row = (U64)lanes_max((Bits)(size >> 52) - binade_offset(dtype), NO_LANES, 8);
        U64 bins = row << 7 | (U64)x >> 63 << 6 | (size >> 46 & 63);
        store_narrowed(task.bins + i,
                       blend(are_finite(x), (Bits)bins, splat(binade_bins(dtype), 8)), 4);
    }
}

INLINE void bin_by_first_digit(BinTask task, DType dtype) {
    const Binning *binning = &task.lookup.binning;
    for (int i = 0; i < task.length; i += REAL_LANES) {
        U64 aligned = load_left_aligned(task.data, i, dtype);
        U64 digits = aligned_keys(aligned, dtype) >> (64 - binning->digit_bits);
        store_narrowed(task.bins + i,
                       blend(are_nan(aligned, dtype), splat(binning->bins - 1, 8), (Bits)digits),
                       4);
    }
}

// A later pass of radix select. Lists only the few elements that have a slot, and returns how many.
INLINE int bin_by_later_digit(BinTask task, const uint64_t *slots, const uint8_t *selection,
                              DType dtype) {
    const Binning *binning = &task.lookup.binning;
    uint64_t known = UINT64_MAX << (64 - binning->known_bits);
    int count = 0, slot_count = binning->key_count;
    for (int i = 0; i < task.length; i += REAL_LANES) {
        __builtin_prefetch(task.data + (ptrdiff_t)i * dtype_size(dtype) + 4096);
        U64 prefixes = aligned_keys(load_left_aligned(task.data, i, dtype), dtype) & known;
        Bits may_match = slot_count > FEW_SLOTS ? ALL_LANES : NO_LANES;
        for (int slot = 0; slot_count <= FEW_SLOTS && slot < slot_count; slot++)
            may_match |= (Bits)(prefixes == slots[slot]);
        if (!any_set(may_match))
            continue;
        for (int at = i; at < smaller(i + REAL_LANES, task.length); at++) {
            uint64_t element = element_at(&task, at, dtype), key = key_of(element, dtype);
            int64_t slot = count_below(slots, slot_count - 1, key & known);
            task.bins[count] = slot << binning->digit_bits |
                               key << binning->known_bits >> (64 - binning->digit_bits);
            count += (slots[slot] == (key & known)) & !is_nan(element, dtype) &
                     (!selection || selection[at]);
        }
    }
    return count;
}

INLINE void bin_all(BinTask task, DType dtype) {
    const Binning *binning = &task.lookup.binning;
    if (binning->rule == BY_BINADE)
        bin_by_binade(task, dtype);
    else if (binning->rule == BY_DIGIT)
        bin_by_first_digit(task, dtype);
    else if (dtype == DTYPE_FLOAT32 && task.lookup.line.size == 4)
        bin_by_line(task, 4, dtype);
    else if (dtype_size(dtype) >= 4 && task.lookup.line.size == 8)
        bin_by_line(task, 8, dtype);
    else
        for (int i = 0; i < task.length; i++)
            task.bins[i] = search_bounds(binning, element_at(&task, i, dtype), dtype);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the task writes to it
int PER_ISA(find_bins)(const BinLookup *lookup, DType dtype, int64_t output, const Tile *tile,
                       uint32_t *bins) {
    BinTask task = {*lookup, tile->data, tile->length, bins};
    const Binning *binning = &lookup->binning;
    if (binning->rule == BY_BINADE && binning->keys && // which then name the elements to drop
        (dtype_size(dtype) == 2 ? lie_in_ranges(tile, binning->keys, 2)
                                : lie_in_ranges(tile, binning->keys, 4)))
        return 0;
    if (binning->known_bits > 0) {
        const uint64_t *slots = binning->keys + output * binning->key_count;
        WITH_CONSTANT_TYPE(dtype, return bin_by_later_digit(task, slots, tile->selection, type))
    }
    WITH_CONSTANT_TYPE(dtype, bin_all(task, type))
    for (int i = 0; tile->selection && i < tile->length; i++)
        bins[i] = tile->selection[i] ? bins[i] : binning->bins;
    return tile->length;
}
