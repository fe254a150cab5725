// Exact sums in registers, of the elements whose exponents lie in a window.
//
// Within a window an element is an integer of DIGITS digits, times 2^base. The digits and their
// products are added in columns, with no carries between them. A digit is below 2^24 in magnitude,
// so a round's 128 fit a word. A column of squares gains under 3 * 2^48 from an element, so a
// dispatch's 2^13 fit a signed pair.

const uint MAX_DIGITS = 3;
const uint MAX_COLUMNS = 2 * MAX_DIGITS - 1;
const uint HEADROOM = 4; // binades above the elements seen so far

// A round sums products of two digits with no carry: once modulo 2^32, and once without their low
// 25 bits. The latter sum is at most 2^30 in magnitude. What it drops adds up to less than 2^32, so
// the former tells how much.
const uint DROPPED_BITS = 25;

// A round's sums, which end_round() moves to the columns.
struct Recent {
    ivec3 digits;
    ivec3 wrapped[MAX_DIGITS], tops[MAX_DIGITS]; // of the products of digits i and j <= i
};

const ivec3 NO_PRODUCTS[MAX_DIGITS] = ivec3[](ivec3(0), ivec3(0), ivec3(0));
const Recent NOTHING_RECENT = Recent(ivec3(0), NO_PRODUCTS, NO_PRODUCTS);

struct Window {
    uint base;
    Recent recent;
    uvec2 values[MAX_COLUMNS];
    uvec2 squares[MAX_COLUMNS];
};

Window empty_window(uint base) {
    const uvec2 zeros[MAX_COLUMNS] = uvec2[](uvec2(0), uvec2(0), uvec2(0), uvec2(0), uvec2(0));
    return Window(base, NOTHING_RECENT, zeros, zeros);
}

// Whether an element's high word is a float32 of its value.
bool is_float32() {
    return is_float(TYPE) && exponent_bits(TYPE) == 8;
}

// A window takes doublings from its base to this many more.
uint window_span() {
    return min(DIGITS * DIGIT_BITS - TYPE_SIGNIFICAND_BITS, most_doublings(TYPE));
}

// 2^(this - base) moves the binary point of a float32 to just below the top digit.
int scale_exponent() {
    return -unit_exponent(TYPE) - int(DIGITS - 1) * DIGIT_BITS;
}

Window window_for(uint doublings) {
    int lowest = is_float32() ? max(scale_exponent() - 127, 0) : 0; // the scale must be finite
    return empty_window(clamp(int(doublings + HEADROOM - window_span()), lowest,
                              int(most_doublings(TYPE) - window_span())));
}

// A zero may be refused. A denormal float32 always is, since devices may flush it.
bool takes(Window window, uvec2 element) {
    if (is_float32())
        return (element.y << 1) + (~window.base << 24) < (window_span() + 1) << 24;
    return term_of(element, TYPE).doublings - window.base <= window_span() &&
           is_finite(element, TYPE);
}

ivec3 split_with_integers(uvec2 element, uint base) {
    Term term = term_of(element, TYPE);
    uint shift = (term.doublings - base) & 31; // out of range only for 0
    uvec2 low = shift_left(term.significand, shift);
    uvec3 digits = uvec3(low.x, shift_right(low, DIGIT_BITS).x,
                         shift_right(term.significand, 2 * DIGIT_BITS - shift).x);
    return ivec3(digits & DIGIT_MASK) * (term.negative && !HAS(WANTS_MAGNITUDES) ? -1 : 1);
}

// Each operation has an exact result that is normal or 0, so no device can round or flush it.
ivec3 split_with_floats(uvec2 element, uint base) {
    float scale = uintBitsToFloat((scale_exponent() + 127 - base) << 23);
    float value = uintBitsToFloat(element.y);
    precise float scaled = (HAS(WANTS_MAGNITUDES) ? abs(value) : value) * scale;
    precise float low = (scaled - trunc(scaled)) * float(1 << DIGIT_BITS);
    return DIGITS == 1 ? ivec3(scaled, 0, 0) : ivec3(low, scaled, 0);
}

void add_digits(inout Recent recent, ivec3 digits) {
    recent.digits += digits;
    UNROLLED_FOR (uint i = 0; i < MAX_DIGITS; i++) {
        ivec3 tops, unused;
        imulExtended(ivec3(digits[i] << (32 - DROPPED_BITS)), digits, tops, unused);
        recent.tops[i] += tops;
        recent.wrapped[i] += digits[i] * digits;
    }
}

// The element is 0, or one that the window takes.
void add_to_window(inout Window window, uvec2 element) {
    add_digits(window.recent, is_float32() ? split_with_floats(element, window.base)
                                           : split_with_integers(element, window.base));
}

void end_round(inout Window window) {
    UNROLLED_FOR (uint i = 0; i < MAX_DIGITS; i++) {
        if (i < DIGITS)
            window.values[i] = add(window.values[i], widen(window.recent.digits[i]));
        UNROLLED_FOR (uint j = 0; j < MAX_DIGITS; j++) {
            uvec2 top = shift_left(widen(window.recent.tops[i][j]), DROPPED_BITS);
            uvec2 products = add(top, widen(uint(window.recent.wrapped[i][j]) - top.x));
            if (HAS(WANTS_SQUARES) && j <= i && i < DIGITS)
                window.squares[i + j] =
                    add(window.squares[i + j], shift_left(products, uint(i != j)));
        }
    }
    window.recent = NOTHING_RECENT;
}

// Adds columns, times 2^offset, to the row of digits that begins at `word`. The last digit that is
// touched passes no carry on. It weighs 2^25 times any element or more, so all 2^48 of them move it
// by at most 2^23 + 1 before a higher deposit or a merge brings it back to a residue.
void add_columns(Record record, uint word, uint offset, uvec2 columns[MAX_COLUMNS],
                 uint element_digits) {
    uint shift = offset % DIGIT_BITS;
    uint last = element_digits + CARRY_DIGITS - 1;
    word += offset / DIGIT_BITS;
    uvec2 rest = uvec2(0);
    int carry = 0;
    UNROLLED_FOR (uint i = 0; i < 2 * MAX_DIGITS + CARRY_DIGITS - 1; i++) {
        if (i < last) {
            rest = i < MAX_COLUMNS ? add(rest, columns[min(i, MAX_COLUMNS - 1)]) : rest;
            uint digit = pop_digit(rest);
            int total = int(read_word(record, word + i) + (digit << shift & DIGIT_MASK)) + carry;
            write_word(record, word + i, residue_of(total));
            carry = carry_of(total) + int(digit >> (DIGIT_BITS - shift));
        }
    }
    write_word(record, word + last, read_word(record, word + last) + (rest.x << shift) + carry);
}

void deposit(Record record, Window window) {
    if (HAS(WANTS_SUM))
        add_columns(record, RECORD_TAIL, window.base, window.values, DIGITS);
    if (HAS(WANTS_SQUARES))
        add_columns(record, walk.square_word, 2 * window.base, window.squares, 2 * DIGITS);
}

// Adds any finite element straight to the record.
void spill(Record record, uvec2 element) {
    Window alone = empty_window(term_of(element, TYPE).doublings);
    add_digits(alone.recent, split_with_integers(element, alone.base));
    end_round(alone);
    deposit(record, alone);
}
