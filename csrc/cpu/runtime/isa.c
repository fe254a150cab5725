#include "cpu/runtime/isa.h"

#include <stdatomic.h>

extern const Kernels kernels_avx512, kernels_avx2, kernels_neon, kernels_generic;

static const Kernels *_Atomic active = &kernels_generic;

#ifdef __x86_64__
#include <cpuid.h>

// Bits of XCR0, which says what registers the system saves.
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

// With Zig's runtime, __builtin_cpu_supports() finds nothing.
static bool runs_avx2_and(unsigned extensions, unsigned registers) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return has_all(a, registers) && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
           has_all(b, bit_AVX2 | bit_BMI2 | extensions);
}
#endif

int supported_kernels(const Kernels *supported[MAX_ISAS]) {
    int count = 0;
#ifdef __x86_64__
    if (runs_avx2_and(bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, SAVES_ZMM))
        supported[count++] = &kernels_avx512;
    if (runs_avx2_and(0, SAVES_YMM))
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
