// Counts elements into bins, by the rules of csrc/core/ops/histogram.h. The keys and the 64-bit
// counts are where the other shaders have their records.
//
// Elements crowd into a few bins, so a workgroup counts in shared memory. Each slot there goes to
// the first bin that asks for it, and a bin that comes too late is counted in global memory.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"

#include "number.glsl"

const uint NO_BIN = ~0u;
const ElementType FLOAT64 = ElementType(64, 53, 1, 0);

shared uint slot_bins[SLOTS], slot_counts[SLOTS];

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

// The high word of the float64 that is nearest to the element's magnitude.
uint float64_size(Term term) {
    int exponent = unit_exponent(TYPE) + int(term.doublings), top = findMSB(term.significand.x);
    if (TYPE_BITS == 64)
        return round_to_float(number_of(uvec4(term.significand, 0, 0), exponent, false), FLOAT64).y;
    uint fraction = term.significand.x << (31 - top & 31) << 1;
    return top < 0 ? 0 : exponent + top + 1023 << 20 | fraction >> 12;
}

uint binade_bin(uvec2 element) {
    Term term = term_of(element, TYPE);
    uint size = float64_size(term);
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

// Bins are numbered through all outputs here.
void count(uint bin, uint amount) {
    uint slot = (bin + bin / SLOTS * (SLOTS / 2 + 97)) % SLOTS; // spreads bins a power of two apart
    uint owner = atomicCompSwap(slot_bins[slot], NO_BIN, bin);
    if (owner == NO_BIN || owner == bin)
        atomicAdd(slot_counts[slot], amount);
    else
        add_to_count(walk.bins.table_word + 2 * bin, amount);
}

#define FOR_EACH_SLOT(slot) \
    for (uint slot = gl_LocalInvocationID.x; slot < SLOTS; slot += gl_WorkGroupSize.x)

void main() {
    FOR_EACH_SLOT (slot) {
        slot_bins[slot] = NO_BIN;
        slot_counts[slot] = 0;
    }
    barrier();
    Share share = find_share();
    uint output_index = walk.bins.first_output + share.output_index;
    FOR_EACH_TILE (tile, share) {
        Round round = find_round(share, tile);
        uint offset = 0;
        for (; offset < round.reach; offset += step_pitch()) {
            for (uint i = 0; i < STEP_ELEMENTS; i++) {
                uvec2 element;
                bool selected = load_element(round, offset + i, element);
                uint bin = selected ? bin_of(element, output_index) : NO_BIN;
                if (bin != NO_BIN)
                    count(output_index * walk.bins.count + bin, 1);
            }
        }
        count_visited(round, offset);
    }
    // The visited elements have a bin of their own, after the last.
    count(walk.bins.visited_bin, counts[COUNT_VISITED]);
    barrier();
    FOR_EACH_SLOT (slot)
        if (slot_bins[slot] != NO_BIN)
            add_to_count(walk.bins.table_word + 2 * slot_bins[slot], slot_counts[slot]);
}
