// The exact totals of csrc/core/ops/error_metrics.h, for a box of pairs: of two inputs, or of one
// and its cast. Or those of vecdot.h there. Everything is done in integers. pairs.h has the
// parameters and the records.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "constants.glsl"
#include "pairs.h"
#include "wide.glsl"

#include "element.glsl"
#include "record.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    PairWalk walk;
};
layout(binding = BINDING_DATA) readonly buffer Words {
    uint data_words[];
};
layout(binding = BINDING_MASK) readonly buffer Mask {
    uint mask_words[];
};
layout(binding = BINDING_OTHER) readonly buffer Other {
    uint other_words[];
};

#include "maxima.glsl"
#include "pair_sums.glsl"

#include "gap.glsl"
#include "quantize.glsl"

struct Spot {
    uvec4 at; // in each operand
    uvec2 place;
};

Spot advance(Spot spot, PairLoop loop, uint steps) {
    return Spot(spot.at + steps * loop.strides,
                add(spot.place, multiply_wrapping(loop.place_stride, widen(steps))));
}

Spot locate(Spot spot, uint index, uint first_loop, uint end_loop) {
    for (uint level = first_loop; level < end_loop; level++) {
        PairLoop loop = walk.loops[level];
        spot = advance(spot, loop, index % loop.extent);
        index /= loop.extent;
    }
    return spot;
}

// The words that hold an element's low and high end. A block has at most 2^30 bytes.
uvec2 words_of(uint index, ElementType type) {
    uint first = index * (type.bits / 8) / 4;
    return uvec2(first, first + type.bits / 64);
}

uvec2 unpack(uint low, uint high, uint index, ElementType type) {
    uint below = 32 - type.bits & 31;
    uint bits = high << (below - index * type.bits & below) & ~0u << below;
    return uvec2(HAS(PAIRS_ARE_WIDE) ? low * (type.bits / 64) : 0,
                 pick(type.is_bool != 0, min(bits, 1) << 24, bits));
}

uvec2 load_reference(Spot spot) {
    uvec2 words = words_of(spot.at.x, walk.reference_type);
    return unpack(data_words[words.x], data_words[words.y], spot.at.x, walk.reference_type);
}

uvec2 load_actual(Spot spot) {
    uvec2 words = words_of(spot.at.z, walk.actual_type);
    return unpack(other_words[words.x], other_words[words.y], spot.at.z, walk.actual_type);
}

bool is_selected(Spot spot) {
    uint flag = 1;
    if (walk.has_mask != 0)
        flag = mask_words[spot.at.y / 4] >> (spot.at.y * 8 & 31) & 0xff;
    if (!HAS(PAIRS_ARE_CASTS) && walk.has_actual_mask != 0)
        flag *= other_words[spot.at.w / 4] >> (spot.at.w * 8 & 31) & 0xff;
    return flag != 0;
}

// 0 unless it `counts`. Clearing the high word lets a driver drop the work on it.
Term counted_term(uvec2 element, ElementType type, bool counts) {
    Term term = term_of(pick(counts, element, uvec2(0)), type);
    term.significand.y *= uint(HAS(PAIRS_ARE_WIDE));
    return term;
}

// The reference element of a cast.
Term load_finite(Spot spot) {
    uvec2 element = load_reference(spot);
    return counted_term(element, walk.reference_type,
                        all(bvec2(is_selected(spot), is_finite(element, walk.reference_type))));
}

// 0 for a finite element, and otherwise a number for each of NaN and the two infinities.
uint class_of(uvec2 element, ElementType type) {
    return pick(is_finite(element, type), 0, pick(is_nan(element, type), 1, 2 + (element.y >> 31)));
}

Scaling find_scaling(Spot run, uint first, uint end, Channel channel) {
    if (walk.rule == RULE_GIVEN)
        return Scaling(channel.scale, channel.scale);
    uint peak = 0;
    for (uint i = first; i < end; i++) {
        Term term = load_finite(advance(run, walk.run, i));
        peak = max(peak, narrow(aligned(term, walk.reference_type), channel));
    }
    return scale_block(min(peak, LARGEST), channel.scale);
}

// This thread's totals.
Products actual_squares = NO_PRODUCTS, products = NO_PRODUCTS, reference_squares = NO_PRODUCTS;
Maxima maxima = Maxima(uvec4(0), uvec2(0));
uvec4 counts = uvec4(0);

