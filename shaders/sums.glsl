// Reads the exact sums of a record as Numbers.

const int CARRY_DIGITS = 3; // that a product with a factor of 2^48 adds to a row

// Builds a Number from its digits, least first. At least 233 leading bits are kept.
struct DigitStream {
    Number recent; // the last digits, be they 0 or not
    Number result; // `recent` as of the last digit that was not 0
};

// The digit weighs 2^exponent.
void push_digit(inout DigitStream stream, uint digit, int exponent) {
    const uint UP = 32 - DIGIT_BITS;
    Number bits = stream.recent;
    bits.has_more = bits.has_more || bits.low.x << UP != 0;
    bits.low = shift_right(bits.low, DIGIT_BITS) | uvec4(0, 0, 0, bits.high.x << UP);
    bits.high = shift_right(bits.high, DIGIT_BITS) | uvec4(0, 0, 0, digit << UP);
    bits.exponent = exponent + DIGIT_BITS - 1;
    bits.wrapped |= uint(exponent) < 64 ? shift_left(widen(digit), exponent) : uvec2(0);
    stream.recent = bits;
    if (digit != 0)
        stream.result = bits;
}

// The digits from `first` to before `end` of the row at `word`. All others are 0.
struct Row {
    uint word;
    int first, end;
};

Row find_row(Record record, uint word, uint end_word) {
    Row row = Row(word, int(end_word - word), 0);
    for (int i = 0; i < int(end_word - word); i++) {
        if (read_word(record, word + i) != 0) {
            row.first = min(row.first, i);
            row.end = i + 1;
        }
    }
    return row;
}

int digit_of(Record record, Row row, int place) {
    return place >= row.first && place < row.end ? int(read_word(record, row.word + place)) : 0;
}

bool is_negative(Record record, Row row) {
    int carry = 0;
    for (int place = row.first; place < row.end; place++)
        carry = (carry + digit_of(record, row, place)) >> DIGIT_BITS;
    return carry < 0;
}

// |row * factor - other^2| * 2^exponent, where `factor` is at most 2^48 and only an empty `other`
// may leave the difference negative. A column has at most 94 products near 2^48, so it fits a pair.
// The longest rows, of float64, take 92^2 passes.
Number combine_rows(Record record, Row row, uvec2 factor, Row other, int exponent) {
    bool negative = is_negative(record, row);
    ivec2 factors = ivec2(factor.x & DIGIT_MASK, shift_right(factor, DIGIT_BITS).x);
    factors = negative ? -factors : factors;
    int first = other.end > 0 ? min(row.first, 2 * other.first) : row.first;
    DigitStream stream = DigitStream(ZERO, ZERO);
    uvec2 column = uvec2(0);
    for (int place = first; place < max(row.end, 2 * other.end) + CARRY_DIGITS; place++) {
        column = add(column, multiply(digit_of(record, row, place), factors.x));
        column = add(column, multiply(digit_of(record, row, place - 1), factors.y));
        int lowest = max(other.first, place + 1 - other.end);
        for (int i = lowest; i <= place - lowest; i++)
            column = subtract(
                column, multiply(digit_of(record, other, i), digit_of(record, other, place - i)));
        push_digit(stream, pop_digit(column), exponent + place * DIGIT_BITS);
    }
    stream.result.negative = negative;
    return normalized(stream.result);
}
