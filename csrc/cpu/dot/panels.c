#include "cpu/dot/panels.h"

#include <stdlib.h>

#include "core/layout/gather.h"

enum { SHORT_LINE = 512 }; // pairs

static int64_t widest_stride(const Vecdot *vecdot, int axis) {
    return larger(llabs(vecdot->a->strides[axis]), llabs(vecdot->b->strides[axis]));
}

// Replaces the loops over the outputs by some that both inputs nest alike.
static void order_outputs(Plan *plan, const Vecdot *vecdot) {
    const Input *input = plan->input;
    Nest *kept = &plan->kept;
    int64_t keys[MAX_DIMS], outputs = 1;
    kept->depth = 0;
    for (int axis = input->ndim - 1; axis >= 0; axis--) {
        if (axis == vecdot->axis || input->shape[axis] == 1)
            continue;
        Loop loop = {input->shape[axis], {{[OPERAND_DATA] = input->strides[axis], outputs}}};
        for (int mask = 0; mask < input->mask_count; mask++)
            loop.stride.of[OPERAND_MASK + mask] = input->masks[mask].strides[axis];
        int level = kept->depth++;
        for (; level > 0 && widest_stride(vecdot, axis) < keys[level - 1]; level--) {
            kept->loops[level] = kept->loops[level - 1];
            keys[level] = keys[level - 1];
        }
        kept->loops[level] = loop;
        keys[level] = widest_stride(vecdot, axis);
        outputs *= loop.extent;
    }
    merge_loops(kept, dtype_size(input->dtype));
}

static ptrdiff_t data_stride(const Nest *nest) {
    return nest->loops[0].stride.of[OPERAND_DATA];
}

static bool has_short_lines(const PairLayout *layout) {
    const Plan *plans = layout->plans;
    int64_t line = smaller(plans[0].kept.loops[0].extent, plans[1].kept.loops[0].extent);
    return line * plans[0].reduced.size < SHORT_LINE;
}

static bool lies_across(const Plan *plan) {
    ptrdiff_t to_next_output = llabs(data_stride(&plan->kept));
    return plan->kept.size > 1 && to_next_output > 0 &&
           (plan->reduced.size == 1 || to_next_output < llabs(data_stride(&plan->reduced)));
}

void lay_out_pairs(PairLayout *layout, const Vecdot *vecdot, int step) {
    Plan *plans = layout->plans;
    for (int side = 0; side < 2; side++) {
        plan_in_order(&plans[side], side ? vecdot->b : vecdot->a, 1ULL << vecdot->axis, true);
        order_outputs(&plans[side], vecdot);
    }
    layout->across = (lies_across(&plans[0]) || lies_across(&plans[1])) && !has_short_lines(layout);
    layout->is_masked = vecdot->a->mask_count > 0 || vecdot->b->mask_count > 0;
    layout->step = step;
}

int64_t outputs_together(const PairLayout *layout, int64_t output) {
    int64_t count = layout->plans[0].kept.size - output;
    for (int side = 0; side < 2 && !has_short_lines(layout); side++) {
        int64_t line = layout->plans[side].kept.loops[0].extent;
        count = smaller(count, line - output % line);
    }
    return count;
}

// The loops over a patch in the order of its panel, where they start, and their first step.
typedef struct {
    Nest nest;
    Offsets base;
    int64_t first;
} Walk;

static void plan_walk(Walk *walk, const Plan *plan, Patch patch) {
    Nest *nest = &walk->nest;
    Loop positions = {patch.positions, plan->reduced.loops[0].stride};
    if (patch.across) {
        nest->loops[0] = (Loop){patch.outputs, plan->kept.loops[0].stride};
        nest->loops[1] = positions;
    } else {
        nest->loops[0] = positions;
        memcpy(nest->loops + 1, plan->kept.loops, plan->kept.depth * sizeof(Loop));
    }
    nest->depth = patch.across ? 2 : plan->kept.depth + 1;
    nest->size = patch.positions * (patch.across ? patch.outputs : plan->kept.size);
    for (int level = 0; level < nest->depth; level++)
        nest->loops[level].stride.of[OPERAND_OUTPUT] = 0;
    merge_loops(nest, dtype_size(plan->input->dtype));
    walk->base = patch.across ? locate_output(plan, patch.output) : plan->origin;
    offsets_advance(&walk->base, &positions.stride, patch.position);
    walk->first = patch.across ? 0 : patch.output * patch.positions;
}

