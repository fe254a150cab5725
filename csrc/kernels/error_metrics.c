// Adds a tile of pairs to their exact totals. Both sides are widened to doubles first.
#include "core/base/counters.h"
#include "kernels/quantize.h"
#include "kernels/sides.h"

// Whether products are doubles, and are multiples of 2^-122 of their peak. Two levels of extraction
// then leave remainders of 2^-80 of it, and a double holds any sum of EXACT_BLOCK of those.
INLINE bool is_narrow(Span span) {
    return span.precision <= 26 && span.peak * (1 << span.precision) <= span.least * 0x1p62;
}

// The first level of an extraction, for a product that is a double whether it is fused or not.
INLINE Reals extract_product(Extractor *extractor, Reals a, Reals b) {
    Reals before = extractor->chains[0];
    extractor->chains[0] = multiply_add(a, b, before);
    return multiply_add(a, b, before - extractor->chains[0]);
}

static void add_in_one_round(LongAccumulator *sums[3], const Side sides[2], int first, int end,
                             const double peaks[3]) {
    Extractor upper[3], lower[3];
    Reals rests[3] = {0};
    UNROLLED_FOR (int k = 0; k < 3; k++) {
        upper[k] = start_extraction(1, peaks[k]);
        lower[k] = start_extraction(1, 0x1p-40 * peaks[k]);
    }
    for (int i = first; i < end; i += REAL_LANES) {
        Reals x[2];
        UNROLLED_FOR (int k = 0; k < 2; k++) {
            x[k] = (Reals)load_bits(sides[k].values + i);
            __builtin_prefetch(sides[k].ahead + i * sides[k].size, 0, 2);
        }
        UNROLLED_FOR (int k = 0; k < 3; k++)
            rests[k] += extract(&lower[k], extract_product(&upper[k], x[k / 2], x[(k + 1) / 2]));
    }
    UNROLLED_FOR (int k = 0; k < 3; k++) {
        end_extraction(&(Total){sums[k]}, &upper[k]);
        end_extraction(&(Total){sums[k]}, &lower[k]);
        long_accumulator_add(sums[k], double_term(reals_total(rests[k])[0]));
    }
}

// Adds up to EXACT_BLOCK pairs. Sum k is of side k / 2 times side (k + 1) / 2.
static void add_block(ErrorTotals *totals, const Side sides[2], int first, int end, Reals *work) {
    LongAccumulator *sums[] = {&totals->actual_squares, &totals->products,
                               &totals->reference_squares};
    const Reals *values[] = {(const Reals *)(sides[0].values + first),
                             (const Reals *)(sides[1].values + first)};
    int vectors = (int)divide_up(end - first, REAL_LANES);
    Span a = span_of(values[0], vectors), b = span_of(values[1], vectors);
    double peaks[] = {a.peak * a.peak, a.peak * b.peak, b.peak * b.peak};
    if (!is_tame(sides[0], a) || !is_tame(sides[1], b)) {
        count_event(COUNTER_SCALAR_BLOCKS, 1);
        for (int k = 0; k < 3; k++)
            add_one_by_one(sums[k], sides[k / 2], sides[(k + 1) / 2], first, end);
    } else if (is_narrow(a) && is_narrow(b)) {
        add_in_one_round(sums, sides, first, end, peaks);
    } else {
        for (int k = 0; k < 3; k++)
            add_products(&(Total){sums[k]}, values[k / 2], values[(k + 1) / 2], vectors, peaks[k],
                         work);
    }
}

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
    for (int first = 0; first < tile->length; first += EXACT_BLOCK)
        add_block(totals, sides, first, (int)smaller(first + EXACT_BLOCK, tile->length),
                  (Reals *)work->terms);
}

const ErrorKernels PER_ISA(error_kernels) = {measure, PER_ISA(quantize)};
