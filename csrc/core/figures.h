// The results of the error metrics. Callers include it through tensorstats.h.
#pragma once

#include <stdint.h>

// What a cast loses, over the selected finite elements.
typedef struct {
    double sqnr_db;
    int64_t overflowed, flushed, subnormal;
} CastFindings;

// How one array differs from a reference, over the pairs in which both are finite.
typedef struct {
    double max_abs, max_ulp, rel_l2, sqnr_db, cosine;
    int64_t worst_index; // -1 with no such pair
    int64_t
        mismatches; // the other pairs, in which a NaN or an infinity meets anything but its like
} Differences;
