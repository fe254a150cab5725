// Matrix products: their shapes, their checks, and the call to the CPU.
#include "api/api.h"

// An input as a stack of matrices with `ndim` axes, which repeats where it has no extent of its
// own. A vector becomes a row if it is on the left, and else a column.
static void as_matrices(Input *stack, const Input *input, int ndim, bool is_left) {
    *stack = *input;
    stack->ndim = ndim;
    int shift = ndim - input->ndim - (input->ndim == 1 && !is_left);
    for (int axis = 0; axis < ndim; axis++) {
        int own = axis - shift;
        stack->shape[axis] = own >= 0 && own < input->ndim ? input->shape[own] : 1;
        stack->strides[axis] = stack->shape[axis] == 1 ? 0 : input->strides[own];
    }
}

static int stack_ndim(const Input *a, const Input *b) {
    return (int)clamp(larger(a->ndim, b->ndim), 2, MAX_DIMS);
}

static bool check_operand(const Input *input, const char *name, Fault *fault) {
    if (!check_on_host(input, "matmul", fault))
        return false;
    if (input->mask_count > 0)
        return BAD_TYPE("matmul takes no masked array; pass %s.filled(0)", name);
    return input->ndim > 0 ||
           BAD_VALUE("matmul needs arrays with at least one axis, but %s is a scalar", name);
}

static bool broadcast(Input *left, Input *right, const Input *a, const Input *b, Fault *fault) {
    if (!check_operand(a, "a", fault) || !check_operand(b, "b", fault))
        return false;
    int ndim = stack_ndim(a, b);
    as_matrices(left, a, ndim, true);
    as_matrices(right, b, ndim, false);
    if (left->shape[ndim - 1] != right->shape[ndim - 2])
        return BAD_VALUE("a has shape %s and b has shape %s: a's rows have %lld elements, but b's "
                         "columns have %lld",
                         shape_text(a).text, shape_text(b).text, (long long)left->shape[ndim - 1],
                         (long long)right->shape[ndim - 2]);
    for (int axis = 0; axis < ndim - 2; axis++) {
        int64_t of_a = left->shape[axis], of_b = right->shape[axis];
        if (of_a != of_b && of_a != 1 && of_b != 1)
            return BAD_VALUE(
                "a has shape %s and b has shape %s, whose leading axes do not broadcast",
                shape_text(a).text, shape_text(b).text);
        left->shape[axis] = right->shape[axis] = of_a == 1 ? of_b : of_a;
    }
    return (ts_check_input(left, fault) && ts_check_input(right, fault)) ||
           BAD_VALUE("a has shape %s and b has shape %s, which broadcast to over 2**48 elements",
                     shape_text(a).text, shape_text(b).text);
}

bool ts_matmul_shape(const Input *a, const Input *b, int *ndim, int64_t *shape, Fault *fault) {
    Input left, right;
    if (!broadcast(&left, &right, a, b, fault))
        return false;
    *ndim = left.ndim - 1 - (a->ndim == 1);
    memcpy(shape, left.shape, *ndim * sizeof *shape);
    if (b->ndim > 1)
        shape[(*ndim)++] = right.shape[right.ndim - 1];
    return true;
}

// A product with one row or one column reads each element once, which vecdot does faster.
static bool multiply_vectors(Input *left, Input *right, int last, const Output *output, bool wrap,
                             Fault *fault) {
    ptrdiff_t step = right->strides[last - 1];
    right->strides[last - 1] = right->strides[last];
    right->strides[last] = step;
    left->shape[last - 1] = right->shape[last - 1] = left->shape[last - 1] * right->shape[last];
    right->shape[last] = left->shape[last];
    return ts_vecdot(left, right, last, output, wrap, fault);
}

bool ts_matmul(const Input *a, const Input *b, const Output *output, bool wrap, Fault *fault) {
    Input left, right;
    if (!broadcast(&left, &right, a, b, fault) ||
        !ts_check_product("matmul", given_dtype(a), given_dtype(b), output->dtype, fault))
        return false;
    int last = stack_ndim(a, b) - 1;
    if (extent_of(&left, ALL_AXES) == 0 || right.shape[last] == 0) {
        memset(output->data, 0,
               extent_of(&left, ~(1ULL << last)) * right.shape[last] * dtype_size(output->dtype));
        return true;
    }
    bool b_repeats = extent_of(&right, ALL_AXES) > extent_of(b, ALL_AXES);
    if (right.shape[last] == 1 || (left.shape[last - 1] == 1 && !b_repeats))
        return multiply_vectors(&left, &right, last, output, wrap, fault);
    ENTER_SCOPE(true);
    return backend_of(CPU_DEVICE)->matmul(&(Matmul){&left, &right, *output, wrap}, fault);
}
