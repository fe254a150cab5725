// The family of counts, extrema and sums, and its merge.
#include "kernels/summary/extrema.h"
#include "kernels/summary/tails.h"

static void merge_extrema(Strip *strip, const Strip *other, int first_lane) {
    DType dtype = strip->reduction->input.dtype;
    int size = dtype_size(dtype);
    for (int lane = 0; lane < strip->lanes; lane += VECTOR_BYTES / size) {
        Bits least = load_bits(element_cell(other, COLUMN_LEAST, first_lane + lane, size));
        Bits greatest = load_bits(element_cell(other, COLUMN_GREATEST, first_lane + lane, size));
        fold_extrema(strip, lane, sort_keys(least, dtype), sort_keys(greatest, dtype), false,
                     dtype);
    }
}

static void merge_sums(Strip *strip, const Strip *other, int first_lane, Column column) {
    Strip to = *strip, from = *other; // copies, which the stores cannot alias
    for (int lane = 0; !to.exact && lane < to.lanes; lane += REAL_LANES)
        fold_ball(&to, column, lane, load_ball(&from, column, first_lane + lane), false);
    for (int lane = 0; to.exact && lane < to.lanes; lane += REAL_LANES) {
        Place place = {strip, column, lane, (int)smaller(to.lanes - lane, REAL_LANES)};
        PER_ISA(merge_with_tail)(place, other, first_lane + lane);
    }
}

static void merge_counts(Strip *strip, const Strip *other, int first_lane, Column column) {
    for (int lane = 0; lane < strip->lanes; lane += REAL_LANES)
        fold_count(strip, column, lane, load_column(other, column, first_lane + lane), false);
}

static void merge(Strip *strip, const Strip *other, int first_lane, int64_t shift) {
    (void)shift;
    if (strip->needs & NEED_EXTREMA)
        merge_extrema(strip, other, first_lane);
    if (strip->needs & NEED_NONZERO)
        merge_counts(strip, other, first_lane, COLUMN_NONZERO);
    if (strip->needs & NEED_SUM)
        merge_sums(strip, other, first_lane, COLUMN_SUM);
    if (strip->needs & NEED_SQUARES)
        merge_sums(strip, other, first_lane, COLUMN_SQUARES);
    if (other->has_exclusions) {
        begin_exclusions(strip);
        for (int i = 0; i < EXCLUDED_KINDS; i++)
            merge_counts(strip, other, first_lane, COLUMN_MASKED + i);
    }
}

const Family PER_ISA(summary_family) = {PER_ISA(summarize_along), PER_ISA(summarize_across), merge,
                                        PER_ISA(finish_summary)};
