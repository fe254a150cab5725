// The exact fallback: sums with no rounding at all, for the few outputs that a ball cannot decide,
// and for the few blocks that would give an accumulator's sums a radius.
#include <math.h>

#include "core/base/counters.h"
#include "kernels/extraction.h"

// Replaces masked and non-finite elements by zeros, and pads with zeros to a whole vector. For
// floats, returns the largest magnitude in every lane.
INLINE Bits clear_excluded(DType dtype, char *block, const uint8_t *selection, int length) {
    int size = dtype_size(dtype);
    Bits top = NO_LANES;
    memset(block + length * size, 0, VECTOR_BYTES);
    for (int i = 0; i < length; i += VECTOR_BYTES / size) {
        Bits elements = load_elements(block + i * size, dtype);
        elements &= selected_lanes(selection, i, size) & ~nonfinite_lanes(elements, dtype);
        store_bits(block + i * size, elements);
        top = lanes_max(top, float_magnitudes(elements, dtype), size);
    }
    FOR_EACH_DISTANCE (distance, size)
        top = lanes_max(top, exchange(top, distance), size);
    return top;
}

// The fast path for floats of up to 32 bits, whose squares are doubles: one loop adds a block that
// spans under 36 binades, as activations do. For any other it adds nothing, and returns false.
INLINE bool add_in_one_round(const Total *totals, DType dtype, const char *block, int vectors,
                             Bits top) {
    double peak = load_reals((const char *)&top, dtype)[0];
    Extractor values = start_extraction(2, peak), squares = start_extraction(3, peak * peak);
    Bits left = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        Reals x = load_reals(block + i * REAL_LANES * dtype_size(dtype), dtype);
        left |= (Bits)extract(&values, x) | (Bits)extract(&squares, x * x);
    }
    if (any_set((Bits)absolute((Reals)left)))
        return false;
    end_extraction(&totals[0], &values);
    end_extraction(&totals[1], &squares);
    return true;
}

// Widens to doubles. Returns the largest magnitude, or -1 if an element or its square is inexact.
INLINE double decode(Reals *values, int vectors, DType dtype, unsigned needs, const char *block) {
    Bits peak = NO_LANES;
    Bits unsafe = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        const char *source = block + i * REAL_LANES * dtype_size(dtype);
        Reals x = load_reals(source, dtype);
        Reals magnitude = absolute(x);
        values[i] = needs & NEED_ABSOLUTE ? magnitude : x;
        peak = lanes_max(peak, (Bits)magnitude, 8);
        if (is_wide_integer(dtype))
            unsafe |= too_wide(wide_magnitudes(load_bits(source), dtype));
        else if (dtype == DTYPE_FLOAT64)
            unsafe |= (Bits)((magnitude > 0x1p300) | ((magnitude > 0) & (magnitude < 0x1p-300)));
    }
    return any_set(unsafe) ? -1 : largest_lane(peak);
}

static void add_doubles(Sums *sums, unsigned needs, const char *block, int length) {
    for (int i = 0; i < length; i++) {
        Term term = element_term(load_element(block + 8 * i, 8), DTYPE_FLOAT64);
        term.negative &= !(needs & NEED_ABSOLUTE);
        if (needs & NEED_SUM)
            long_accumulator_add(&sums->values, term);
        if (needs & NEED_SQUARES)
            long_accumulator_add_wide(&sums->squares,
                                      (unsigned __int128)term.magnitude * term.magnitude,
                                      2 * term.exponent, false);
    }
}

// Integers share one exponent, so a block's totals fit a few registers.
INLINE void add_integers(Sums *sums, DType dtype, unsigned needs, const char *block, int length) {
    __int128 total = 0;
    unsigned __int128 low_squares = 0, high_squares = 0;
    for (int i = 0; i < length; i++) {
        uint64_t bits = load_element(block + 8 * i, 8);
        uint64_t magnitude = magnitude_bits(bits, dtype);
        unsigned __int128 square = (unsigned __int128)magnitude * magnitude;
        total += is_signed_integer(dtype) && !(needs & NEED_ABSOLUTE) ? (__int128)(int64_t)bits
                                                                      : magnitude;
        low_squares += (uint64_t)square;
        high_squares += square >> 64;
    }
    if (needs & NEED_SUM)
        long_accumulator_add_wide(&sums->values, total < 0 ? -total : total, 0, total < 0);
    if (needs & NEED_SQUARES) {
        long_accumulator_add_wide(&sums->squares, low_squares, 0, false);
        long_accumulator_add_wide(&sums->squares, high_squares, 64, false);
    }
}

// Adds a block to the totals of values and of squares. Returns false, and adds nothing, for 64-bit
// elements that doubles cannot square.
static bool extract_block(const Total *totals, DType dtype, unsigned needs, char *block,
                          const uint8_t *selection, int length) {
    int vectors = (int)divide_up(length, REAL_LANES);
    Reals *values = (Reals *)block + vectors;
    double peak;
    bool wants_both = (needs & (NEED_SUM | NEED_SQUARES)) == (NEED_SUM | NEED_SQUARES);
    WITH_CONSTANT_TYPE(dtype, {
        Bits top = clear_excluded(type, block, selection, length);
        if (is_float(type) && type != DTYPE_FLOAT64 && wants_both &&
            add_in_one_round(totals, type, block, vectors, top))
            return true;
        peak = decode(values, vectors, type, needs, block);
    })
    if (peak < 0)
        return false;
    if (needs & NEED_SQUARES)
        add_products(&totals[1], values, values, vectors, peak * peak, values + vectors);
    if (needs & NEED_SUM)
        add_by_extraction(&totals[0], values, vectors, peak);
    return true;
}

void PER_ISA(add_exactly)(Sums *sums, DType dtype, unsigned needs, char *block,
                          const uint8_t *selection, int length) {
    if (extract_block((Total[]){{&sums->values}, {&sums->squares}}, dtype, needs, block, selection,
                      length))
        return;
    count_event(COUNTER_SCALAR_BLOCKS, 1);
    if (dtype == DTYPE_INT64)
        add_integers(sums, DTYPE_INT64, needs, block, length);
    else if (dtype == DTYPE_UINT64)
        add_integers(sums, DTYPE_UINT64, needs, block, length);
    else
        add_doubles(sums, needs, block, length);
}

void PER_ISA(extract_into_strip)(Strip *strip, int lane, int lanes, char *block,
                                 const uint8_t *selection, int length) {
    Total totals[] = {{.place = {strip, COLUMN_SUM, lane, lanes}},
                      {.place = {strip, COLUMN_SQUARES, lane, lanes}}};
    if (!extract_block(totals, strip->reduction->input.dtype, strip->needs, block, selection,
                       length))
        store_column(strip, COLUMN_SUM_RADIUS, lane, (Bits)splat_real(INFINITY));
}
