// Adds merged records to a device accumulator, which stays on the device. It holds one record after
// another.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "wide.glsl"

#include "record.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Merge merge;
};
layout(binding = BINDING_DATA) buffer DeviceAccumulator {
    uint accumulator[];
};

uvec2 accumulator_pair(uint word) {
    return uvec2(accumulator[word], accumulator[word + 1]);
}

void main() {
    if (gl_GlobalInvocationID.x >= merge.source.outputs)
        return;
    Record record = record_of(merge.source, gl_GlobalInvocationID.x, 0);
    uint start = merge.target.start + gl_GlobalInvocationID.x * merge.record_words;
    for (uint word = 0; word < RECORD_TAIL; word += 2) {
        uvec2 old = accumulator_pair(start + word), more = read_pair(record, word);
        uvec2 total = word < RECORD_COUNTS ? greater(old, more) : add(old, more);
        accumulator[start + word] = total.x;
        accumulator[start + word + 1] = total.y;
    }
    int carry = 0; // as in merge.comp, the top digit of a row keeps its own
    for (uint word = RECORD_TAIL; word < merge.record_words; word++) {
        bool is_top = word + 1 == merge.square_word || word + 1 == merge.record_words;
        int total = int(accumulator[start + word] + read_word(record, word)) + carry;
        accumulator[start + word] = is_top ? total : residue_of(total);
        carry = is_top ? 0 : carry_of(total);
    }
}
