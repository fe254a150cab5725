// Exact sums of float32 values whose exponents fall in one window of 32 binades.
//
// Within a window a value is an integer below 2^55: its 24-bit significand, shifted by 0 to 31.
// A thread takes at most 256 values, so each sum below fits its words.

struct WindowSums {
    uvec2 values;      // two's complement, below 2^63 in magnitude
    uvec3 low_squares; // with a value as high * 2^32 + low: low^2, below 2^72
    uvec2 products;    // 2 * high * low, below 2^64
    uvec2 high_squares;
};

const WindowSums NO_SUMS = WindowSums(uvec2(0), uvec3(0), uvec2(0), uvec2(0));

uvec2 add_wide(uvec2 a, uvec2 b) {
    uint carry;
    uint low = uaddCarry(a.x, b.x, carry);
    return uvec2(low, a.y + b.y + carry);
}

uvec2 multiply_wide(uint a, uint b) {
    uvec2 product;
    umulExtended(a, b, product.y, product.x);
    return product;
}

// Two shifts make the high word, since one by 32 is undefined.
uvec2 shift_wide(int value, uint shift) {
    return uvec2(value << shift, (value >> 1) >> (31 - shift));
}

void add_to_window(inout WindowSums sums, int significand, bool negative, uint shift) {
    sums.values = add_wide(sums.values, shift_wide(negative ? -significand : significand, shift));

    uvec2 magnitude = shift_wide(significand, shift);
    uvec2 low_square = multiply_wide(magnitude.x, magnitude.x);
    uint carry;
    sums.low_squares.x = uaddCarry(sums.low_squares.x, low_square.x, carry);
    // A square's high word is at most 2^32 - 2, so it has room for the carry.
    sums.low_squares.yz = add_wide(sums.low_squares.yz, uvec2(low_square.y + carry, 0));
    sums.products = add_wide(sums.products, multiply_wide(magnitude.x, 2 * magnitude.y));
    sums.high_squares = add_wide(sums.high_squares, multiply_wide(magnitude.y, magnitude.y));
}
