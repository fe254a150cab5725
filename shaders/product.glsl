// The product of the finite elements other than 0, with its exponent kept apart.
//
// A multiplication keeps 128 bits, so 2^48 of them err by less than 2^-77: with the final rounding,
// under one unit in the last place. An integer product that fits 64 bits loses nothing.

struct Product {
    uvec4 significand; // with its top bit set
    uvec2 exponent;    // of that bit; signed
    uvec2 wrapped;     // the magnitude modulo 2^64, for integers
    bool negative;     // counts zeros and infinities too
};

const Product ONE = Product(uvec4(0, 0, 0, TOP_BIT), uvec2(0), uvec2(1, 0), false);

Product multiply(Product a, Product b) {
    uvec4 left = multiply(a.significand.zw, b.significand.xy);
    uvec4 middle = add(left, multiply(a.significand.xy, b.significand.zw));
    uvec4 top = add(multiply(a.significand.zw, b.significand.zw),
                    uvec4(middle.zw, is_below(middle, left), 0));
    bool grew = top.w >= TOP_BIT;
    return Product(grew ? top : shift_left(top, 1) | uvec4(middle.y >> 31, 0, 0, 0),
                   add(add(a.exponent, b.exponent), widen(uint(grew))),
                   multiply_wrapping(a.wrapped, b.wrapped), a.negative != b.negative);
}

// A record holds the bits that differ from those of ONE.

Product read_product(Record record) {
    return Product(read_head(record) ^ ONE.significand, read_pair(record, RECORD_TAIL),
                   read_pair(record, RECORD_TAIL + 2) ^ ONE.wrapped,
                   read_word(record, RECORD_TAIL + 4) != 0);
}

void write_product(Record record, Product product) {
    write_head(record, product.significand ^ ONE.significand);
    write_pair(record, RECORD_TAIL, product.exponent);
    write_pair(record, RECORD_TAIL + 2, product.wrapped ^ ONE.wrapped);
    write_word(record, RECORD_TAIL + 4, uint(product.negative));
}
