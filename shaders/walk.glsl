// Finds a thread's share of a box, loads its elements and keeps its counts.
//
// One scheme serves every layout. Along dense runs, neighbouring threads are lanes that take
// neighbouring steps; down columns there is one lane, and they take neighbouring outputs. When
// outputs are few, several teams deal each one's tiles among themselves. A workgroup's x picks
// `group_outputs` outputs, and its y some of their teams.
#include "constants.glsl"
#include "wide.glsl"

#include "element.glsl"
#include "record.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Walk walk;
};
// No input is `readonly`, which would let Mesa put a load off until its value is needed.
layout(binding = BINDING_DATA) buffer Words {
    uint data_words[];
};
layout(binding = BINDING_DATA) buffer Pairs {
    uvec2 data_pairs[];
};
layout(binding = BINDING_MASK) buffer Mask {
    uint mask_words[];
};

struct Spot {
    uint data, mask;
    uvec2 place;
};

struct Share {
    Spot origin;
    uint output_index, lane, first_tile;
    uint part; // this thread's place among those of its output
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

Spot locate_output(uint index) {
    return locate(Spot(walk.data_start, walk.mask_start, widen(walk.first_output)), index, 0,
                  walk.kept_loops);
}

// By a power of two.
uint quotient(uint dividend, uint divisor) {
    return dividend >> findLSB(divisor);
}

// Of a thread of this workgroup. Threads that only fill it up get no tile.
Share share_of(uint thread) {
    uint team = quotient(thread, walk.lanes), lane = thread & walk.lanes - 1;
    uint index = gl_WorkGroupID.x * walk.group_outputs + (team & walk.group_outputs - 1);
    team += gl_WorkGroupID.y * quotient(gl_WorkGroupSize.x, walk.lanes);
    team = quotient(team, walk.group_outputs);
    Spot origin = locate_output(index);
    bool has_work = all(lessThan(uvec2(index, team), uvec2(walk.outputs, walk.teams)));
    return Share(Spot(origin.data, origin.mask, walk.first_position), origin.place.x, lane,
                 pick(has_work, team, walk.tiles), team * walk.lanes + lane);
}

Share find_share() {
    return share_of(gl_LocalInvocationID.x);
}

#define FOR_EACH_TILE(tile, share) \
    for (uint tile = share.first_tile; tile < walk.tiles; tile += walk.teams)

uint step_pitch() {
    return walk.lanes * STEP_ELEMENTS;
}

Round find_round(Share share, uint tile) {
    Spot run = locate(share.origin, tile / walk.tiles_per_run, walk.kept_loops, walk.all_loops);
    uint tile_start = tile % walk.tiles_per_run * ROUND_STEPS * step_pitch();
    uint end = min(tile_start + ROUND_STEPS * step_pitch(), walk.run.extent);
    uint start = min(tile_start + share.lane * STEP_ELEMENTS, end);
    return Round(advance(run, walk.run, start), end - start);
}

// Of the round's steps before `offset`.
uint elements_before(Round round, uint offset) {
    uint end = min(offset, round.reach);
    return quotient(end, step_pitch()) * STEP_ELEMENTS + min(end & step_pitch() - 1, STEP_ELEMENTS);
}

// A loop over the round has stopped at `offset`.
void count_visited(Round round, uint offset) {
    counts[COUNT_VISITED] += elements_before(round, offset);
}

// The element of a narrow type that begins at bit `start % 32` of a word.
uvec2 unpack(uint word, uint start) {
    const uint BELOW = 32 - TYPE_BITS & 31;
    uint bits = word << (BELOW - start & BELOW) & ~0u << BELOW;
    return uvec2(0, pick(TYPE_IS_BOOL != 0, uint(bits != 0) << 24, bits));
}

uint load_flag(uint place) {
    return mask_words[place / 4] >> (place * 8 & 31) & 0xff;
}

// Returns whether it is selected; if not, it is 0. Any offset may be asked for, if the round has
// elements at all.
bool load_element(Round round, uint offset, out uvec2 element) {
    Spot spot = advance(round.first, walk.run, min(offset, round.reach - 1));
    bool selected = offset < round.reach;
    if (HAS(READS_MASK))
        selected = load_flag(spot.mask) != 0 && selected;
    if (TYPE_BITS == 64)
        element = data_pairs[spot.data];
    else
        element = unpack(data_words[spot.data / (32 / TYPE_BITS)], spot.data * TYPE_BITS);
    element = selected ? element : uvec2(0);
    return selected;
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
