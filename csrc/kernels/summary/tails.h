// Sums that never round, for accumulators' states. What a ball would add to its radius goes to its
// *tail* instead: further doubles, each of which takes what the one before it rounds away. Only a
// sum that outgrows MAX_TAIL_LENGTH of them gets a radius.
#pragma once

#include "kernels/ball.h"

// The sums of a block.
typedef struct {
    Ball values, squares;
} Enclosure;

// The first lanes of a vector, from a strip's `lane` on, of one of its sums.
typedef struct {
    Strip *strip;
    Column column;
    int lane, lanes;
} Place;

// Adds to a sum, or starts it, and keeps its tail if the strip is exact.
void PER_ISA(fold_with_tail)(Place place, const Ball *x, bool fresh);

// Adds another strip's sum, with its tail.
void PER_ISA(merge_with_tail)(Place place, const Strip *other, int other_lane);

// Adds a run's sums. If the strip is exact and they have a radius, sums the run again instead.
void PER_ISA(fold_run)(Strip *strip, const Run *run, const Enclosure *sums);

// The same for some vectors of a panel's lanes, from `offset` on, in an exact strip.
void PER_ISA(fold_columns_exactly)(Strip *strip, const Panel *panel, int offset,
                                   const Enclosure *sums, int vectors);

// The same as add_exactly(), into a strip: into one lane, or else each of a vector's into its own.
void PER_ISA(extract_into_strip)(Strip *strip, int lane, int lanes, char *block,
                                 const uint8_t *selection, int length);

// Adds sums to a strip that is not exact.
INLINE void fold_enclosure(Strip *strip, int lane, Enclosure sums, bool fresh, bool has_squares) {
    if (strip->needs & NEED_SUM)
        fold_ball(strip, COLUMN_SUM, lane, sums.values, fresh);
    if (has_squares)
        fold_ball(strip, COLUMN_SQUARES, lane, sums.squares, fresh);
}