void compare_pair(Spot spot, out Term a, out Term b) {
    uvec2 actual = load_actual(spot), reference = load_reference(spot);
    uvec2 classes =
        uvec2(class_of(actual, walk.actual_type), class_of(reference, walk.reference_type));
    classes = pick(is_selected(spot), classes, uvec2(1));
    counts.x += uint(classes.x != classes.y);
    bool finite = classes == uvec2(0);
    a = counted_term(actual, walk.actual_type, finite);
    b = counted_term(reference, walk.reference_type, finite);
    Maxima own = maxima_of(aligned(a, walk.actual_type), aligned(b, walk.reference_type),
                           spot.place, walk.levels);
    maxima = join_maxima(maxima, Maxima(pick(finite, own.worst, uvec4(0)), own.ulps));
}

void load_factors(Spot spot, out Term a, out Term b) {
    uvec2 x = load_actual(spot), y = load_reference(spot);
    bool selected = is_selected(spot);
    uvec2 classes = uvec2(class_of(x, walk.actual_type), class_of(y, walk.reference_type));
    bool finite = classes == uvec2(0);
    bool nan = any(bvec4(classes.x == 1, classes.y == 1, is_zero(x, walk.actual_type),
                         is_zero(y, walk.reference_type)));
    bool negative = is_negative(x, walk.actual_type) != is_negative(y, walk.reference_type);
    uint special = uint(selected) & uint(!finite);
    counts[POSINF_PRODUCTS] += special & (uint(nan) | uint(!negative));
    counts[NEGINF_PRODUCTS] += special & (uint(nan) | uint(negative));
    a = counted_term(x, walk.actual_type, all(bvec2(selected, finite)));
    b = counted_term(y, walk.reference_type, finite);
}

void cast_element(Spot spot, Channel channel, Scaling scaling, out Term a, out Term b) {
    b = load_finite(spot);
    Quantized y = quantize(aligned(b, walk.reference_type), channel, scaling);
    counts += y.counts;
    uint doublings = max(y.size >> 23, 1) - 1;
    int offset = channel.shift + FLOAT32_UNIT - unit_exponent(walk.actual_type);
    a = Term(widen(y.size - (doublings << 23)), doublings + uint(offset), y.negative);
}

void add_to_count(uint word, uint amount) {
    if (amount != 0 && atomicAdd(record_words[word], amount) > ~amount)
        atomicAdd(record_words[word + 1], 1);
}

void main() {
    uint thread = gl_GlobalInvocationID.x, teams = walk.teams, turns = walk.turns;
    if (thread >= walk.outputs * teams)
        return;
    uvec2 share =
        pick(walk.outputs_are_adjacent != 0, uvec2(thread % walk.outputs, thread / walk.outputs),
             uvec2(thread / teams, thread % teams));
    Spot origin = locate(Spot(walk.starts, widen(walk.first_output)), share.x, 0, walk.kept_loops);
    uint output_index = origin.place.x, team = share.y, lanes = walk.lanes, visited = 0;
    uint record = (output_index * walk.parts + team % walk.parts) * walk.record_words;
    uvec4 rows = record + walk.sum_words;
    origin.place = walk.first_position;
    Channel channel = Channel(0, 0, 0, 0);
    if (HAS(PAIRS_ARE_CASTS))
        channel = read_channel(output_index);

    for (uint turn = team; turn < turns; turn += teams) {
        Spot run = locate(origin, turn / walk.turns_per_run, walk.kept_loops, walk.all_loops);
        uint first = turn % walk.turns_per_run / lanes * walk.span;
        uint end = min(first + walk.span, walk.run.extent);
        Scaling scaling = Scaling(0, 0);
        if (HAS(PAIRS_ARE_CASTS))
            scaling = find_scaling(run, first, end, channel);
        for (uint i = first + turn % lanes; i < end; i += lanes) {
            Term a, b;
            if (HAS(PAIRS_ARE_CASTS))
                cast_element(advance(run, walk.run, i), channel, scaling, a, b);
            else if (HAS(PAIRS_ARE_FACTORS))
                load_factors(advance(run, walk.run, i), a, b);
            else
                compare_pair(advance(run, walk.run, i), a, b);
            add_product(products, rows.y, a, b);
            if (!HAS(PAIRS_ARE_FACTORS)) {
                add_product(actual_squares, rows.x, a, a);
                add_product(reference_squares, rows.z, b, b);
            }
            visited++;
        }
    }

    deposit(rows.x, actual_squares);
    deposit(rows.y, products);
    deposit(rows.z, reference_squares);
    if (!HAS(PAIRS_ARE_CASTS | PAIRS_ARE_FACTORS)) {
        uint word = walk.maxima_word + (team * walk.strip_outputs + output_index) * MAXIMA_WORDS;
        write_maxima(word, join_maxima(maxima, read_maxima(word)));
    }
    UNROLLED_FOR (uint kind = 0; kind < PAIR_COUNT_KINDS; kind++)
        add_to_count(record + 2 * kind, counts[kind]);
    add_to_count(record + 2 * PAIR_COUNT_KINDS, visited);
}
