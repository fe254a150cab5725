// Extrema, counts and the span of magnitudes, in integers of the elements' own width.
#pragma once

#include "kernels/build.h"
#include "kernels/elements.h"

// What a pass tracks. All but the last mode only detect NaNs and infinities, and take no mask.
typedef enum {
    TRACK_SPAN,    // only what the sums need
    TRACK_EXTREMA, // floats: the extrema too, and all else if there is no zero
    TRACK_FULL,    // the count of nonzero elements too
    TRACK_EXCLUDE, // all that, and it excludes and counts masked and non-finite elements
} Tracking;

// The kinds of excluded elements, in the order of COLUMN_MASKED and the columns after it.
enum { EXCLUDED_MASKED, EXCLUDED_NAN, EXCLUDED_POSINF, EXCLUDED_NEGINF, EXCLUDED_KINDS };

// The running extrema and counts. A float's bits, as a signed or an unsigned integer, sort by sign
// and then by magnitude, so the first four find the ends of both signs' values with no decoding.
typedef struct {
    Bits signed_min, signed_max, unsigned_min, unsigned_max;
    Bits bottom; // the least of 2 * magnitude - 1, unsigned, in which a zero wraps to the top
    Bits nonzero;
    Bits masked, nonfinite, nan, neginf;
} Extrema;

// The extrema, decoded.
typedef struct {
    Bits least, greatest; // sort keys
    Bits top;             // the largest magnitude, or for a negative integer 1 less
    Bits bottom;          // floats: at most the least magnitude; only TRACK_EXTREMA counts zeros
} Extent;

INLINE Extrema empty_extrema(DType dtype) {
    return (Extrema){highest_keys(dtype), lowest_keys(dtype), ALL_LANES, NO_LANES, ALL_LANES};
}

INLINE void track_integers(Extrema *extrema, Bits elements, Bits live, DType dtype) {
    int size = dtype_size(dtype);
    Bits keys = sort_keys(elements, dtype);
    extrema->signed_min =
        lanes_min(extrema->signed_min, blend(live, keys, highest_keys(dtype)), size);
    extrema->signed_max =
        lanes_max(extrema->signed_max, blend(live, keys, lowest_keys(dtype)), size);
    extrema->nonzero =
        lanes_add(extrema->nonzero, unsigned_min(elements, splat(1, size), size), size);
}

// The least and the greatest of floats that are zero outside `live`.
INLINE void track_ends(Extrema *extrema, Bits elements, Bits live, int size) {
    extrema->unsigned_max = unsigned_max(extrema->unsigned_max, elements, size);
    extrema->signed_max = lanes_max(extrema->signed_max, elements | ~live, size);
    extrema->unsigned_min = unsigned_min(extrema->unsigned_min, elements | ~live, size);
}

INLINE void track_floats(Extrema *extrema, Bits elements, Bits live, Tracking mode, int size) {
    Bits doubled = lanes_add(elements, elements, size);
    if (mode != TRACK_EXTREMA)
        extrema->bottom = unsigned_min(extrema->bottom, lanes_add(doubled, ALL_LANES, size), size);
    if (mode == TRACK_SPAN) {
        extrema->unsigned_max = unsigned_max(extrema->unsigned_max, doubled, size);
        return;
    }
    track_ends(extrema, elements, live, size);
    if (mode == TRACK_EXTREMA)
        extrema->signed_min = lanes_min(extrema->signed_min, elements, size);
    else
        extrema->nonzero =
            lanes_add(extrema->nonzero, unsigned_min(doubled, splat(1, size), size), size);
}

// Tracks a vector that is zero outside `present`. Returns it with zeros for the excluded elements.
INLINE Bits track_vector(Extrema *extrema, Bits elements, Bits present, Bits selected,
                         Tracking mode, DType dtype) {
    int size = dtype_size(dtype);
    Bits live = present;
    if (mode == TRACK_EXCLUDE) {
        elements &= selected;
        Bits nonfinite = nonfinite_lanes(elements, dtype);
        extrema->masked = lanes_subtract(extrema->masked, present & ~selected, size);
        extrema->nonfinite = lanes_subtract(extrema->nonfinite, nonfinite, size);
        Bits nan = nan_lanes(elements, dtype);
        extrema->nan = lanes_subtract(extrema->nan, nan, size);
        extrema->neginf = lanes_subtract(extrema->neginf,
                                         lanes_negative(elements & nonfinite & ~nan, size), size);
        elements &= ~nonfinite;
        live &= selected & ~nonfinite;
    }
    if (is_float(dtype))
        track_floats(extrema, elements, live, mode, size);
    else if (mode != TRACK_SPAN)
        track_integers(extrema, elements, live, dtype);
    return elements;
}

INLINE Bits excluded(const Extrema *extrema, int which, int size) {
    switch (which) {
    case EXCLUDED_MASKED: return extrema->masked;
    case EXCLUDED_NAN: return extrema->nan;
    case EXCLUDED_NEGINF: return extrema->neginf;
    default:
        return lanes_subtract(extrema->nonfinite, lanes_add(extrema->nan, extrema->neginf, size),
                              size);
    }
}

// Extent.top. A negative element's key is the complement of its magnitude (an integer's, less 1).
INLINE Bits top_of(Bits least, Bits greatest, DType dtype) {
    int size = dtype_size(dtype);
    if (DTYPES[dtype].kind == KIND_UNSIGNED)
        return sort_keys(greatest, dtype);
    return lanes_max(lanes_max(greatest, ~least, size), NO_LANES, size);
}

// Decodes extrema. An empty lane gets the highest key as its least, and the lowest as its greatest.
INLINE Extent extent_of(const Extrema *extrema, Tracking mode, DType dtype) {
    int size = dtype_size(dtype);
    if (!is_float(dtype))
        return (Extent){extrema->signed_min, extrema->signed_max,
                        top_of(extrema->signed_min, extrema->signed_max, dtype)};
    Bits sign = lowest_keys(dtype);
    // Halving wider lanes spills only into the sign bits. The bottom ends one too low, which is
    // safe.
    Extent extent = {.top = (Bits)((U64)extrema->unsigned_max >> 1),
                     .bottom = (Bits)((U64)extrema->bottom >> 1) & ~sign};
    if (mode == TRACK_SPAN)
        return extent;
    Bits nearest_zero = extrema->unsigned_min & ~sign; // among the positives, if there are any
    extent.least = blend(lanes_negative(extrema->unsigned_max, size), extrema->unsigned_max ^ ~sign,
                         nearest_zero);
    extent.greatest =
        blend(lanes_negative(extrema->signed_max, size), ~nearest_zero, extrema->signed_max);
    extent.top = top_of(extent.least, extent.greatest, dtype);
    if (mode == TRACK_EXTREMA) // with no negatives, flipping the sign makes signed_min lose
        extent.bottom = unsigned_min(nearest_zero, extrema->signed_min ^ sign, size);
    return extent;
}

INLINE Extent join_extents(Extent a, Extent b, int size) {
    return (Extent){lanes_min(a.least, b.least, size), lanes_max(a.greatest, b.greatest, size),
                    unsigned_max(a.top, b.top, size), lanes_min(a.bottom, b.bottom, size)};
}

INLINE Extent extent_of_all_lanes(Extent extent, int size) {
    FOR_EACH_DISTANCE (distance, size)
        extent = join_extents(
            extent,
            (Extent){exchange(extent.least, distance), exchange(extent.greatest, distance),
                     exchange(extent.top, distance), exchange(extent.bottom, distance)},
            size);
    return extent;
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
