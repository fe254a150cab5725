// Joins the maxima that the threads of errors.comp have left, in place.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "pairs.h"
#include "wide.glsl"

#include "record.glsl"

#include "maxima.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Fold fold;
};

void main() {
    uint own = gl_GlobalInvocationID.x, count = fold.count, left = fold.left;
    if (own >= left)
        return;
    Maxima maxima = Maxima(uvec4(0), uvec2(0));
    for (uint i = own; i < count; i += left)
        maxima = join_maxima(maxima, read_maxima(fold.maxima_word + i * MAXIMA_WORDS));
    write_maxima(fold.maxima_word + own * MAXIMA_WORDS, maxima);
}
