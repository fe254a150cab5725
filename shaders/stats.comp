// Counts, extrema and the exact sums of x and x^2 over float32 values.
//
// Only 32-bit integer operations are used, so a driver's rounding, flushing and rewriting of float
// arithmetic cannot matter. Exponents are cut into windows of 32, placed so that one window holds
// nearly all of typical data. A thread sums that window as it first reads its values, and reads
// them again for each other window that it met: at most 9 passes of QUADS_PER_THREAD steps.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "stats_layout.h"
#include "window.glsl"

layout(local_size_x = GROUP_THREADS) in;

layout(binding = 0) readonly buffer Input {
    uvec4 quads[];
};
layout(binding = 1) writeonly buffer Records {
    int records[];
};
layout(push_constant) uniform Parameters {
    uint element_count; // the host fills the last quad with zeros
};

const uint INFINITY_BITS = 0x7f800000;
const int HIGHEST_KEY = 0x7fffffff;
const int LOWEST_KEY = ~HIGHEST_KEY;
const uint HEADROOM = 5; // binades above the first values that the main window still takes

shared int record[RECORD_WORDS];
shared uint sampled_exponent;

struct Tally {
    int size, nan_count, posinf_count, neginf_count, nonzero_count;
    int least, greatest;
    uint windows; // a bit for each that holds a nonzero value
};

uint magnitude_of(uint bits) {
    return bits & 0x7fffffff;
}

// Denormals have the unit of the first normal binade, and so does a value that is not summed.
uint exponent_of(uint bits) {
    uint magnitude = magnitude_of(bits);
    return magnitude < INFINITY_BITS ? max(magnitude >> 23, 1) : 1;
}

int significand_of(uint bits) {
    uint magnitude = magnitude_of(bits);
    return magnitude < INFINITY_BITS ? int(magnitude - ((exponent_of(bits) - 1) << 23)) : 0;
}

uint quad_index(uint step) {
    return (gl_WorkGroupID.x * QUADS_PER_THREAD + step) * GROUP_THREADS + gl_LocalInvocationIndex;
}

uvec4 load_quad(uint step) {
    return 4 * quad_index(step) < element_count ? quads[quad_index(step)] : uvec4(0);
}

void count(inout Tally tally, uint bits, bool present, uint offset) {
    bool finite = present && magnitude_of(bits) < INFINITY_BITS;
    bool nonzero = significand_of(bits) != 0;
    int key = int(bits) < 0 ? ~int(magnitude_of(bits)) : int(bits);
    tally.size += int(present);
    tally.nan_count += int(magnitude_of(bits) > INFINITY_BITS);
    tally.posinf_count += int(bits == INFINITY_BITS);
    tally.neginf_count += int(bits == (INFINITY_BITS | 0x80000000));
    tally.nonzero_count += int(nonzero);
    tally.least = min(tally.least, finite ? key : HIGHEST_KEY);
    tally.greatest = max(tally.greatest, finite ? key : LOWEST_KEY);
    tally.windows |= uint(nonzero) << ((exponent_of(bits) + offset) >> 5);
}

void add(inout WindowSums sums, uint bits, uint window, uint offset) {
    uint place = exponent_of(bits) + offset;
    add_to_window(sums, place >> 5 == window ? significand_of(bits) : 0, int(bits) < 0, place & 31);
}

// A digit takes under 2^16 from at most 3 words in each of 9 passes of 128 threads: below 2^28.
void deposit_word(uint digit, uint word, bool is_signed) {
    atomicAdd(record[digit], int(word & 0xffff));
    atomicAdd(record[digit + 1], is_signed ? int(word) >> 16 : int(word >> 16));
}

void deposit_pair(uint digit, uvec2 words, bool is_signed) {
    deposit_word(digit, words.x, false);
    deposit_word(digit + 2, words.y, is_signed);
}

void deposit(WindowSums sums, uint window) {
    deposit_pair(RECORD_SUM + 2 * window, sums.values, true);
    uint digit = RECORD_SQUARES + 4 * window;
    deposit_pair(digit, sums.low_squares.xy, false);
    deposit_word(digit + 4, sums.low_squares.z, false);
    deposit_pair(digit + 2, sums.products, false);
    deposit_pair(digit + 4, sums.high_squares, false);
}

// The largest exponent among the workgroup's first quads, with room to spare.
uint guess_top_exponent() {
    uvec4 quad = load_quad(0);
    atomicMax(sampled_exponent, max(max(exponent_of(quad.x), exponent_of(quad.y)),
                                    max(exponent_of(quad.z), exponent_of(quad.w))));
    barrier();
    return min(sampled_exponent + HEADROOM, 254);
}

void main() {
    uint thread = gl_LocalInvocationIndex;
    if (thread < RECORD_WORDS)
        record[thread] = thread == RECORD_LEAST_KEY      ? HIGHEST_KEY
                         : thread == RECORD_GREATEST_KEY ? LOWEST_KEY
                                                         : 0;
    if (thread == 0)
        sampled_exponent = 0;
    barrier();
    uint top = guess_top_exponent();
    uint offset = 31 - (top & 31); // puts `top` at the end of its window
    uint main_window = top >> 5;

    Tally tally = Tally(0, 0, 0, 0, 0, HIGHEST_KEY, LOWEST_KEY, 0);
    WindowSums sums = NO_SUMS;
    for (uint step = 0; step < QUADS_PER_THREAD; step++) {
        uvec4 quad = load_quad(step);
        for (uint i = 0; i < 4; i++) {
            count(tally, quad[i], 4 * quad_index(step) + i < element_count, offset);
            add(sums, quad[i], main_window, offset);
        }
    }
    deposit(sums, main_window);

    uint others = tally.windows & ~(1 << main_window);
    atomicAdd(record[RECORD_REPASSES], bitCount(others));
    for (; others != 0; others &= others - 1) {
        uint window = findLSB(others);
        sums = NO_SUMS;
        for (uint step = 0; step < QUADS_PER_THREAD; step++) {
            uvec4 quad = load_quad(step);
            for (uint i = 0; i < 4; i++)
                add(sums, quad[i], window, offset);
        }
        deposit(sums, window);
    }

    atomicAdd(record[RECORD_SIZE], tally.size);
    atomicAdd(record[RECORD_NAN_COUNT], tally.nan_count);
    atomicAdd(record[RECORD_POSINF_COUNT], tally.posinf_count);
    atomicAdd(record[RECORD_NEGINF_COUNT], tally.neginf_count);
    atomicAdd(record[RECORD_NONZERO_COUNT], tally.nonzero_count);
    atomicMin(record[RECORD_LEAST_KEY], tally.least);
    atomicMax(record[RECORD_GREATEST_KEY], tally.greatest);
    if (thread == 0)
        record[RECORD_UNIT] = HIGHEST_UNIT - int(offset);
    barrier();
    if (thread < RECORD_WORDS)
        records[gl_WorkGroupID.x * RECORD_WORDS + thread] = record[thread];
}
