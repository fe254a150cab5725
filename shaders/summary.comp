// Counts, extrema and the exact sums of x and x^2.
//
// The main loop takes each step whose elements all fit the thread's window. It leaves one that
// holds anything else: a NaN, an infinity, a value far from the rest, or the end of the run. Those
// are read again, an element at a time. When many are left, the window moves.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"

#include "piece.glsl"

#include "slots.glsl"

#include "window.glsl"

const int TOLERATED_STEPS = 2; // left in a round

// The greatest high word as an int, and the greatest and the least as a uint. The extrema of any
// type of up to 32 bits are among them, if a signed integer's top bit is flipped.
struct Bounds {
    int signed_top;
    uint top, bottom;
};

const Bounds NO_BOUNDS = Bounds(int(TOP_BIT), 0, ~0u);
const uint FLIP = TYPE_SIGNIFICAND_BITS == 0 ? TYPE_IS_SIGNED << 31 : 0;

Bounds bounds = NO_BOUNDS;
uvec4 head = uvec4(0); // as in a record
Window window;
uvec2 ordinary_sizes; // the least, less 1, and the greatest that the main loop takes in this round

bool wants_sums() {
    return HAS(WANTS_SUM | WANTS_SQUARES);
}

Bounds join(Bounds a, Bounds b) {
    return Bounds(max(a.signed_top, b.signed_top), max(a.top, b.top), min(a.bottom, b.bottom));
}

Bounds bounds_of(uvec2 element, bool wanted) {
    uint word = element.y ^ FLIP;
    return Bounds(int(pick(wanted, word, TOP_BIT)), pick(wanted, word, 0), pick(wanted, word, ~0u));
}

void include_in_head(uvec2 element, bool wanted) {
    uvec2 key = key_of(element, TYPE);
    head = pick(wanted, join_extrema(head, uvec4(~key, key)), head);
}

// Whether the main loop can take elements with these bounds. `least` is their least size less 1,
// which wraps for zeros.
bool are_ordinary(Bounds of, uint least) {
    uint greatest = max(of.signed_top << 1, of.top << 1);
    return !is_float(TYPE) || all(bvec2(least >= ordinary_sizes.x, greatest <= ordinary_sizes.y));
}

// Adds an element to all but the bounds. `addend` is the element, or 0 if the window refuses it.
void take_element(uvec2 element, uvec2 addend, bool selected, bool finite) {
    if (wants_sums())
        add_to_window(window, addend);
    if (TYPE_BITS == 64)
        include_in_head(element, selected && finite);
    counts[COUNT_SELECTED] += uint(HAS(READS_MASK) && selected);
    // Where it can, the test reuses a value that take_step() has.
    bool nonzero = mix(!is_zero(element, TYPE), size_of(element) - 1 < ~1u, splits_with_floats());
    counts[COUNT_NONZERO] += uint(HAS(WANTS_NONZERO) && nonzero);
}

// Takes a step if it is wanted and ordinary, and then sets its bit in `taken`.
void take_step(Step step, bool is_wanted, uint bit, inout uint taken) {
    Bounds of_step = NO_BOUNDS;
    uint least = ~0u;
    UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
        uvec2 element;
        bool selected = unpack_element(step, i, element);
        of_step = join(of_step, bounds_of(element, selected));
        least = min(least, size_of(element) - 1);
    }
    if (are_ordinary(of_step, least) && is_wanted) {
        taken |= bit;
        bounds = join(bounds, of_step);
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            uvec2 element;
            bool selected = unpack_element(step, i, element);
            take_element(element, element, selected, true);
        }
    }
}

// The main loop. It loads a burst of steps at once, to hide the wait for memory. Returns a bit for
// each step that is left.
uint take_round(Round round) {
    uint end = max(round.reach, STEP_ELEMENTS - 1) - (STEP_ELEMENTS - 1); // of whole steps' starts
    uint last = end - 1 & -step_pitch(), taken = 0;
    for (uint first = 0; first * step_pitch() < end; first += BURST) {
        Step steps[BURST];
        UNROLLED_FOR (uint i = 0; i < BURST; i++)
            steps[i] = load_step(round, min((first + i) * step_pitch(), last));
        UNROLLED_FOR (uint i = 0; i < BURST; i++)
            take_step(steps[i], (first + i) * step_pitch() < end, 1 << first + i, taken);
    }
    counts[COUNT_VISITED] += STEP_ELEMENTS * bitCount(taken);
    return taken ^ (1 << ((round.reach + step_pitch() - 1) >> findLSB(step_pitch()))) - 1;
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
        bool is_ordinary = are_ordinary(bounds_of(element, true), size_of(element) - 1);
        bounds = join(bounds, bounds_of(element, selected && finite));
        take_element(element, pick(is_ordinary, element, uvec2(0)), selected, finite);
        counts[COUNT_VISITED] += uint(is_ordinary);
        refused |= uint(!is_ordinary) << i;
        top = max(top, finite_doublings(element));
    }
    for (; is_float(TYPE) && refused != 0; refused &= refused - 1) {
        load_element(round, offset + findLSB(refused), element);
        count_nonfinite(HAS(WANTS_MAGNITUDES) ? magnitude(element, TYPE) : element);
        counts[COUNT_VISITED]++;
        if (wants_sums() && is_finite(element, TYPE)) {
            spill(element);
            counts[COUNT_SPILLED]++;
        }
    }
    return top;
}

// From the first step. Zeros tell nothing of the scale, and 1 is then the best guess.
Window first_window(Share share) {
    Round round = find_round(share, share.first_tile);
    uint top = 0;
    if (pick(share.first_tile < walk.tiles, round.reach, 0) > 0) {
        UNROLLED_FOR (uint i = 0; i < STEP_LENGTH; i++) {
            uvec2 element;
            load_element(round, i, element);
            top = max(top, finite_doublings(element));
        }
    }
    return window_for(top > 0 ? top : most_doublings(TYPE) / 2);
}

void main() {
    Share share = find_share();
    window = first_window(share);
    open_slots(share);
    FOR_EACH_TILE (tile, share) {
        Round round = find_round(share, tile);
        uvec2 finite_sizes = uvec2(1, GREATEST_FINITE_SIZE);
        ordinary_sizes = pick(wants_sums(), window_sizes(window), finite_sizes) - uvec2(1, 0);
        uint left = take_round(round);
        bool moves = bitCount(left) > TOLERATED_STEPS;
        uint top = 0;
        for (; left != 0; left &= left - 1)
            top = max(top, retake_step(round, findLSB(left) * step_pitch()));
        end_round(window);
        bool is_last = tile + walk.teams >= walk.tiles;
        if (wants_sums() && (moves || is_last)) {
            deposit(window);
            window = window_for(top);
        }
    }
    uvec3 words = uvec3(bounds.signed_top, bounds.top, bounds.bottom) ^ FLIP;
    UNROLLED_FOR (uint i = 0; i < 3; i++)
        include_in_head(uvec2(0, words[i]), TYPE_BITS < 64 && bounds.bottom <= bounds.top);
    if (!HAS(READS_MASK))
        counts[COUNT_SELECTED] = counts[COUNT_VISITED];
    if (walk.uses_slots != 0) {
        close_slots(head);
    } else if (share.first_tile < walk.tiles) {
        if (HAS(WANTS_EXTREMA))
            write_head(own_record, join_extrema(read_head(own_record), head));
        store_counts(own_record);
    }
}
