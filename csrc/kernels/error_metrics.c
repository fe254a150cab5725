// Adds a tile of pairs to their exact totals. Both sides are widened to doubles first.
#include "kernels/quantize.h"
#include "kernels/sides.h"

// |a - b|, rounded once, where one is an integer of over 53 bits. As in shaders/gap.glsl, a term
// that lies wholly below the other's last bit only has to stay there.
static double gap_between(Term a, Term b) {
    if (a.magnitude == 0 || b.magnitude == 0)
        return (double)(a.magnitude | b.magnitude);
    int zeros[] = {__builtin_clzll(a.magnitude), __builtin_clzll(b.magnitude)};
    int64_t top = larger(a.exponent - zeros[0], b.exponent - zeros[1]);
    unsigned __int128 x = (unsigned __int128)a.magnitude << (63 + zeros[0]);
    unsigned __int128 y = (unsigned __int128)b.magnitude << (63 + zeros[1]);
    x >>= smaller(top - (a.exponent - zeros[0]), 64);
    y >>= smaller(top - (b.exponent - zeros[1]), 64);
    return ldexp((double)(a.negative != b.negative ? x + y : x > y ? x - y : y - x), (int)top - 63);
}

// Finds the gaps, with NaN for a pair that is not finite, and turns such pairs into zeros.
// Returns the greatest.
INLINE double measure_gaps(ErrorTotals *totals, ErrorWork *work, int vectors, DType dtype,
                           bool are_given) {
    Reals *actual = (Reals *)work->actual, *reference = (Reals *)work->reference;
    Reals *gaps = (Reals *)work->terms;
    Grid steps = steps_of(dtype);
    Bits least_normal = (Bits)splat_real(ldexp(1, steps.unit_exponent + steps.fraction_bits));
    double spacing = ldexp(1, -steps.fraction_bits);
    Bits greatest = NO_LANES, max_ulp = NO_LANES, mismatches = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        Reals a = actual[i], b = reference[i];
        Reals gap = are_given ? gaps[i] : absolute(a - b);
        gaps[i] = gap;
        if (__builtin_expect(any_set(~are_finite(gap)), 0)) {
            Bits finite = are_finite(a) & are_finite(b);
            // NOLINTNEXTLINE(misc-redundant-expression): NaN
            mismatches -= ~finite & (Bits)((a != b) & ((a == a) | (b == b)));
            actual[i] = keep_where(finite, a);
            reference[i] = b = keep_where(finite, b);
            gaps[i] = (Reals)((Bits)gap | ~finite);
            gap = keep_where(finite, gap);
        }
        Bits binade = lanes_max((Bits)b & (long long)overflow_bits(DTYPE_FLOAT64), least_normal, 4);
        Reals ulps = is_float(dtype) ? gap / ((Reals)binade * spacing) : gap;
        greatest = lanes_max(greatest, (Bits)gap, 8);
        max_ulp = lanes_max(max_ulp, (Bits)ulps, 8);
    }
    totals->counts[NONFINITE_MISMATCHES] += lanes_total(mismatches, 8);
    totals->max_ulp = fmax(totals->max_ulp, largest_lane(max_ulp));
    return largest_lane(greatest);
}

static void compare_tile(ErrorTotals *totals, const Side sides[2], DType dtype, const Tile *tile,
                         ErrorWork *work) {
    double *gaps = work->terms;
    int vectors = vectors_in(tile);
    double gap;
    if (sides[0].integers || sides[1].integers) {
        for (int i = 0; i < vectors * REAL_LANES; i++) {
            double a = work->actual[i], b = work->reference[i];
            gaps[i] = (is_rounded(sides[0], a) || is_rounded(sides[1], b)) && isfinite(a - b)
                          ? gap_between(term_at(sides[0], i), term_at(sides[1], i))
                          : fabs(a - b);
        }
        gap = measure_gaps(totals, work, vectors, dtype, true);
    } else {
        gap = measure_gaps(totals, work, vectors, dtype, false);
    }
    for (int i = 0; is_worse(totals, gap, tile->position) && i < tile->length; i++) {
        if (gaps[i] == gap && (!tile->selection || tile->selection[i])) {
            totals->has_gap = true;
            totals->max_abs = gap;
            totals->worst_index = tile->position + i;
            break;
        }
    }
}

static void measure(const Measurement *measurement, const Tile *tile, ErrorWork *work,
                    ErrorTotals *totals) {
    const Input *actual = measurement->actual;
    DType dtype = measurement->reference->dtype;
    Side sides[] = {{work->actual, .ahead = tile->data},
                    side_of(work->reference, tile->data, dtype, tile->length)};
    if (actual) {
        sides[0] = side_of(work->actual, tile->other, actual->dtype, tile->length);
        PER_ISA(widen)(work->actual, tile->other, actual->dtype, tile);
        PER_ISA(widen)(work->reference, tile->data, dtype, tile);
        compare_tile(totals, sides, given_dtype(actual), tile, work);
    } else {
        PER_ISA(cast_tile)(measurement->quantizer, dtype, tile, work, totals->counts);
    }
    PairSums sums = {
        {&totals->actual_squares, &totals->products, &totals->reference_squares}, 0, 3};
    for (int first = 0; first < tile->length; first += EXACT_BLOCK)
        add_block(sums, sides, first, (int)smaller(first + EXACT_BLOCK, tile->length),
                  (Reals *)work->terms);
}

const ErrorKernels PER_ISA(error_kernels) = {measure, PER_ISA(quantize)};
