// The fast path along a run of float32, with sums that never round.
//
// A *window* has a unit u, a power of two. Elements from its *floor*, 2^23 u, up are multiples of
// u. Smaller ones are *tiny*: they enter the sums as zeros, and their vectors are listed, for a
// pass with a lower window. The window's *limit* is P = 2^B u^2, where B follows from the number of
// *levels* in which squares are summed. The limit is speculated, and holds if the first level's
// total is below it. A run has n <= 2^13 elements, and their squares are doubles.
//
// Two levels, B = 92. The first starts at the pivot P, so it stayed below 2 P, and what it loses of
// a square is known exactly (see summation.h) and at most 2^-53 P. The second sums those losses,
// which reach n 2^-53 P <= 2^52 u^2. So the true sum of squares is below 2 P, and the elements'
// magnitudes add up to less than sqrt(2 n P) <= 2^53 u (Cauchy-Schwarz).
//
// Three levels make a *deep* window, B = 130. The second starts at 2^-38 P, four times its reach,
// and the third reaches n 2^-91 P <= 2^52 u^2. The values reach 2^72 u, so they take two levels
// too. The first starts at 2^74 u, and the second reaches n 2^21 u.
//
// Each reach is of all lanes together, so adding those up is exact too.
#include "kernels/summary/pass.h"

enum {
    SIZE = sizeof(float),
    TURN_VECTORS = TURN_BYTES / VECTOR_BYTES,
    PROBE_LENGTH = 256, // elements from which to speculate the first limit
    PATIENCE = 16,      // runs before a way that did not suit is tried again
};

_Static_assert(MAX_RUN_LENGTH <= 1 << 13, "the reaches above");

typedef struct {
    double unit, limit;
    uint64_t floor; // the bits of an element; at least 1, so that zeros are tiny
} Window;

// The vectors that hold a tiny element other than zero.
typedef struct {
    int count;
    const char *vectors[RUN_BYTES / VECTOR_BYTES + 1];
    char padded[VECTOR_BYTES]; // a run's last elements
} Leftovers;

// Running sums. The first level of squares has two chains, to cover its latency.
typedef struct {
    Reals values[2], first_squares[2], later_squares[2];
} Levels;

// The result of a pass.
typedef struct {
    Ball values, squares;
    double last_squares; // of a third level
    int64_t counted;     // a run's tiny elements, or its leftovers that are not zero
    int64_t nans;
    Extent extent;
} Findings;

// The lowest window whose limit is above `reach`.
INLINE Window window_for(double reach, bool deep) {
    int bits = deep ? 130 : 92;
    int exponent = (int)(double_bits(reach) >> 52) - 1023;
    int binades = (int)larger(((exponent + 2 - bits) >> 1) - unit_exponent(DTYPE_FLOAT32), 0);
    double unit = power_of_two(unit_exponent(DTYPE_FLOAT32) + binades);
    uint64_t floor = binades > 0 ? (uint64_t)(binades + 1) << fraction_bits(DTYPE_FLOAT32) : 1;
    return (Window){unit, power_of_two(bits) * unit * unit, floor};
}

INLINE Levels start_levels(Window window, bool deep) {
    Levels sums = {0};
    UNROLLED_FOR (int i = 0; i < 2; i++)
        sums.first_squares[i] = splat_real(window.limit);
    if (deep) {
        sums.later_squares[0] = splat_real(0x1p-38 * window.limit);
        sums.values[0] = splat_real(0x1p74 * window.unit);
    }
    return sums;
}

// Adds a term to a level, and returns what that lost.
INLINE Reals add_to_level(Reals *level, Reals term) {
    Reals before = *level;
    *level += term;
    return add_on_fma_unit(before - *level, term);
}

INLINE void add_vector(Levels *sums, const Bits *singles, bool deep) {
    Reals values = {0}, losses = {0};
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        Reals x = load_reals((const char *)singles + i * VECTOR_BYTES / 2, DTYPE_FLOAT32);
        Reals value = deep ? add_to_level(&sums->values[0], x) : x;
        values = i == 0 ? value : values + value;
        Reals *first = &sums->first_squares[i], before = *first;
        *first = multiply_add(x, x, before);
        Reals loss = multiply_add(x, x, before - *first);
        if (deep)
            loss = add_to_level(&sums->later_squares[0], loss);
        losses = i == 0 ? loss : losses + loss;
    }
    sums->values[1] += values;
    sums->later_squares[1] += losses;
}

INLINE void end_levels(Findings *found, const Levels *sums, Window window, bool deep) {
    Levels start = start_levels(window, deep);
    Reals first = {0};
    UNROLLED_FOR (int i = 0; i < 2; i++)
        first += sums->first_squares[i] - start.first_squares[i];
    found->values = (Ball){reals_total(sums->values[1])};
    found->squares = (Ball){reals_total(first), reals_total(sums->later_squares[1])};
    found->last_squares = 0;
    if (deep) {
        found->values.low = found->values.high;
        found->values.high = reals_total(sums->values[0] - start.values[0]);
        found->last_squares = found->squares.low[0];
        found->squares.low = reals_total(sums->later_squares[0] - start.later_squares[0]);
    }
}

