// Integers of 64 and 128 bits as vectors of words, least first. Many devices have no wider type.

const uint TOP_BIT = 0x80000000u;

// `?:` with no branch. The compiler keeps one for a `?:` that computes its values, and SwiftShader
// takes twice as long to build a shader for each further branch in a loop.

uint pick(bool condition, uint chosen, uint otherwise) {
    return mix(otherwise, chosen, condition);
}

uvec2 pick(bool condition, uvec2 chosen, uvec2 otherwise) {
    return mix(otherwise, chosen, bvec2(condition));
}

uvec4 pick(bool condition, uvec4 chosen, uvec4 otherwise) {
    return mix(otherwise, chosen, bvec4(condition));
}

uvec2 widen(uint value) {
    return uvec2(value, 0);
}

uvec2 widen(int value) {
    return uvec2(value, value >> 31);
}

uvec2 add(uvec2 a, uvec2 b) {
    uint carry;
    uint low = uaddCarry(a.x, b.x, carry);
    return uvec2(low, a.y + b.y + carry);
}

uvec2 subtract(uvec2 a, uvec2 b) {
    return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x));
}

uvec2 negate(uvec2 a) {
    return subtract(uvec2(0), a);
}

bool is_below(uvec2 a, uvec2 b) {
    return mix(a.y < b.y, a.x < b.x, a.y == b.y);
}

bool is_below(uvec4 a, uvec4 b) {
    return mix(is_below(a.zw, b.zw), is_below(a.xy, b.xy), a.zw == b.zw);
}

uvec2 greater(uvec2 a, uvec2 b) {
    return is_below(a, b) ? b : a;
}

uvec4 greater(uvec4 a, uvec4 b) {
    return is_below(a, b) ? b : a;
}

uvec4 add(uvec4 a, uvec4 b) {
    uvec2 low = add(a.xy, b.xy);
    return uvec4(low, add(add(a.zw, b.zw), widen(uint(is_below(low, a.xy)))));
}

uvec4 subtract(uvec4 a, uvec4 b) {
    uvec2 borrow = widen(uint(is_below(a.xy, b.xy)));
    return uvec4(subtract(a.xy, b.xy), subtract(subtract(a.zw, b.zw), borrow));
}

uvec2 multiply(uint a, uint b) {
    uvec2 product;
    umulExtended(a, b, product.y, product.x);
    return product;
}

uvec2 multiply(int a, int b) {
    ivec2 product;
    imulExtended(a, b, product.y, product.x);
    return uvec2(product);
}

uvec2 multiply_wrapping(uvec2 a, uvec2 b) {
    return multiply(a.x, b.x) + uvec2(0, a.x * b.y + a.y * b.x);
}

uvec4 multiply(uvec2 a, uvec2 b) {
    uvec4 ends = uvec4(multiply(a.x, b.x), multiply(a.y, b.y));
    return add(add(ends, uvec4(0, multiply(a.x, b.y), 0)), uvec4(0, multiply(a.y, b.x), 0));
}

// Shifts take any count below the width. The bits that cross between words move in two shifts,
// since one by 32 is undefined.

uvec2 shift_left(uvec2 a, uint count) {
    a = pick(count >= 32, uvec2(0, a.x), a);
    return a << (count & 31) | uvec2(0, a.x >> 1 >> (~count & 31));
}

uvec2 shift_right(uvec2 a, uint count) {
    a = pick(count >= 32, uvec2(a.y, 0), a);
    return a >> (count & 31) | uvec2(a.y << 1 << (~count & 31), 0);
}

uvec4 shift_left(uvec4 a, uint count) {
    a = pick((count & 64) != 0, uvec4(0, 0, a.xy), a);
    a = pick((count & 32) != 0, uvec4(0, a.xyz), a);
    return a << (count & 31) | uvec4(0, a.xyz >> 1 >> (~count & 31));
}

uvec4 shift_right(uvec4 a, uint count) {
    a = pick((count & 64) != 0, uvec4(a.zw, 0, 0), a);
    a = pick((count & 32) != 0, uvec4(a.yzw, 0), a);
    return a >> (count & 31) | uvec4(a.yzw << 1 << (~count & 31), 0);
}

// Of a number that is not 0.
uint leading_zeros(uvec2 a) {
    return mix(63 - findMSB(a.x), 31 - findMSB(a.y), a.y != 0);
}

uint leading_zeros(uvec4 a) {
    return mix(64 + leading_zeros(a.xy), leading_zeros(a.zw), a.zw != uvec2(0));
}
