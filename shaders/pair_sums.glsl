// Exact sums of products of elements, in a record's rows of digits.
//
// A thread adds in a window of 128 bits, which follows the largest term so far. What lies below it,
// and what it held when it moves, goes to the record with atomics, whose order cannot change an
// integer total. A term has 64 bits, so THREAD_PAIRS of them and a sign leave 54 to shift by.

const uint WINDOW_SHIFTS = 54, HEADROOM = 12;

struct Window {
    uvec4 sum; // signed
    uint base; // the doublings of its lowest bit
};

uvec4 extend(int value) {
    return uvec4(value, ivec3(value >> 31));
}

// A digit may hold any int, and carries when it wraps.
void deposit(uint row, Window window) {
    uvec4 value = window.sum;
    uint word = row + window.base / DIGIT_BITS, shift = window.base % DIGIT_BITS;
    while (value != uvec4(0)) {
        int digit = residue_of(int(value.x << shift));
        int before = int(atomicAdd(record_words[word], uint(digit))), after = before + digit;
        int wraps = ((before ^ after) & (digit ^ after)) >> 31 & (digit >> 31 | 1);
        value = subtract(value, extend(digit >> shift));
        value = value >> DIGIT_BITS - shift | uvec4(value.yzw, int(value.w) >> 31)
                                                  << 32 - DIGIT_BITS + shift;
        value = add(value, extend(wraps << 32 - DIGIT_BITS));
        word++;
        shift = 0;
    }
}

void add_term(inout Window window, uint row, uvec2 size, uint doublings, bool negative) {
    uvec4 term = uvec4(size, 0, 0);
    term = pick(negative, subtract(uvec4(0), term), term);
    if (pick(size == uvec2(0), 0, doublings - window.base) > WINDOW_SHIFTS) {
        bool moves = doublings > window.base;
        deposit(row, Window(pick(moves, window.sum, term), pick(moves, window.base, doublings)));
        window = Window(pick(moves, uvec4(0), window.sum),
                        pick(moves, doublings - (WINDOW_SHIFTS - HEADROOM), window.base));
        term = pick(moves, term, uvec4(0));
    }
    window.sum = add(window.sum, shift_left(term, doublings - window.base & 63));
}

// A product of wide elements has two halves, each with a window.
struct Products {
    Window low, high;
};

const Products NO_PRODUCTS = Products(Window(uvec4(0), 0), Window(uvec4(0), 0));

void add_product(inout Products sum, uint row, Term a, Term b) {
    uvec4 product = multiply(a.significand, b.significand);
    add_term(sum.low, row, product.xy, a.doublings + b.doublings, a.negative != b.negative);
    if (HAS(PAIRS_ARE_WIDE))
        add_term(sum.high, row, product.zw, a.doublings + b.doublings + 64,
                 a.negative != b.negative);
}

void deposit(uint row, Products sum) {
    deposit(row, sum.low);
    if (HAS(PAIRS_ARE_WIDE))
        deposit(row, sum.high);
}
