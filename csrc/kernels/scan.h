// The first pass over a block, in integers of the elements' own width: extrema, counts, and the
// span of magnitudes that the second pass needs for its error bound.
#pragma once

#include "kernels/build.h"
#include "kernels/elements.h"

enum {
    SCAN_KEYS = 1 << 0,
    SCAN_SPAN = 1 << 1,
    SCAN_NONZERO = 1 << 2,
    SCAN_ALL = SCAN_KEYS | SCAN_SPAN | SCAN_NONZERO,
};

typedef struct {
    Bits least, greatest; // sort keys
    Bits top;             // the largest magnitude; for 64-bit integers, the OR of them all
    Bits bottom;          // the least nonzero magnitude, offset as in scan_step()
    Bits nonzero;
} Scan;

// What was left out of a block, counted for COLUMN_HIDDEN and the three columns after it.
enum { SIFT_COUNTS = COLUMN_COUNT - COLUMN_HIDDEN };
typedef struct {
    Bits counts[SIFT_COUNTS];
} Sift;

// Integers of up to 32 bits are bounded well enough by their type.
INLINE bool span_is_scanned(DType dtype) {
    return is_float(dtype) || is_wide_integer(dtype);
}

INLINE unsigned scan_parts(unsigned needs, DType dtype) {
    bool span = (needs & (NEED_SUM | NEED_SQUARES)) && span_is_scanned(dtype);
    if ((needs & NEED_NONZERO) || (span && (needs & NEED_EXTREMA)))
        return SCAN_ALL;
    return needs & NEED_EXTREMA ? SCAN_KEYS : span ? SCAN_SPAN : 0;
}

// Calls function(parts, ...) with `parts` as a constant.
#define WITH_SCAN_PARTS(parts, function, ...)                  \
    ((parts) == SCAN_ALL    ? function(SCAN_ALL, __VA_ARGS__)  \
     : (parts) == SCAN_KEYS ? function(SCAN_KEYS, __VA_ARGS__) \
                            : function(SCAN_SPAN, __VA_ARGS__))

INLINE Scan empty_scan(DType dtype) {
    return (Scan){.least = highest_keys(dtype),
                  .greatest = lowest_keys(dtype),
                  .bottom = highest_keys(dtype)};
}

// Elements are zero outside `live`.
INLINE void scan_step(Scan *scan, Bits elements, Bits live, unsigned parts, DType dtype) {
    int size = dtype_size(dtype);
    if (parts & SCAN_KEYS) {
        Bits keys = sort_keys(elements, dtype);
        scan->least = lanes_min(scan->least, choose(live, keys, highest_keys(dtype)), size);
        scan->greatest = lanes_max(scan->greatest, choose(live, keys, lowest_keys(dtype)), size);
    }
    if (!is_float(dtype)) {
        if ((parts & SCAN_SPAN) && is_wide_integer(dtype))
            scan->top |= wide_magnitudes(elements, dtype);
        if (parts & SCAN_NONZERO)
            scan->nonzero =
                lanes_subtract(scan->nonzero, ~lanes_equal(elements, NO_LANES, size), size);
        return;
    }
    Bits magnitudes = float_magnitudes(elements, dtype);
    if (parts == SCAN_SPAN)
        scan->top = lanes_max(scan->top, magnitudes, size);
    // Adding the highest key wraps every magnitude but 0 to a negative one, in the same order.
    if (parts & SCAN_SPAN)
        scan->bottom =
            lanes_min(scan->bottom, lanes_add(magnitudes, highest_keys(dtype), size), size);
    if (parts & SCAN_NONZERO)
        scan->nonzero = lanes_add(scan->nonzero, lanes_min(magnitudes, splat(1, size), size), size);
}

// A negative float's key is the complement of its magnitude, so the keys imply the top.
INLINE Scan end_scan(Scan scan, unsigned parts, DType dtype) {
    int size = dtype_size(dtype);
    if (is_float(dtype) && (parts & SCAN_KEYS))
        scan.top = lanes_max(lanes_max(scan.greatest, ~scan.least, size), NO_LANES, size);
    return scan;
}

INLINE bool saw_nonfinite(const Scan *scan, DType dtype) {
    return is_float(dtype) && any_set(nonfinite_lanes(scan->top, dtype));
}

// The slower step, for blocks with a mask, a NaN or an infinity. It counts those elements, and
// returns the others with zeros in their place. Elements are zero outside `present`.
INLINE Bits sift_step(Scan *scan, Sift *sift, Bits elements, Bits present, Bits selected,
                      DType dtype) {
    int size = dtype_size(dtype);
    elements &= selected;
    Bits nonfinite = nonfinite_lanes(elements, dtype);
    Bits nan = nan_lanes(elements, dtype);
    Bits neginf = nonfinite & ~nan & lanes_negative(elements, size);
    Bits events[SIFT_COUNTS] = {present & ~selected, nan, nonfinite ^ nan ^ neginf, neginf};
    for (int i = 0; i < SIFT_COUNTS; i++)
        sift->counts[i] = lanes_subtract(sift->counts[i], events[i], size);
    elements &= ~nonfinite;
    scan_step(scan, elements, present & selected & ~nonfinite, SCAN_ALL, dtype);
    return elements;
}

// Widens a strip's extrema, or starts them, from a vector of sort keys for each.
INLINE void fold_extrema(Strip *strip, int lane, Bits least, Bits greatest, bool fresh,
                         DType dtype) {
    int size = dtype_size(dtype);
    char *least_cell = element_cell(strip, COLUMN_LEAST, lane, size);
    char *greatest_cell = element_cell(strip, COLUMN_GREATEST, lane, size);
    if (!fresh) {
        least = lanes_min(least, sort_keys(load_bits(least_cell), dtype), size);
        greatest = lanes_max(greatest, sort_keys(load_bits(greatest_cell), dtype), size);
    }
    store_bits(least_cell, sort_keys(least, dtype));
    store_bits(greatest_cell, sort_keys(greatest, dtype));
}

INLINE void fold_count(Strip *strip, Column column, int lane, Bits count, bool fresh) {
    store_column(strip, column, lane, fresh ? count : count + load_column(strip, column, lane));
}
