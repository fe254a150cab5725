// Cumulative sums: their checks, and the call to the CPU.
#include "api/api.h"

bool ts_cumsum(const Input *input, uint64_t axes, const Output *output, bool wrap, Fault *fault) {
    if (!check_on_host(input, "cumsum", fault) ||
        !ts_check_result("cumsum", STAT_SUM, given_dtype(input), output->dtype, fault))
        return false;
    ENTER_SCOPE(true);
    return extent_of(input, ALL_AXES) == 0 ||
           backend_of(CPU_DEVICE)->cumsum(&(Cumsum){input, axes, *output, wrap}, fault);
}
