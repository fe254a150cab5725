#include "core/layout/plan.h"

// A broadcast loop goes outermost, so that the inner loop still walks memory.
static uint64_t nesting_order(const Loop *loop) {
    return (uint64_t)loop->stride.of[OPERAND_DATA] - 1;
}

// Adds a loop outside the others or, when the order is free, forwards and by its stride.
static void insert_loop(Nest *nest, Offsets *origin, Loop loop, bool any_order) {
    int level = nest->depth++;
    nest->size *= loop.extent;
    if (any_order && loop.stride.of[OPERAND_DATA] < 0) {
        offsets_advance(origin, &loop.stride, loop.extent - 1);
        offsets_advance(&loop.stride, &loop.stride, -2);
    }
    for (; any_order && level > 0 && nesting_order(&loop) < nesting_order(&nest->loops[level - 1]);
         level--)
        nest->loops[level] = nest->loops[level - 1];
    nest->loops[level] = loop;
}

static bool continues(const Loop *inner, const Loop *outer) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (inner->stride.of[operand] * inner->extent != outer->stride.of[operand])
            return false;
    return true;
}

void merge_loops(Nest *nest, int element_size) {
    if (nest->depth == 0 || nest->size == 0)
        nest->loops[0] = (Loop){nest->size, {{[OPERAND_DATA] = element_size, 1}}};
    int last = 0;
    for (int level = 1; level < nest->depth && nest->size > 0; level++) {
        if (continues(&nest->loops[last], &nest->loops[level]))
            nest->loops[last].extent *= nest->loops[level].extent;
        else
            nest->loops[++last] = nest->loops[level];
    }
    nest->depth = last + 1;
}

INLINE void plan_loops(Plan *plan, const Input *input, uint64_t reduced_axes, bool positional,
                       bool in_order) {
    plan->input = input;
    plan->origin = (Offsets){0};
    plan->kept.depth = plan->reduced.depth = 0;
    plan->kept.size = plan->reduced.size = 1;
    for (int axis = input->ndim - 1; axis >= 0; axis--) {
        if (input->shape[axis] == 1)
            continue;
        Loop loop = {input->shape[axis], {{[OPERAND_DATA] = input->strides[axis]}}};
        for (int mask = 0; mask < input->mask_count; mask++)
            loop.stride.of[OPERAND_MASK + mask] = input->masks[mask].strides[axis];
        if (reduced_axes >> axis & 1) {
            insert_loop(&plan->reduced, &plan->origin, loop, !positional);
        } else {
            loop.stride.of[OPERAND_OUTPUT] = plan->kept.size;
            insert_loop(&plan->kept, &plan->origin, loop, !in_order);
        }
    }
    merge_loops(&plan->kept, dtype_size(input->dtype));
    merge_loops(&plan->reduced, dtype_size(input->dtype));
}

void plan_reduction(Plan *plan, const Reduction *reduction) {
    const Requantizer *requantizer = reduction->requantizer;
    plan_loops(plan, &reduction->input, reduction->reduced_axes,
               statistic_needs(reduction->outputs[0].statistic) & NEED_POSITION,
               keeps_states(reduction) ||
                   (requantizer && requantizer->arithmetic == ARITHMETIC_TFLITE_OPTIMIZED));
}

void plan_in_order(Plan *plan, const Input *input, uint64_t reduced_axes, bool elements_too) {
    plan_loops(plan, input, reduced_axes, elements_too, true);
}
