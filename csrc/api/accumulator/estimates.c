// Reads a sketch: its bins in rising order, and the quantiles and histograms that they give.
#include <math.h>

#include "api/accumulator/accumulator.h"

enum { CHANNELS_AT_ONCE = 64 };

// A bin, as the place of its first channel's count.
typedef struct {
    int key, index;
} Cell;

static double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The middle of the type's values in a bin of a page, and their reach from it.
static void locate(Cell cell, DType dtype, double *value, double *reach) {
    uint64_t field = (uint64_t)(cell.key / 2) << 52;
    double binade = from_bits(field), spacing = 1;
    if (is_float(dtype))
        spacing = fmax(ldexp(binade, -fraction_bits(dtype)), ldexp(1, unit_exponent(dtype)));
    *reach = fmax(binade / PAGE_BINS - spacing, 0) / 2;
    *value = (cell.key % 2 ? -1 : 1) * (from_bits(field | (uint64_t)cell.index << 46) + *reach);
}

// Lists the bins of a sketch with channels that any of these uses: negative ones first, from the
// largest magnitude down.
static int64_t list_pages(const Sketch *sketch, int64_t first, int64_t channels, Cell *cells) {
    int64_t count = 0;
    for (int rank = 0; sketch->blocks && rank < MAX_PAGES; rank++) {
        int key = rank < MAX_PAGES / 2 ? MAX_PAGES - 1 - 2 * rank : 2 * rank - MAX_PAGES;
        for (int i = 0; sketch->blocks[key] && i < PAGE_BINS; i++) {
            Cell cell = {key, key % 2 ? PAGE_BINS - 1 - i : i};
            int64_t channel = 0;
            while (channel < channels &&
                   !count_at(sketch, key, (first + channel) * PAGE_BINS + cell.index))
                channel++;
            if (channel < channels)
                cells[count++] = cell;
        }
    }
    return count;
}

// Lists the bins of a block without channels that hold finite elements.
static int64_t list_block(const Sketch *sketch, DType dtype, Cell *cells) {
    int64_t count = 0;
    Binning binning = sketch_binning(false, dtype);
    for (int i = 0; i < binning.bins / PAGE_BINS * PAGE_BINS; i++)
        if (count_at(sketch, dtype, i) &&
            (binning.rule == BY_BINADE || is_finite(pattern_at(i, dtype), dtype)))
            cells[count++] = (Cell){dtype, i};
    return count;
}

// Where a bin of such a block lies among pages.
static Cell page_cell(Cell cell) {
    if (sketch_binning(false, cell.key).rule == BY_BINADE)
        return (Cell){page_key(cell.index / PAGE_BINS, cell.key), cell.index % PAGE_BINS};
    uint64_t bits = double_bits(element_value(pattern_at(cell.index, cell.key), cell.key));
    return (Cell){(int)(bits << 1 >> 53 << 1 | bits >> 63), (int)(bits >> 46) % PAGE_BINS};
}

// Adds a block without channels to a sketch with one channel.
static bool add_to_pages(Sketch *paged, const Sketch *sketch, DType dtype, Cell *cells,
                         Fault *fault) {
    bool wanted[MAX_PAGES] = {0};
    int64_t count = list_block(sketch, dtype, cells);
    for (int64_t i = 0; i < count; i++)
        wanted[page_cell(cells[i]).key] = true;
    if (!sketch_reserve(paged, wanted, 0, fault))
        return false;
    for (int64_t i = 0; i < count; i++) {
        Cell cell = page_cell(cells[i]);
        add_count(paged, cell.key, cell.index, count_at(sketch, dtype, cells[i].index));
    }
    return true;
}

// Copies the listed bins out. Without channels, they are bit patterns.
static bool copy_bins(const Sketch *sketch, DType dtype, int64_t first, const Cell *cells,
                      SketchBins *to, Fault *fault) {
    to->values = allocate_zeros(to->bins * (2 + to->channels), sizeof(double), fault);
    if (!to->values)
        return false;
    to->reaches = to->values + to->bins;
    to->counts = (int64_t *)(to->reaches + to->bins);
    for (int64_t i = 0; i < to->bins; i++) {
        if (sketch->has_channels)
            locate(cells[i], dtype, &to->values[i], &to->reaches[i]);
        else
            to->values[i] = element_value(pattern_at(cells[i].index, cells[i].key), cells[i].key);
    }
    for (int64_t channel = 0; channel < to->channels; channel++)
        for (int64_t i = 0; i < to->bins; i++)
            to->counts[channel * to->bins + i] =
                count_at(sketch, cells[i].key, (first + channel) * PAGE_BINS + cells[i].index);
    return true;
}

