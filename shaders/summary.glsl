// Counts, extrema and the exact sums of x and x^2.
//
// The main loop takes each step whose elements all fit the thread's window. It leaves one that
// holds anything else: a NaN, an infinity, a value far from the rest, or the end of the run. Those
// are read again, an element at a time. When many are left, the window moves.
#include "prelude.glsl"
#include "walk.glsl"

#include "piece.glsl"

#include "slots.glsl"
#include "steps.glsl"

#include "window.glsl"

const int TOLERATED_STEPS = 2; // left in a round

// Of padded high words: the greatest as an int or else 0, and the greatest and the least as a uint.
// The extrema of any type of up to 32 bits are among them, if a signed integer's top bit is
// flipped.
struct Bounds {
    int signed_top;
    uint top, bottom;
};

const Bounds NO_BOUNDS = Bounds(0, 0, ~0u);
const uint FLIP = TYPE_SIGNIFICAND_BITS == 0 ? TYPE_IS_SIGNED << 31 : 0;

// A round counts its nonzero elements in this unit, the bits of the least normal float32.
const uint NONZERO_MARK = 1 << 23;

// For each subgroup, a bit for each round.
shared uint spilled_rounds[(gl_WorkGroupSize.x + SUBGROUP_THREADS - 1) / SUBGROUP_THREADS];

Bounds bounds = NO_BOUNDS;
uvec4 head = uvec4(0); // as in a record
uint unselected = 0;   // in runs that the mask leaves out
Window window;

// Of this round.
Bounds ordinary; // what the main loop takes; `bottom` is the least size, less 1
uint nonzero_marks;
bool has_spilled;

bool wants_sums() {
    return HAS(WANTS_SUM | WANTS_SQUARES);
}

Bounds join(Bounds a, Bounds b) {
    return Bounds(max(a.signed_top, b.signed_top), max(a.top, b.top), min(a.bottom, b.bottom));
}

Bounds bounds_of(uvec2 element, bool wanted) {
    uint word = element.y ^ FLIP, kept = pick(wanted, word, padded_zero().y);
    return Bounds(int(kept), kept, pick(wanted, word, ~0u));
}

void include_in_head(uvec2 element, bool wanted) {
    uvec2 key = key_of(element, TYPE);
    head = pick(wanted, join_extrema(head, uvec4(~key, key)), head);
}

void begin_round() {
    uvec2 sizes = pick(wants_sums(), window_sizes(window), uvec2(1, GREATEST_FINITE_SIZE));
    ordinary = Bounds(int(padded(sizes.y >> 1)), padded(sizes.y >> 1 | TOP_BIT), sizes.x - 1);
    nonzero_marks = 0;
    has_spilled = false;
}

// Whether the main loop can take elements with these bounds. `least` is their least size less 1,
// which wraps for zeros.
bool are_ordinary(Bounds of, uint least) {
    bool takes_tiny = !wants_sums() || padding() > 0;
    return !is_float(TYPE) ||
           all(bvec3(of.signed_top <= ordinary.signed_top, of.top <= ordinary.top,
                     any(bvec2(takes_tiny, least >= ordinary.bottom))));
}

// NONZERO_MARK or 0. For a float that a window takes, that is one operation.
uint nonzero_mark(uvec2 element) {
    float capped = min(abs(as_float32(element)), uintBitsToFloat(NONZERO_MARK));
    return pick(wants_sums() && splits_with_floats(), floatBitsToUint(capped),
                pick(is_zero(element, TYPE), 0, NONZERO_MARK));
}

// Adds a padded element to all but the bounds. `addend` is it, or 0 if the window refuses it.
void take_element(uvec2 element, uvec2 addend, bool selected, bool finite) {
    if (wants_sums())
        add_to_window(window, addend);
    if (TYPE_BITS == 64)
        include_in_head(element, selected && finite);
    counts[COUNT_SELECTED] += uint(HAS(READS_MASK) && selected);
    nonzero_marks += pick(HAS(WANTS_NONZERO), nonzero_mark(addend), 0);
}

// Takes a step if it is wanted and ordinary, and then sets its bit in `taken`.
void take_step(Step step, Source data, bool is_wanted, uint bit, inout uint taken) {
    if (ALLOWS_COLUMNS && HAS(READS_COLUMNS))
        transpose_step(step);
    Bounds of_step = NO_BOUNDS;
    uint least = ~0u;
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
        uvec2 element;
        bool selected = unpack_element(step, data, i, element);
        of_step = join(of_step, bounds_of(element, selected));
        least = min(least, size_of(element) - 1);
    }
    if (are_ordinary(of_step, least) && is_wanted) {
        taken |= bit;
        bounds = join(bounds, of_step);
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            uvec2 element;
            bool selected = unpack_element(step, data, i, element);
            take_element(element, element, selected, true);
        }
    }
}

// The main loop. A burst of steps is always on its way, to hide the wait for memory. Returns a bit
// for each step that is left.
uint take_round(Round round, Source data) {
    Source mask = mask_source(round);
    uint wanted = whole_steps(round.reach), taken = 0;
    uint end = pick(HAS(READS_COLUMNS), min(whole_steps(walk.run.extent), ROUND_STEPS), wanted);
    if (end > 0) {
        Step steps[BURST];
        UNROLLED_FOR (uint i = 0; i < BURST - 1; i++)
            steps[i] = load_step(data, mask, i);
        for (uint first = 0; first < end; first += BURST) {
            UNROLLED_FOR (uint i = 0; i < BURST; i++) {
                steps[(i + BURST - 1) % BURST] = load_step(data, mask, first + i + BURST - 1);
                take_step(steps[i], data, first + i < wanted, 1 << first + i, taken);
            }
        }
    }
    counts[COUNT_VISITED] += STEP_ELEMENTS * bitCount(taken);
    return taken ^ (1 << quotient(round.reach + step_pitch() - 1, step_pitch())) - 1;
}

