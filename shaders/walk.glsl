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
layout(binding = BINDING_MASK) readonly buffer MaskPairs {
    uvec2 mask_pairs[];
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

// A step as it was loaded: densely under READS_VECTORS, else each element in a word or pair.
struct Step {
    uvec4 quads[4];
    uvec2 flags; // the mask's byte for each element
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

// Threads that only fill up a workgroup get no tile.
Share find_share() {
    uint team = gl_LocalInvocationID.x / walk.lanes;
    uint index = gl_WorkGroupID.x * walk.group_outputs + team % walk.group_outputs;
    team = (gl_WorkGroupID.y * (gl_WorkGroupSize.x / walk.lanes) + team) / walk.group_outputs;
    Spot origin = locate_output(index);
    uint lane = gl_LocalInvocationID.x % walk.lanes;
    bool has_work = all(lessThan(uvec2(index, team), uvec2(walk.outputs, walk.teams)));
    return Share(Spot(origin.data, origin.mask, walk.first_position), origin.place.x, lane,
                 pick(has_work, team, walk.tiles), team * walk.lanes + lane);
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

// Counts the elements of the steps before `offset`, where a loop over the round has stopped.
void count_visited(Round round, uint offset) {
    uint end = min(offset, round.reach);
    counts[COUNT_VISITED] +=
        end / step_pitch() * STEP_ELEMENTS + min(end % step_pitch(), STEP_ELEMENTS);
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

uvec2 load_flags(uint start) {
    if (walk.has_mask_vectors != 0)
        return mask_pairs[start / 8];
    if (walk.run.mask_stride == 0)
        return uvec2(load_flag(start) * 0x01010101);
    uvec2 flags = uvec2(0);
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++)
        flags[i / 4] |= load_flag(start + i * walk.run.mask_stride) << 8 * (i % 4);
    return flags;
}

// Only for a step that the end of the run does not cut.
Step load_step(Round round, uint offset) {
    const uint PER_WORD = TYPE_BITS < 32 ? 32 / TYPE_BITS : 1, PER_QUAD = 128 / TYPE_BITS;
    uint stride = walk.run.data_stride, start = round.first.data + offset * stride;
    Step step;
    if (!HAS(READS_VECTORS)) {
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            // Elements PER_WORD apart lie in the same bits of words `stride` apart.
            uint first = start + i % PER_WORD * stride;
            uint word = first / PER_WORD + i / PER_WORD * stride;
            uvec2 element =
                TYPE_BITS == 64 ? data_pairs[word] : unpack(data_words[word], first * TYPE_BITS);
            step.quads[i / 2][i % 2 * 2] = element.x;
            step.quads[i / 2][i % 2 * 2 + 1] = element.y;
        }
    } else if (TYPE_BITS == 8) {
        step.quads[0] = data_pairs[round.first.data / 8 + offset / 8].xyxy;
    } else {
        UNROLLED_FOR (uint i = 0; i < 4; i++)
            if (i < TYPE_BITS / 16)
                step.quads[i] = data_quads[round.first.data / PER_QUAD + offset / PER_QUAD + i];
    }
    if (HAS(READS_MASK))
        step.flags = load_flags(round.first.mask + offset * walk.run.mask_stride);
    return step;
}

// As load_element(), from a step that has been loaded.
bool unpack_element(Step step, uint i, out uvec2 element) {
    uint word = pick(TYPE_BITS == 32, step.quads[i / 4][i % 4],
                     pick(TYPE_BITS == 16, step.quads[0][i / 2], step.quads[0][i / 4]));
    uvec2 pair = pick(i % 2 == 0, step.quads[i / 2].xy, step.quads[i / 2].zw);
    bool selected = !HAS(READS_MASK) || (step.flags[i / 4] & 0xff << 8 * (i % 4)) != 0;
    element = pick(TYPE_BITS == 64 || !HAS(READS_VECTORS), pair, unpack(word, i * TYPE_BITS));
    element = pick(selected, element, uvec2(0));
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
