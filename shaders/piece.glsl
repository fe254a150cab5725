// Merges records piece by piece, so that each piece can have a thread of its own.
//
// A piece is a count, the head or a digit, and its total is two pairs. That of a digit holds the
// sum of the digit below, whose carry it takes, and then its own. So the digits that are merged may
// be any 32-bit numbers, and those of up to 2^15 parts give digits within 2^23 + 2^22 + 1.

// Of the pair that holds a count, or a digit and the one below.
uint piece_word(uint piece) {
    return pick(piece < PIECE_HEAD, RECORD_COUNTS + 2 * piece,
                RECORD_TAIL + piece - PIECE_HEAD - 2);
}

uvec4 piece_of(uvec2 pair, uint piece) {
    return pick(piece < PIECE_HEAD, uvec4(pair, 0, 0),
                uvec4(widen(int(pair.x)), widen(int(pair.y))));
}

uvec4 read_piece(Record record, uint piece) {
    return piece == PIECE_HEAD ? read_head(record)
                               : piece_of(read_pair(record, piece_word(piece)), piece);
}

uvec4 join_pieces(uvec4 a, uvec4 b, uint piece) {
    return pick(piece == PIECE_HEAD, join_extrema(a, b), uvec4(add(a.xy, b.xy), add(a.zw, b.zw)));
}

// The top digit of a row has room for the whole sum, and keeps its carry.
uint digit_of(uint piece, uvec4 total, uint square_word, uint record_words) {
    uint word = piece_word(piece) + 1;
    bool is_lowest = any(equal(uvec2(word), uvec2(RECORD_TAIL, square_word)));
    bool is_top = any(equal(uvec2(word + 1), uvec2(square_word, record_words)));
    uint carry = shift_right(subtract(total.xy, widen(residue_of(int(total.x)))), DIGIT_BITS).x;
    return pick(is_top, total.z, residue_of(int(total.z))) + pick(is_lowest, 0, carry);
}

void write_piece(Record record, uint piece, uvec4 total, uint square_word, uint record_words) {
    if (piece < PIECE_HEAD)
        write_count(record, piece, total.xy);
    else if (piece == PIECE_HEAD)
        write_head(record, total);
    else
        write_word(record, piece_word(piece) + 1,
                   digit_of(piece, total, square_word, record_words));
}
