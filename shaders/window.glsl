// Exact sums in registers, of the elements whose exponents lie in a window.
//
// Within a window an element is an integer of LIMBS signed limbs, times 2^base. The limbs and their
// products are added in columns, with no carries between them. A limb is at most 2^20 in magnitude,
// so a round's 128 fit a word, and a dispatch's products fit a signed pair.
//
// A round sums each product twice: modulo 2^32, and in float32. The latter sum is at most 2^47, so
// however the device rounds, its 128 steps err by under 2^31 in all, and the former tells how much.

const uint MAX_LIMBS = 4;
const uint MAX_COLUMNS = 2 * MAX_LIMBS - 1;

// An element's limbs, least first, in both forms.
struct Limbs {
    uvec4 biased; // each plus its limb_bias()
    vec4 scaled;  // each times 2^limb_exponent()
};

// A round's sums, which end_round() moves to the columns.
struct Recent {
    uvec4 limbs;
    uvec4 wrapped[MAX_LIMBS]; // of the products of limbs i and j <= i
    mat4 rough;
};

const Recent NOTHING_RECENT =
    Recent(uvec4(0), uvec4[](uvec4(0), uvec4(0), uvec4(0), uvec4(0)), mat4(0));

struct Window {
    uint base;
    Recent recent;
    uvec2 values[MAX_COLUMNS], squares[MAX_COLUMNS];
};

// A window takes doublings from its base to this many more.
uint window_span() {
    return min(LIMBS * LIMB_BITS - TYPE_SIGNIFICAND_BITS, most_doublings(TYPE));
}

// A constant if the window spans the whole type.
uint base_of(Window window) {
    return window_span() == most_doublings(TYPE) ? 0 : window.base;
}

// A third of the window is left for elements above those seen so far: activations have outliers.
Window window_for(uint doublings) {
    const uvec2 Z = uvec2(0), ZEROS[MAX_COLUMNS] = uvec2[](Z, Z, Z, Z, Z, Z, Z);
    int base = clamp(int(doublings + window_span() / 3 - window_span()), 0,
                     int(most_doublings(TYPE) - window_span()));
    return Window(base, NOTHING_RECENT, ZEROS, ZEROS);
}

// Whether an element's high word is a float32 of its value.
bool is_float32() {
    return TYPE_SIGNIFICAND_BITS != 0 && TYPE_BITS - TYPE_SIGNIFICAND_BITS == 8;
}

// Sizes sort as the magnitudes of floats do, as far as their exponents tell. Only a zero's is 0.
uint size_of(uvec2 element) {
    return element.y << 1 | min(element.x, 1);
}

uint size_at(uint doublings) {
    return doublings + 1 << exponent_shift(TYPE) + 1;
}

#define GREATEST_FINITE_SIZE ((overflow_word(TYPE) << 1) - 1)

// The least and the greatest size that a window takes, besides 0. It never takes a denormal
// float32, which a device may flush.
uvec2 window_sizes(Window window) {
    uint base = base_of(window);
    return uvec2(pick(base > 0 || is_float32(), size_at(base), 1),
                 min(size_at(base + window_span() + 1) - 1, GREATEST_FINITE_SIZE));
}

#include "limbs.glsl"

// The element is padded. It is 0, or one that the window takes.
void add_to_window(inout Window window, uvec2 element) {
    Limbs limbs = split(element, base_of(window));
    window.recent.limbs += limbs.biased;
    UNROLLED_FOR (uint i = 0; i < MAX_LIMBS; i++) {
        window.recent.wrapped[i] += limbs.biased[i] * limbs.biased;
        window.recent.rough[i] = fma(vec4(limbs.scaled[i]), limbs.scaled, window.recent.rough[i]);
    }
}

// The sum of the products of limbs i and j. Biases are multiples of 2^22, so theirs wrap to 0.
uvec2 recent_products(Recent recent, uvec4 sums, uint i, uint j) {
    const int DROPPED_BITS = 20; // so that the rough sum fits an int
    uint wrapped = recent.wrapped[i][j] - limb_bias(i) * sums[j] - limb_bias(j) * sums[i];
    float scale = power_of_two(-limb_exponent(i) - limb_exponent(j) - DROPPED_BITS);
    uvec2 rough = shift_left(widen(int(recent.rough[i][j] * scale)), DROPPED_BITS);
    return add(rough, widen(int(wrapped - rough.x)));
}

// After add_to_window() has had `count` elements.
void end_round(inout Window window, uint count) {
    uvec4 biases = uvec4(limb_bias(0), limb_bias(1), limb_bias(2), limb_bias(3));
    uvec4 sums = window.recent.limbs - count * biases;
    UNROLLED_FOR (uint i = 0; i < MAX_LIMBS; i++) {
        window.values[i] = add(window.values[i], widen(int(sums[i])));
        UNROLLED_FOR (uint j = 0; j < MAX_LIMBS; j++) {
            uvec2 products = shift_left(recent_products(window.recent, sums, i, j), uint(i != j));
            if (j <= i)
                window.squares[i + j] =
                    add(window.squares[i + j], pick(i < LIMBS, products, uvec2(0)));
        }
    }
    window.recent = NOTHING_RECENT;
}

void deposit(Window window) {
    UNROLLED_FOR (uint i = 0; i < MAX_COLUMNS; i++) {
        if (HAS(WANTS_SUM) && i < LIMBS)
            add_to_row(RECORD_TAIL, base_of(window) + i * LIMB_BITS, window.values[i]);
        if (HAS(WANTS_SQUARES) && i < 2 * LIMBS - 1)
            add_to_row(walk.square_word, 2 * base_of(window) + i * LIMB_BITS, window.squares[i]);
    }
}

// Adds any finite float straight to the slot or record.
void spill(uvec2 element) {
    const uint HALF = 27; // the bits of half a float64's significand
    Term term = term_of(element, TYPE);
    bool negative = term.negative && !HAS(WANTS_MAGNITUDES);
    if (HAS(WANTS_SUM))
        add_to_row(RECORD_TAIL, term.doublings,
                   pick(negative, negate(term.significand), term.significand));
    uint low = term.significand.x & (1 << HALF) - 1, high = shift_right(term.significand, HALF).x;
    if (HAS(WANTS_SQUARES))
        add_to_row(walk.square_word, 2 * term.doublings, multiply(low, low));
    if (HAS(WANTS_SQUARES) && TYPE_BITS == 64) {
        add_to_row(walk.square_word, 2 * term.doublings + HALF, multiply(2 * low, high));
        add_to_row(walk.square_word, 2 * (term.doublings + HALF), multiply(high, high));
    }
}