uint finite_doublings(uvec2 element) {
    return pick(is_finite(element, TYPE), term_of(element, TYPE).doublings, 0);
}

// The slow path. Returns the doublings of the step's largest finite element.
uint retake_step(Round round, uint offset) {
    uint refused = 0, top = 0;
    uvec2 element;
    for (uint i = 0; i < min(round.reach - offset, STEP_ELEMENTS); i++) {
        bool selected = load_element(round, offset + i, element);
        bool finite = is_finite(element, TYPE);
        uvec2 wide = uvec2(element.x, padded(element.y));
        bool is_ordinary = are_ordinary(bounds_of(wide, true), size_of(element) - 1);
        bounds = join(bounds, bounds_of(wide, selected && finite));
        take_element(wide, pick(is_ordinary, wide, padded_zero()), selected, finite);
        counts[COUNT_VISITED] += uint(is_ordinary);
        refused |= uint(!is_ordinary) << i;
        top = max(top, finite_doublings(element));
    }
    for (; is_float(TYPE) && refused != 0; refused &= refused - 1) {
        load_element(round, offset + findLSB(refused), element);
        count_nonfinite(HAS(WANTS_MAGNITUDES) ? magnitude(element, TYPE) : element);
        counts[COUNT_VISITED]++;
        counts[COUNT_NONZERO] += uint(HAS(WANTS_NONZERO));
        if (wants_sums() && is_finite(element, TYPE)) {
            spill(element);
            has_spilled = true;
        }
    }
    return top;
}

// Empty if the box has no such tile.
Round round_at(Share share, uint tile) {
    Round round = find_round(share, tile);
    round.reach = pick(tile < walk.tiles, round.reach, 0);
    return round;
}

bool is_masked_out(Round round) {
    return walk.masks_runs != 0 && round.reach > 0 && load_flag(round.first.mask) == 0;
}

// From the first step. Zeros tell nothing of the scale, and 1 is then the best guess.
Window first_window(Round round) {
    uint top = 0;
    if (round.reach > 0 && !is_masked_out(round)) {
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            uvec2 element;
            load_element(round, i, element);
            top = max(top, finite_doublings(element));
        }
    }
    return window_for(top > 0 ? top : most_doublings(TYPE) / 2);
}

// Returns whether any element spilled.
bool run_round(Round round, Source data, bool is_last) {
    uint before = counts[COUNT_VISITED];
    begin_round();
    uint left = take_round(round, data), top = 0;
    bool moves = bitCount(left) > TOLERATED_STEPS;
    for (; left != 0; left &= left - 1)
        top = max(top, retake_step(round, findLSB(left) * step_pitch()));
    end_round(window, counts[COUNT_VISITED] - before);
    counts[COUNT_NONZERO] += (nonzero_marks & ~TOP_BIT) / NONZERO_MARK; // a mark may be -0
    if (wants_sums() && (moves || is_last)) {
        deposit(window);
        window = window_for(top);
    }
    return has_spilled;
}

// Of the rounds with these bits, those that no other thread of the subgroup has counted.
void count_spills(uint rounds) {
    uint subgroup = gl_LocalInvocationID.x / SUBGROUP_THREADS;
    if (rounds != 0)
        counts[COUNT_SPILLED] = bitCount(rounds & ~atomicOr(spilled_rounds[subgroup], rounds));
}

void store_totals(Share share) {
    uvec3 words = uvec3(bounds.top, bounds.bottom, bounds.signed_top) ^ FLIP;
    bvec3 are_elements = bvec3(bvec2(bounds.bottom <= bounds.top), bounds.bottom < TOP_BIT);
    UNROLLED_FOR (uint i = 0; i < 3; i++)
        include_in_head(uvec2(0, unpadded(words[i])), TYPE_BITS < 64 && are_elements[i]);
    if (!HAS(READS_MASK))
        counts[COUNT_SELECTED] = counts[COUNT_VISITED];
    counts[COUNT_VISITED] += unselected;
    if (walk.slots != 0) {
        close_slots(head);
    } else if (share.first_tile < walk.tiles) {
        if (HAS(WANTS_EXTREMA))
            write_head(own_record, join_extrema(read_head(own_record), head));
        store_counts(own_record);
    }
}

// Columns need barriers, so there all threads make the same passes over rounds and steps.
void main() {
    Share share = find_share(), leaders = share_of(column_leader());
    window = first_window(round_at(share, share.first_tile));
    open_slots(share);
    if (gl_LocalInvocationID.x % SUBGROUP_THREADS == 0)
        spilled_rounds[gl_LocalInvocationID.x / SUBGROUP_THREADS] = 0;
    barrier();
    uint tiles = walk.tiles - pick(HAS(READS_COLUMNS), 0, share.first_tile);
    uint teams = walk.teams, spills = 0;
    for (uint done = 0, bit = 1; done < tiles; done += teams, bit <<= 1) {
        Round round = round_at(share, share.first_tile + done);
        if (is_masked_out(round)) {
            unselected += elements_before(round, round.reach);
            round.reach = 0;
        }
        Source data = data_source(round);
        if (HAS(READS_COLUMNS))
            data = row_source(round_at(leaders, leaders.first_tile + done));
        spills |= pick(run_round(round, data, done + teams >= tiles), bit, 0);
    }
    count_spills(spills);
    store_totals(share);
}
