// Counts elements into bins, by the rules of csrc/core/ops/histogram.h. The keys and the 64-bit
// counts are where the other shaders have their records.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"

#include "number.glsl"

const uint NO_BIN = ~0u;
const ElementType FLOAT64 = ElementType(64, 53, 1, 0);

uvec2 key_at(uint index) {
    return uvec2(record_words[2 * index], record_words[2 * index + 1]);
}

// How many of the keys from `first` on are below one, or at most it.
uint count_keys(uint first, uint count, uvec2 key, bool or_equal) {
    uint low = 0, high = count;
    while (low < high) {
        uint middle = (low + high) / 2;
        uvec2 other = key_at(first + middle);
        if (is_below(other, key) || (or_equal && other == key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uvec2 leading_bits(uvec2 key, uint bits) {
    return bits == 0 ? uvec2(0) : key & shift_left(uvec2(~0u), 64 - bits);
}

uint digit_bin(uvec2 key, uint output_index) {
    Bins bins = walk.bins;
    uint first = output_index * bins.key_count;
    uvec2 known = leading_bits(key, bins.known_bits);
    uint slot = count_keys(first, bins.key_count - 1, known, false);
    uint digit = shift_left(key, bins.known_bits).y >> (32 - bins.digit_bits);
    return bins.known_bits == 0 || key_at(first + slot) == known ? slot << bins.digit_bits | digit
                                                                 : NO_BIN;
}

uint binade_bin(uvec2 element) {
    Term term = term_of(element, TYPE);
    int exponent = unit_exponent(TYPE) + int(term.doublings);
    uint size =
        round_to_float(number_of(uvec4(term.significand, 0, 0), exponent, false), FLOAT64).y;
    uint row = max(size >> 20, walk.bins.binade_offset) - walk.bins.binade_offset;
    return row << 7 | uint(term.negative) << 6 | (size >> 14 & 63);
}

uint bin_of(uvec2 element, uint output_index) {
    uvec2 key = leading_bits(key_of(element, TYPE), TYPE_BITS);
    if (HAS(COUNTS_DIGITS))
        return is_nan(element, TYPE) ? walk.bins.count - 1 : digit_bin(key, output_index);
    return !is_finite(element, TYPE) ? NO_BIN
           : HAS(COUNTS_BINADES)     ? binade_bin(element)
                                     : count_keys(0, walk.bins.key_count, key, true);
}

void add_to_count(uint word, uint amount) {
    if (atomicAdd(record_words[word], amount) > ~amount)
        atomicAdd(record_words[word + 1], 1);
}

void main() {
    Share share;
    if (!find_share(share))
        return;
    uint output_index = walk.bins.first_output + share.output_index;
    uint table = walk.bins.table_word + 2 * output_index * walk.bins.count;
    uint recent = NO_BIN, repeats = 0; // runs of one bin are added at once, to spare the atomics
    for (uint tile = share.first_tile; tile < walk.tiles; tile += walk.teams) {
        Round round = find_round(share, tile);
        uint offset = 0;
        for (; offset < round.reach; offset += step_pitch()) {
            for (uint i = 0; i < STEP_ELEMENTS; i++) {
                uvec2 element;
                bool selected = load_element(round, offset + i, element);
                uint bin = selected ? bin_of(element, output_index) : NO_BIN;
                if (bin != NO_BIN && bin != recent) {
                    if (repeats > 0)
                        add_to_count(table + 2 * recent, repeats);
                    recent = bin;
                    repeats = 0;
                }
                repeats += uint(bin != NO_BIN);
            }
        }
        count_visited(round, offset);
    }
    if (repeats > 0)
        add_to_count(table + 2 * recent, repeats);
    add_to_count(walk.bins.visited_word, counts[COUNT_VISITED]);
}
