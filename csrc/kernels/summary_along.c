// Counts, extrema and sums along a run. The lanes share the run, and are combined at its end.
#include "kernels/summation.h"

INLINE Scan scan_run(unsigned parts, const Run *run, Prefetcher *prefetcher, DType dtype) {
    enum { STEP = 2 * MAX_VECTOR_BYTES };
    int bytes = run->length * dtype_size(dtype);
    Scan scan = empty_scan(dtype);
    int at = 0;
    for (; at + STEP <= bytes; at += STEP) {
        keep_pace(prefetcher, STEP);
#pragma GCC unroll 4
        for (int offset = 0; offset < STEP; offset += VECTOR_BYTES)
            scan_step(&scan, load_elements(run->data + at + offset, dtype), ALL_LANES, parts,
                      dtype);
    }
    for (; at < bytes; at += VECTOR_BYTES) {
        int left = (int)smaller(bytes - at, VECTOR_BYTES);
        scan_step(&scan, canonical(load_first(run->data + at, left), dtype), first_bytes(left),
                  parts, dtype);
    }
    return end_scan(scan, parts, dtype);
}

// Leaves the elements that count in run->spare.
INLINE Scan sift_run(Strip *strip, const Run *run, Prefetcher *prefetcher, DType dtype) {
    int size = dtype_size(dtype);
    int bytes = run->length * size;
    const char *data = run->data;
    const uint8_t *selection = run->selection;
    char *clean = run->spare;
    Scan scan = empty_scan(dtype);
    Sift sift = {0};
    int at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        keep_pace(prefetcher, VECTOR_BYTES);
        store_bits(clean + at, sift_step(&scan, &sift, load_elements(data + at, dtype), ALL_LANES,
                                         selected_lanes(selection, at / size, size), dtype));
    }
    if (at < bytes)
        store_bits(clean + at,
                   sift_step(&scan, &sift, canonical(load_first(data + at, bytes - at), dtype),
                             first_bytes(bytes - at), selected_lanes(selection, at / size, size),
                             dtype));
    begin_sifting(strip);
    for (int i = 0; i < SIFT_COUNTS; i++) {
        Column column = COLUMN_HIDDEN + i;
        int64_t count = lanes_total(sift.counts[i], size);
        set_integer_at(strip, column, run->lane, integer_at(strip, column, run->lane) + count);
    }
    return end_scan(scan, SCAN_ALL, dtype);
}

INLINE void fold_scan(Strip *strip, const Run *run, Scan scan, DType dtype) {
    int size = dtype_size(dtype);
    if (strip->needs & NEED_EXTREMA) {
        FOR_EACH_DISTANCE (distance, size) {
            scan.least = lanes_min(scan.least, exchange(scan.least, distance), size);
            scan.greatest = lanes_max(scan.greatest, exchange(scan.greatest, distance), size);
        }
        fold_extrema(strip, run->lane, scan.least, scan.greatest, run->fresh, dtype);
    }
    if (strip->needs & NEED_NONZERO)
        fold_count(strip, COLUMN_NONZERO, run->lane, splat(lanes_total(scan.nonzero, size), 8),
                   run->fresh);
}

INLINE Span span_of_run(const Run *run, Scan scan, DType dtype) {
    int size = dtype_size(dtype);
    FOR_EACH_DISTANCE (distance, size) {
        Bits partner = exchange(scan.top, distance);
        scan.top = is_float(dtype) ? lanes_max(scan.top, partner, size) : scan.top | partner;
        scan.bottom = lanes_min(scan.bottom, exchange(scan.bottom, distance), size);
    }
    SpanBits bits;
    store_span(&bits, 0, &scan, dtype);
    // A term passes its chain's additions, the tail's, 3 between chains and 3 between lanes.
    return load_span(&bits, 0, run->length, run->length / (CHAINS * REAL_LANES) + 8, dtype);
}

INLINE void add_step(Chains *chains, const char *source, unsigned mode, DType dtype) {
#pragma GCC unroll 4
    for (int i = 0; i < CHAINS; i++)
        add_to_chains(&chains[i], source + i * REAL_LANES * dtype_size(dtype), mode, dtype);
}

INLINE Chain add_chains(Chain a, Chain b) {
    return (Chain){a.high + b.high, a.low + b.low};
}

INLINE Chain total_chain(Chain chain) {
    return (Chain){reals_total(chain.high), reals_total(chain.low)};
}

INLINE void sum_run(unsigned mode, Strip *strip, const Run *run, const char *data, Span span,
                    Prefetcher *prefetcher, DType dtype) {
    int step = CHAINS * REAL_LANES * dtype_size(dtype);
    int bytes = run->length * dtype_size(dtype);
    Chains start = start_chains(span, mode, dtype);
    Chains chains[CHAINS] = {start, start, start, start};
    int at = 0;
    for (; at + step <= bytes; at += step) {
        keep_pace(prefetcher, step);
        add_step(chains, data + at, mode, dtype);
    }
    char padded[CHAINS * VECTOR_BYTES];
    if (at < bytes)
        add_step(chains, pad_tail(padded, step, data + at, bytes - at), mode, dtype);

    Chains total = end_chains(chains[0], span, mode, dtype);
#pragma GCC unroll 4
    for (int i = 1; i < CHAINS; i++) {
        Chains next = end_chains(chains[i], span, mode, dtype);
        total = (Chains){add_chains(total.values, next.values),
                         add_chains(total.squares, next.squares)};
    }
    total = (Chains){total_chain(total.values), total_chain(total.squares)};
    fold_chains(strip, run->lane, total, span, run->fresh, mode, dtype);
}

INLINE void summarize(DType dtype, Strip *strip, const Run *run) {
    unsigned needs = strip->needs;
    unsigned parts = scan_parts(needs, dtype);
    bool sums = needs & (NEED_SUM | NEED_SQUARES);
    Prefetcher prefetcher = {run->ahead, sums && parts ? 32 : 64};
    const char *data = run->data;
    Scan scan = empty_scan(dtype);
    if (parts && !run->selection)
        scan = WITH_SCAN_PARTS(parts, scan_run, run, &prefetcher, dtype);
    if (run->selection || saw_nonfinite(&scan, dtype)) {
        scan = sift_run(strip, run, &prefetcher, dtype);
        data = run->spare;
    }
    fold_scan(strip, run, scan, dtype);
    if (!sums)
        return;
    Span span = span_of_run(run, scan, dtype);
    bool split = any_set(needs_split(span, dtype)) && (needs & NEED_SUM);
    WITH_SUM_MODE(needs, split, sum_run, strip, run, data, span, &prefetcher, dtype);
}

SPECIALIZE(PER_ISA(summarize_along), summarize, Run)
