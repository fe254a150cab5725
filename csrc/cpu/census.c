// Takes a census. Each thread counts in a table of its own, unless it has outputs of its own.
#include <math.h>

#include "core/round.h"
#include "cpu/cpu.h"
#include "cpu/isa.h"
#include "cpu/tiles.h"

typedef struct {
    Visit visit;
    const Census *census;
    Sorting sorting;
} Counting;

static double value_of(uint64_t key, DType dtype) {
    uint64_t bits;
    convert_element(element_from_key(key, dtype), dtype, DTYPE_FLOAT64, &bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Evenly spaced bounds lie near whole numbers on some line. The kernel computes an element's place
// on it with the same two roundings, which keep any order.
static void fit_line(Sorting *sorting, DType dtype) {
    const Binning *binning = &sorting->binning;
    int last = binning->key_count - 1;
    sorting->margin = INFINITY;
    if (binning->rule != BY_BOUNDS || last < 1 || (dtype_size(dtype) == 8 && !is_float(dtype)))
        return;
    sorting->origin = value_of(binning->keys[0], dtype);
    sorting->slope = last / (value_of(binning->keys[last], dtype) - sorting->origin);
    if (!isnormal(sorting->slope))
        return;
    sorting->margin = 0;
    for (int i = 0; i <= last; i++)
        sorting->margin =
            fmax(sorting->margin,
                 fabs((value_of(binning->keys[i], dtype) - sorting->origin) * sorting->slope - i));
}

static void count_tile(const Visit *visit, void *state, const Tile *tile) {
    const Counting *counting = (const Counting *)visit;
    const Census *census = counting->census;
    int64_t output = tile->output - census->first, bins = census->binning.bins;
    uint32_t found[TILE_LENGTH];
    int count = active_kernels()->sort_into_bins(&counting->sorting, census->input->dtype, output,
                                                 tile, found);
    if (!census->pages) {
        uint32_t *table = (uint32_t *)state + output * (bins + 1);
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            table[found[i]]++;
        return;
    }
    for (int i = 0; i < count; i++) {
        void *page = found[i] < bins ? census->pages[found[i] / PAGE_BINS] : NULL;
        int64_t place = output * PAGE_BINS + found[i] % PAGE_BINS;
        if (page && census->has_narrow_pages)
            ((uint32_t *)page)[place]++;
        else if (page)
            ((uint64_t *)page)[place]++;
    }
}

static void add_table(const Visit *visit, void *state) {
    const Census *census = ((const Counting *)visit)->census;
    int64_t bins = census->binning.bins;
    for (int64_t output = 0; output < census->outputs; output++) {
        const uint32_t *table = (const uint32_t *)state + output * (bins + 1);
        int64_t *counts = census->counts + output * bins;
        for (int64_t bin = 0; bin < bins; bin++)
            counts[bin] += table[bin];
    }
    memset(state, 0, visit->state_bytes);
}

Status cpu_take_census(const Census *census) {
    Plan plan;
    plan_in_order(&plan, census->input, census->reduced_axes, false);
    Counting counting = {
        {&plan, NULL, census->first, census->outputs, MAX_ELEMENTS, .take = count_tile},
        census,
        {census->binning}};
    if (!census->pages) {
        counting.visit.part_length = 1 << 16;
        counting.visit.state_bytes =
            census->outputs * (census->binning.bins + 1) * sizeof(uint32_t);
        counting.visit.flush = add_table;
    }
    fit_line(&counting.sorting, census->input->dtype);
    return visit_tiles(&counting.visit);
}
