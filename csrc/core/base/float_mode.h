// The kernels' proofs assume IEEE defaults: round to nearest, denormals kept, no traps. A caller
// may have set anything, and gets its mode and flags back.
#pragma once

#include "core/base/common.h"

#ifdef __x86_64__
#include <xmmintrin.h>

// Only the SSE unit is used; fegetenv would also spend a small call's whole time on the x87.
typedef unsigned FloatMode;

INLINE FloatMode enter_default_float_mode(void) {
    FloatMode saved = _mm_getcsr();
    if ((saved & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK);
    return saved;
}

INLINE void restore_float_mode(FloatMode saved) {
    if (_mm_getcsr() != saved)
        _mm_setcsr(saved);
}

#define CLEAR_INEXACT() _mm_setcsr(_MM_MASK_MASK)
#define TEST_INEXACT() (_mm_getcsr() & _MM_EXCEPT_INEXACT)
#define TEST_UNDERFLOW() (_mm_getcsr() & _MM_EXCEPT_UNDERFLOW)
#else
#include <fenv.h>

typedef fenv_t FloatMode;

INLINE FloatMode enter_default_float_mode(void) {
    FloatMode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

INLINE void restore_float_mode(FloatMode saved) {
    fesetenv(&saved);
}

#define CLEAR_INEXACT() feclearexcept(FE_INEXACT | FE_UNDERFLOW)
#define TEST_INEXACT() fetestexcept(FE_INEXACT)
#define TEST_UNDERFLOW() fetestexcept(FE_UNDERFLOW)
#endif

// In the default mode, these two tell whether an operation between them rounded. The barriers keep
// arithmetic in its place only if it starts from loads and ends in stores.
INLINE void clear_inexact_flag(void) {
    CLEAR_INEXACT();
    __asm__ volatile("" ::: "memory");
}

INLINE bool has_rounded(void) {
    __asm__ volatile("" ::: "memory");
    return TEST_INEXACT();
}

// Valgrind never raises the flag, so a clear one counts only if a rounding then raises it.
INLINE bool may_have_rounded(void) {
    bool rounded = has_rounded();
    volatile double tiny = 0x1p-60;
    tiny += 1;
    (void)tiny;
    return rounded || !TEST_INEXACT();
}

// Whether a rounding was below the normal range. It must follow may_have_rounded().
INLINE bool may_have_underflowed(void) {
    return TEST_UNDERFLOW() || !TEST_INEXACT();
}
