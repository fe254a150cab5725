// Counts, extrema and the exact sums of x and x^2.
//
// The main loop has no branch. It adds what fits the thread's window, and marks each step that
// holds anything else: a NaN, an infinity, or a value far from the rest. Only those steps are read
// again. When many are marked, the window moves.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"
#include "window.glsl"

const int TOLERATED_MARKS = 2; // in a round

struct Extrema {
    uvec2 least, greatest; // keys
};

Extrema extrema = Extrema(uvec2(~0u), uvec2(0));
Window window;

bool wants_sums() {
    return HAS(WANTS_SUM | WANTS_SQUARES);
}

Extrema include(Extrema known, uvec2 element, bool wanted) {
    uvec2 key = key_of(element, TYPE);
    uvec2 low = wanted ? key : uvec2(~0u), high = wanted ? key : uvec2(0);
    if (TYPE_BITS == 64)
        return Extrema(~greater(~known.least, ~low), greater(known.greatest, high));
    return Extrema(uvec2(0, min(known.least.y, low.y)), uvec2(0, max(known.greatest.y, high.y)));
}

bool is_ordinary(uvec2 element) {
    return wants_sums() ? takes(window, element) : is_finite(element, TYPE);
}

// What a step has found so far. Its extrema count only if nothing is refused.
struct Step {
    Extrema extrema;
    uvec2 refused;
};

void take_element(inout Step step, uvec2 element, bool selected) {
    uvec2 taken = is_ordinary(element) ? element : uvec2(0);
    step.refused |= element ^ taken;
    if (wants_sums())
        add_to_window(window, taken);
    step.extrema = include(step.extrema, element, selected);
    counts[COUNT_SELECTED] += uint(selected);
    counts[COUNT_NONZERO] += uint(HAS(WANTS_NONZERO) && !is_zero(element, TYPE));
}

// Returns whether the step must be read again.
bool end_step(Step step) {
    bool marked = !is_zero(step.refused, TYPE);
    if (HAS(WANTS_EXTREMA))
        extrema = marked ? extrema : step.extrema;
    return marked;
}

bool take_whole_step(Round round, uint offset) {
    uvec2 elements[STEP_ELEMENTS] = load_whole_step(round, offset);
    Step step = Step(extrema, uvec2(0));
    UNROLLED_FOR (uint i = 0; i < STEP_ELEMENTS; i++)
        take_element(step, elements[i], true);
    return end_step(step);
}

bool take_step(Round round, uint offset) {
    Step step = Step(extrema, uvec2(0));
    for (uint i = 0; i < STEP_ELEMENTS; i++) {
        uvec2 element;
        bool selected = load_element(round, offset + i, element);
        take_element(step, element, selected);
    }
    return end_step(step);
}

// Returns a bit for each marked step.
uint take_round(Round round) {
    uint marks = 0, mark = 1, offset = 0;
    for (; HAS(READS_VECTORS) && offset + STEP_ELEMENTS <= round.reach; offset += step_pitch()) {
        marks |= take_whole_step(round, offset) ? mark : 0;
        mark <<= 1;
    }
    for (; offset < round.reach; offset += step_pitch()) {
        marks |= take_step(round, offset) ? mark : 0;
        mark <<= 1;
    }
    count_visited(round, offset);
    return marks;
}

uint finite_doublings(uvec2 element) {
    return is_finite(element, TYPE) ? term_of(element, TYPE).doublings : 0;
}

// Does what was left undone. Returns the doublings of the step's largest finite element.
uint retake_step(Record record, Round round, uint offset) {
    uint refused = 0, top = 0;
    uvec2 element;
    for (uint i = 0; i < STEP_ELEMENTS; i++) {
        bool selected = load_element(round, offset + i, element);
        extrema = include(extrema, element, selected && is_finite(element, TYPE));
        refused |= uint(!is_ordinary(element) && !is_zero(element, TYPE)) << i;
        top = max(top, finite_doublings(element));
    }
    for (; refused != 0; refused &= refused - 1) {
        load_element(round, offset + findLSB(refused), element);
        count_nonfinite(HAS(WANTS_MAGNITUDES) ? magnitude(element, TYPE) : element);
        if (wants_sums() && is_finite(element, TYPE)) {
            spill(record, element);
            counts[COUNT_SPILLED]++;
        }
    }
    return top;
}

// Zeros tell nothing of the scale, and 1 is then the best guess.
Window first_window(Share share) {
    Round round = find_round(share, share.first_tile);
    uint top = 0;
    for (uint i = 0; is_float(TYPE) && i < min(round.reach, STEP_ELEMENTS); i++) {
        uvec2 element;
        load_element(round, i, element);
        top = max(top, finite_doublings(element));
    }
    return window_for(top > 0 ? top : most_doublings(TYPE) / 2);
}

void main() {
    Share share;
    if (!find_share(share))
        return;
    if (wants_sums())
        window = first_window(share);
    for (uint tile = share.first_tile; tile < walk.tiles; tile += walk.teams) {
        Round round = find_round(share, tile);
        uint marks = take_round(round);
        bool moves = bitCount(marks) > TOLERATED_MARKS;
        uint top = 0;
        for (; is_float(TYPE) && marks != 0; marks &= marks - 1)
            top = max(top, retake_step(share.record, round, findLSB(marks) * step_pitch()));
        end_round(window);
        if (wants_sums() && (moves || tile + walk.teams >= walk.tiles)) {
            deposit(share.record, window);
            window = window_for(top);
        }
    }
    if (HAS(WANTS_EXTREMA))
        write_head(share.record,
                   join_extrema(read_head(share.record), uvec4(~extrema.least, extrema.greatest)));
    store_counts(share.record);
}
