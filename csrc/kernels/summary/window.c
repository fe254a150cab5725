// The fast path along a run of float16, bfloat16 or float32, with sums that never round.
//
// A *window* has a unit u, a power of two. Elements from its *floor*, 2^(precision - 1) u, up are
// multiples of u. Smaller ones are *tiny*: they enter the sums as zeros, and their vectors are
// listed, for a pass with a lower window. The window's *limit* is P = 2^B u^2, where B follows from
// the number of *levels* in which squares are summed. The limit is speculated, and holds if the
// first level's total is below it. A run has n <= 2^13 elements, and their squares are doubles.
//
// One level, B = 53. Sums of squares only rise, so all were below P, and are multiples of u^2.
//
// Two levels, B = 92. The first starts at the pivot P, so it stayed below 2 P, and what it loses of
// a square is known exactly (see summation.h) and at most 2^-53 P. The second sums those losses,
// which reach n 2^-53 P <= 2^52 u^2. So the true sum of squares is below 2 P, and with one level or
// two, the elements' magnitudes add up to less than sqrt(2 n P) <= 2^53 u (Cauchy-Schwarz).
//
// Three levels, B = 130. The second starts at 2^-38 P, four times its reach, and the third reaches
// n 2^-91 P <= 2^52 u^2. The values reach 2^72 u, so they take two levels too. The first starts at
// 2^74 u, and the second reaches n 2^21 u.
//
// Each reach is of all lanes together, so adding those up is exact too.
#include "kernels/summary/pass.h"

