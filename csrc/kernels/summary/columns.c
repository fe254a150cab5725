// Plain sums down a panel of float32, with nothing tracked: the processor's inexact flag tells
// whether any addition rounded. A few rows are read at a time, from end to end.
#include "core/base/float_mode.h"
#include "kernels/summary/rough_sums.h"

enum { GROUP_ROWS = 4 };

// Adds `count` rows to the totals, or starts them if those are the first rows.
INLINE void add_rows(char *totals, const Panel *panel, int first, int count, bool fresh,
                     bool prefetches) {
    const char *rows[GROUP_ROWS], *ahead[GROUP_ROWS];
    UNROLLED_FOR (int i = 0; i < count; i++) {
        int next = first + count + i, past = next - panel->row_count;
        rows[i] = panel->rows[first + i];
        ahead[i] = past < 0 ? panel->rows[next] : panel->ahead[past];
    }
    for (ptrdiff_t step = 0, lanes = panel->lanes; step < lanes; step += ROUGH_LANES) {
        UNROLLED_FOR (int i = 0; i < count; i++)
            if (prefetches)
                prefetch_bytes(ahead[i] + 4 * step, 4 * ROUGH_LANES);
        UNROLLED_FOR (int chain = 0; chain < ROUGH_CHAINS; chain++) {
            ptrdiff_t lane = step + chain * REAL_LANES;
            Reals sum = fresh ? (Reals){0} : (Reals)load_bits(totals + 8 * lane);
            UNROLLED_FOR (int i = 0; i < count; i++)
                sum = add_on_fma_unit(load_reals(rows[i] + 4 * lane, DTYPE_FLOAT32), sum);
            store_bits(totals + 8 * lane, (Bits)sum);
        }
    }
}

// Returns whether all the totals are exact and finite.
static bool add_panel(char *totals, const Panel *panel, bool prefetches) {
    clear_inexact_flag();
    int row = (panel->row_count - 1) % GROUP_ROWS + 1;
    UNROLLED_FOR (int count = 1; count <= GROUP_ROWS; count++)
        if (count == row)
            add_rows(totals, panel, 0, count, true, prefetches);
    for (; row < panel->row_count; row += GROUP_ROWS)
        add_rows(totals, panel, row, GROUP_ROWS, false, prefetches);
    Bits nans = NO_LANES;
    for (ptrdiff_t lane = 0; lane < panel->lanes; lane += REAL_LANES)
        nans |= (Bits)((Reals)load_bits(totals + 8 * lane) * 0);
    return !may_have_rounded() && !any_set(nans & INT64_MAX);
}

bool PER_ISA(sum_columns)(Strip *shared_strip, const Panel *panel, bool prefetches) {
    if (shared_strip->reduction->input.dtype != DTYPE_FLOAT32 || shared_strip->needs != NEED_SUM ||
        panel->selection || panel->row_count == 0 || shared_strip->speculation.rough_backoff > 0)
        return false;
    Strip strip = *shared_strip; // a copy, which the stores cannot alias
    int first = panel->first_lane;
    Column totals = panel->fresh ? COLUMN_SUM : COLUMN_SQUARES; // which is not in use
    if (!add_panel(cell(&strip, totals, first), panel, prefetches)) {
        back_off_rough_sums(shared_strip);
        return false;
    }
    size_t bytes = panel->fresh ? panel->lanes * sizeof(double) : 0;
    memset(cell(&strip, COLUMN_SUM_LOW, first), 0, bytes);
    memset(cell(&strip, COLUMN_SUM_RADIUS, first), 0, bytes);
    memset(cell(&strip, COLUMN_BOUND, first), 0, panel->last ? 0 : bytes);
    for (int lane = first, end = panel->fresh ? 0 : first + panel->lanes; lane < end;
         lane += REAL_LANES)
        fold_ball(&strip, COLUMN_SUM, lane, (Ball){(Reals)load_column(&strip, totals, lane)},
                  false);
    return true;
}