// Elements wait here, and are summed a turn after they were sifted. Two short chains of dependent
// instructions overlap far better than one long one.
typedef Bits Delay[TURN_VECTORS];

// The loop's state.
typedef struct {
    Levels sums;
    Extrema extrema;
    Bits floor, counted;
    const char **listed;
} Sieve;

// Sums what the slot holds, and refills it with the elements from the floor up. Returns a mask of
// the others, and lists the vector if any of those is not zero. No branch depends on the data.
INLINE Bits sift(Sieve *sieve, Bits *slot, const char *source, Bits elements, Bits magnitudes,
                 bool deep) {
    Bits tiny = lanes_greater(sieve->floor, magnitudes, SIZE);
    *sieve->listed = source;
    sieve->listed += any_common(tiny, magnitudes);
    add_vector(&sieve->sums, slot, deep);
    *slot = elements & ~tiny;
    return tiny;
}

INLINE void start_delay(Delay delay) {
    UNROLLED_FOR (int i = 0; i < TURN_VECTORS; i++)
        delay[i] = NO_LANES;
}

INLINE void end_sieve(Findings *found, Leftovers *leftovers, Sieve *sieve, Delay delay,
                      Window window, bool deep) {
    for (int i = 0; i < TURN_VECTORS; i++)
        add_vector(&sieve->sums, &delay[i], deep);
    leftovers->count = (int)(sieve->listed - leftovers->vectors);
    end_levels(found, &sieve->sums, window, deep);
    found->counted = lanes_total(sieve->counted, SIZE);
}

INLINE void take_vector(Sieve *sieve, Bits *slot, const char *source, Bits live, bool has_nans,
                        bool deep) {
    Extrema *extrema = &sieve->extrema;
    Bits elements = load_bits(source), magnitudes = float_magnitudes(elements, DTYPE_FLOAT32);
    if (has_nans) {
        Bits nan = lanes_greater(magnitudes, splat(largest_number_bits(DTYPE_FLOAT32), SIZE), SIZE);
        extrema->nan = lanes_subtract(extrema->nan, nan, SIZE);
        elements &= ~nan;
        live &= ~nan;
    }
    track_ends(extrema, elements, live, SIZE);
    Bits tiny = sift(sieve, slot, source, elements, magnitudes, deep);
    sieve->counted = lanes_subtract(sieve->counted, tiny, SIZE);
}

INLINE void pass_over_run(Findings *found, Leftovers *leftovers, const Run *run, Window window,
                          bool has_nans, bool deep) {
    int bytes = run->length * SIZE;
    const char *data = run->data, *ahead = ahead_of_heavy_loop(run);
    Sieve sieve = {start_levels(window, deep), empty_extrema(DTYPE_FLOAT32),
                   splat(window.floor, SIZE), .listed = leftovers->vectors};
    Delay delay;
    start_delay(delay);
    int rest = bytes % VECTOR_BYTES, whole = bytes - rest;
    for (ptrdiff_t at = 0; at < whole; at += TURN_BYTES) {
        prefetch_for_run(data, ahead, at);
        const char *source = data + at, *end = data + smaller(at + TURN_BYTES, whole);
        for (Bits *slot = delay; source < end; source += VECTOR_BYTES, slot++)
            take_vector(&sieve, slot, source, ALL_LANES, has_nans, deep);
    }
    if (rest > 0)
        take_vector(&sieve, delay, pad_tail(leftovers->padded, VECTOR_BYTES, data + whole, rest),
                    first_bytes(rest), has_nans, deep);
    end_sieve(found, leftovers, &sieve, delay, window, deep);
    found->counted -= (VECTOR_BYTES - rest) % VECTOR_BYTES / SIZE;
    found->nans = has_nans ? lanes_total(sieve.extrema.nan, SIZE) : 0;
    found->extent = extent_of(&sieve.extrema, TRACK_FULL, DTYPE_FLOAT32);
}

// Returns the sum of squares, roughly.
static double fold_findings(Strip *strip, int lane, const Findings *found, bool fresh) {
    Place squares = {strip, COLUMN_SQUARES, lane, 1};
    if (strip->needs & NEED_SUM)
        PER_ISA(fold_with_tail)((Place){strip, COLUMN_SUM, lane, 1}, &found->values, fresh);
    PER_ISA(fold_with_tail)(squares, &found->squares, fresh);
    if (found->last_squares != 0)
        PER_ISA(fold_with_tail)(squares, &(Ball){splat_real(found->last_squares)}, false);
    return found->squares.high[0] + found->squares.low[0] + found->last_squares;
}

