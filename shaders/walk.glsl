// Finds a thread's share of a box, loads its elements and keeps its counts.
//
// One scheme serves every layout. Along dense runs, neighbouring threads are lanes that take
// neighbouring steps; down columns there is one lane, and they take neighbouring outputs. When
// outputs are few, several teams deal each one's tiles among themselves.
#include "constants.glsl"
#include "wide.glsl"

#include "element.glsl"
#include "record.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Walk walk;
};
layout(binding = BINDING_DATA) readonly buffer Words {
    uint data_words[];
};
layout(binding = BINDING_DATA) readonly buffer Pairs {
    uvec2 data_pairs[];
};
layout(binding = BINDING_DATA) readonly buffer Quads {
    uvec4 data_quads[];
};
layout(binding = BINDING_MASK) readonly buffer Mask {
    uint mask_words[];
};

struct Spot {
    uint data, mask;
    uvec2 place;
};

struct Share {
    Spot origin;
    uint output_index, lane, first_tile;
    Record record;
};

struct Round {
    Spot first;
    uint reach; // from its first element to the end of the run or tile
};

uint counts[COUNT_KINDS] = uint[](0, 0, 0, 0, 0, 0, 0);

Spot advance(Spot spot, BoxLoop loop, uint steps) {
    return Spot(spot.data + steps * loop.data_stride, spot.mask + steps * loop.mask_stride,
                add(spot.place, multiply_wrapping(loop.place_stride, widen(steps))));
}

Spot locate(Spot spot, uint index, uint first_loop, uint end_loop) {
    for (uint level = first_loop; level < end_loop; level++) {
        BoxLoop loop = walk.loops[level];
        spot = advance(spot, loop, index % loop.extent);
        index /= loop.extent;
    }
    return spot;
}

// False for the threads that only fill up the last workgroup.
bool find_share(out Share share) {
    uint team = gl_GlobalInvocationID.x / walk.area.lanes;
    share.lane = gl_GlobalInvocationID.x % walk.area.lanes;
    share.first_tile = team / walk.outputs;
    share.origin = locate(Spot(walk.data_start, walk.mask_start, widen(walk.first_output)),
                          team % walk.outputs, 0, walk.kept_loops);
    share.record =
        record_of(walk.area, share.origin.place.x, share.first_tile * walk.area.lanes + share.lane);
    share.output_index = share.origin.place.x;
    share.origin.place = walk.first_position;
    return share.first_tile < walk.teams;
}

uint step_pitch() {
    return walk.area.lanes * STEP_ELEMENTS;
}

Round find_round(Share share, uint tile) {
    Spot run = locate(share.origin, tile / walk.tiles_per_run, walk.kept_loops, walk.all_loops);
    uint tile_start = tile % walk.tiles_per_run * ROUND_STEPS * step_pitch();
    uint end = min(tile_start + ROUND_STEPS * step_pitch(), walk.run.extent);
    uint start = min(tile_start + share.lane * STEP_ELEMENTS, end);
    return Round(advance(run, walk.run, start), end - start);
}

// Counts the elements of the steps before `offset`, where a loop over the round has stopped.
void count_visited(Round round, uint offset) {
    uint end = min(offset, round.reach);
    counts[COUNT_VISITED] +=
        end / step_pitch() * STEP_ELEMENTS + min(end % step_pitch(), STEP_ELEMENTS);
}

// The element of a narrow type that begins at bit `start % 32` of a word.
uvec2 unpack(uint word, uint start) {
    uint bits = TYPE_BITS == 32 ? word : word >> (start & 31) << ((32 - TYPE_BITS) & 31);
    return uvec2(0, TYPE_IS_BOOL != 0 ? uint(bits != 0) << 24 : bits);
}

// Returns whether it is selected; if not, it is 0. Any offset may be asked for, if the round has
// elements at all.
bool load_element(Round round, uint offset, out uvec2 element) {
    Spot spot = advance(round.first, walk.run, min(offset, round.reach - 1));
    bool selected = offset < round.reach;
    if (HAS(READS_MASK))
        selected = (mask_words[spot.mask / 4] >> (spot.mask * 8 & 31) & 0xff) != 0 && selected;
    if (TYPE_BITS == 64)
        element = data_pairs[spot.data];
    else
        element = unpack(data_words[spot.data / (32 / TYPE_BITS)], spot.data * TYPE_BITS);
    element = selected ? element : uvec2(0);
    return selected;
}

// Only under READS_VECTORS, and for a step that the end of the run does not cut.
uvec2[STEP_ELEMENTS] load_whole_step(Round round, uint offset) {
    uint start = round.first.data + offset;
    uvec4 quads[4];
    if (TYPE_BITS == 8)
        quads[0] = data_pairs[start / 8].xyxy;
    UNROLLED_FOR (uint i = 0; i < 4; i++)
        if (i < TYPE_BITS / 16)
            quads[i] = data_quads[start / (128 / TYPE_BITS) + i];
    uvec2 elements[STEP_ELEMENTS];
    UNROLLED_FOR (uint i = 0; i < STEP_ELEMENTS; i++) {
        uint word = TYPE_BITS == 8    ? quads[0][i / 4]
                    : TYPE_BITS == 16 ? quads[0][i / 2]
                                      : quads[i / 4][i % 4];
        uvec2 pair = i % 2 == 0 ? quads[i / 2].xy : quads[i / 2].zw;
        elements[i] = TYPE_BITS == 64 ? pair : unpack(word, i * TYPE_BITS);
    }
    return elements;
}

void count_nonfinite(uvec2 element) {
    bool infinite = !is_finite(element, TYPE) && !is_nan(element, TYPE);
    counts[COUNT_NAN] += uint(is_nan(element, TYPE));
    counts[COUNT_POSINF] += uint(infinite && element.y < TOP_BIT);
    counts[COUNT_NEGINF] += uint(infinite && element.y >= TOP_BIT);
}

void store_counts(Record record) {
    UNROLLED_FOR (uint kind = 0; kind < COUNT_KINDS; kind++)
        if (counts[kind] != 0)
            write_count(record, kind, add(read_count(record, kind), widen(counts[kind])));
}
