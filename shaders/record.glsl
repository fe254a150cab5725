// Reads and writes records. layout.h describes them.

layout(binding = BINDING_RECORDS) buffer Records {
    uint record_words[];
};

struct Record {
    uint start, pitch;
};

const uint DIGIT_MASK = (1 << DIGIT_BITS) - 1;

Record record_of(Area area, uint output_index, uint part) {
    return Record(area.start + part * area.outputs + output_index, area.parts * area.outputs);
}

uint read_word(Record record, uint word) {
    return record_words[record.start + word * record.pitch];
}

void write_word(Record record, uint word, uint value) {
    record_words[record.start + word * record.pitch] = value;
}

uvec2 read_pair(Record record, uint word) {
    return uvec2(read_word(record, word), read_word(record, word + 1));
}

void write_pair(Record record, uint word, uvec2 value) {
    write_word(record, word, value.x);
    write_word(record, word + 1, value.y);
}

// For extrema, the head holds the complement of the least key, then the greatest key. For a
// position it holds the complement of the position, then the key. So the greater always wins.
uvec4 read_head(Record record) {
    return uvec4(read_pair(record, RECORD_HEAD), read_pair(record, RECORD_HEAD + 2));
}

void write_head(Record record, uvec4 head) {
    write_pair(record, RECORD_HEAD, head.xy);
    write_pair(record, RECORD_HEAD + 2, head.zw);
}

uvec4 join_extrema(uvec4 a, uvec4 b) {
    return uvec4(greater(a.xy, b.xy), greater(a.zw, b.zw));
}

uvec2 read_count(Record record, uint kind) {
    return read_pair(record, RECORD_COUNTS + 2 * kind);
}

void write_count(Record record, uint kind, uvec2 count) {
    write_pair(record, RECORD_COUNTS + 2 * kind, count);
}

// The part of a total that stays in its digit: at most 2^23 in magnitude. Since digits take either
// sign, a negative sum has no run of ones for a carry to ripple through.
int residue_of(int total) {
    return total << (32 - DIGIT_BITS) >> (32 - DIGIT_BITS);
}

int carry_of(int total) {
    return (total - residue_of(total)) >> DIGIT_BITS;
}

// A digit that is added to with atomics may hold any int, and carries only when it wraps.
int carry_on_wrapping(int before, int amount) {
    int after = before + amount;
    return (((before ^ after) & (amount ^ after)) >> 31 & (amount >> 31 | 1)) << 32 - DIGIT_BITS;
}

// Takes the low digit off a signed 64-bit number.
uint pop_digit(inout uvec2 number) {
    uint digit = number.x & DIGIT_MASK;
    number = uvec2(shift_right(number, DIGIT_BITS).x, int(number.y) >> DIGIT_BITS);
    return digit;
}
