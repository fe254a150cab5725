// The types and records of shaders/layout.h, as the host describes and reads them.
#pragma once

#include "core/ops/totals.h"
#include "layout.h"

INLINE ElementType element_type(DType dtype) {
    return (ElementType){8 * dtype_size(dtype), DTYPES[dtype].precision,
                         is_float(dtype) || is_signed_integer(dtype), dtype == DTYPE_BOOL};
}

typedef struct {
    DType dtype;
    int limbs;       // of an element in a window
    int square_word; // where the sum's digits end
    int words;
} RecordShape;

RecordShape record_shape(DType dtype, Word features);

// A record that has been copied to the host.
typedef struct {
    const Word *words;
    int64_t pitch;
} Record;

int64_t read_count(Record record, int kind);

// Adds a row of digits, whose first weighs 2^unit.
void add_digits(LongAccumulator *sum, Record record, int first_word, int end_word, int unit);

// Of a record that summary.comp filled.
void read_totals(Record record, const RecordShape *shape, Tally *tally, Sums *sums);
