// Quantizes an element as csrc/kernels/quantize.c does. Floats are the bits of their magnitudes.
#include "float32.glsl"

struct Channel {
    uint scale, highest, lowest;
    int shift;
};

// What an element is divided or multiplied by, and what its level is multiplied by.
struct Scaling {
    uint factor, scale;
};

struct Quantized {
    uint size; // 0 if it is not finite
    bool negative;
    uvec4 counts; // of each ErrorCount
};

Channel read_channel(uint index) {
    uint word = CHANNELS_WORD + index * CHANNEL_WORDS;
    return Channel(other_words[word], other_words[word + 1], other_words[word + 2],
                   int(other_words[word + 3]));
}

// The float32 that stands for an element.
uint narrow(Aligned element, Channel channel) {
    uvec2 bits = element.significand;
    Unpacked x = Unpacked(bits.y >> 2 | uint((bits.y << 30 | bits.x) != 0),
                          element.exponent - 29 - channel.shift);
    uint nearest = pack_float(x, false);
    uint stays = uint(nearest == INFINITY) | channel.scale << 9 | walk.may_round_to_odd ^ 1;
    return pick(stays != 0, nearest, pack_float(x, true));
}

uint nearest_level(uint size, Levels levels) {
    return pack_float(round_digits(unpack_float(size), int(levels.fraction_bits),
                                   int(levels.unit_exponent), false),
                      false);
}

// An integer that sorts as the float does.
int rank_of(uint size, bool negative) {
    return mix(int(size), -int(size), negative);
}

// With its sign.
uint nearest_nf4_level(uint size, bool negative) {
    uint index = 0;
    UNROLLED_FOR (uint i = 0; i < 4; i++) {
        uint reach = 8u >> i, cut = other_words[CUTS_WORD + index + reach - 1];
        index += pick(rank_of(size, negative) > rank_of(cut & ~TOP_BIT, cut >= TOP_BIT), reach, 0);
    }
    return other_words[index];
}

// 2^(exponent - 127), for exponents from 0 to 254.
uint e8m0_value(int exponent) {
    return max(uint(exponent) << 23, LEAST_NORMAL / 2);
}

// Of a block with this largest magnitude. Each rule's result is computed, to spare branches.
Scaling scale_block(uint peak, uint tensor_scale) {
    uint rule = walk.rule, highest = walk.levels.highest, least = walk.least_block_scale;
    uint fitted = divide_floats(peak, highest);
    uint stepped = fitted + uint(fitted < pick(highest == LARGEST, ONE, LEAST_NORMAL));

    int up = int(pick(fitted > LEAST_NORMAL / 2, fitted + LEAST_NORMAL - 1 >> 23, 0));
    int down = int(peak >> 23) + 127 - int(highest >> 23);
    int exponent = clamp(mix(down, up, rule == RULE_MX_UP), 0, 254);

    uint wanted = clamp(divide_floats(fitted, tensor_scale), least, walk.scale_levels.highest);
    uint coded = nearest_level(wanted, walk.scale_levels);
    uint inverse = divide_floats(ONE, pick(rule == RULE_NF4, max(peak, least), tensor_scale));

    uvec2 scaling = uvec2(e8m0_value(254 - exponent), e8m0_value(exponent));
    scaling = pick(rule == RULE_FITTED, uvec2(stepped), scaling);
    scaling = pick(rule == RULE_NF4, uvec2(inverse, peak), scaling);
    scaling =
        pick(rule == RULE_NVFP4,
             uvec2(divide_floats(inverse, coded), multiply_floats(tensor_scale, coded)), scaling);
    return Scaling(scaling.x, scaling.y);
}

Quantized quantize(Aligned element, Channel channel, Scaling scaling) {
    uint x = narrow(element, channel), wanted, level;
    if (walk.rule <= RULE_FITTED)
        wanted = divide_floats(x, scaling.factor);
    else
        wanted = multiply_floats(x, scaling.factor);
    if (walk.rule == RULE_NF4)
        level = nearest_nf4_level(wanted, element.negative);
    else
        level = nearest_level(wanted, walk.levels) | pick(element.negative, TOP_BIT, 0);
    uint end = pick(element.negative, channel.lowest, channel.highest);
    uint outside = uint((level & ~TOP_BIT) > end), size = min(level & ~TOP_BIT, end);
    uint ceiling = INFINITY - (walk.saturates & uint(walk.rule <= RULE_FITTED));
    uint y = min(multiply_floats(size, scaling.scale), ceiling);
    uint lost = uint(y == INFINITY) | outside & ~walk.saturates;
    uint flushed = uint(y == 0) & uint(element.significand.y != 0) & ~outside;
    uint subnormal = uint(size != 0) & uint(size < walk.levels.least_normal);
    return Quantized(pick(lost != 0, 0, y), level >= TOP_BIT,
                     uvec4(lost, outside | lost, flushed, subnormal));
}
