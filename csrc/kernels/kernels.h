// The interface between the CPU back end and the inner loops. The kernels are compiled once for
// each instruction set, and each build exports one Kernels table.
#pragma once

#include "core/ops/arange.h"
#include "core/ops/histogram.h"
#include "core/ops/totals.h"
#include "kernels/strip.h"

enum {
    CACHE_LINE = 64,
    RUN_BYTES = 16384, // a run may be read twice, so it must stay in the L1 cache
    MAX_RUN_LENGTH = 8192,

    MAX_PANEL_ROWS = 64,
    EXACT_BLOCK = 1024,
    ARANGE_BLOCK = 1024,

    TILE_LENGTH = 2048,
    TILE_GRAIN = 8, // a tile can be read up to a multiple of this many elements
};

// A run: consecutive elements of one output.
typedef struct {
    const char *data;
    const uint8_t *selection; // 0 or 1 for each element, readable to a vector's end; or NULL
    int length;               // at most run_capacity()
    int lane;                 // runs come lane by lane, in rising order
    bool fresh;               // the lane has no state yet
    int64_t position;         // of the first element, among the output's
    const char *ahead;        // what to prefetch, of the run's size; NULL for what follows the run
} Run;

// A panel: a few rows, each with one element for each of many outputs.
typedef struct {
    const char *rows[MAX_PANEL_ROWS];
    const char *ahead[MAX_PANEL_ROWS]; // what to prefetch for each row
    bool is_streamed;                  // the rows are a stretch of a long sequential read
    int row_count;
    const uint8_t *selection; // row after row, or NULL
    ptrdiff_t selection_pitch;
    int first_lane;
    int lanes;        // a multiple of panel_chunk()
    bool fresh, last; // these lanes have no state yet; they get no rows after these
    int64_t position; // of the first row, among an output's elements
    int64_t position_step;
} Panel;

// How float32 lies where only NEED_SUM can take it in place: strided, or else swapped. The length
// of such a run is a multiple of panel_chunk().
typedef struct {
    ptrdiff_t stride;
    bool is_swapped;
} Spacing;

// Dense rows of `length` elements, `stride` bytes apart, become `length` rows, `pitch` bytes apart.
typedef struct {
    const char *source;
    ptrdiff_t stride;
    int length;
    int lanes;         // the number of source rows: a multiple of panel_chunk()
    const char *ahead; // where to prefetch half as many bytes
    char *target;
    ptrdiff_t pitch;
} Transposition;

// A tile: consecutive elements of one output, and those of a second input if there is one.
typedef struct {
    const char *data, *other;
    const uint8_t *selection; // 0 or 1 for each element, or NULL
    int length;
    int64_t output, position;
} Tile;

// A linear map that finds an element's bin among evenly spaced bounds. Its place is the bits of (x
// - origin) * slope + (pivot + 1) minus the bits of the pivot: a fixed-point number that never
// falls as x rises. The place of bound i is within the margin of i + 1.
typedef struct {
    int size; // 4 to compute in floats, 8 in doubles, or 0 if no line fits
    double origin, slope, pivot;
    int fraction_bits;
    int64_t margin;
    int64_t bin_of_zero;
} Line;

typedef struct {
    Binning binning;
    Line line; // for BY_BOUNDS
} BinLookup;

INLINE int64_t bits_of_real(double value, int size) {
    float single = (float)value;
    return size == 4 ? (int32_t)load_element((char *)&single, 4)
                     : (int64_t)load_element((char *)&value, 8);
}

// The kernels for one kind of state: two that accumulate it, one that merges, one that finishes.
typedef struct {
    void (*along)(Strip *strip, const Run *run);
    void (*across)(Strip *strip, const Panel *panel);
    // Adds lanes from `first_lane` on, whose positions are `shift` too low, to all of `strip`.
    // The two may share their columns.
    void (*merge)(Strip *strip, const Strip *other, int first_lane, int64_t shift);
    // Writes the results that vector code can prove, and marks the other lanes as pending.
    void (*finish)(Strip *strip, const Output *output, char *results);
} Family;

typedef struct {
    const char *name;
    int vector_bytes;
    const Family *summary; // counts, extrema and sums
    const Family *position;
    const Family *product;
    void (*transpose)(const Transposition *job, int size); // for sizes above 1
    // A fast path that needs no transposition, for whole outputs that are adjacent in memory, from
    // `lane` on. Returns the first lane that it did not sum.
    int (*sum_short_rows)(Strip *strip, int lane, const char *rows, int length);
    // Fast paths in plain doubles, which come before `along` and `across`. The second returns the
    // number of lanes that it took: without a spacing, all or none.
    bool (*sum_run)(Strip *strip, const Run *run, const Spacing *spacing);
    int (*sum_columns)(Strip *strip, const Panel *panel, const Spacing *spacing, bool prefetches);
    // Adds up to EXACT_BLOCK elements with no rounding at all. `block` is overwritten, and has
    // room for four doubles an element, in whole vectors.
    void (*add_exactly)(Sums *sums, DType dtype, unsigned needs, char *block,
                        const uint8_t *selection, int length);
    // Writes up to ARANGE_BLOCK elements of a range that is not quantized.
    void (*write_arange)(const Arange *range, int64_t first, int count, char *target);
    // Lists the elements' bins, and returns how many. `output` counts from the histogram's first.
    int (*find_bins)(const BinLookup *lookup, DType dtype, int64_t output, const Tile *tile,
                     uint32_t *bins);
    const struct ErrorKernels *errors;  // kernels/error_metrics.h
    const struct DotKernels *dots;      // kernels/dot.h
    const struct MatmulKernels *matmul; // kernels/matmul.h
    const struct ScanKernels *scans;    // kernels/scan.h
} Kernels;

// The most elements in a run. Counters are as wide as the elements, so bytes get 128 vectors.
INLINE int run_capacity(int vector_bytes, int size) {
    return size == 1 ? 128 * vector_bytes : RUN_BYTES / size;
}

// The fewest lanes that fill both whole vectors of elements and four vectors of doubles.
INLINE int panel_chunk(int vector_bytes, int size) {
    return size == 1 ? vector_bytes : vector_bytes / 2;
}
