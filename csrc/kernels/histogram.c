// Finds the bins of a tile's elements, by the rules of core/ops/histogram.h. An element that is not
// to be counted gets the bin after the last, or is dropped.
#include "kernels/lanes.h"

enum { FEW_SLOTS = 8 };

typedef struct {
    Sorting sorting; // a copy, which the stores cannot alias
    const char *data;
    int length;
    uint32_t *bins;
} Sorter;

INLINE uint64_t element_at(const Sorter *sorter, int index, DType dtype) {
    return load_element(sorter->data + (ptrdiff_t)index * dtype_size(dtype), dtype_size(dtype));
}

INLINE U64 raised_keys(U64 raised, DType dtype) {
    U64 flips = (U64)splat(is_float(dtype) || is_signed_integer(dtype) ? 1ULL << 63 : 0, 8);
    return raised ^ (is_float(dtype) ? flips | (U64)lanes_negative((Bits)raised, 8) : flips);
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

// An element whose place is farther than the margin from a whole number lies between two known
// bounds. Any other needs one comparison, with the nearest. Zeros are spared it, since they often
// are a bound, and half of the elements.
INLINE void sort_by_line(Sorter sorter, int size, DType dtype) {
    const Line *line = &sorter.sorting.line;
    const Binning *binning = &sorter.sorting.binning;
    int lanes = VECTOR_BYTES / size, shift = line->fraction_bits, end = sorter.length & -lanes;
    int64_t one = 1LL << shift, start = bits_of_real(line->pivot, size), middle = start + one / 2;
    for (int i = 0; i < end; i += lanes) {
        Bits x = size == 4 ? load_bits(sorter.data + 4LL * i)
                           : (Bits)load_nearest(sorter.data, i, dtype);
        Bits place = lanes_min(lanes_max(place_on_line(line, x, size), splat(middle, size), size),
                               splat(middle + binning->key_count * one, size), size);
        Bits is_zero = lanes_equal(x, NO_LANES, size);
        place = choose(is_zero, splat(middle + line->bin_of_zero * one, size), place);
        place = lanes_subtract(place, splat(start - line->margin, size), size);
        if (size == 4)
            store_bits(sorter.bins + i, (Bits)((U32)place >> shift));
        else
            store_narrowed(sorter.bins + i, (Bits)((U64)place >> shift), 4);
        Bits is_near =
            lanes_greater(splat(2 * line->margin + 1, size), place & splat(one - 1, size), size);
        if (!any_set(is_near))
            continue;
        for (int at = i; at < i + lanes; at++) { // its bin is that one, or the one before
            uint64_t element = element_at(&sorter, at, dtype);
            sorter.bins[at] -= sorter.bins[at] > 0 && is_finite(element, dtype) &&
                               key_of(element, dtype) < binning->keys[sorter.bins[at] - 1];
        }
    }
    for (int i = end; i < sorter.length; i++)
        sorter.bins[i] = search_bounds(binning, element_at(&sorter, i, dtype), dtype);
}

// Takes twice as many at once, in their own bits, up to the first vector with a denormal, a NaN or
// an infinity. Returns how far it came.
INLINE int sort_normal_float32(Sorter sorter) {
    int first_row = 1023 - 127 - binade_offset(DTYPE_FLOAT32), i = 0;
    for (; i + 2 * REAL_LANES <= sorter.length; i += 2 * REAL_LANES) {
        U32 x = (U32)load_bits(sorter.data + 4LL * i), field = x << 1 >> 24;
        U32 is_nonzero = (U32)(x << 1 != 0);
        if (any_set((Bits)((U32)(field - 1 >= 254) & is_nonzero)))
            break;
        U32 row = (field + first_row) & is_nonzero;
        store_bits(sorter.bins + i, (Bits)(row << 7 | x >> 31 << 6 | (x >> 17 & 63)));
    }
    return i;
}

INLINE void sort_by_binade(Sorter sorter, DType dtype) {
    int done = dtype == DTYPE_FLOAT32 ? sort_normal_float32(sorter) : 0;
    for (int i = done; i < sorter.length; i += REAL_LANES) {
        Reals x = load_nearest(sorter.data, i, dtype);
        U64 size = (U64)absolute(x);
        U64 row = (U64)lanes_max((Bits)(size >> 52) - binade_offset(dtype), NO_LANES, 8);
        U64 bins = row << 7 | (U64)x >> 63 << 6 | (size >> 46 & 63);
        store_narrowed(sorter.bins + i,
                       choose(are_finite(x), (Bits)bins, splat(binade_bins(dtype), 8)), 4);
    }
}

INLINE void sort_by_first_digit(Sorter sorter, DType dtype) {
    const Binning *binning = &sorter.sorting.binning;
    for (int i = 0; i < sorter.length; i += REAL_LANES) {
        U64 raised = load_raised(sorter.data, i, dtype);
        U64 digits = raised_keys(raised, dtype) >> (64 - binning->digit_bits);
        store_narrowed(sorter.bins + i,
                       choose(are_nan(raised, dtype), splat(binning->bins - 1, 8), (Bits)digits),
                       4);
    }
}

// Few elements have a slot, and only theirs are listed. Returns how many.
INLINE int sort_by_later_digit(Sorter sorter, const uint64_t *slots, const uint8_t *selection,
                               DType dtype) {
    const Binning *binning = &sorter.sorting.binning;
    uint64_t known = UINT64_MAX << (64 - binning->known_bits);
    int count = 0, slot_count = binning->key_count;
    for (int i = 0; i < sorter.length; i += REAL_LANES) {
        __builtin_prefetch(sorter.data + (ptrdiff_t)i * dtype_size(dtype) + 4096);
        U64 prefixes = raised_keys(load_raised(sorter.data, i, dtype), dtype) & known;
        Bits may_match = slot_count > FEW_SLOTS ? ALL_LANES : NO_LANES;
        for (int slot = 0; slot_count <= FEW_SLOTS && slot < slot_count; slot++)
            may_match |= (Bits)(prefixes == slots[slot]);
        if (!any_set(may_match))
            continue;
        for (int at = i; at < smaller(i + REAL_LANES, sorter.length); at++) {
            uint64_t element = element_at(&sorter, at, dtype), key = key_of(element, dtype);
            int64_t slot = count_below(slots, slot_count - 1, key & known);
            sorter.bins[count] = slot << binning->digit_bits |
                                 key << binning->known_bits >> (64 - binning->digit_bits);
            count += (slots[slot] == (key & known)) & !is_nan(element, dtype) &
                     (!selection || selection[at]);
        }
    }
    return count;
}

INLINE void sort_all(Sorter sorter, DType dtype) {
    const Binning *binning = &sorter.sorting.binning;
    if (binning->rule == BY_BINADE)
        sort_by_binade(sorter, dtype);
    else if (binning->rule == BY_DIGIT)
        sort_by_first_digit(sorter, dtype);
    else if (dtype == DTYPE_FLOAT32 && sorter.sorting.line.size == 4)
        sort_by_line(sorter, 4, dtype);
    else if (dtype_size(dtype) >= 4 && sorter.sorting.line.size == 8)
        sort_by_line(sorter, 8, dtype);
    else
        for (int i = 0; i < sorter.length; i++)
            sorter.bins[i] = search_bounds(binning, element_at(&sorter, i, dtype), dtype);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the sorter writes to it
int PER_ISA(sort_into_bins)(const Sorting *sorting, DType dtype, int64_t output, const Tile *tile,
                            uint32_t *bins) {
    Sorter sorter = {*sorting, tile->data, tile->length, bins};
    const Binning *binning = &sorting->binning;
    if (binning->known_bits > 0) {
        const uint64_t *slots = binning->keys + output * binning->key_count;
        WITH_CONSTANT_TYPE(dtype, return sort_by_later_digit(sorter, slots, tile->selection, type))
    }
    WITH_CONSTANT_TYPE(dtype, sort_all(sorter, type))
    for (int i = 0; tile->selection && i < tile->length; i++)
        bins[i] = tile->selection[i] ? bins[i] : binning->bins;
    return tile->length;
}
