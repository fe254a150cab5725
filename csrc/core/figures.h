// The results of the error metrics. Callers include it through tensorstats.h.
#pragma once

// What a cast loses, over the selected finite elements.
typedef struct {
    double signal, noise;                  // sums of the squares of the elements and of the errors
    double overflowed, flushed, subnormal; // counts
} CastFindings;

// How one array differs from a reference, over the pairs in which both are finite.
typedef struct {
    // Sums of reference^2, of (actual - reference)^2, of actual^2 and of actual * reference.
    double signal, noise, actual_signal, products;
    double max_abs; // -1 while there is no finite pair
    double max_ulp, worst_position;
    double mismatches; // pairs in which a NaN or an infinity meets anything but its like
} Differences;
