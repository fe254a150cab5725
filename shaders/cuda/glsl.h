// A CUDA kernel around a compute shader: GLSL's types and built-in functions, for Clang with no
// CUDA toolkit. to_ptx.py puts the shader in, and defines the macros that this file does not.
#pragma clang force_cuda_host_device begin
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
namespace {

#define precise // all arithmetic is, since nothing is contracted
#define FOR_EACH_COMPONENT(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

using uint = unsigned;

const int GLOBAL_SPACE = 1, PARAMETER_SPACE = 101; // as LLVM numbers them

// Unlike C's, GLSL's arrays are values.
template <class T, int N> struct Array {
    T items[N];
    T &operator[](uint i) {
        return items[i];
    }
    const T &operator[](uint i) const {
        return items[i];
    }
};

template <class T> auto array_of(auto... items) {
    return Array<T, sizeof...(items)>{T(items)...};
}

template <class T, int N> struct Components;
template <class T> struct alignas(2 * sizeof(T)) Components<T, 2> {
    T x, y;
};
template <class T> struct Components<T, 3> {
    T x, y, z;
};
template <class T> struct alignas(4 * sizeof(T)) Components<T, 4> {
    T x, y, z, w;
};

// The components of a vector or a scalar. A scalar has the same value in every place.
template <class T> constexpr int LENGTH = 1;
template <class T, int N> struct Vector;
template <class T, int N> constexpr int LENGTH<Vector<T, N>> = N;

template <class T> auto component(T value, int i) {
    if constexpr (LENGTH<T> == 1)
        return value;
    else
        return value[i];
}

template <class T, int N> struct Vector : Components<T, N> {
    Vector() = default;

    template <class... Parts> explicit Vector(Parts... parts) {
        if constexpr (sizeof...(parts) == 1) {
            FOR_EACH_COMPONENT (i, N)
                (*this)[i] = T(component(parts..., i));
        } else {
            static_assert((LENGTH<Parts> + ...) == N);
            int start = 0;
            ((fill(start, parts), start += LENGTH<Parts>), ...);
        }
    }

    template <class Part> void fill(int start, Part part) {
        FOR_EACH_COMPONENT (i, LENGTH<Part>)
            (*this)[start + i] = T(component(part, i));
    }

    T &operator[](uint i) {
        return (&this->x)[i];
    }
    T operator[](uint i) const {
        return (&this->x)[i];
    }

    // The result is const, so that no write to it is lost in silence.
    template <int... places> const auto swizzle() const {
        return Vector<T, sizeof...(places)>((*this)[places]...);
    }
    template <int... places> void assign(Vector<T, sizeof...(places)> value) {
        int i = 0;
        (((*this)[places] = value[i++]), ...);
    }

    bool operator==(Vector other) const {
        bool same = true;
        FOR_EACH_COMPONENT (i, N)
            same &= (*this)[i] == other[i];
        return same;
    }
};

#define VECTORS(name, T)          \
    using name##2 = Vector<T, 2>; \
    using name##3 = Vector<T, 3>; \
    using name##4 = Vector<T, 4>
VECTORS(bvec, bool);
VECTORS(ivec, int);
VECTORS(uvec, uint);
VECTORS(vec, float);

struct mat4 : Array<vec4, 4> {
    mat4() = default;
    explicit mat4(float d)
        : Array{vec4(d, 0, 0, 0), vec4(0, d, 0, 0), vec4(0, 0, d, 0), vec4(0, 0, 0, d)} {
    }
};

template <class... Ts>
concept HasVector = ((LENGTH<Ts> > 1) || ...);

// Applies a function of scalars to each component.
template <class... Ts> auto each(auto function, Ts... arguments) {
    if constexpr (HasVector<Ts...>) {
        constexpr int N = (0 | ... | (LENGTH<Ts> > 1 ? LENGTH<Ts> : 0));
        Vector<decltype(function(component(arguments, 0)...)), N> result;
        FOR_EACH_COMPONENT (i, N)
            result[i] = function(component(arguments, i)...);
        return result;
    } else {
        return function(arguments...);
    }
}

#define UNARY(op)                                    \
    template <HasVector A> A operator op(A a) {      \
        return each([](auto x) { return op x; }, a); \
    }
UNARY(-)
UNARY(~)

#define BINARY(op)                                                \
    template <class A, class B>                                   \
        requires HasVector<A, B>                                  \
    auto operator op(A a, B b) {                                  \
        return each([](auto x, auto y) { return x op y; }, a, b); \
    }                                                             \
    template <HasVector A> A &operator op## = (A & a, auto b) {   \
        return a = A(a op b);                                     \
    }
BINARY(+)
BINARY(-)
BINARY(*) BINARY(/) BINARY(%) BINARY(&) BINARY(|) BINARY(^) BINARY(<<) BINARY(>>)

// A built-in function of scalars, which takes vectors too.
#define BUILT_IN(name, parameters, value)                           \
    auto name(auto... arguments) {                                  \
        return each([] parameters { return value; }, arguments...); \
    }

    // Of two numbers in their common type. GLSL leaves the result open if either is NaN.
    template <class T>
    T lesser(T a, T b) {
    if constexpr (__is_same(T, float))
        return __builtin_fminf(a, b);
    return b < a ? b : a;
}
template <class T> T larger(T a, T b) {
    if constexpr (__is_same(T, float))
        return __builtin_fmaxf(a, b);
    return a < b ? b : a;
}

