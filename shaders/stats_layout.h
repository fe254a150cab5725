// What stats.comp and its host agree on. Both GLSL and C include this file.
#ifndef STATS_LAYOUT_H
#define STATS_LAYOUT_H

#define GROUP_THREADS 128 // the most that every device allows
#define QUADS_PER_THREAD 32
#define GROUP_ELEMENTS (GROUP_THREADS * QUADS_PER_THREAD * 4)

// Each workgroup writes one record of 32-bit signed words.
#define RECORD_SIZE 0 // elements read, which the host checks
#define RECORD_NAN_COUNT 1
#define RECORD_POSINF_COUNT 2
#define RECORD_NEGINF_COUNT 3
#define RECORD_NONZERO_COUNT 4
#define RECORD_LEAST_KEY 5 // float bits, with a negative number's magnitude complemented
#define RECORD_GREATEST_KEY 6
#define RECORD_REPASSES 7
#define RECORD_UNIT 8       // the sum counts units of 2^this, and the squares its square
#define HIGHEST_UNIT (-150) // a float32 is its significand times 2^(exponent - 150)

// Digits that lie DIGIT_BITS apart, least first, with their carries not yet passed on.
#define DIGIT_BITS 16
#define RECORD_SUM 9
#define SUM_DIGITS 20
#define RECORD_SQUARES (RECORD_SUM + SUM_DIGITS)
#define SQUARE_DIGITS 40
#define RECORD_WORDS (RECORD_SQUARES + SQUARE_DIGITS)

#endif
