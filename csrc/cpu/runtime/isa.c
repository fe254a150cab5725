#include "cpu/runtime/isa.h"

#include <stdatomic.h>

extern const Kernels kernels_avx512, kernels_avx2, kernels_neon, kernels_generic;

static const Kernels *_Atomic active = &kernels_generic;

int supported_kernels(const Kernels *supported[MAX_ISAS]) {
    int count = 0;
#ifdef __x86_64__
    // These also ask whether the system saves the registers. Every processor with AVX2 has F16C.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        supported[count++] = &kernels_avx512;
    if (avx2)
        supported[count++] = &kernels_avx2;
#elif defined(__aarch64__)
    supported[count++] = &kernels_neon;
#endif
    supported[count++] = &kernels_generic;
    return count;
}

const Kernels *active_kernels(void) {
    return active;
}

void activate_kernels(const Kernels *kernels) {
    active = kernels;
}
