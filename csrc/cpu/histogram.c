// Counts a histogram. Each thread counts in a private table, or in the pages of its own outputs.
#include <math.h>
#include <stdlib.h>

#include "core/number/round.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/tiles.h"

typedef struct {
    Visit visit;
    const Histogram *histogram;
    BinLookup lookup;
} HistogramJob;

static double value_of(uint64_t key, DType dtype) {
    uint64_t bits;
    convert_element(element_from_key(key, dtype), dtype, DTYPE_FLOAT64, &bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The place of a value on the line, with the same roundings as the kernel's.
static int64_t place_of_value(const Line *line, double x) {
    double place = line->size == 8 ? (x - line->origin) * line->slope + (line->pivot + 1)
                                   : ((float)x - (float)line->origin) * (float)line->slope +
                                         (float)(line->pivot + 1);
    return bits_of_real(fmax(place, 0), line->size) - bits_of_real(line->pivot, line->size);
}

// Fits a line to the bounds. Returns size 0 if its margin would send many elements the slow way.
static Line fit_line(const Binning *binning, DType dtype, int size) {
    int last = binning->key_count - 1, whole_bits = 64 - __builtin_clzll(last + 2);
    double origin = value_of(binning->keys[0], dtype);
    Line line = {size, origin, last / (value_of(binning->keys[last], dtype) - origin),
                 ldexp(1, whole_bits), (size == 4 ? 23 : 52) - whole_bits};
    int64_t one = 1LL << line.fraction_bits;
    if (!(size == 4 ? isnormal((float)line.slope) : isnormal(line.slope)))
        return (Line){0};
    for (int i = 0; i <= last; i++) {
        int64_t place = place_of_value(&line, value_of(binning->keys[i], dtype));
        line.margin = larger(line.margin, llabs(place - (i + 1) * one));
    }
    line.bin_of_zero = count_below(binning->keys, last + 1, key_of(0, dtype) + 1);
    return line.margin + 1 < one / (size == 4 ? 128 : 4) ? line : (Line){0};
}

static Line choose_line(const Binning *binning, DType dtype) {
    if (binning->rule != BY_BOUNDS || binning->key_count < 2 ||
        (dtype_size(dtype) == 8 && !is_float(dtype)))
        return (Line){0};
    Line line = dtype == DTYPE_FLOAT32 ? fit_line(binning, dtype, 4) : (Line){0};
    return line.size ? line : fit_line(binning, dtype, 8);
}

// Adds 1 to each listed bin. That leaves memory idle, so it also prefetches the next elements.
static void increment_bins(uint32_t *table, const uint32_t *bins, int count, const char *ahead,
                           int size) {
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __builtin_prefetch(ahead + (ptrdiff_t)i * size);
        UNROLLED_FOR (int pair = 0; pair < 4; pair++) {
            uint64_t both = load_element((const char *)&bins[i + 2 * pair], 8);
            table[(uint32_t)both]++;
            table[both >> 32]++;
        }
    }
    for (; i < count; i++)
        table[bins[i]]++;
}

// The same for counts in pages. The histogram is a copy, which the stores cannot alias.
static void increment_pages(Histogram histogram, int64_t output, const uint32_t *bins, int count) {
    for (int i = 0; i < count; i++) {
        void *page = bins[i] < histogram.binning.bins ? histogram.pages[bins[i] / PAGE_BINS] : NULL;
        int64_t place = output * PAGE_BINS + bins[i] % PAGE_BINS;
        if (page && histogram.has_narrow_pages)
            ((uint32_t *)page)[place]++;
        else if (page)
            ((uint64_t *)page)[place]++;
    }
}

static void count_tile(const Visit *visit, void *state, const Tile *tile) {
    const HistogramJob *job = (const HistogramJob *)visit;
    const Histogram *histogram = job->histogram;
    int64_t output = tile->output - histogram->first, bins = histogram->binning.bins;
    uint32_t found[TILE_LENGTH];
    int count =
        active_kernels()->find_bins(&job->lookup, histogram->input->dtype, output, tile, found);
    int size = dtype_size(histogram->input->dtype);
    if (histogram->pages)
        increment_pages(*histogram, output, found, count);
    else
        increment_bins((uint32_t *)state + output * (bins + 1), found, count,
                       tile->data + (ptrdiff_t)tile->length * size, size);
}

static void add_table(const Visit *visit, void *state) {
    const Histogram *histogram = ((const HistogramJob *)visit)->histogram;
    int64_t bins = histogram->binning.bins;
    for (int64_t output = 0; output < histogram->outputs; output++) {
        const uint32_t *table = (const uint32_t *)state + output * (bins + 1);
        int64_t *counts = histogram->counts + output * bins;
        for (int64_t bin = 0; bin < bins; bin++)
            counts[bin] += table[bin];
    }
    memset(state, 0, visit->state_bytes);
}

Status cpu_histogram(const Histogram *histogram) {
    Plan plan;
    plan_in_order(&plan, histogram->input, histogram->reduced_axes, false);
    HistogramJob job = {
        {&plan, NULL, histogram->first, histogram->outputs, MAX_ELEMENTS, .take = count_tile},
        histogram,
        {histogram->binning, choose_line(&histogram->binning, histogram->input->dtype)}};
    if (!histogram->pages) {
        job.visit.part_length = 1 << 16;
        job.visit.state_bytes =
            histogram->outputs * (histogram->binning.bins + 1) * sizeof(uint32_t);
        job.visit.flush = add_table;
    }
    return visit_tiles(&job.visit);
}
