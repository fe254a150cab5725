// Float32 arithmetic in integers, since a device may flush subnormals and need not round to
// nearest. A number is the bits of a magnitude. Zero times infinity, and zero over zero, are zero.

const uint ONE = 127 << 23, LEAST_NORMAL = 1 << 23, INFINITY = 255 << 23, LARGEST = INFINITY - 1;
const int FLOAT32_UNIT = -149;
const int FAR = 1000; // an exponent beyond any finite result

// digits * 2^exponent. Of up to 30 digits, the last may stand for any further ones.
struct Unpacked {
    uint digits;
    int exponent;
};

// With the top digit at this place.
Unpacked normalize_at(Unpacked x, int place) {
    int up = place - findMSB(x.digits);
    return Unpacked(x.digits << up, x.exponent - up);
}

Unpacked unpack_float(uint bits) {
    uint doublings = max(bits >> 23, 1) - 1;
    int exponent = mix(int(doublings) + FLOAT32_UNIT, FAR, bits == INFINITY);
    return normalize_at(Unpacked(bits - (doublings << 23), exponent), 23);
}

// To a float of `fraction_bits` that is a multiple of 2^unit: the nearest with ties to even, or if
// `to_odd` the odd neighbour of what is inexact.
Unpacked round_digits(Unpacked x, int fraction_bits, int unit, bool to_odd) {
    x = normalize_at(x, 29);
    int exponent = max(x.exponent + 29 - fraction_bits, unit);
    uint dropped = uint(min(exponent - x.exponent, 31)), low = (1u << dropped) - 1;
    uint kept = x.digits >> dropped;
    return Unpacked(pick(to_odd, kept | uint((x.digits & low) != 0),
                         x.digits + low / 2 + (kept & 1) >> dropped),
                    exponent);
}

uint pack_float(Unpacked x, bool to_odd) {
    Unpacked rounded = round_digits(x, 23, FLOAT32_UNIT, to_odd);
    uint bits = (uint(min(rounded.exponent - FLOAT32_UNIT, 255)) << 23) + rounded.digits;
    return pick(x.digits == 0, 0, min(bits, INFINITY));
}

uint multiply_floats(uint a, uint b) {
    Unpacked x = unpack_float(a), y = unpack_float(b);
    uvec2 product = multiply(x.digits << 8, y.digits << 6);
    return pack_float(Unpacked(product.y | min(product.x, 1), x.exponent + y.exponent + 18), false);
}

// Long division, a byte at a time.
uint divide_floats(uint a, uint b) {
    Unpacked x = unpack_float(a), y = unpack_float(b);
    uint divisor = max(y.digits, 1 << 23), doubles = uint(x.digits < divisor);
    uint quotient = 1, rest = (x.digits << doubles) - divisor;
    UNROLLED_FOR (uint i = 0; i < 3; i++) {
        uint digit = (rest << 8) / divisor;
        quotient = quotient << 8 | digit;
        rest = (rest << 8) - digit * divisor;
    }
    int exponent = x.exponent - mix(y.exponent, -FAR, b == 0) - int(doubles) - 25;
    return pack_float(Unpacked(pick(a == 0, 0, quotient << 1 | min(rest, 1)), exponent), false);
}
