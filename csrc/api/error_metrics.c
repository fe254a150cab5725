// The errors of one array against another, whole or in pieces.
#include "api/api.h"

bool run_measurement(const Measurement *measurement, Fault *fault) {
    const Input *reference = measurement->reference, *actual = measurement->actual;
    if (extent_of(reference, ALL_AXES) > 0)
        return backend_of(reference->device)
                   ->measure(index_of(reference->device), measurement, fault) &&
               check_pager(reference, fault) && (!actual || check_pager(actual, fault));
    static const ErrorTotals NONE;
    for (int64_t i = 0, outputs = extent_of(reference, ~measurement->reduced_axes); i < outputs;
         i++) {
        if (is_interrupted_at(i))
            return stop(fault, STATUS_INTERRUPTED);
        deliver_errors(measurement, i, &NONE);
    }
    return true;
}

static bool compare(const Measurement *measurement, Fault *fault) {
    const Input *reference = measurement->reference, *actual = measurement->actual;
    ENTER_SCOPE(!actual->pager && !reference->pager);
    if (!ts_check_input(actual, fault) || !ts_check_input(reference, fault) ||
        !check_same_shape(actual, reference, fault))
        return false;
    if (actual->device != reference->device)
        return BAD_VALUE("actual and reference must be read on one device");
    if (actual->mask_count > 0 && (actual->resident || actual->masks[0].resident))
        return BAD_VALUE(
            "only actual elements on the host can have a mask; add it to the reference");
    return run_measurement(measurement, fault);
}

bool ts_compare(const Input *actual, const Input *reference, uint64_t reduced_axes,
                Differences *findings, Differences *whole, Fault *fault) {
    ErrorTotals pool = {0};
    if (!compare(&(Measurement){reference, actual, NULL, reduced_axes, findings,
                                .pool = whole ? &pool : NULL},
                 fault))
        return false;
    pool.worst_index = -1;
    if (whole)
        ts_finish_comparisons(&pool, 1, whole);
    return true;
}

size_t ts_comparison_state_bytes(void) {
    return sizeof(ErrorTotals);
}

// From a position among a piece's elements to one among the whole array's.
static int64_t position_in_whole(int64_t position, const Input *input, uint64_t reduced_axes,
                                 const Piece *piece) {
    uint64_t whole = 0, stride = 1;
    for (int axis = input->ndim - 1; axis >= 0; axis--) {
        if (reduced_axes >> axis & 1) {
            whole += ((uint64_t)piece->start[axis] + position % input->shape[axis]) * stride;
            position /= input->shape[axis];
            stride *= piece->whole_shape[axis];
        }
    }
    return (int64_t)whole;
}

bool ts_compare_piece(const Input *actual, const Input *reference, uint64_t reduced_axes,
                      const Piece *piece, void *states, Fault *fault) {
    ErrorTotals *totals = states;
    if (!compare(&(Measurement){reference, actual, NULL, reduced_axes, .states = totals}, fault))
        return false;
    for (int64_t i = extent_of(actual, ~reduced_axes) - 1; i >= 0; i--)
        if (totals[i].has_gap)
            totals[i].worst_index =
                position_in_whole(totals[i].worst_index, actual, reduced_axes, piece);
    return true;
}

void ts_merge_comparisons(void *states, const void *others, int64_t count) {
    ENTER_SCOPE(false);
    for (int64_t i = 0; i < count; i++)
        merge_error_totals((ErrorTotals *)states + i, (const ErrorTotals *)others + i);
}

void ts_finish_comparisons(const void *states, int64_t count, Differences *findings) {
    ENTER_SCOPE(false);
    for (int64_t i = 0; i < count; i++)
        deliver_errors(&(Measurement){.differences = findings}, i, (const ErrorTotals *)states + i);
}
