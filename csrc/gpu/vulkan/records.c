#include "gpu/vulkan/records.h"

#include "core/ops/histogram.h"

// Enough for any integer, or for a significand and 16 binades or more.
static int element_digits(DType dtype) {
    int bits = is_float(dtype) ? DTYPES[dtype].precision + 16 : 8 * dtype_size(dtype);
    return (int)divide_up(bits, DIGIT_BITS);
}

static int unit_of(DType dtype) {
    return is_float(dtype) ? unit_exponent(dtype) : 0;
}

RecordShape record_shape(DType dtype, Word features) {
    int digits = element_digits(dtype);
    int doublings = is_float(dtype)
                        ? element_term(overflow_bits(dtype) - 1, dtype).exponent - unit_of(dtype)
                        : 0;
    RecordShape shape = {dtype, digits, RECORD_TAIL};
    if (features & WANTS_SUM)
        shape.square_word += doublings / DIGIT_BITS + digits + CARRY_DIGITS;
    shape.words = shape.square_word + (features & WANTS_PRODUCT ? PRODUCT_TAIL_WORDS : 0);
    if (features & WANTS_SQUARES)
        shape.words += 2 * doublings / DIGIT_BITS + 2 * digits + CARRY_DIGITS;
    return shape;
}

static Pair read_pair(Record record, int word) {
    return record.words[word * record.pitch] | (Pair)record.words[(word + 1) * record.pitch] << 32;
}

int64_t read_count(Record record, int kind) {
    return (int64_t)read_pair(record, RECORD_COUNTS + 2 * kind);
}

// The top digits of a float64's squares lie past a LongAccumulator, but no sum reaches them.
static void add_digits(LongAccumulator *sum, Record record, int first_word, int end_word,
                       int unit) {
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
