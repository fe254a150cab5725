// |a - b| for elements of any two types, rounded once to the 53 bits of a float64.

// A finite element whose significand fills its pair of words, unless it is 0.
struct Aligned {
    uvec2 significand;
    int exponent; // of its top bit
    bool negative;
};

Aligned aligned(Term term, ElementType type) {
    uint zeros = leading_zeros(term.significand);
    int exponent = unit_exponent(type) + int(term.doublings) + 63 - int(zeros);
    return Aligned(shift_left(term.significand, zeros & 63),
                   mix(exponent, -2 * GAP_BIAS, term.significand == uvec2(0)), term.negative);
}

// With a bit to spare for a carry. A term that lies wholly below the other's last bit rounds alike
// wherever it lies, so it moves no further.
uvec4 placed_below(Aligned term, int top) {
    return shift_right(uvec4(0, 0, term.significand), 1 + uint(min(top - term.exponent, 64)));
}

// A key, as pairs.h describes it.
uvec2 gap_between(Aligned a, Aligned b) {
    int top = max(a.exponent, b.exponent);
    uvec4 x = placed_below(a, top), y = placed_below(b, top);
    bool swaps = is_below(x, y);
    uvec4 exact =
        pick(a.negative != b.negative, add(x, y), subtract(pick(swaps, y, x), pick(swaps, x, y)));
    uint zeros = leading_zeros(exact) & 127;
    uvec4 bits = shift_left(exact, zeros);
    bool rounds_up = (bits.z >> 10 & uint((bits.z & 0xbff | bits.y | bits.x) != 0)) != 0;
    uvec2 key = add(shift_right(bits.zw, 11), uvec2(rounds_up, top - int(zeros) + GAP_BIAS << 20));
    return pick(exact == uvec4(0), uvec2(0), key);
}

// A pair's own maxima. `steps` are those of the actual element's type.
Maxima maxima_of(Aligned actual, Aligned reference, uvec2 position, Levels steps) {
    const uvec2 INFINITE = uvec2(0, 1024 + GAP_BIAS << 20);
    uvec2 gap = gap_between(actual, reference);
    int ulp = max(reference.exponent - int(steps.fraction_bits), int(steps.unit_exponent));
    uvec2 ulps = pick(gap == uvec2(0), gap, uvec2(gap.x, gap.y - uint(ulp << 20)));
    bool overflows = gap.y >= INFINITE.y;
    return Maxima(uvec4(~position, pick(overflows, INFINITE, gap)),
                  pick(overflows, INFINITE, ulps));
}
