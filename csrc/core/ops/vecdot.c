#include "core/ops/vecdot.h"

#include "core/number/round.h"
#include "core/ops/totals.h"

Status round_dot(const DotTotal *total, DType dtype, bool wrap, uint64_t *bits) {
    if (total->specials) {
        *bits = total->specials == HAS_NAN ? nan_bits(dtype)
                                           : infinity_bits(dtype, total->specials == HAS_NEGINF);
        return STATUS_OK;
    }
    Dyadic value;
    long_accumulator_read(&total->sum, &value);
    return round_value(&value, dtype, wrap, bits);
}

Status write_dot(const Vecdot *vecdot, int64_t index, const DotTotal *total) {
    uint64_t bits;
    Status status = round_dot(total, vecdot->output.dtype, vecdot->wrap, &bits);
    if (status == STATUS_OK)
        write_result(&vecdot->output, index, bits);
    return status;
}
