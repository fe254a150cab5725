// Merges up to MERGE_FAN_IN parts of an output into one. The workgroup's y picks the piece of the
// record: the head, a count, or a digit.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "wide.glsl"

#include "record.glsl"

#include "product.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Merge merge;
};

uint output_index, first_part;

uint parts_in(Area area) {
    return area.record_count / area.outputs;
}

#define FOR_EACH_PART(part) \
    for (uint part = first_part; part < parts_in(merge.source); part += parts_in(merge.target))

Record source(uint part) {
    return record_of(merge.source, output_index, part);
}

void merge_heads(Record target) {
    uvec4 head = uvec4(0);
    FOR_EACH_PART (part) {
        uvec4 other = read_head(source(part));
        head = (merge.features & WANTS_POSITION) != 0 ? greater(head, other)
                                                      : join_extrema(head, other);
    }
    write_head(target, head);
}

void merge_products(Record target) {
    Product product = ONE;
    FOR_EACH_PART (part)
        product = multiply(product, read_product(source(part)));
    write_product(target, product);
}

void merge_counts(Record target, uint kind) {
    uvec2 count = uvec2(0);
    FOR_EACH_PART (part)
        count = add(count, read_count(source(part), kind));
    write_count(target, kind, count);
}

// Digits are at most 2^24 + 1 in magnitude, so the totals fit. The top digit of a row has room for
// the whole sum, and keeps its carry.
void merge_digits(Record target, uint word) {
    bool is_lowest = word == RECORD_TAIL || word == merge.square_word;
    bool is_top = word + 1 == merge.square_word || word + 1 == merge.record_words;
    ivec2 totals = ivec2(0);
    FOR_EACH_PART (part)
        totals += ivec2(read_pair(source(part), word - 1));
    write_word(target, word,
               (is_top ? totals.y : residue_of(totals.y)) + (is_lowest ? 0 : carry_of(totals.x)));
}

void main() {
    if (gl_GlobalInvocationID.x >= merge.target.record_count)
        return;
    output_index = gl_GlobalInvocationID.x % merge.target.outputs;
    first_part = gl_GlobalInvocationID.x / merge.target.outputs;
    Record target = record_of(merge.target, output_index, first_part);
    uint piece = gl_WorkGroupID.y;
    if (piece > COUNT_KINDS)
        merge_digits(target, RECORD_TAIL + piece - COUNT_KINDS - 1);
    else if (piece < COUNT_KINDS)
        merge_counts(target, piece);
    else if ((merge.features & WANTS_PRODUCT) != 0)
        merge_products(target);
    else
        merge_heads(target);
}
