// Counts, extrema and sums along a run. The lanes share the run, and are combined at its end.
#include "kernels/summary/speculation.h"

// The result of a pass, with a step's vectors of extrema and counts combined into one.
typedef struct {
    Extent extent;
    Extrema counts;
    Chains chains[MAX_STEP_CHAINS];
} RunResult;

INLINE Extrema join_counts(Extrema a, Extrema b, int size) {
    return (Extrema){.nonzero = lanes_add(a.nonzero, b.nonzero, size),
                     lanes_add(a.masked, b.masked, size),
                     lanes_add(a.nonfinite, b.nonfinite, size),
                     lanes_add(a.nan, b.nan, size),
                     lanes_add(a.neginf, b.neginf, size)};
}

INLINE void pass_over_run(Tracking tracking, unsigned sums, RunResult *result, const Run *run,
                          Reals bound, DType dtype) {
    int size = dtype_size(dtype);
    int step = step_bytes(dtype);
    int bytes = run->length * size;
    const char *data = run->data;
    const char *ahead = sums & SUM_SQUARES ? ahead_of_heavy_loop(run) : run->ahead;
    const uint8_t *selection = run->selection;
    const Reals bounds[MAX_STEP_CHAINS] = {bound, bound, bound, bound, bound, bound, bound, bound};
    Pass pass;
    start_pass(&pass, bounds, run->length, sums, dtype);
    ptrdiff_t at = 0, whole = bytes / step * step;
    while (at < whole) {
        prefetch_for_run(data, ahead, at);
        for (ptrdiff_t end = smaller(at + TURN_BYTES, whole); at < end; at += step) {
            take_step(&pass, data + at, selection ? selection + at / size : NULL, step, tracking,
                      sums, dtype);
            // Or GCC would spill one of these sums, and not a constant, which costs a quarter more.
            UNROLLED_FOR (int i = 0; i < 2; i++)
                if (size == 4 && splits_values(sums, dtype) && splits_squares(sums, dtype))
                    pass.chains[i].values.low = (Reals)opaque((Bits)pass.chains[i].values.low);
        }
    }
    char padded[MAX_STEP_BYTES];
    if (at < bytes)
        take_step(&pass, pad_tail(padded, step, data + at, bytes - (int)at),
                  selection ? selection + at / size : NULL, bytes - (int)at, tracking, sums, dtype);

    UNROLLED_FOR (int i = 0; i < step_vectors(dtype); i++) {
        const Extrema *lanes = &pass.extrema[i];
        Extent extent = extent_of(lanes, tracking, dtype);
        result->extent = i > 0 ? join_extents(result->extent, extent, size) : extent;
        result->counts = join_counts(i > 0 ? result->counts : (Extrema){0}, *lanes, size);
    }
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++)
        result->chains[i] = ended_chains(&pass, i, bound, run->length, sums, dtype);
}

INLINE Chain add_chains(Chain a, Chain b) {
    return (Chain){a.high + b.high, a.low + b.low};
}

INLINE Chain total_chain(Chain chain) {
    return (Chain){reals_total(chain.high), reals_total(chain.low)};
}

INLINE Chain split_at(Reals sum, Reals pivot) {
    Reals high = (sum + pivot) - pivot;
    return (Chain){high, sum - high};
}

INLINE void fold_run_sums(Strip *strip, const Run *run, const RunResult *result, Reals bound,
                          Span span, unsigned sums, DType dtype) {
    // Plain sums are exact only within their lanes, so they are split before the lanes are added.
    bool split_now = !(sums & SUM_SPLIT);
    Chains pivots = start_chains(bound, run->length, sums | SUM_SPLIT, dtype), total = {0};
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++) {
        Chains chains = result->chains[i];
        if (split_now && splits_values(sums | SUM_SPLIT, dtype))
            chains.values = split_at(chains.values.high, pivots.values.high);
        if (split_now && speculative_power(dtype) == 2)
            chains.squares = split_at(chains.squares.high, pivots.squares.high);
        total.values = add_chains(total.values, chains.values);
        if (sums & SUM_SQUARES)
            total.squares = add_chains(total.squares, chains.squares);
    }
    total.values = total_chain(total.values);
    if (sums & SUM_SQUARES)
        total.squares = total_chain(total.squares);
    // A term passes its chain's additions, the tail's, 8 between chains and 3 between lanes.
    int depth = run->length / step_lanes(dtype) + 13;
    Enclosure enclosure =
        enclose(total, bound, span, (SumSize){run->length, depth}, sums | SUM_SPLIT, dtype);
    PER_ISA(fold_run)(strip, run, &enclosure);
}

