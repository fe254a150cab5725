// Dot products along one axis: their broadcasting, their checks, and the call to a back end.
#include "api/api.h"

// An input's own axis for one of the `ndim` that it is broadcast to, or -1 if it has none. As in
// NumPy's vecdot, `axis` counts within each input, and their other axes line up from the last.
static int own_axis(const Input *input, int64_t axis, int ndim, int common) {
    int own_summed = (int)(axis < 0 ? axis + input->ndim : axis);
    int summed = (int)(axis < 0 ? axis + ndim : axis);
    if (common == summed)
        return own_summed;
    int other = common - (common > summed) - (ndim - input->ndim);
    return other < 0 ? -1 : other + (other >= own_summed);
}

static void broadcast(Input *input, int64_t axis, int ndim, const int64_t *shape) {
    Input given = *input;
    input->ndim = ndim;
    for (int common = 0; common < ndim; common++) {
        int own = own_axis(&given, axis, ndim, common);
        bool moves = own >= 0 && given.shape[own] > 1;
        input->shape[common] = shape[common];
        input->strides[common] = moves ? given.strides[own] : 0;
        for (int mask = 0; mask < given.mask_count; mask++)
            input->masks[mask].strides[common] = moves ? given.masks[mask].strides[own] : 0;
    }
}

static bool check_operands(const Input *a, const Input *b, int64_t axis, Fault *fault) {
    if (!ts_check_input(a, fault) || !ts_check_input(b, fault))
        return false;
    if (a->ndim == 0 || b->ndim == 0)
        return BAD_VALUE("vecdot needs arrays with at least one axis, but %s is a scalar",
                         a->ndim == 0 ? "a" : "b");
    if (a->pager || b->pager)
        return BAD_VALUE("vecdot takes no pager");
    return ts_add_axis(&(uint64_t){0}, axis, (int)smaller(a->ndim, b->ndim), fault);
}

bool ts_broadcast_vectors(Input *a, Input *b, int64_t axis, Fault *fault) {
    if (!check_operands(a, b, axis, fault))
        return false;
    int ndim = (int)larger(a->ndim, b->ndim);
    int64_t shape[MAX_DIMS];
    for (int common = 0; common < ndim; common++) {
        int in_a = own_axis(a, axis, ndim, common), in_b = own_axis(b, axis, ndim, common);
        int64_t of_a = in_a < 0 ? 1 : a->shape[in_a], of_b = in_b < 0 ? 1 : b->shape[in_b];
        bool is_summed = common == axis || common == axis + ndim;
        if (of_a != of_b && (is_summed || (of_a != 1 && of_b != 1)))
            return BAD_VALUE("a has shape %s and b has shape %s, which %s axis %d",
                             shape_text(a).text, shape_text(b).text,
                             is_summed ? "differ along" : "do not broadcast apart from", (int)axis);
        shape[common] = of_a == 1 ? of_b : of_a;
    }
    broadcast(a, axis, ndim, shape);
    broadcast(b, axis, ndim, shape);
    return ts_check_input(a, fault) ||
           BAD_VALUE("a and b broadcast to shape %s; the limit is 2**48 pairs", shape_text(a).text);
}

bool ts_vecdot(const Input *a, const Input *b, int64_t axis, const Output *output, bool wrap,
               Fault *fault) {
    if (!check_operands(a, b, axis, fault) ||
        !ts_check_product("vecdot", given_dtype(a), given_dtype(b), output->dtype, fault))
        return false;
    if (a->ndim != b->ndim || memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) != 0 ||
        a->device != b->device)
        return BAD_VALUE("a and b must be broadcast to one shape, and read on one device");
    if (b->mask_count > 0 && (b->resident || b->masks[0].resident))
        return BAD_VALUE("b can have a mask only if both are on the host; add it to a");
    Vecdot vecdot = {a, b, (int)(axis < 0 ? axis + a->ndim : axis),
                     (Output){STAT_SUM, output->dtype, output->data}, wrap};
    if (extent_of(a, ALL_AXES) == 0) {
        memset(output->data, 0, extent_of(a, ~(1ULL << vecdot.axis)) * dtype_size(output->dtype));
        return true;
    }
    ENTER_SCOPE(true);
    return backend_of(a->device)->vecdot(index_of(a->device), &vecdot, fault);
}