// Sums the leftovers' elements below the window's floor, in the next window down, whose limit needs
// no speculation. Returns that window.
INLINE Window pass_over_leftovers(Findings *found, Leftovers *leftovers, Window above) {
    int count = leftovers->count;
    const bool deep = true;
    double ceiling = above.unit * power_of_two(fraction_bits(DTYPE_FLOAT32));
    Window window = window_for(2.0 * count * VECTOR_BYTES / SIZE * ceiling * ceiling, deep);
    Sieve sieve = {start_levels(window, deep), .floor = splat(window.floor, SIZE),
                   .listed = leftovers->vectors};
    Delay delay;
    start_delay(delay);
    for (int i = 0; i < count; i++) {
        const char *source = leftovers->vectors[i];
        Bits elements = load_bits(source), magnitudes = float_magnitudes(elements, DTYPE_FLOAT32);
        Bits is_left = lanes_greater(splat(above.floor, SIZE), magnitudes, SIZE);
        magnitudes &= is_left;
        sift(&sieve, &delay[(unsigned)i % TURN_VECTORS], source, elements, magnitudes, deep);
        sieve.counted =
            lanes_add(sieve.counted, unsigned_min(magnitudes, splat(1, SIZE), SIZE), SIZE);
    }
    end_sieve(found, leftovers, &sieve, delay, window, deep);
    return window;
}

// Speculates a window, and passes over the run. Returns false if the speculation was wrong.
INLINE bool try_window(Speculation *speculation, const Run *run, Window *window, Findings *found,
                       Leftovers *leftovers) {
    bool deep = speculation->deep_runs > 0;
    // A higher limit fails less often, but makes more elements tiny.
    double margin = deep ? 32 : 8;
    *window = window_for(margin * run->length * speculation->mean_square, deep);
    UNROLLED_FOR (int mode = 0; mode < 4; mode++)
        if (mode == 2 * speculation->nonfinite + deep)
            pass_over_run(found, leftovers, run, *window, mode / 2, mode % 2);
    double squares = found->squares.high[0];
    if (squares < window->limit)
        return true;
    if (isfinite(squares))
        speculation->mean_square = squares / run->length;
    else if (speculation->nonfinite) // an infinity
        speculation->window_backoff = PATIENCE;
    else
        speculation->nonfinite = true;
    return false;
}

// Many leftovers cost more than a deep window, or than split sums where a radius is allowed.
INLINE void judge_depth(Strip *strip, int leftovers, int vectors) {
    Speculation *speculation = &strip->speculation;
    speculation->deep_runs -= speculation->deep_runs > 0;
    if ((strip->exact ? 4 : 8) * leftovers <= vectors + 8)
        return;
    if (!strip->exact)
        speculation->window_backoff = PATIENCE;
    else
        speculation->deep_runs = PATIENCE;
}

bool PER_ISA(summarize_in_window)(Strip *strip, const Run *run) {
    Speculation *speculation = &strip->speculation;
    if (speculation->window_backoff > 0) {
        speculation->window_backoff--;
        return false;
    }
    int lane = run->lane;
    Leftovers leftovers;
    Findings found;
    Window window;
    Run part = *run;
    if (speculation->mean_square == 0)
        part.length = (int)smaller(run->length, PROBE_LENGTH);
    for (;; part.length = run->length) {
        bool holds = try_window(speculation, &part, &window, &found, &leftovers);
        if (speculation->window_backoff > 0)
            return false;
        if (holds && part.length == run->length)
            break;
        speculation->misses += part.length == run->length;
    }

    Extent extent = extent_of_all_lanes(found.extent, SIZE);
    if (strip->needs & NEED_EXTREMA)
        fold_extrema(strip, lane, extent.least, extent.greatest, run->fresh, DTYPE_FLOAT32);
    int64_t nans = found.nans, nonzero = run->length - nans - found.counted;
    speculation->nonfinite = nans > 0;
    if (nans > 0) {
        begin_exclusions(strip);
        set_integer_at(strip, COLUMN_NAN, lane, integer_at(strip, COLUMN_NAN, lane) + nans);
    }
    int listed = leftovers.count;
    double squares = fold_findings(strip, lane, &found, run->fresh);
    for (bool first = true; leftovers.count > 0; first = false) {
        window = pass_over_leftovers(&found, &leftovers, window);
        squares += fold_findings(strip, lane, &found, false);
        nonzero += first ? found.counted : 0;
    }
    speculation->zeros = nonzero + nans < run->length;
    speculation->split = listed > 0;
    if (strip->needs & NEED_NONZERO)
        fold_count(strip, COLUMN_NONZERO, lane, splat(nonzero, 8), run->fresh);
    if (64 * squares > run->length * speculation->mean_square) // or else the limit was at fault
        judge_depth(strip, listed, run->length * SIZE / VECTOR_BYTES);
    if (squares > 0)
        speculation->mean_square = squares / run->length;
    return true;
}
