// What the benchmark compares with: reading the words, or a plain inexact sum of them as float32.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "constants.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Baseline baseline;
};
layout(binding = BINDING_DATA) readonly buffer Quads {
    uvec4 quads[];
};
layout(binding = BINDING_RECORDS) writeonly buffer Totals {
    uvec4 totals[];
};

void main() {
    uint thread = gl_GlobalInvocationID.x;
    uint lane = thread % baseline.lanes, first = (thread - lane) * baseline.steps + lane;
    uint end = min(first + baseline.steps * baseline.lanes, baseline.quads);
    uvec4 bits = uvec4(0);
    vec4 sum = vec4(0);
    for (uint i = first; i < end; i += baseline.lanes) {
        if (HAS(WANTS_SUM))
            sum += uintBitsToFloat(quads[i]);
        else
            bits ^= quads[i];
    }
    totals[thread] = bits ^ floatBitsToUint(sum);
}
