// Loads the whole steps of a round, in one of three ways.
//
// READS_VECTORS: a step lies in one vector or a few.
// READS_COLUMNS: the steps of 8 neighbouring threads lie side by side, as columns. Each thread
// loads
//     a row of 8 such columns as a vector, and the workgroup transposes them in shared memory.
// Otherwise each element is loaded on its own.

layout(binding = BINDING_DATA) buffer Quads {
    uvec4 data_quads[];
};
layout(binding = BINDING_MASK) buffer MaskPairs {
    uvec2 mask_pairs[];
};

const uint STEP_WORDS = STEP_ELEMENTS * TYPE_BITS / 32;
const uint PER_WORD = TYPE_BITS < 32 ? 32 / TYPE_BITS : 1;

shared uint row_words[HAS(READS_COLUMNS) ? STEP_WORDS * gl_WorkGroupSize.x : 1];

// Dense if it was loaded as vectors; else each pair ends with the word that holds an element.
struct Step {
    uvec4 quads[4];
    uvec2 flags; // the mask's byte for each element
};

// The steps of a round in an operand. A place counts steps along the run.
struct Source {
    uint start, stride; // in elements
    uint lanes, last_place;
};

uint whole_steps(uint reach) {
    return quotient(reach + step_pitch() - STEP_ELEMENTS, step_pitch());
}

// A round with no whole step gets the box's first, so that a load needs no branch.
Source source_of(Round round, uint start, uint box_start, uint stride) {
    uint steps = whole_steps(round.reach);
    return Source(pick(steps > 0, start, box_start), stride, walk.lanes,
                  (max(steps, 1) - 1) * walk.lanes);
}

Source data_source(Round round) {
    return source_of(round, round.first.data, walk.data_start,
                     pick(HAS(READS_VECTORS), 1, walk.run.data_stride));
}

Source mask_source(Round round) {
    return source_of(round, round.first.mask, walk.mask_start, walk.run.mask_stride);
}

// The first of the 8 threads whose columns this one loads a row of.
uint column_leader() {
    return gl_LocalInvocationID.x * STEP_ELEMENTS % gl_WorkGroupSize.x;
}

Source row_source(Round leaders) {
    Source source = data_source(leaders);
    source.start += gl_LocalInvocationID.x * STEP_ELEMENTS / gl_WorkGroupSize.x * source.stride;
    return source;
}

// Steps past the last repeat it.
uint place_of(Source source, uint step) {
    return min(step * source.lanes, source.last_place);
}

uvec2 load_flags(Source mask, uint place) {
    if (HAS(READS_VECTORS | READS_COLUMNS) || walk.has_mask_vectors != 0)
        return mask_pairs[mask.start / STEP_ELEMENTS + place];
    uvec2 flags = uvec2(0);
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++)
        flags[i / 4] |= load_flag(mask.start + (place * STEP_ELEMENTS + i) * mask.stride)
                        << 8 * (i % 4);
    return flags;
}

// Elements PER_WORD apart lie in the same bits of words `stride` apart. This is the first such.
uint first_alike(Source data, uint i) {
    return data.start + i % PER_WORD * data.stride;
}

Step load_step(Source data, Source mask, uint index) {
    uint offset = place_of(data, index) * data.stride;
    Step step;
    if (!HAS(READS_VECTORS | READS_COLUMNS)) {
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            uint word = first_alike(data, i) / PER_WORD + i / PER_WORD * data.stride +
                        offset * (STEP_ELEMENTS / PER_WORD);
            uvec2 pair = TYPE_BITS == 64 ? data_pairs[word] : uvec2(0, data_words[word]);
            step.quads[i / 2][i % 2 * 2] = pair.x;
            step.quads[i / 2][i % 2 * 2 + 1] = pair.y;
        }
    } else if (TYPE_BITS == 8) {
        step.quads[0] = data_pairs[data.start / STEP_ELEMENTS + offset].xyxy;
    } else {
        uint first = data.start / (128 / TYPE_BITS) + offset * (STEP_WORDS / 4);
        UNROLLED_FOR (uint i = 0; i < 4; i++)
            if (i < STEP_WORDS / 4)
                step.quads[i] = data_quads[first + i];
    }
    if (HAS(READS_MASK))
        step.flags = load_flags(mask, place_of(mask, index));
    return step;
}

// Gives a row, and takes this thread's column. The whole workgroup must call it.
void transpose_step(inout Step step) {
    uint thread = gl_LocalInvocationID.x;
    barrier();
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++)
        if (i < STEP_WORDS)
            row_words[thread * STEP_WORDS + i] = step.quads[i / 4][i % 4];
    barrier();
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++)
        step.quads[i / 2][i % 2 * 2 + 1] =
            row_words[thread / PER_WORD + i * (gl_WorkGroupSize.x / PER_WORD)];
}

// Where sums are wanted, a narrow float is padded: leading ones widen its exponent to 8 bits.
uint padding() {
    return pick(is_float(TYPE) && HAS(WANTS_SUM | WANTS_SQUARES), 8 - min(exponent_bits(TYPE), 8),
                0);
}

// Where denormals are sure to be kept, a float16 is padded by making it a float32.
bool converts() {
    return all(bvec3(KEEPS_DENORMALS, TYPE_BITS == 16, padding() > 0));
}

uvec2 padded_zero() {
    return uvec2(0, pick(converts(), 0, ~(~0u >> padding()) >> 1));
}

uint padded(uint high_word) {
    return pick(converts(), floatBitsToUint(unpackHalf2x16(high_word).y),
                int(high_word) >> padding() | padded_zero().y);
}

uint unpadded(uint high_word) {
    const uint TO_HALF_BIAS = 15 << 23; // 2^-112
    float lowered = uintBitsToFloat(high_word) * uintBitsToFloat(TO_HALF_BIAS);
    high_word = pick(converts(), floatBitsToUint(lowered), high_word);
    return high_word & TOP_BIT | high_word << padding() & ~TOP_BIT;
}

// As unpack() and then padded(), in fewer operations.
uvec2 unpack_padded(uint word, uint start) {
    int bits = bitfieldExtract(int(word), int(start % 32), int(min(TYPE_BITS, 32)));
    uvec2 narrow = uvec2(0, bits << (32 - TYPE_BITS - padding() & 31)) | padded_zero();
    narrow.y = pick(converts(), floatBitsToUint(unpackHalf2x16(word >> start % 32).x), narrow.y);
    return pick(padding() > 0, narrow, unpack(word, start));
}

// As load_element(), but padded, and from a step that has been loaded.
bool unpack_element(Step step, Source data, uint i, out uvec2 element) {
    uint dense = pick(TYPE_BITS == 32, step.quads[i / 4][i % 4],
                      pick(TYPE_BITS == 16, step.quads[0][i / 2], step.quads[0][i / 4]));
    uvec2 pair = pick(i % 2 == 0, step.quads[i / 2].xy, step.quads[i / 2].zw);
    uint place = pick(HAS(READS_VECTORS), i,
                      pick(HAS(READS_COLUMNS), gl_LocalInvocationID.x, first_alike(data, i)));
    bool selected = !HAS(READS_MASK) || (step.flags[i / 4] >> 8 * (i % 4) & 0xff) != 0;
    element = unpack_padded(pick(HAS(READS_VECTORS), dense, pair.y), place * TYPE_BITS);
    element = pick(selected, pick(TYPE_BITS == 64, pair, element), padded_zero());
    return selected;
}
