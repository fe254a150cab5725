// Quantiles: by quickselect for an output that fits a tile, and by radix select for a longer one.
#include <stdatomic.h>

#include "cpu/cpu.h"
#include "cpu/tiles.h"

typedef struct {
    Visit visit;
    const Quantiles *quantiles;
    _Atomic Status *status;
} QuantileJob;

// Moves the keys below a limit to the front, with no branch to mispredict, and counts them.
static int partition(uint64_t *keys, int count, uint64_t limit) {
    int below = 0;
    for (int i = 0; i < count; i++) {
        uint64_t key = keys[i];
        keys[i] = keys[below];
        keys[below] = key;
        below += key < limit;
    }
    return below;
}

// Leaves the key of a rank in its place, with none greater before it and none less after it.
static uint64_t quickselect(uint64_t *keys, int count, int64_t rank) {
    for (uint32_t random = 1; count > 1;) {
        random = random * 1664525 + 1013904223;
        uint64_t pivot = keys[(uint64_t)random * count >> 32];
        int passed = partition(keys, count, pivot);
        if (passed == 0) { // the pivot is the least
            passed = pivot == UINT64_MAX ? count : partition(keys, count, pivot + 1);
            if (rank < passed)
                return pivot;
        }
        if (rank < passed) {
            count = passed;
        } else {
            keys += passed;
            count -= passed;
            rank -= passed;
        }
    }
    return keys[0];
}

static void select_in_tile(const Visit *visit, void *state, const Tile *tile) {
    const QuantileJob *job = (const QuantileJob *)visit;
    const Quantiles *quantiles = job->quantiles;
    DType dtype = quantiles->input->dtype;
    uint64_t *keys = state;
    int count = 0, nans = 0, size = dtype_size(dtype);
    for (int i = 0; i < tile->length; i++) {
        uint64_t element = load_element(tile->data + (ptrdiff_t)i * size, size);
        bool selected = !tile->selection || tile->selection[i];
        keys[count] = key_of(element, dtype);
        nans += selected & is_nan(element, dtype);
        count += selected & !is_nan(element, dtype);
    }
    if (!has_quantiles(quantiles, count, nans)) {
        if (write_no_quantiles(quantiles, tile->output) != STATUS_OK)
            *job->status = STATUS_EMPTY_SLICE;
        return;
    }
    int64_t last_rank = 0; // no key before it is greater
    for (int which = 0; which < quantiles->count; which++) {
        Place place = place_of(quantiles, which, count);
        uint64_t pair[2];
        for (int i = 0; i < 2; i++) {
            int64_t from = place.ranks[i] >= last_rank ? last_rank : 0;
            pair[i] = quickselect(keys + from, count - (int)from, place.ranks[i] - from);
            last_rank = place.ranks[i];
        }
        write_quantile(quantiles, which, tile->output, place.weight, pair);
    }
}

static Status count_on_cpu(const Histogram *histogram, void *unused) {
    (void)unused;
    return cpu_histogram(histogram);
}

Status cpu_select(const Quantiles *quantiles) {
    if (quantiles->length > TILE_LENGTH)
        return radix_select(quantiles, count_on_cpu, NULL);
    Plan plan;
    plan_in_order(&plan, quantiles->input, quantiles->reduced_axes, false);
    _Atomic Status status = STATUS_OK;
    QuantileJob job = {{&plan, .outputs = quantiles->outputs, .part_length = TILE_LENGTH,
                        .state_bytes = (quantiles->length + 1) * sizeof(uint64_t),
                        .take = select_in_tile},
                       quantiles,
                       &status};
    Status visited = visit_tiles(&job.visit);
    return visited == STATUS_OK ? status : visited;
}
