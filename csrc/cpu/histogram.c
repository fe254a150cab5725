// Counts a histogram. Each thread counts in a private table, or in the pages of its own outputs.
#include <math.h>
#include <stdlib.h>

#include "core/number/round.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/tiles.h"

// A small table has copies, which elements take in turn. Else equal elements, such as a ReLU's
// zeros, would each wait for the count before.
enum { COPIES = 4, SMALL_TABLE = 1100 };

enum { BUSY_LINES = 128 }; // of a channel's counts, to prefetch

typedef struct {
    Visit visit;
    const Histogram *histogram;
    BinLookup lookup;
    ptrdiff_t pitch; // from one copy of the table to the next, or 0
    // The cache lines of the first output's pages that probably get the most elements.
    const char *busy_lines[BUSY_LINES];
    int busy_line_count;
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

// Adds 1 to each listed bin, in one of COPIES tables that lie `pitch` counts apart. That leaves
// memory idle, so it also prefetches the next elements.
static void increment_bins(uint32_t *table, ptrdiff_t pitch, const uint32_t *bins, int count,
                           const char *ahead, int size) {
    uint32_t *copies[COPIES] = {table, table + pitch, table + 2 * pitch, table + 3 * pitch};
    int i = 0;
    for (; i + 16 <= count; i += 16) {
        __builtin_prefetch(ahead + (ptrdiff_t)i * size);
        UNROLLED_FOR (int at = 0; at < 16; at += 2) {
            uint64_t both = load_element((const char *)&bins[i + at], 8);
            copies[at % COPIES][(uint32_t)both]++;
            copies[(at + 1) % COPIES][both >> 32]++;
        }
    }
    for (; i < count; i++)
        table[bins[i]]++;
}

INLINE void increment_in_page(void *const *pages, ptrdiff_t row, size_t bin, int size) {
    char *page = pages[bin / PAGE_BINS];
    if (__builtin_expect(page != NULL, true)) {
        char *count = page + (row + bin % PAGE_BINS) * size;
        store_element(count, load_element(count, size) + 1, size);
    }
}

// The same for counts of `size` bytes in pages. Meanwhile it prefetches those of the next output.
INLINE void increment_pages(const HistogramJob *job, int64_t output, const uint32_t *bins,
                            int count, int size) {
    void *const *pages = job->histogram->pages;
    ptrdiff_t row = output * PAGE_BINS, i = 0;
    for (ptrdiff_t line = 0; i + 4 <= count; i += 4, line++) {
        if (line < job->busy_line_count)
            __builtin_prefetch(job->busy_lines[line] + (row + PAGE_BINS) * size);
        UNROLLED_FOR (int at = 0; at < 4; at++)
            increment_in_page(pages, row, bins[i + at], size);
    }
    for (; i < count; i++)
        increment_in_page(pages, row, bins[i], size);
}

// Most elements lie within a few binades of the largest.
static void list_busy_lines(HistogramJob *job) {
    const Histogram *histogram = job->histogram;
    int bytes = PAGE_BINS * (histogram->has_narrow_pages ? 4 : 8);
    for (int64_t page = histogram->binning.bins / PAGE_BINS - 1; page >= 0; page--)
        for (int at = 0; histogram->pages[page] && at < bytes && job->busy_line_count < BUSY_LINES;
             at += CACHE_LINE)
            job->busy_lines[job->busy_line_count++] = (const char *)histogram->pages[page] + at;
}

// For each sign, the bit patterns of its zero and of its longest run of binades, as far as their
// pages are flagged already. A tile within these four ranges needs no further look.
static void find_flagged_ranges(const Histogram *histogram, uint64_t ranges[8]) {
    DType dtype = histogram->input->dtype;
    int fraction = fraction_bits(dtype);
    int64_t first_row = 1023 - DTYPES[dtype].bias - binade_offset(dtype); // of exponent field 0
    for (uint64_t sign = 0; sign < 2; sign++, ranges += 4) {
        uint64_t run = 0, longest = 0, start = 0;
        for (uint64_t field = 1; field < overflow_bits(dtype) >> fraction; field++) {
            run = histogram->used_pages[2 * (first_row + field) + sign] ? run + 1 : 0;
            start = run > longest ? field + 1 - run : start;
            longest = run > longest ? run : longest;
        }
        ranges[0] = sign * sign_bit(dtype);
        ranges[1] = histogram->used_pages[sign];
        ranges[2] = ranges[0] | start << fraction;
        ranges[3] = longest << fraction;
    }
}

static void mark_pages(bool *used, const uint32_t *bins, int count) {
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        used[bins[i] / PAGE_BINS] = true;
}

static void count_tile(const Visit *visit, void *state, const Tile *tile) {
    const HistogramJob *job = (const HistogramJob *)visit;
    const Histogram *histogram = job->histogram;
    int64_t output = tile->output - histogram->first, bins = histogram->binning.bins;
    uint32_t found[TILE_LENGTH];
    int count =
        active_kernels()->find_bins(&job->lookup, histogram->input->dtype, output, tile, found);
    int size = dtype_size(histogram->input->dtype);
    if (histogram->used_pages)
        mark_pages(state, found, count);
    else if (histogram->pages && histogram->has_narrow_pages)
        increment_pages(job, output, found, count, sizeof(uint32_t));
    else if (histogram->pages)
        increment_pages(job, output, found, count, sizeof(uint64_t));
    else
        increment_bins((uint32_t *)state + output * (bins + 1), job->pitch, found, count,
                       tile->data + (ptrdiff_t)tile->length * size, size);
}

static void add_flags(const Visit *visit, void *state) {
    const Histogram *histogram = ((const HistogramJob *)visit)->histogram;
    for (int64_t page = 0; page < histogram->binning.bins / PAGE_BINS; page++)
        histogram->used_pages[page] |= ((const bool *)state)[page];
}

static void add_table(const Visit *visit, void *state) {
    const HistogramJob *job = (const HistogramJob *)visit;
    const Histogram *histogram = job->histogram;
    int64_t bins = histogram->binning.bins;
    for (int copy = 0; copy < (job->pitch ? COPIES : 1); copy++) {
        for (int64_t output = 0; output < histogram->outputs; output++) {
            const uint32_t *table =
                (const uint32_t *)state + copy * job->pitch + output * (bins + 1);
            int64_t *counts = histogram->counts + output * bins;
            for (int64_t bin = 0; bin < bins; bin++)
                counts[bin] += table[bin];
        }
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
    if (histogram->pages) {
        list_busy_lines(&job);
        return visit_tiles(&job.visit);
    }
    DType dtype = histogram->input->dtype;
    uint64_t flagged[8];
    if (histogram->used_pages && is_float(dtype) &&
        (dtype_size(dtype) == 2 || dtype_size(dtype) == 4)) {
        find_flagged_ranges(histogram, flagged);
        job.lookup.binning.keys = flagged;
    }
    int64_t table = histogram->outputs * (histogram->binning.bins + 1);
    job.pitch = table <= SMALL_TABLE ? table : 0;
    job.visit.part_length = 1 << 16;
    job.visit.state_bytes = histogram->used_pages
                                ? MAX_PAGES + 1
                                : (table + (COPIES - 1) * job.pitch) * sizeof(uint32_t);
    job.visit.flush = histogram->used_pages ? add_flags : add_table;
    return visit_tiles(&job.visit);
}
