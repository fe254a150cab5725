// The one rounding, in integers: from the leading bits of an exact value to an element.

// The leading bits of a magnitude, and whether any further bit is set. That is all that rounding
// needs, also after a division or a square root.
struct Number {
    uvec4 high, low; // the top bit is set, unless the number is 0
    int exponent;    // of that bit
    bool has_more;
    bool negative;
    uvec2 wrapped; // the magnitude modulo 2^64, if it is an integer
};

const Number ZERO = Number(uvec4(0), uvec4(0), 0, false, false, uvec2(0));

bool is_zero(Number number) {
    return number.high == uvec4(0);
}

// By fewer than 128 bits.
void shift_bits_up(inout Number number, uint count) {
    number.high =
        shift_left(number.high, count) | shift_right(shift_right(number.low, 1), 127 - count);
    number.low = shift_left(number.low, count);
}

Number normalized(Number number) {
    uint zeros = is_zero(number) ? 0 : leading_zeros(number.high);
    shift_bits_up(number, zeros);
    number.exponent -= int(zeros);
    return number;
}

// integer * 2^exponent.
Number number_of(uvec4 integer, int exponent, bool negative) {
    return normalized(Number(integer, uvec4(0), exponent + 127, false, negative, integer.xy));
}

Number number_of(uvec2 integer) {
    return number_of(uvec4(integer, 0, 0), 0, false);
}

// Long division, to `bits` correct bits or one more. Those depend on only as many bits of the
// dividend as they and the divisor have together, which must be at most 233.
Number divide(Number dividend, Number divisor, uint bits) {
    uvec4 step = shift_right(divisor.high, 1); // with room for the remainder to double
    Number rest = dividend;
    rest.has_more = rest.has_more || (rest.low.x & 1) != 0;
    rest.low = shift_right(rest.low, 1) | uvec4(0, 0, 0, rest.high.x << 31);
    rest.high = shift_right(rest.high, 1);
    uvec4 quotient = uvec4(0);
    for (uint i = 0; i <= bits; i++) {
        bool fits = !is_below(rest.high, step);
        rest.high = fits ? subtract(rest.high, step) : rest.high;
        quotient = shift_left(quotient, 1) | uvec4(fits, 0, 0, 0);
        shift_bits_up(rest, 1);
    }
    Number result =
        number_of(quotient, dividend.exponent - divisor.exponent - int(bits), dividend.negative);
    result.has_more = rest.has_more || (rest.high | rest.low) != uvec4(0);
    return result;
}

// To `bits` correct bits, at most 61, which depend on twice as many of the square.
Number square_root(Number square, uint bits) {
    bool is_odd = (square.exponent & 1) != 0;
    uvec4 rest = is_odd ? square.high : shift_right(square.high, 1);
    uvec2 root = uvec2(0), remainder = uvec2(0);
    for (uint i = 0; i < bits; i++) {
        remainder = shift_left(remainder, 2) | widen(rest.w >> 30);
        rest = shift_left(rest, 2);
        uvec2 step = shift_left(root, 2) | widen(1u);
        bool fits = !is_below(remainder, step);
        remainder = fits ? subtract(remainder, step) : remainder;
        root = shift_left(root, 1) | widen(uint(fits));
    }
    Number result = number_of(uvec4(root, 0, 0), (square.exponent >> 1) + 1 - int(bits), false);
    result.has_more = square.has_more || (square.high.x & 1) != 0 ||
                      (rest | square.low | remainder.xyxy) != uvec4(0);
    return result;
}

// To nearest, ties to even. The number has one correct bit more than the type's significand.
uvec2 round_to_float(Number number, ElementType type) {
    uint fraction_bits = type.significand_bits - 1;
    int doublings = number.exponent - int(fraction_bits) - unit_exponent(type);
    int kept = int(type.significand_bits) + min(doublings, 0);
    if (is_zero(number) || kept < 0)
        return signed_zero(number.negative);
    if (doublings > int(most_doublings(type)))
        return infinity(type, number.negative);
    uvec2 halves = shift_right(number.high.zw, 63 - kept);
    bool past_half =
        number.has_more || (shift_left(number.high, kept + 1) | number.low) != uvec4(0);
    uvec2 significand = shift_right(add(halves, widen(uint(past_half || (halves.x & 2) != 0))), 1);
    uvec2 bits = add(shift_left(widen(max(doublings, 0)), fraction_bits), significand);
    uvec2 element = shift_left(bits, 64 - type.bits);
    return element.y < overflow_word(type) ? element | signed_zero(number.negative)
                                           : infinity(type, number.negative);
}

// The number is an integer. Returns whether it fits; the element is its wrapped value either way.
bool round_to_integer(Number number, ElementType type, out uvec2 element) {
    bool negative = number.negative && !is_zero(number);
    uvec2 limit = shift_right(uvec2(~0u), type.is_bool != 0 ? 63 : 64 - type.bits + type.is_signed);
    if (negative)
        limit = type.is_signed != 0 ? add(limit, widen(1u)) : uvec2(0);
    uvec2 value = type.is_bool != 0 ? widen(uint(!is_zero(number)))
                  : negative        ? negate(number.wrapped)
                                    : number.wrapped;
    element = shift_left(value, 64 - type.bits);
    return is_zero(number) || (number.exponent < 64 && !is_below(limit, number.wrapped));
}
