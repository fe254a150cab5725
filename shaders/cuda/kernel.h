// A CUDA kernel around a compute shader, for Clang with no CUDA toolkit. to_ptx.py puts the shader
// in, and defines the macros that this file does not.
#pragma clang force_cuda_host_device begin
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
namespace {

#include "types.h"

#include "built_ins.h"

#define precise // all arithmetic is, since nothing is contracted

const int GLOBAL_SPACE = 1, PARAMETER_SPACE = 101; // as LLVM numbers them

// `Copy() = x` is a copy of x. Between two variables, `?:` would choose an address, and so keep
// both in memory.
struct Copy {
    constexpr auto operator=(auto value) {
        return value;
    }
};

// A buffer of vectors that are only read. Left to itself, Clang cuts such loads into words.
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
