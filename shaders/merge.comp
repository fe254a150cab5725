// Merges the parts of each output into fewer. The workgroup's y picks the piece of the record. Each
// target has some lanes, which deal its parts among themselves and then merge as a tree.
//
// The last merge of an update adds to a device accumulator, which holds one record after another.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "wide.glsl"

#include "record.glsl"

#include "piece.glsl"
#include "product.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Merge merge;
};
layout(binding = BINDING_DATA) buffer DeviceAccumulator {
    uint accumulator[];
};

shared uvec4 totals[GROUP_THREADS];

uint piece = gl_WorkGroupID.y;
uint lane = gl_GlobalInvocationID.x % merge.lanes;
uint output_index = gl_GlobalInvocationID.x / merge.lanes % merge.target.outputs;
uint target_part = gl_GlobalInvocationID.x / merge.lanes / merge.target.outputs;
bool has_target = target_part < merge.target.parts;

uint parts = has_target ? merge.source.parts : 0;
uint first_part = target_part + lane * merge.target.parts;
uint part_stride = merge.lanes * merge.target.parts;

#define FOR_EACH_PART(part) for (uint part = first_part; part < parts; part += part_stride)

uvec4 join(uvec4 a, uvec4 b) {
    bool is_position = piece == PIECE_HEAD && (merge.features & WANTS_POSITION) != 0;
    return pick(is_position, greater(a, b), join_pieces(a, b, piece));
}

uvec4 merge_pieces() {
    uvec4 total = uvec4(0);
    FOR_EACH_PART (part)
        total = join(total, read_piece(record_of(merge.source, output_index, part), piece));
    for (uint half_lanes = merge.lanes / 2; half_lanes > 0; half_lanes /= 2) {
        if (lane / half_lanes == 1)
            totals[gl_LocalInvocationID.x] = total;
        barrier();
        if (lane < half_lanes)
            total = join(total, totals[gl_LocalInvocationID.x + half_lanes]);
    }
    return total;
}

// A product has one lane.
Product merge_products() {
    Product product = ONE;
    FOR_EACH_PART (part)
        product = multiply(product, read_product(record_of(merge.source, output_index, part)));
    return product;
}

void deposit_pair(uint word, uvec2 more) {
    uvec2 old = uvec2(accumulator[word], accumulator[word + 1]);
    uvec2 total = pick(piece == PIECE_HEAD, greater(old, more), add(old, more));
    accumulator[word] = total.x;
    accumulator[word + 1] = total.y;
}

// A digit's carry goes to another thread's, so digits are added with atomics.
void deposit(uvec4 total) {
    uint start = merge.target.start + output_index * merge.record_words;
    if (piece <= PIECE_HEAD)
        deposit_pair(start + pick(piece == PIECE_HEAD, RECORD_HEAD, piece_word(piece)), total.xy);
    if (piece == PIECE_HEAD)
        deposit_pair(start + RECORD_HEAD + 2, total.zw);
    uint digit = digit_of(piece, total, merge.square_word, merge.record_words);
    uint word = start + piece_word(piece) + 1;
    for (int amount = int(pick(piece > PIECE_HEAD, digit, 0)); amount != 0; word++)
        amount = carry_on_wrapping(int(atomicAdd(accumulator[word], amount)), amount);
}

void main() {
    Record target = record_of(merge.target, output_index, target_part);
    if (piece == PIECE_HEAD && (merge.features & WANTS_PRODUCT) != 0) {
        if (has_target)
            write_product(target, merge_products());
        return;
    }
    uvec4 total = merge_pieces();
    if (!has_target || lane != 0)
        return;
    if (merge.deposits != 0)
        deposit(total);
    else
        write_piece(target, piece, total, merge.square_word, merge.record_words);
}
