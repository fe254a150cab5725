// The result types of products of two arrays. The operands themselves are never converted.
#include "api/api.h"

// PyTorch promotes no float of under 16 bits, nor int4.
static bool mixes_with_floats(DType dtype) {
    return is_float(dtype) ? dtype_size(dtype) > 1 : dtype != DTYPE_INT4;
}

// Nor any unsigned type but uint8, unless it meets a float.
static bool mixes_with_integers(DType dtype) {
    return dtype <= DTYPE_UINT8;
}

// A type whose sums have the type of those of torch.promote_types(a, b), or else DTYPE_COUNT.
static DType promoted(DType a, DType b) {
    if (a == b)
        return a;
    if (!is_float(a) && !is_float(b)) {
        DType widest = is_signed_integer(a) || is_signed_integer(b) ? DTYPE_INT64 : DTYPE_UINT64;
        return mixes_with_integers(a) && mixes_with_integers(b) ? widest : DTYPE_COUNT;
    }
    if (!mixes_with_floats(a) || !mixes_with_floats(b))
        return DTYPE_COUNT;
    if (is_float(a) != is_float(b))
        return is_float(a) ? a : b;
    return a == DTYPE_FLOAT64 || b == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
}

static bool check_known(const char *name, DType a, DType b, Fault *fault) {
    return (a < DTYPE_COUNT && b < DTYPE_COUNT) || BAD_TYPE("%s has an unknown operand type", name);
}

bool ts_product_dtype(const char *name, DType a, DType b, DType *result, Fault *fault) {
    if (!check_known(name, a, b, fault))
        return false;
    DType common = promoted(a, b);
    if (common == DTYPE_COUNT)
        return BAD_TYPE("%s of %s and %s has no default result type; pass dtype", name,
                        DTYPES[a].name, DTYPES[b].name);
    *result = ts_result_dtype(STAT_SUM, common);
    return true;
}

bool ts_check_product(const char *name, DType a, DType b, DType result, Fault *fault) {
    return check_known(name, a, b, fault) &&
           ts_check_result(name, STAT_SUM, is_float(b) ? b : a, result, fault);
}