enum {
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

// Running sums. A level has as many chains as its additions' latency calls for.
typedef struct {
    Reals values[2], first_squares[4], later_squares[2];
} Levels;

// The result of a pass.
typedef struct {
    Ball values, squares;
    double last_squares; // of a third level
    int64_t counted;     // a run's tiny elements, or its leftovers that are not zero
    int64_t nans;
    Extent extent;
} Findings;

// A float32's square takes a level more than a narrower one's, and a deep window takes another.
INLINE int level_count(bool deep, DType dtype) {
    return 1 + (dtype == DTYPE_FLOAT32) + deep;
}

INLINE int square_chains(int levels) {
    return levels == 1 ? 4 : 2;
}

// The lowest window whose limit is above `reach`.
INLINE Window window_for(double reach, int levels, DType dtype) {
    int bits = levels == 1 ? 53 : levels == 2 ? 92 : 130;
    int exponent = (int)(double_bits(reach) >> 52) - 1023;
    int binades = (int)larger(((exponent + 2 - bits) >> 1) - unit_exponent(dtype), 0);
    double unit = power_of_two(unit_exponent(dtype) + binades);
    uint64_t floor = binades > 0 ? (uint64_t)(binades + 1) << fraction_bits(dtype) : 1;
    return (Window){unit, power_of_two(bits) * unit * unit, floor};
}

INLINE Levels start_levels(Window window, int levels) {
    Levels sums = {0};
    UNROLLED_FOR (int i = 0; i < square_chains(levels); i++)
        sums.first_squares[i] = splat_real(levels > 1 ? window.limit : 0);
    if (levels == 3) {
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

// The elements as float32, in any order.
INLINE void widen(Bits *singles, Bits elements, DType dtype) {
    if (dtype == DTYPE_FLOAT16) {
        THROUGH_MEMORY(elements);
        UNROLLED_FOR (int i = 0; i < 2; i++)
            singles[i] = widen_float16((const char *)&elements + i * VECTOR_BYTES / 2);
    } else if (dtype == DTYPE_BFLOAT16) {
        singles[0] = (Bits)((U32)elements << 16);
        singles[1] = (Bits)((U32)elements & 0xffff0000);
    } else {
        singles[0] = elements;
    }
}

INLINE void add_singles(Levels *sums, const Bits *singles, int levels, DType dtype) {
    Reals values = {0}, losses = {0};
    UNROLLED_FOR (int i = 0; i < 8 / dtype_size(dtype); i++) {
        Reals x = load_reals((const char *)singles + i * VECTOR_BYTES / 2, DTYPE_FLOAT32);
        Reals value = levels == 3 ? add_to_level(&sums->values[0], x) : x;
        values = i == 0 ? value : values + value;
        Reals *first = &sums->first_squares[i % square_chains(levels)], before = *first;
        *first = multiply_add(x, x, before);
        Reals loss = multiply_add(x, x, before - *first);
        if (levels == 3)
            loss = add_to_level(&sums->later_squares[0], loss);
        losses = i == 0 ? loss : losses + loss;
    }
    sums->values[1] += values;
    if (levels > 1)
        sums->later_squares[1] += losses;
}

INLINE void end_levels(Findings *found, const Levels *sums, Window window, int levels) {
    Levels start = start_levels(window, levels);
    Reals first = {0};
    UNROLLED_FOR (int i = 0; i < square_chains(levels); i++)
        first += sums->first_squares[i] - start.first_squares[i];
    found->values = (Ball){reals_total(sums->values[1])};
    found->squares = (Ball){reals_total(first)};
    found->last_squares = 0;
    if (levels > 1)
        found->squares.low = reals_total(sums->later_squares[1]);
    if (levels == 3) {
        found->values.low = found->values.high;
        found->values.high = reals_total(sums->values[0] - start.values[0]);
        found->last_squares = found->squares.low[0];
        found->squares.low = reals_total(sums->later_squares[0] - start.later_squares[0]);
    }
}

// Elements wait here, as float32, and are summed a turn after they were sifted. Two short chains of
// dependent instructions overlap far better than one long one.
typedef Bits Delay[TURN_VECTORS][2];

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
                 int levels, DType dtype) {
    Bits tiny = lanes_greater(sieve->floor, magnitudes, dtype_size(dtype));
    *sieve->listed = source;
    sieve->listed += any_common(tiny, magnitudes);
    add_singles(&sieve->sums, slot, levels, dtype);
    widen(slot, elements & ~tiny, dtype);
    return tiny;
}

INLINE void start_delay(Delay delay) {
    UNROLLED_FOR (int i = 0; i < TURN_VECTORS; i++)
        delay[i][0] = delay[i][1] = NO_LANES;
}

INLINE void end_sieve(Findings *found, Leftovers *leftovers, Sieve *sieve, Delay delay,
                      Window window, int levels, DType dtype) {
    for (int i = 0; i < TURN_VECTORS; i++)
        add_singles(&sieve->sums, delay[i], levels, dtype);
    leftovers->count = (int)(sieve->listed - leftovers->vectors);
    end_levels(found, &sieve->sums, window, levels);
    found->counted = lanes_total(sieve->counted, dtype_size(dtype));
}

INLINE void take_vector(Sieve *sieve, Bits *slot, const char *source, Bits live, bool has_nans,
                        int levels, DType dtype) {
    int size = dtype_size(dtype);
    Extrema *extrema = &sieve->extrema;
    Bits elements = load_bits(source), magnitudes = float_magnitudes(elements, dtype);
    if (has_nans) {
        Bits nan = lanes_greater(magnitudes, splat(largest_number_bits(dtype), size), size);
        extrema->nan = lanes_subtract(extrema->nan, nan, size);
        elements &= ~nan;
        live &= ~nan;
    }
    track_ends(extrema, elements, live, size);
    Bits tiny = sift(sieve, slot, source, elements, magnitudes, levels, dtype);
    sieve->counted = lanes_subtract(sieve->counted, tiny, size);
}

INLINE void pass_over_run(Findings *found, Leftovers *leftovers, const Run *run, Window window,
                          bool has_nans, int levels, DType dtype) {
    int size = dtype_size(dtype), bytes = run->length * size;
    const char *data = run->data, *ahead = ahead_of_heavy_loop(run);
    Sieve sieve = {start_levels(window, levels), empty_extrema(dtype), splat(window.floor, size),
                   .listed = leftovers->vectors};
    Delay delay;
    start_delay(delay);
    int rest = bytes % VECTOR_BYTES, whole = bytes - rest;
    for (ptrdiff_t at = 0; at < whole; at += TURN_BYTES) {
        prefetch_for_run(data, ahead, at);
        const char *source = data + at, *end = data + smaller(at + TURN_BYTES, whole);
        for (Bits *slot = delay[0]; source < end; source += VECTOR_BYTES, slot += 2)
            take_vector(&sieve, slot, source, ALL_LANES, has_nans, levels, dtype);
    }
    if (rest > 0)
        take_vector(&sieve, delay[0], pad_tail(leftovers->padded, VECTOR_BYTES, data + whole, rest),
                    first_bytes(rest), has_nans, levels, dtype);
    end_sieve(found, leftovers, &sieve, delay, window, levels, dtype);
    found->counted -= (VECTOR_BYTES - rest) % VECTOR_BYTES / size;
    found->nans = has_nans ? lanes_total(sieve.extrema.nan, size) : 0;
    found->extent = extent_of(&sieve.extrema, TRACK_FULL, dtype);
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
INLINE Window pass_over_leftovers(Findings *found, Leftovers *leftovers, Window above,
                                  DType dtype) {
    int size = dtype_size(dtype), levels = level_count(true, dtype), count = leftovers->count;
    double ceiling = above.unit * power_of_two(fraction_bits(dtype));
    Window window =
        window_for(2.0 * count * VECTOR_BYTES / size * ceiling * ceiling, levels, dtype);
    Sieve sieve = {start_levels(window, levels), .floor = splat(window.floor, size),
                   .listed = leftovers->vectors};
    Delay delay;
    start_delay(delay);
    for (int i = 0; i < count; i++) {
        const char *source = leftovers->vectors[i];
        Bits elements = load_bits(source), magnitudes = float_magnitudes(elements, dtype);
        Bits is_left = lanes_greater(splat(above.floor, size), magnitudes, size);
        magnitudes &= is_left;
        sift(&sieve, delay[(unsigned)i % TURN_VECTORS], source, elements, magnitudes, levels,
             dtype);
        sieve.counted =
            lanes_add(sieve.counted, unsigned_min(magnitudes, splat(1, size), size), size);
    }
    end_sieve(found, leftovers, &sieve, delay, window, levels, dtype);
    return window;
}

// Speculates a window, and passes over the run. Returns false if the speculation was wrong.
INLINE bool try_window(Speculation *speculation, const Run *run, Window *window, Findings *found,
                       Leftovers *leftovers, DType dtype) {
    bool deep = speculation->deep_runs > 0;
    // A higher limit fails less often, but makes more elements tiny.
    double margin = deep ? 32 : dtype == DTYPE_FLOAT32 ? 8 : 2;
    *window = window_for(margin * run->length * speculation->mean_square, level_count(deep, dtype),
                         dtype);
    UNROLLED_FOR (int mode = 0; mode < 4; mode++)
        if (mode == 2 * speculation->nonfinite + deep)
            pass_over_run(found, leftovers, run, *window, mode / 2, level_count(mode % 2, dtype),
                          dtype);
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
INLINE void judge_depth(Strip *strip, int leftovers, int vectors, DType dtype) {
    Speculation *speculation = &strip->speculation;
    bool deep = speculation->deep_runs > 0;
    speculation->deep_runs -= deep;
    if (4 * leftovers <= vectors + 8)
        return;
    if (!strip->exact && (deep || dtype == DTYPE_FLOAT32))
        speculation->window_backoff = PATIENCE;
    else
        speculation->deep_runs = PATIENCE;
}

INLINE bool summarize(Strip *strip, const Run *run, DType dtype) {
    Speculation *speculation = &strip->speculation;
    int size = dtype_size(dtype), lane = run->lane;
    Leftovers leftovers;
    Findings found;
    Window window;
    Run part = *run;
    if (speculation->mean_square == 0)
        part.length = (int)smaller(run->length, PROBE_LENGTH);
    for (;; part.length = run->length) {
        bool holds = try_window(speculation, &part, &window, &found, &leftovers, dtype);
        if (speculation->window_backoff > 0)
            return false;
        if (holds && part.length == run->length)
            break;
        speculation->misses += part.length == run->length;
    }

    Extent extent = extent_of_all_lanes(found.extent, size);
    if (strip->needs & NEED_EXTREMA)
        fold_extrema(strip, lane, extent.least, extent.greatest, run->fresh, dtype);
    int64_t nans = found.nans, nonzero = run->length - nans - found.counted;
    speculation->nonfinite = nans > 0;
    if (nans > 0) {
        begin_exclusions(strip);
        set_integer_at(strip, COLUMN_NAN, lane, integer_at(strip, COLUMN_NAN, lane) + nans);
    }
    int listed = leftovers.count;
    double squares = fold_findings(strip, lane, &found, run->fresh);
    for (bool first = true; leftovers.count > 0; first = false) {
        window = pass_over_leftovers(&found, &leftovers, window, dtype);
        squares += fold_findings(strip, lane, &found, false);
        nonzero += first ? found.counted : 0;
    }
    speculation->zeros = nonzero + nans < run->length;
    speculation->split = listed > 0;
    if (strip->needs & NEED_NONZERO)
        fold_count(strip, COLUMN_NONZERO, lane, splat(nonzero, 8), run->fresh);
    if (64 * squares > run->length * speculation->mean_square) // or else the limit was at fault
        judge_depth(strip, listed, run->length * size / VECTOR_BYTES, dtype);
    if (squares > 0)
        speculation->mean_square = squares / run->length;
    return true;
}

bool PER_ISA(summarize_in_window)(Strip *strip, const Run *run) {
    if (strip->speculation.window_backoff > 0) {
        strip->speculation.window_backoff--;
        return false;
    }
    switch (strip->reduction->input.dtype) {
    case DTYPE_FLOAT16: return summarize(strip, run, DTYPE_FLOAT16);
    case DTYPE_BFLOAT16: return summarize(strip, run, DTYPE_BFLOAT16);
    default: return summarize(strip, run, DTYPE_FLOAT32);
    }
}