BUILT_IN(min, (auto a, auto b), lesser<decltype(a + b)>(a, b))
BUILT_IN(max, (auto a, auto b), larger<decltype(a + b)>(a, b))

// A float is clamped to [0, 1] by the instruction that makes it.
template <class T> T clamped(T x, T low, T high) {
    if constexpr (__is_same(T, float))
        if (__builtin_constant_p(low + high) && low == 0 && high == 1)
            return __nvvm_saturate_f(x);
    return lesser(larger(x, low), high);
}

BUILT_IN(clamp, (auto x, auto low, auto high), clamped<decltype(x + low + high)>(x, low, high))
BUILT_IN(abs, (auto x), __builtin_elementwise_abs(x))
BUILT_IN(fma, (float a, float b, float c), __builtin_fmaf(a, b, c))
BUILT_IN(trunc, (float x), __builtin_truncf(x))
BUILT_IN(equal, (auto a, auto b), a == b)
BUILT_IN(notEqual, (auto a, auto b), a != b)
BUILT_IN(lessThan, (auto a, auto b), a < b)
BUILT_IN(lessThanEqual, (auto a, auto b), a <= b)
BUILT_IN(greaterThan, (auto a, auto b), a > b)
BUILT_IN(greaterThanEqual, (auto a, auto b), a >= b)
BUILT_IN(floatBitsToInt, (float x), __builtin_bit_cast(int, x))
BUILT_IN(floatBitsToUint, (float x), __builtin_bit_cast(uint, x))
BUILT_IN(intBitsToFloat, (int x), __builtin_bit_cast(float, x))
BUILT_IN(uintBitsToFloat, (uint x), __builtin_bit_cast(float, x))
BUILT_IN(bitCount, (uint x), __builtin_popcount(x))
BUILT_IN(findLSB, (uint x), __builtin_ffs(x) - 1)
BUILT_IN(findMSB, (auto x), (x = x < 0 ? ~x : x) == 0 ? -1 : 31 - __builtin_clz(x))
BUILT_IN(bitfieldExtract, (auto x, int start, int bits),
         bits == 0 ? 0 : x << (-start - bits & 31) >> (-bits & 31))
template <class T>
concept Bool = __is_same(T, bool);
BUILT_IN(mix, (auto a, auto b, Bool auto takes_b), takes_b ? b : a)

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
    high = (unsigned long)a * b >> 32;
    low = a * b;
}
void imulExtended(int a, int b, int &high, int &low) {
    high = (long)a * b >> 32;
    low = a * b;
}

#define ATOMIC(name, operation)                                            \
    uint atomic##name(uint &word, uint value) {                            \
        return __atomic_fetch_##operation(&word, value, __ATOMIC_RELAXED); \
    }
ATOMIC(Add, add)
ATOMIC(And, and)
ATOMIC(Or, or)
ATOMIC(Min, min) ATOMIC(Max, max)

    uint atomicCompSwap(uint &word, uint expected, uint value) {
    __atomic_compare_exchange_n(&word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

void barrier() {
    __syncthreads();
}

// A buffer of vectors that are only read. Clang would cut a load into words to share it with
// others.
template <class T> struct Vectors {
    const T *items;

    const T operator[](uint i) const {
        auto *item = (__attribute__((address_space(GLOBAL_SPACE))) const T *)items + i;
        Vector<uint, LENGTH<T>> words;
        if constexpr (LENGTH<T> == 2)
            asm("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(words.x), "=r"(words.y) : "l"(item));
        else
            asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                : "l"(item));
        return __builtin_bit_cast(T, words);
    }
};

template <int id, class T> T *shared_array() {
    static __attribute__((shared)) T items[SHARED_LENGTH];
    return items;
}

// A specialisation constant. The host evaluates what stands between backquotes in the PTX.
template <int id> uint blank() {
    uint value;
    asm("mov.u32 %0, `constants[%1]`;" : "=r"(value) : "n"(id));
    return value;
}

#define SPECIAL(name) __nvvm_read_ptx_sreg_##name()

struct Invocation {
    void *bindings[BINDING_COUNT];
    const uvec3 gl_WorkGroupSize = uvec3(blank<CONSTANT_GROUP_THREADS>(), 1, 1);
    const uvec3 gl_WorkGroupID = uvec3(SPECIAL(ctaid_x), SPECIAL(ctaid_y), 0);
    const uvec3 gl_NumWorkGroups = uvec3(SPECIAL(nctaid_x), SPECIAL(nctaid_y), 1);
    const uvec3 gl_LocalInvocationID = uvec3(SPECIAL(tid_x), 0, 0);
    const uvec3 gl_GlobalInvocationID = gl_WorkGroupID * gl_WorkGroupSize + gl_LocalInvocationID;
};

struct Shader : Invocation {
    SHADER_BODY
};

void invoke(void *__restrict__ parameters, ADDRESS_PARAMETERS) {
    Shader{{{parameters, ADDRESSES}}}.main();
}

} // namespace
#pragma clang attribute pop
#pragma clang force_cuda_host_device end

// Each thread would copy the first parameter if Clang saw its address taken, so PTX takes it.
extern "C" __attribute__((global)) void shader(Shader::Uniform, ADDRESS_PARAMETERS) {
    __attribute__((address_space(PARAMETER_SPACE))) void *parameters;
    asm("mov.u64 %0, shader_param_0;" : "=l"(parameters));
    invoke((void *)parameters, ADDRESSES);
}