// Whether the predicted bound will do. Any up to 2^302 is sound, but a high one widens the radius.
INLINE bool bound_suits(double bound, Span span) {
    double peak = span.peak[0];
    return span.unsafe[0] || peak == 0 || (peak <= bound && bound <= 64 * peak);
}

INLINE void summarize(DType dtype, Strip *strip, const Run *run) {
    Speculation *speculation = &strip->speculation;
    unsigned needs = strip->needs;
    if (is_float(dtype) && dtype_size(dtype) == 2 && (needs & NEED_SQUARES))
        __builtin_unreachable(); // kernels/summary/float16.c takes these

    int steps = (int)divide_up(run->length, step_lanes(dtype));
    for (;; speculation->misses++) {
        Tracking tracking = speculate_tracking(strip, run->selection, dtype);
        unsigned sums = speculate_sums(strip, dtype);
        Reals bound = splat_real(speculation->bound);
        RunResult result;
        WITH_MODES(pass_over_run, tracking, sums, dtype, &result, run, bound);
        Extent extent = extent_of_all_lanes(result.extent, dtype_size(dtype));
        if (!tracking_holds(strip, extent, tracking, dtype))
            continue;
        if (sums) {
            Span span = span_of(extent, 0, dtype);
            // Data that was too wide for a window would soon need a split sum again.
            speculation->split =
                speculation->window_backoff > 0 || needs_split(extent, steps, needs, dtype);
            bool suits = has_pivot(sums, dtype) ? bound_suits(speculation->bound, span) : true;
            if (span.peak[0] > 0 && !span.unsafe[0]) // other outputs will start from it
                speculation->bound = bound_for(span.peak)[0];
            if (!suits || (speculation->split && !(sums & SUM_SPLIT)))
                continue;
            fold_run_sums(strip, run, &result,
                          has_pivot(sums, dtype) ? bound : bound_for(span.peak), span, sums, dtype);
        }
        if (needs & NEED_EXTREMA)
            fold_extrema(strip, run->lane, extent.least, extent.greatest, run->fresh, dtype);
        fold_run_counts(strip, run, &result.counts, tracking, dtype);
        return;
    }
}

SPECIALIZE(static, summarize_any_run, summarize, Run)

// Floats of up to 32 bits have faster ways to their squares. Returns false if none suited the run.
static bool try_fast_paths(Strip *strip, const Run *run) {
    Speculation *speculation = &strip->speculation;
    DType dtype = strip->reduction->input.dtype;
    if (!is_float(dtype) || dtype == DTYPE_FLOAT64 || !(strip->needs & NEED_SQUARES))
        return false;
    if (dtype_size(dtype) == 2) {
        PER_ISA(summarize_float16)(strip, run);
        return true;
    }
    if (run->selection || run->length == 0)
        return false;
    if (dtype_size(dtype) == 1)
        return PER_ISA(summarize_float8)(strip, run);
    bool is_ordinary = !speculation->zeros && !speculation->split && !speculation->nonfinite;
    if (is_ordinary && !strip->exact) // the general pass is quicker
        return false;
    return PER_ISA(summarize_in_window)(strip, run);
}

void PER_ISA(summarize_along)(Strip *strip, const Run *run) {
    if (try_fast_paths(strip, run))
        return;
    // A shorter run's sums are exact over more binades, and so are seldom summed again.
    int size = dtype_size(strip->reduction->input.dtype), at = 0;
    int most = strip->exact && size == 4 ? EXACT_BLOCK : run->length;
    do {
        summarize_any_run(
            strip, &(Run){run->data + at * size, run->selection ? run->selection + at : NULL,
                          (int)smaller(run->length - at, most), run->lane, run->fresh && at == 0,
                          .ahead = run->ahead ? run->ahead + at * size : NULL});
    } while ((at += most) < run->length);
}