// A patch's steps along one of its two directions, and how many more follow them in line.
typedef struct {
    const Nest *nest;
    int64_t count, following;
} Segment;

// A patch in one input.
typedef struct {
    ptrdiff_t start;
    Segment row, rows;
    bool in_line, is_in_place, repeats;
} Placement;

// Whether a step that begins in a row always stays among the input's elements.
static bool can_read_past(Segment row, Segment rows, int step) {
    int64_t extent = row.nest->loops[0].extent;
    bool are_adjacent = data_stride(rows.nest) == extent * data_stride(row.nest);
    return row.count % step == 0 || step <= row.following ||
           (are_adjacent && step <= rows.following * extent);
}

static Placement place_patch(const PairLayout *layout, const Plan *plan, Patch patch) {
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, patch.output);
    Segment outputs = {&plan->kept, patch.outputs, cursor_run(&cursor) - patch.outputs};
    Segment positions = {&plan->reduced, patch.positions,
                         plan->reduced.size - patch.position - patch.positions};
    Placement at = {cursor.at.of[OPERAND_DATA] + patch.position * data_stride(&plan->reduced),
                    patch.across ? outputs : positions, patch.across ? positions : outputs,
                    outputs.following >= 0};
    at.is_in_place =
        at.in_line && is_dense(plan, at.row.nest) && can_read_past(at.row, at.rows, layout->step);
    at.repeats = patch.across && data_stride(at.row.nest) == 0 && !layout->is_masked;
    return at;
}

bool needs_gathering(const PairLayout *layout, Patch patch) {
    Placement a = place_patch(layout, &layout->plans[0], patch);
    Placement b = place_patch(layout, &layout->plans[1], patch);
    return !(a.is_in_place || a.repeats) || !(b.is_in_place || b.repeats);
}

// What is broadcast is gathered once.
static Rows find_rows(const PairLayout *layout, const Plan *plan, Patch patch, char *buffer) {
    Placement at = place_patch(layout, plan, patch);
    DType dtype = plan->input->dtype;
    if (at.is_in_place)
        return (Rows){plan->input->data + at.start, dtype, data_stride(at.rows.nest)};
    bool is_one_row = at.in_line && data_stride(at.rows.nest) == 0;
    if (at.repeats)
        at.row.count = patch.outputs = layout->step;
    Walk walk;
    plan_walk(&walk, plan, patch);
    gather_elements(plan, &walk.nest, &walk.base, walk.first,
                    at.row.count * (is_one_row ? 1 : at.rows.count), buffer);
    return (Rows){buffer, dtype, is_one_row ? 0 : at.row.count * dtype_size(dtype), at.repeats};
}

// NULL if the input's masks select all of the patch.
static uint8_t *find_selection(const Plan *plan, Patch patch, uint8_t *buffer) {
    if (plan->input->mask_count == 0)
        return NULL;
    Walk walk;
    plan_walk(&walk, plan, patch);
    int64_t count = (int64_t)patch.outputs * patch.positions;
    return gather_selection(plan, &walk.nest, &walk.base, walk.first, count, buffer) ? NULL
                                                                                     : buffer;
}

PairPanel find_panel(const PairLayout *layout, Patch patch, PanelBuffers *buffers) {
    const Plan *plans = layout->plans;
    const uint8_t *selection = find_selection(&plans[0], patch, buffers->selections[0]);
    uint8_t *more = find_selection(&plans[1], patch, buffers->selections[1]);
    for (int i = 0; selection && more && i < patch.outputs * patch.positions; i++)
        more[i] &= selection[i];
    return (PairPanel){find_rows(layout, &plans[0], patch, buffers->elements[0]),
                       find_rows(layout, &plans[1], patch, buffers->elements[1]),
                       more ? more : selection,
                       .rows = patch.across ? patch.positions : patch.outputs,
                       .length = patch.across ? patch.outputs : patch.positions,
                       .across = patch.across};
}
