// Merges the parts of each output into fewer. The workgroup's y picks the piece of the record. Each
// target has some lanes, which deal its parts among themselves and then merge as a tree.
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

void main() {
    Record target = record_of(merge.target, output_index, target_part);
    if (piece == PIECE_HEAD && (merge.features & WANTS_PRODUCT) != 0) {
        if (has_target)
            write_product(target, merge_products());
        return;
    }
    uvec4 total = merge_pieces();
    if (has_target && lane == 0)
        write_piece(target, piece, total, merge.square_word, merge.record_words);
}
