// Writes a range, in integers. A thread writes one word, or one element if that is wider.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "wide.glsl"

#include "element.glsl"
#include "number.glsl"
#include "threshold_table.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Fill fill;
};
layout(binding = BINDING_DATA) writeonly buffer Elements {
    uint words[];
};

// Not normalized: a 256-bit integer, times 2^shift.
Number place(uvec4 magnitude, Addend addend) {
    Number number = Number(uvec4(0), magnitude, 0, false, addend.negative != 0, uvec2(0));
    shift_bits_up(number, addend.shift);
    return number;
}

// Exactly start + index * step. The unit is 2^exponent.
Number float_value(uvec2 index, int exponent) {
    Number a = place(uvec4(fill.start.magnitude, 0, 0), fill.start);
    Number b = place(multiply(index, fill.step.magnitude), fill.step);
    if (a.high == b.high ? is_below(a.low, b.low) : is_below(a.high, b.high)) {
        Number larger = b;
        b = a;
        a = larger;
    }
    bool adds = a.negative == b.negative;
    uvec4 low = adds ? add(a.low, b.low) : subtract(a.low, b.low);
    uvec4 carry = uvec4(adds ? is_below(low, a.low) : is_below(a.low, b.low), 0, 0, 0);
    uvec4 high = adds ? add(a.high, add(b.high, carry)) : subtract(a.high, add(b.high, carry));
    if (high == uvec4(0))
        return number_of(low, exponent, a.negative && low != uvec4(0));
    return normalized(Number(high, low, exponent + 255, false, a.negative, uvec2(0)));
}

uvec2 element_at(uvec2 index) {
    if (is_float(fill.type)) {
        uint exponent = index == uvec2(0) ? fill.first_exponent : fill.exponent;
        return round_to_float(float_value(index, int(exponent)), fill.type);
    }
    uvec2 integer = add(fill.start.magnitude, multiply_wrapping(index, fill.step.magnitude));
    return fill.is_quantized != 0 ? element_in(find_interval(0, integer), fill.type)
                                  : shift_left(integer, 64 - fill.type.bits);
}

void main() {
    uint thread = gl_GlobalInvocationID.x;
    if (thread >= fill.threads)
        return;
    uint count = max(32 / fill.type.bits, 1);
    uvec2 bits = uvec2(0);
    for (uint i = 0; i < count; i++) {
        uvec2 element = element_at(add(fill.first_index, widen(thread * count + i)));
        bits |= shift_right(element, (count - 1 - i) * fill.type.bits);
    }
    if (fill.type.bits == 64) {
        words[fill.first_word + 2 * thread] = bits.x;
        words[fill.first_word + 2 * thread + 1] = bits.y;
    } else {
        words[fill.first_word + thread] = bits.y;
    }
}
