#include "gpu/box.h"

#include <stdlib.h>

#include "gpu/resident.h"

// Finding a run costs divisions, so a shorter innermost loop gives way to the longest.
enum { SHORTEST_GOOD_RUN = 4 * STEP_ELEMENTS };

// How many bytes a box's elements may lie after its first, and before it.
typedef struct {
    ptrdiff_t of[OPERAND_COUNT][2];
} Reach;

// Shortens the loops to a box that begins at the cursor.
static void shorten(Nest *nest, const Cursor *cursor, int64_t most_steps, Reach reach) {
    nest->size = 1;
    for (int level = 0; level < nest->depth; level++) {
        Loop *loop = &nest->loops[level];
        int64_t steps = smaller(loop->extent - cursor->index[level], most_steps / nest->size);
        const ptrdiff_t *strides = loop->stride.of;
        for (int i = 0; i < OPERAND_COUNT; i++)
            if (strides[i] != 0)
                steps = smaller(steps - 1, reach.of[i][strides[i] < 0] / llabs(strides[i])) + 1;
        for (int i = 0; i < OPERAND_COUNT; i++)
            reach.of[i][strides[i] < 0] -= llabs(strides[i]) * (steps - 1);
        nest->size *= steps;
        if (steps < loop->extent)
            most_steps = nest->size;
        loop->extent = steps;
    }
}

static Reach boundless(void) {
    Reach reach;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        reach.of[operand][0] = reach.of[operand][1] = PTRDIFF_MAX;
    return reach;
}

static void keep_in_block(Reach *reach, const Cursor *cursor, int operand,
                          const Resident *resident) {
    if (resident) {
        reach->of[operand][0] = bytes_left_in_block(resident, cursor->at.of[operand]) - 1;
        reach->of[operand][1] = byte_in_block(resident, cursor->at.of[operand]);
    }
}

// As in a plan, a broadcast loop goes outermost.
static uint64_t nesting_order(const Loop *loop) {
    return (uint64_t)llabs(loop->stride.of[OPERAND_DATA]) - 1;
}

static void insert_loops(Box *strip, const Nest *nest, bool kept) {
    Loop *loops = strip->nest.loops;
    int64_t place_stride = 1;
    for (const Loop *loop = nest->loops; loop < nest->loops + nest->depth; loop++) {
        if (loop->extent == 1)
            continue;
        int level = strip->nest.depth++;
        for (; level > 0 && nesting_order(loop) < nesting_order(&loops[level - 1]); level--)
            loops[level] = loops[level - 1];
        loops[level] = *loop;
        loops[level].stride.of[OPERAND_OUTPUT] = place_stride;
        place_stride *= loop->extent;
        uint64_t inner = strip->kept & ((1ULL << level) - 1);
        strip->kept = (strip->kept - inner) << 1 | (uint64_t)kept << level | inner;
    }
    strip->nest.size *= nest->size;
}

void cut_strip(Box *strip, const Plan *plan, int64_t first, int64_t most_outputs) {
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, first);
    Nest kept = plan->kept;
    shorten(&kept, &cursor, most_outputs, boundless());
    *strip =
        (Box){.nest = {.size = 1, .loops[0].extent = 1}, .base = cursor.at, .outputs = kept.size};
    insert_loops(strip, &kept, true);
    insert_loops(strip, &plan->reduced, false);
    strip->nest.depth = (int)larger(strip->nest.depth, 1);
}

void cut_box(Box *box, const Box *strip, const Input *input, int64_t first, int64_t most_elements) {
    Cursor cursor;
    cursor_start(&cursor, &strip->nest, &strip->base, first);
    Reach reach = boundless();
    keep_in_block(&reach, &cursor, OPERAND_DATA, input->resident);
    for (int mask = 0; mask < input->mask_count; mask++)
        keep_in_block(&reach, &cursor, OPERAND_MASK + mask, input->masks[mask].resident);
    *box = (Box){strip->nest, strip->kept, cursor.at, .outputs = 1};
    shorten(&box->nest, &cursor, most_elements, reach);
    for (int level = 0; level < box->nest.depth; level++) {
        const Loop *loop = &box->nest.loops[level];
        *(is_kept(box, level) ? &box->first_output : &box->first_position) +=
            cursor.index[level] * loop->stride.of[OPERAND_OUTPUT];
        box->outputs *= is_kept(box, level) ? loop->extent : 1;
    }
}

int run_level(const Box *box) {
    int best = -1;
    int64_t longest = 1;
    for (int level = 0; level < box->nest.depth && longest < SHORTEST_GOOD_RUN; level++) {
        if (!is_kept(box, level) && box->nest.loops[level].extent > longest) {
            best = level;
            longest = box->nest.loops[level].extent;
        }
    }
    return best;
}
