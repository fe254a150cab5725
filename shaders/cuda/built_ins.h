// Those of GLSL's built-in functions that the shaders use.

// A built-in function of scalars, which takes vectors too.
#define BUILT_IN(name, parameters, value)                           \
    auto name(auto... arguments) {                                  \
        return each([] parameters { return value; }, arguments...); \
    }

// Of two numbers in their common type. GLSL leaves the result open if either is NaN.
template <class T> T lesser(T a, T b) {
    if constexpr (__is_same(T, float))
        return __builtin_fminf(a, b);
    return b < a ? b : a;
}
template <class T> T larger(T a, T b) {
    if constexpr (__is_same(T, float))
        return __builtin_fmaxf(a, b);
    return a < b ? b : a;
}

BUILT_IN(min, (auto a, auto b), lesser<decltype(a + b)>(a, b));
BUILT_IN(max, (auto a, auto b), larger<decltype(a + b)>(a, b));

// A float is clamped to [0, 1] by the instruction that makes it.
template <class T> T clamped(T x, T low, T high) {
    if constexpr (__is_same(T, float))
        if (__builtin_constant_p(low + high) && low == 0 && high == 1)
            return __nvvm_saturate_f(x);
    return lesser(larger(x, low), high);
}

BUILT_IN(clamp, (auto x, auto low, auto high), clamped<decltype(x + low + high)>(x, low, high));
BUILT_IN(abs, (auto x), __builtin_elementwise_abs(x));
BUILT_IN(fma, (float a, float b, float c), __builtin_fmaf(a, b, c));
BUILT_IN(trunc, (float x), __builtin_truncf(x));
BUILT_IN(equal, (auto a, auto b), a == b);
BUILT_IN(notEqual, (auto a, auto b), a != b);
BUILT_IN(lessThan, (auto a, auto b), a < b);
BUILT_IN(lessThanEqual, (auto a, auto b), a <= b);
BUILT_IN(greaterThan, (auto a, auto b), a > b);
BUILT_IN(greaterThanEqual, (auto a, auto b), a >= b);
BUILT_IN(floatBitsToInt, (float x), __builtin_bit_cast(int, x));
BUILT_IN(floatBitsToUint, (float x), __builtin_bit_cast(uint, x));
BUILT_IN(intBitsToFloat, (int x), __builtin_bit_cast(float, x));
BUILT_IN(uintBitsToFloat, (uint x), __builtin_bit_cast(float, x));
BUILT_IN(bitCount, (uint x), __builtin_popcount(x));
BUILT_IN(findLSB, (uint x), __builtin_ffs(x) - 1);
BUILT_IN(findMSB, (auto x), (x = x < 0 ? ~x : x) == 0 ? -1 : 31 - __builtin_clz(x));
BUILT_IN(bitfieldExtract, (auto x, int start, int bits),
         bits == 0 ? 0 : x << (-start - bits & 31) >> (-bits & 31));
template <class T>
concept Bool = __is_same(T, bool);
BUILT_IN(mix, (auto a, auto b, Bool auto takes_b), takes_b ? b : a);

vec2 unpackHalf2x16(uint bits) {
    using Halves = __fp16 __attribute__((ext_vector_type(2)));
    Halves halves = __builtin_bit_cast(Halves, bits);
    return vec2(float(halves.x), float(halves.y));
}

template <int N> bool any(Vector<bool, N> a) {
    return a != Vector<bool, N>(false);
}
template <int N> bool all(Vector<bool, N> a) {
    return a == Vector<bool, N>(true);
}

uint uaddCarry(uint a, uint b, uint &carry) {
    carry = a + b < a;
    return a + b;
}
void umulExtended(uint a, uint b, uint &high, uint &low) {
    high = (unsigned long long)a * b >> 32;
    low = a * b;
}
void imulExtended(int a, int b, int &high, int &low) {
    high = (long long)a * b >> 32;
    low = a * b;
}

#define ATOMIC(name, operation)                                            \
    uint atomic##name(uint &word, uint value) {                            \
        return __atomic_fetch_##operation(&word, value, __ATOMIC_RELAXED); \
    }
ATOMIC(Add, add);
ATOMIC(And, and);
ATOMIC(Or, or);
ATOMIC(Min, min);
ATOMIC(Max, max);

uint atomicCompSwap(uint &word, uint expected, uint value) {
    __atomic_compare_exchange_n(&word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

void barrier() {
    __syncthreads();
}
