// Sums with no rounding at all, for the few outputs that a ball leaves in doubt.
#include "core/base/counters.h"
#include "kernels/lanes.h"

enum { MAX_LEVELS = 3 };

// Peels terms from the top. A chain that starts at a pivot keeps what of each term is a multiple of
// its unit, exactly, as in kernels/summary/summation.h. What it leaves behind is a double of at
// most 2^-40 of the terms' peak, which goes to the next level's chain.
typedef struct {
    int levels;
    double pivots[MAX_LEVELS];
    Reals chains[MAX_LEVELS];
} Peeler;

INLINE Peeler start_peeling(int levels, double peak) {
    Peeler peeler = {levels};
    UNROLLED_FOR (int level = 0; level < levels; level++) {
        peeler.pivots[level] = 4 * EXACT_BLOCK * peak;
        peeler.chains[level] = splat_real(peeler.pivots[level]);
        peak = 0x1p-52 * peeler.pivots[level];
    }
    return peeler;
}

// Returns what the last level leaves.
INLINE Reals take_terms(Peeler *peeler, Reals terms) {
    UNROLLED_FOR (int level = 0; level < peeler->levels; level++) {
        Reals before = peeler->chains[level];
        peeler->chains[level] += terms;
        terms -= peeler->chains[level] - before;
    }
    return terms;
}

INLINE void end_peeling(LongAccumulator *sum, const Peeler *peeler) {
    UNROLLED_FOR (int level = 0; level < peeler->levels; level++)
        long_accumulator_add(
            sum, double_term(reals_total(peeler->chains[level] - peeler->pivots[level])[0]));
}

// Adds terms of magnitude at most `peak`, however many rounds that takes.
static void peel(LongAccumulator *sum, Reals *terms, int vectors, double peak) {
    while (peak > 0) {
        Peeler peeler = start_peeling(2, peak);
        Bits next_peak = NO_LANES;
        for (int i = 0; i < vectors; i++) {
            terms[i] = take_terms(&peeler, terms[i]);
            next_peak = lanes_max(next_peak, (Bits)absolute(terms[i]), 8);
        }
        end_peeling(sum, &peeler);
        peak = largest_lane(next_peak);
    }
}

// Replaces hidden and non-finite elements by zeros, and pads with zeros to a whole vector. For
// floats, returns the largest magnitude in every lane.
INLINE Bits clear_unwanted(DType dtype, char *block, const uint8_t *selection, int length) {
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

// The square of a float of up to 32 bits is a double. If a block of them spans under 36 binades, as
// activations do, one loop adds it. Otherwise this adds nothing, and returns false.
INLINE bool add_in_one_round(Sums *sums, DType dtype, const char *block, int vectors, Bits top) {
    double peak = load_reals((const char *)&top, dtype)[0];
    Peeler values = start_peeling(2, peak), squares = start_peeling(3, peak * peak);
    Bits left = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        Reals x = load_reals(block + i * REAL_LANES * dtype_size(dtype), dtype);
        left |= (Bits)take_terms(&values, x) | (Bits)take_terms(&squares, x * x);
    }
    if (any_set((Bits)absolute((Reals)left)))
        return false;
    end_peeling(&sums->values, &values);
    end_peeling(&sums->squares, &squares);
    return true;
}

// Returns the largest magnitude, or -1 if some element or its square has no exact form in doubles.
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

void PER_ISA(add_exactly)(Sums *sums, DType dtype, unsigned needs, char *block,
                          const uint8_t *selection, int length) {
    enum { BLOCK_VECTORS = EXACT_BLOCK / REAL_LANES };
    Reals *values = (Reals *)block + BLOCK_VECTORS;
    Reals *squares = values + BLOCK_VECTORS;
    Reals *square_errors = squares + BLOCK_VECTORS;
    int vectors = (int)divide_up(length, REAL_LANES);
    double peak;
    bool wants_both = (needs & (NEED_SUM | NEED_SQUARES)) == (NEED_SUM | NEED_SQUARES);
    WITH_CONSTANT_TYPE(dtype, {
        Bits top = clear_unwanted(type, block, selection, length);
        if (is_float(type) && type != DTYPE_FLOAT64 && wants_both &&
            add_in_one_round(sums, type, block, vectors, top))
            return;
        peak = decode(values, vectors, type, needs, block);
    })
    if (peak < 0) { // only 64-bit types get here
        count_event(COUNTER_SCALAR_BLOCKS, 1);
        if (dtype == DTYPE_INT64)
            add_integers(sums, DTYPE_INT64, needs, block, length);
        else if (dtype == DTYPE_UINT64)
            add_integers(sums, DTYPE_UINT64, needs, block, length);
        else
            add_doubles(sums, needs, block, length);
        return;
    }
    if (needs & NEED_SQUARES) {
        Bits any_error = NO_LANES;
        for (int i = 0; i < vectors; i++) {
            squares[i] = values[i] * values[i];
            square_errors[i] = product_residual(values[i], values[i], -squares[i]);
            any_error |= (Bits)absolute(square_errors[i]);
        }
        peel(&sums->squares, squares, vectors, peak * peak);
        if (any_set(any_error))
            peel(&sums->squares, square_errors, vectors, 0x1p-53 * peak * peak);
    }
    if (needs & NEED_SUM)
        peel(&sums->values, values, vectors, peak);
}
