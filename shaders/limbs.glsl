// Cuts an element into the limbs of a window.

bool splits_with_floats() {
    return TYPE_SIGNIFICAND_BITS != 0 && TYPE_BITS <= 32;
}

float power_of_two(int exponent) {
    return intBitsToFloat(exponent + 127 << 23);
}

// Floats are scaled so that the top limb is their whole part.
int limb_exponent(uint limb) {
    return int(splits_with_floats()) * (int(limb) + 1 - int(LIMBS)) * LIMB_BITS;
}

// The bits of 1.5 * 2^23 units of a limb. Adding that float rounds to a whole number of units, and
// leaves that number in the low bits.
uint limb_bias(uint limb) {
    return pick(splits_with_floats(), limb_exponent(limb) + 127 + 23 << 23 | 1 << 22, 0);
}

Limbs limbs_of(ivec4 limbs) {
    return Limbs(uvec4(limbs), vec4(limbs));
}

// The bits of each limb of an unsigned number.
ivec4 cut(uvec4 number) {
    uvec4 limbs = uvec4(number.x, shift_right(number, LIMB_BITS).x,
                        shift_right(number, 2 * LIMB_BITS).x, shift_right(number, 3 * LIMB_BITS).x);
    return ivec4(limbs & (1 << LIMB_BITS) - 1);
}

// In two's complement: only the top limb has a sign.
Limbs split_integer(uvec2 element) {
    const uint BELOW_TOP = 32 - TYPE_BITS + (LIMBS - 1) * LIMB_BITS; // bits of the high word
    uvec2 value = pick(HAS(WANTS_MAGNITUDES), magnitude(element, TYPE), element);
    int top = mix(int(value.y >> BELOW_TOP), int(value.y) >> BELOW_TOP,
                  TYPE_IS_SIGNED != 0 && !HAS(WANTS_MAGNITUDES));
    ivec4 limbs = cut(uvec4(shift_right(value, 64 - TYPE_BITS), 0, 0));
    return limbs_of(mix(limbs, ivec4(top), equal(uvec4(1, 2, 3, 4), uvec4(LIMBS))));
}

Limbs split_float64(uvec2 element, uint base) {
    Term term = term_of(element, TYPE);
    uint shift = term.doublings - base & 31; // out of range only for 0
    ivec4 limbs = cut(shift_left(uvec4(term.significand, 0, 0), shift));
    return limbs_of(limbs * (term.negative && !HAS(WANTS_MAGNITUDES) ? -1 : 1));
}

// The exponent that as_float32() gives the least normal value.
int least_normal_exponent() {
    int raised = 129 + int(has_infinity(TYPE)) - (256 >> padding());
    return mix(mix(raised, -14, converts()), -126, is_float32());
}

// A finite padded element times a fixed power of two. Its exponent is lowered by 1 if the greatest
// is finite. Its bits read a denormal d as (d + m) / 2, where m is the least normal value; what
// that lacks of m is taken off once more.
float as_float32(uvec2 element) {
    float normal = uintBitsToFloat(element.y - pick(has_infinity(TYPE), 0, 1 << 23));
    float least = power_of_two(least_normal_exponent());
    float lack = clamp(fma(abs(normal), -power_of_two(-least_normal_exponent()), 1), 0, 1);
    precise float narrow =
        fma(-lack, uintBitsToFloat(element.y & TOP_BIT | floatBitsToUint(least)), normal);
    return mix(narrow, uintBitsToFloat(element.y), any(bvec2(is_float32(), converts())));
}

// Only `middle` is rounded, and either neighbour will do: what it leaves is under 2^20 of the least
// units. Every other result is exact, and normal or 0, so no device can round or flush it, and it
// does not matter whether fma() is fused.
Limbs split_float(uvec2 element, uint base) {
    float value = as_float32(element);
    value = mix(value, abs(value), HAS(WANTS_MAGNITUDES));
    float scale = power_of_two(limb_exponent(0) + int(TYPE_SIGNIFICAND_BITS - 1 - base) -
                               least_normal_exponent());
    vec3 biases = uintBitsToFloat(uvec3(limb_bias(0), limb_bias(1), limb_bias(2)));
    precise float scaled = value * scale;
    float high = trunc(scaled);
    // What lies below `high` is rest * factor.
    precise float rest = mix(value, scaled - high, LIMBS > 2);
    float factor = mix(scale, 1.0, LIMBS > 2);
    precise float biased_middle = fma(rest, factor, biases.y);
    precise float middle = biased_middle - biases.y;
    precise float low = mix(scaled, fma(rest, factor, -middle), LIMBS > 1);
    // The same value in one step fewer, when nothing else needs `middle` and `low`.
    precise float biased_low =
        mix(low + biases.x, fma(rest, factor, biases.x + biases.y - biased_middle),
            LIMBS > 1 && !HAS(WANTS_SQUARES));
    precise float biased_high = high + biases.z;
    uvec4 biased = floatBitsToUint(vec4(biased_low, biased_middle, biased_high, 0));
    return Limbs(mix(uvec4(0), biased, lessThan(uvec4(0, 1, 2, 3), uvec4(LIMBS))),
                 vec4(low, middle, high, 0));
}

Limbs split(uvec2 element, uint base) {
    return splits_with_floats() ? split_float(element, base)
           : is_float(TYPE)     ? split_float64(element, base)
                                : split_integer(element);
}