// `cells` has room for every bin.
static bool list_and_copy(const Totals *totals, int64_t first, Cell *cells, SketchBins *bins,
                          Fault *fault) {
    const Sketch *sketch = &totals->sketch;
    DType used[NATIVE_DTYPE_COUNT];
    int types = 0;
    for (int key = 0; !sketch->has_channels && key < NATIVE_DTYPE_COUNT; key++)
        if (sketch_block(sketch, key) && has_counts(sketch, key, 0, block_length(sketch, key)))
            used[types++] = key;
    if (types == 1 && dtype_size(used[0]) <= 2) { // the bins are the very elements
        bins->bins = list_block(sketch, used[0], cells);
        return copy_bins(sketch, totals->dtype, 0, cells, bins, fault);
    }
    __attribute__((cleanup(free_sketch))) Sketch paged = {.has_channels = true, .channels = 1};
    for (int i = 0; i < types; i++)
        if (!add_to_pages(&paged, sketch, used[i], cells, fault))
            return false;
    sketch = sketch->has_channels ? sketch : &paged;
    bins->bins = list_pages(sketch, first, bins->channels, cells);
    return copy_bins(sketch, totals->dtype, first, cells, bins, fault);
}

static bool read_bins(const Totals *totals, int64_t first, SketchBins *bins, Fault *fault) {
    *bins = (SketchBins){.channels = smaller(totals->channels - first, CHANNELS_AT_ONCE)};
    AUTO_FREE Cell *cells = malloc(sizeof(Cell) * MAX_PAGES * PAGE_BINS); // little is touched
    return cells ? list_and_copy(totals, first, cells, bins, fault) : stop(fault, STATUS_NO_MEMORY);
}

static bool check_sketch(const Accumulator *accumulator, Fault *fault) {
    return accumulator->options.has_sketch ||
           BAD_VALUE("this needs an Accumulator made with distribution=True; of a Run's, only the "
                     "pooled one has that");
}

bool ts_accumulator_bins(Accumulator *accumulator, int64_t first, SketchBins *bins, Fault *fault) {
    HOLD(held, accumulator, true);
    ENTER_SCOPE(false);
    if (held && (first < 0 || first > held->totals.channels))
        return BAD_VALUE("the accumulator has no channel %lld", (long long)first);
    return held && check_sketch(held, fault) && read_bins(&held->totals, first, bins, fault);
}

// One channel's bins, with its exact extrema.
typedef struct {
    int64_t index, channels, bins;
    const double *values;
    int64_t *counts;
    double least, greatest;
} Channel;

// No element lies outside the extrema, though its bin's middle may.
static double value_at(const Channel *channel, int64_t bin) {
    double value = channel->values[bin];
    return value < channel->least      ? channel->least
           : value > channel->greatest ? channel->greatest
                                       : value;
}

typedef void Estimate(const Channel *channel, const void *request, void *results);

static bool estimate_each(Accumulator *accumulator, int64_t channels, Estimate *estimate,
                          const void *request, void *results, Fault *fault) {
    HOLD(held, accumulator, true);
    if (!held || !check_sketch(held, fault) || !check_channels(held, channels, fault))
        return false;
    const Totals *totals = &held->totals;
    StateShape shape = state_shape(totals->dtype);
    for (int64_t first = 0; first < channels; first += CHANNELS_AT_ONCE) {
        SketchBins bins;
        if (!read_bins(totals, first, &bins, fault))
            return false;
        for (int64_t i = 0; i < bins.channels; i++) {
            Tally tally =
                totals->states ? state_at(totals->states, &shape, first + i)->tally : (Tally){0};
            Channel channel = {first + i,
                               channels,
                               bins.bins,
                               bins.values,
                               bins.counts + i * bins.bins,
                               element_value(tally.least, totals->dtype),
                               element_value(tally.greatest, totals->dtype)};
            estimate(&channel, request, results);
        }
        free(bins.values);
    }
    return true;
}

static void estimate_quantiles(const Channel *channel, const void *request, void *results) {
    const Fractions *fractions = request;
    int64_t size = 0;
    for (int64_t bin = 0; bin < channel->bins; bin++)
        channel->counts[bin] = size += channel->counts[bin];
    for (int64_t i = 0; i < fractions->count; i++) {
        int64_t rank = (int64_t)(fractions->values[i] * (double)(size - 1));
        ((double *)results)[i * channel->channels + channel->index] =
            size == 0          ? NAN
            : rank == 0        ? channel->least
            : rank == size - 1 ? channel->greatest
                               : value_at(channel, count_below((const uint64_t *)channel->counts,
                                                               channel->bins, rank + 1));
    }
}

bool ts_accumulator_quantiles(Accumulator *accumulator, int64_t channels, Fractions fractions,
                              double *results, Fault *fault) {
    ENTER_SCOPE(false);
    return check_fractions(fractions, fault) &&
           estimate_each(accumulator, channels, estimate_quantiles, &fractions, results, fault);
}

static void estimate_counts(const Channel *channel, const void *request, void *results) {
    const Edges *edges = request;
    int64_t *counts = (int64_t *)results + channel->index * edges->bins;
    memset(counts, 0, edges->bins * sizeof(int64_t));
    for (int64_t i = 0, bin = 0; i < channel->bins; i++)
        if (channel->counts[i] > 0)
            count_value(edges, value_at(channel, i), channel->counts[i], &bin, counts);
}

bool ts_accumulator_histogram(Accumulator *accumulator, int64_t channels, const Edges *edges,
                              int64_t *counts, Fault *fault) {
    ENTER_SCOPE(false);
    return check_edges(edges, fault) &&
           estimate_each(accumulator, channels, estimate_counts, edges, counts, fault);
}
