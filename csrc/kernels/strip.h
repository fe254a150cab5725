// A strip: the running state of up to MAX_STRIP_LANES neighbouring outputs, a lane for each. It is
// a struct of arrays, with a column for each field, so a vector holds one field of several outputs.
#pragma once

#include "core/ops/reduction.h"

enum {
    MAX_STRIP_LANES = 4096,
    MAX_VECTOR_BYTES = 64,
    MAX_TAIL_LENGTH = 12, // with its ball, enough for the 600 bits of float32's squares
};

// Eight bytes a lane, unless marked as elements of the input's type.
typedef enum {
    COLUMN_PENDING, // nonzero where vector code could not decide a result

    // Sums, as the high part, low part and radius of a ball (kernels/ball.h).
    COLUMN_SUM,
    COLUMN_SUM_LOW,
    COLUMN_SUM_RADIUS,
    COLUMN_SQUARES,
    COLUMN_SQUARES_LOW,
    COLUMN_SQUARES_RADIUS,
    COLUMN_LEAST,    // elements
    COLUMN_GREATEST, // elements
    COLUMN_NONZERO,
    COLUMN_BOUND, // a predicted bound, as in Speculation, for each lane of a panel

    // Counts of the elements left out of the sums. Valid only if the strip has_exclusions.
    COLUMN_MASKED,
    COLUMN_NAN,
    COLUMN_POSINF,
    COLUMN_NEGINF,
    COLUMN_COUNT, // in an exact strip, the sums' tails follow

    // Positions and products need no sums, and take their columns.
    COLUMN_RANK = COLUMN_SUM,
    COLUMN_POSITION, // -1 until an element is selected

    COLUMN_PRODUCT_HIGH = COLUMN_SUM,
    COLUMN_PRODUCT_LOW,
    COLUMN_PRODUCT_EXPONENT,
    COLUMN_PRODUCT_SIGN,
    COLUMN_PRODUCT_WRAPPED,
} Column;

// Predictions for the next block, taken from the last (kernels/summary/speculation.h).
typedef struct {
    double bound; // on its magnitudes
    bool zeros, nonfinite;
    bool split;        // it needs a split sum, since a plain one would round
    int rough_backoff; // panels to go before rough sums are tried again
    // For kernels/summary/window.c: the elements' mean square, and the runs to go before a shallow
    // window, or any window, is tried again.
    double mean_square;
    int deep_runs, window_backoff;
    int bands; // that its float8 elements reach (kernels/summary/float8.c)
    int64_t misses;
} Speculation;

typedef struct {
    const Reduction *reduction;
    unsigned needs;
    int lanes;
    int64_t size;        // elements seen by each lane, masked ones included
    bool has_exclusions; // some lane has seen a masked element, a NaN or an infinity
    bool exact;          // its sums are for states, and have tails (kernels/summary/tails.h)
    int tail_length;     // of the longest; the columns past it are not valid
    char *columns;       // strip_bytes() of them
    ptrdiff_t pitch;     // from one column to the next
    Speculation speculation;
    int64_t first_output; // in the plan's order; set only for finishing
    bool any_pending;     // until then, COLUMN_PENDING is not valid
} Strip;

// The bytes of a column, padded so that vectors may pass the last lane. The extra cache line keeps
// the columns in different cache sets.
INLINE ptrdiff_t strip_pitch(int lanes) {
    return 8 * round_up(lanes, MAX_VECTOR_BYTES) + MAX_VECTOR_BYTES;
}

INLINE size_t strip_bytes(int lanes, bool exact) {
    return (COLUMN_COUNT + (exact ? 2 * MAX_TAIL_LENGTH : 0)) * strip_pitch(lanes);
}

// Part `i` of the tail of COLUMN_SUM or COLUMN_SQUARES.
INLINE Column tail_column(Column sum, int i) {
    return COLUMN_COUNT + 2 * i + (sum == COLUMN_SQUARES);
}

INLINE Strip empty_strip(const Reduction *reduction, unsigned needs, int lanes, char *columns) {
    return (Strip){reduction,
                   needs,
                   lanes,
                   .exact = keeps_states(reduction),
                   .columns = columns,
                   .pitch = strip_pitch(lanes)};
}

INLINE char *element_cell(const Strip *strip, Column column, int lane, int size) {
    return strip->columns + column * strip->pitch + (ptrdiff_t)lane * size;
}

INLINE char *cell(const Strip *strip, Column column, int lane) {
    return element_cell(strip, column, lane, 8);
}

INLINE int64_t integer_at(const Strip *strip, Column column, int lane) {
    return (int64_t)load_element(cell(strip, column, lane), 8);
}

INLINE double real_at(const Strip *strip, Column column, int lane) {
    double value;
    memcpy(&value, cell(strip, column, lane), sizeof value);
    return value;
}

INLINE void set_integer_at(Strip *strip, Column column, int lane, int64_t value) {
    store_element(cell(strip, column, lane), value, 8);
}

INLINE bool holds_state(const Strip *strip, Column column) {
    if (column >= COLUMN_COUNT)
        return true;
    if (column >= COLUMN_MASKED)
        return strip->has_exclusions;
    if (column == COLUMN_PENDING || column == COLUMN_BOUND)
        return false;
    unsigned need = column < COLUMN_SQUARES   ? NEED_SUM
                    : column < COLUMN_LEAST   ? NEED_SQUARES
                    : column < COLUMN_NONZERO ? NEED_EXTREMA
                                              : NEED_NONZERO;
    return strip->needs & (need | NEED_POSITION | NEED_PRODUCT);
}

// Zeroes the four counts of exclusions on first use, so that clean data never pays for them.
INLINE void begin_exclusions(Strip *strip) {
    if (!strip->has_exclusions)
        memset(cell(strip, COLUMN_MASKED, 0), 0, (COLUMN_COUNT - COLUMN_MASKED) * strip->pitch);
    strip->has_exclusions = true;
}
