// Writes a block of a range. A float comes from the first of these that decides it: an estimate, a
// ball, exact arithmetic. Every product has an integer factor, so nothing is lost to underflow.
#include "kernels/results.h"

typedef double UnalignedDouble __attribute__((aligned(1)));

static Ball ball_of(Term term) {
    term = normalized_term(term);
    double sign = term.negative ? -1 : 1;
    uint64_t low = term.magnitude & 0x7ff;
    return (Ball){splat_real(sign * ldexp((double)(term.magnitude - low), term.exponent)),
                  splat_real(sign * ldexp((double)low, term.exponent))};
}

INLINE Bits iota(int64_t first) {
    static const int64_t ramp[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load_bits(ramp) + first;
}

// The greatest power of two that divides the term.
static double unit_of(Term term) {
    return term.magnitude ? ldexp(1, term.exponent + __builtin_ctzll(term.magnitude)) : INFINITY;
}

INLINE void write_floats(const Arange *range, int64_t first, Destination to) {
    Ball start = ball_of(range->start), step = ball_of(range->step);
    int count = to.strip->lanes;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) // not every C library's fma() rounds correctly
    if (to.dtype == DTYPE_FLOAT64 && start.low[0] == 0 && step.low[0] == 0) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            ((UnalignedDouble *)to.results)[i] =
                fma((double)first + i, step.high[0], start.high[0]);
        return;
    }
#endif
    double reach = fabs(start.high[0]) + (double)(first + count) * fabs(step.high[0]);
    bool all_are_doubles = reach < 0x1p52 * fmin(unit_of(range->start), unit_of(range->step));
    Reals radius = splat_real(all_are_doubles ? 0 : 0x1p-50 * reach);
    Reals index = reals_from_integers(iota(first));
    for (int lane = 0; lane < count; lane += REAL_LANES, index += REAL_LANES) {
        Ball estimate = {multiply_add(index, step.high, start.high), .radius = radius};
        if (to.dtype != DTYPE_FLOAT64 && store_estimate(&to, lane, estimate))
            continue;
        Ball x = ball_add(start, ball_scale(step, index));
        store_rounded(&to, lane, x, (Bits)(absolute(x.high) > 0x1p1023));
    }
}

INLINE void write_integers(const Arange *range, int64_t first, Destination to) {
    int size = dtype_size(to.dtype);
    uint64_t step = wrapped_term(range->step);
    U64 values = (U64)iota(first) * step + wrapped_term(range->start);
    for (int lane = 0, count = to.strip->lanes; lane < count; lane += REAL_LANES) {
        store_narrowed(to.results + (ptrdiff_t)lane * size, (Bits)values, size);
        values += step * REAL_LANES;
    }
}

void PER_ISA(write_arange)(const Arange *range, int64_t first, int count, char *target) {
    _Static_assert(COLUMN_PENDING == 0, "it is the only column that has memory here");
    char marks[8 * ARANGE_BLOCK], last_block[8 * ARANGE_BLOCK];
    Strip strip = {.lanes = count, .columns = marks, .pitch = sizeof marks};
    char *results = count % REAL_LANES == 0 ? target : last_block;
    if (!is_float(range->dtype))
        write_integers(range, first, (Destination){&strip, range->dtype, results});
    else if (range->dtype == DTYPE_FLOAT32) // the commonest types get loops of their own
        write_floats(range, first, (Destination){&strip, DTYPE_FLOAT32, results});
    else if (range->dtype == DTYPE_FLOAT64)
        write_floats(range, first, (Destination){&strip, DTYPE_FLOAT64, results});
    else
        write_floats(range, first, (Destination){&strip, range->dtype, results});

    int size = dtype_size(range->dtype);
    if (results != target)
        memcpy(target, results, (size_t)count * size);
    for (int lane = 0; strip.any_pending && lane < count; lane++) {
        uint64_t bits;
        if (integer_at(&strip, COLUMN_PENDING, lane) && arange_element(range, first + lane, &bits))
            store_element(target + (ptrdiff_t)lane * size, bits, size);
    }
}
