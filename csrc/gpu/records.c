#include "gpu/records.h"

#include "core/ops/histogram.h"

enum { WINDOW_BINADES = 24 }; // at least, unless the type has fewer

static int unit_of(DType dtype) {
    return is_float(dtype) ? unit_exponent(dtype) : 0;
}

// Of a sum of up to MAX_ELEMENTS numbers of so many bits, with a sign.
static int digits_for(int bits) {
    return (int)divide_up(bits + __builtin_ctzll(MAX_ELEMENTS) + 1, DIGIT_BITS);
}

RecordShape record_shape(DType dtype, Word features) {
    // In units of the least positive value, any element is below 2^bits.
    int precision = is_float(dtype) ? DTYPES[dtype].precision : 8 * dtype_size(dtype);
    int bits = precision;
    if (is_float(dtype))
        bits += element_term(overflow_bits(dtype) - 1, dtype).exponent - unit_of(dtype);
    RecordShape shape = {dtype,
                         (int)divide_up(smaller(bits, precision + WINDOW_BINADES), LIMB_BITS),
                         RECORD_TAIL + (features & WANTS_SUM ? digits_for(bits) : 0)};
    shape.words = shape.square_word + (features & WANTS_PRODUCT   ? PRODUCT_TAIL_WORDS
                                       : features & WANTS_SQUARES ? digits_for(2 * bits)
                                                                  : 0);
    return shape;
}

static Pair read_pair(Record record, int word) {
    return record.words[word * record.pitch] | (Pair)record.words[(word + 1) * record.pitch] << 32;
}

int64_t read_count(Record record, int kind) {
    return (int64_t)read_pair(record, RECORD_COUNTS + 2 * kind);
}

// The top digits of a float64's squares lie past a LongAccumulator, but no sum reaches them.
void add_digits(LongAccumulator *sum, Record record, int first_word, int end_word, int unit) {
    for (int word = first_word; word < end_word; word++) {
        Term term = integer_term((int32_t)record.words[word * record.pitch]);
        term.exponent = unit + DIGIT_BITS * (word - first_word);
        if (term.magnitude != 0)
            long_accumulator_add(sum, term);
    }
}

void read_totals(Record record, const RecordShape *shape, Tally *tally, Sums *sums) {
    *tally =
        (Tally){.size = read_count(record, COUNT_SELECTED),
                .nan_count = read_count(record, COUNT_NAN),
                .posinf_count = read_count(record, COUNT_POSINF),
                .neginf_count = read_count(record, COUNT_NEGINF),
                .least = element_from_key(~read_pair(record, RECORD_HEAD), shape->dtype),
                .greatest = element_from_key(read_pair(record, RECORD_HEAD + 2), shape->dtype)};
    tally->nonzero_count = read_count(record, COUNT_NONZERO) - (tally->size - finite_count(tally));
    *sums = (Sums){0};
    int unit = unit_of(shape->dtype);
    add_digits(&sums->values, record, RECORD_TAIL, shape->square_word, unit);
    add_digits(&sums->squares, record, shape->square_word, shape->words, 2 * unit);
}
