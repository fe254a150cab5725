// The element types. An element fills the top bits of a pair of words, so that its sign is always
// the top bit, and the low word of all but the 64-bit types is a constant 0.

// A finite element: significand * 2^doublings times the least positive value of its type.
struct Term {
    uvec2 significand;
    uint doublings;
    bool negative;
};

bool is_float(ElementType type) {
    return type.significand_bits != 0;
}

bool has_infinity(ElementType type) {
    return type.significand_bits != 4; // all but float8_e4m3fn
}

uint exponent_bits(ElementType type) {
    return type.bits - type.significand_bits;
}

// Where the exponent begins in the high word.
uint exponent_shift(ElementType type) {
    return 31 - exponent_bits(type);
}

// The least positive value is 2^unit_exponent.
int unit_exponent(ElementType type) {
    return int(is_float(type)) *
           (3 - (1 << (exponent_bits(type) - 1 & 31)) - int(type.significand_bits));
}

uint most_doublings(ElementType type) {
    return pick(is_float(type), (1 << (exponent_bits(type) & 31)) - 2 - uint(has_infinity(type)),
                0);
}

// The high word of the magnitude after the largest finite one: infinity, or else NaN.
uint overflow_word(ElementType type) {
    uint shift = exponent_shift(type) & 31;
    return pick(has_infinity(type), ~TOP_BIT >> shift << shift, 0x7f000000);
}

uvec2 canonical_nan(ElementType type) {
    return uvec2(0, overflow_word(type) | 1 << (exponent_shift(type) - 1));
}

uvec2 signed_zero(bool negative) {
    return uvec2(0, negative ? TOP_BIT : 0);
}

uvec2 infinity(ElementType type, bool negative) {
    return has_infinity(type) ? uvec2(0, overflow_word(type)) | signed_zero(negative)
                              : canonical_nan(type);
}

bool is_negative(uvec2 element, ElementType type) {
    return type.is_signed != 0 && element.y >= TOP_BIT;
}

bool is_zero(uvec2 element, ElementType type) {
    return (element.x | element.y << uint(is_float(type))) == 0;
}

bool is_finite(uvec2 element, ElementType type) {
    return !is_float(type) || (element.y & ~TOP_BIT) < overflow_word(type);
}

bool is_nan(uvec2 element, ElementType type) {
    bool infinite = has_infinity(type) && element == infinity(type, element.y >= TOP_BIT);
    return !is_finite(element, type) && !infinite;
}

uvec2 magnitude(uvec2 element, ElementType type) {
    if (is_float(type))
        return uvec2(element.x, element.y & ~TOP_BIT);
    uvec2 negated = type.bits == 64 ? negate(element) : uvec2(0, -element.y);
    return is_negative(element, type) ? negated : element;
}

Term term_of(uvec2 element, ElementType type) {
    Term term = Term(magnitude(element, type), 0, is_negative(element, type));
    if (is_float(type)) { // denormals share the first normal binade's unit
        term.doublings = max(term.significand.y >> exponent_shift(type), 1) - 1;
        term.significand.y -= term.doublings << exponent_shift(type);
    }
    term.significand = shift_right(term.significand, 64 - type.bits);
    return term;
}

// Keys sort as unsigned integers in the order of their elements, with -0 below +0.

// The element is negative if the top bit of `sign` is set.
uvec2 key_flips(uint sign, ElementType type) {
    uint complement = is_float(type) ? int(sign) >> 31 : 0;
    return uvec2(type.bits == 64 ? complement : 0, complement | type.is_signed << 31);
}

uvec2 key_of(uvec2 element, ElementType type) {
    return element ^ key_flips(element.y, type);
}

uvec2 element_of(uvec2 key, ElementType type) {
    return uvec2(type.bits == 64 ? key.x : 0, key.y) ^ key_flips(~key.y, type);
}
