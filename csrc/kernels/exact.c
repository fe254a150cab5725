// Sums with no rounding at all, for the few outputs that a ball leaves in doubt.
#include "core/counters.h"
#include "kernels/lanes.h"

// Adds terms of magnitude at most `peak`, or their squares if those are doubles, by peeling them
// from the top. A chain that starts at a pivot keeps what of each term is a multiple of its unit,
// exactly, as in kernels/summation.h. What it leaves behind is a double of at most 2^-40 of the
// peak, which goes to a second chain, and what that leaves goes to `rests`. Returns the largest of
// those.
INLINE double peel_twice(FixedSum *sum, Reals *rests, const Reals *terms, int vectors, double peak,
                         bool squares) {
    const double pivots[2] = {4 * EXACT_BLOCK * peak,
                              4 * EXACT_BLOCK * 4 * EXACT_BLOCK * 0x1p-52 * peak};
    Reals chains[2] = {splat_real(pivots[0]), splat_real(pivots[1])};
    Bits next_peak = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        Reals rest = squares ? terms[i] * terms[i] : terms[i];
        UNROLLED_FOR (int level = 0; level < 2; level++) {
            Reals before = chains[level];
            chains[level] += rest;
            rest -= chains[level] - before;
        }
        rests[i] = rest;
        next_peak = lanes_max(next_peak, (Bits)absolute(rest), 8);
    }
    UNROLLED_FOR (int level = 0; level < 2; level++)
        fixed_sum_add(sum, double_term(reals_total(chains[level] - pivots[level])[0]));
    return largest_lane(next_peak);
}

static void peel(FixedSum *sum, Reals *terms, int vectors, double peak) {
    while (peak > 0)
        peak = peel_twice(sum, terms, terms, vectors, peak, false);
}

// Replaces hidden and non-finite elements by zeros, and pads with zeros to a whole vector.
INLINE void clear_unwanted(DType dtype, char *block, const uint8_t *selection, int length) {
    int size = dtype_size(dtype);
    memset(block + length * size, 0, VECTOR_BYTES);
    for (int i = 0; i < length; i += VECTOR_BYTES / size) {
        Bits elements = load_elements(block + i * size, dtype);
        store_bits(block + i * size, elements & selected_lanes(selection, i, size) &
                                         ~nonfinite_lanes(elements, dtype));
    }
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
            fixed_sum_add(&sums->values, term);
        if (needs & NEED_SQUARES)
            fixed_sum_add_wide(&sums->squares, (unsigned __int128)term.magnitude * term.magnitude,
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
        fixed_sum_add_wide(&sums->values, total < 0 ? -total : total, 0, total < 0);
    if (needs & NEED_SQUARES) {
        fixed_sum_add_wide(&sums->squares, low_squares, 0, false);
        fixed_sum_add_wide(&sums->squares, high_squares, 64, false);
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
    WITH_CONSTANT_TYPE(dtype, clear_unwanted(type, block, selection, length);
                       peak = decode(values, vectors, type, needs, block))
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
    if ((needs & NEED_SQUARES) && (dtype_size(dtype) < 4 || dtype == DTYPE_FLOAT32)) {
        peel(&sums->squares, squares, vectors,
             peel_twice(&sums->squares, squares, values, vectors, peak * peak, true));
    } else if (needs & NEED_SQUARES) {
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
