// A sketch's memory, and the ways to add to it.
#include "api/accumulator/accumulator.h"

#define MAX_SKETCH_BINS (1LL << 31) // 8 GiB, or a quarter of a million channels of float32

// The memory of the blocks that were added together.
struct Slab {
    Slab *next;
    char memory[];
};

Binning sketch_binning(bool has_channels, DType dtype) {
    return dtype_size(dtype) <= 2 && !has_channels ? pattern_binning(dtype)
                                                   : (Binning){BY_BINADE, binade_bins(dtype)};
}

int64_t block_length(const Sketch *sketch, int key) {
    return sketch->has_channels ? sketch->channels * PAGE_BINS : sketch_binning(false, key).bins;
}

int page_key(int64_t page, DType dtype) {
    return (int)page + (page < 2 ? 0 : 2 * binade_offset(dtype));
}

// All bytes are 0 if the first is, and each equals the next.
static bool any_nonzero(const void *memory, int64_t size) {
    const char *bytes = memory;
    return size > 0 && (bytes[0] || memcmp(bytes, bytes + 1, size - 1) != 0);
}

bool has_counts(const Sketch *sketch, int key, int64_t first, int64_t length) {
    int size = count_bytes(sketch);
    return any_nonzero((const char *)sketch->blocks[key] + first * size, length * size);
}

static void add_block(void *to, bool to_narrow, const void *from, bool from_narrow,
                      int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        int64_t count = from_narrow ? ((const uint32_t *)from)[i] : ((const int64_t *)from)[i];
        if (to_narrow)
            ((uint32_t *)to)[i] += count;
        else
            ((int64_t *)to)[i] += count;
    }
}

// Blocks are a row apart, so that a channel's rows do not all fall in the same cache sets.
static int64_t block_pitch(const Sketch *sketch, int key) {
    return (block_length(sketch, key) + PAGE_BINS) * count_bytes(sketch);
}

void free_sketch(Sketch *sketch) {
    for (Slab *next; sketch->slabs; sketch->slabs = next) {
        next = sketch->slabs->next;
        free(sketch->slabs);
    }
    free((void *)sketch->blocks);
    *sketch = empty_sketch(sketch->has_channels, sketch->channels);
}

// NOLINTBEGIN(misc-no-recursion): a wide sketch is never widened again
static bool widen(Sketch *sketch, Fault *fault) {
    Sketch spare = {sketch->has_channels, sketch->channels};
    bool copied = sketch_merge(&spare, sketch, 0, fault);
    free_sketch(copied ? sketch : &spare);
    if (copied)
        *sketch = spare;
    return copied;
}

bool sketch_reserve(Sketch *sketch, const bool wanted[MAX_PAGES], int64_t most, Fault *fault) {
    int64_t blocks = sketch->block_count;
    for (int key = 0; key < sketch_keys(sketch); key++)
        blocks += wanted[key] && !sketch_block(sketch, key);
    if (blocks * sketch->channels > MAX_SKETCH_BINS / PAGE_BINS)
        return BAD_VALUE("the distribution of %lld channels needs over 2**31 bins",
                         (long long)sketch->channels);
    if (sketch->is_narrow && most > UINT32_MAX && !widen(sketch, fault))
        return false;
    if (!sketch->blocks)
        sketch->blocks = (void **)allocate_zeros(sketch_keys(sketch), sizeof(void *), fault);
    if (!sketch->blocks || blocks == sketch->block_count)
        return sketch->blocks;
    int64_t bytes = 0;
    for (int key = 0; key < sketch_keys(sketch); key++)
        bytes += wanted[key] && !sketch->blocks[key] ? block_pitch(sketch, key) : 0;
    Slab *slab = allocate_zeros(1, sizeof *slab + bytes, fault);
    if (!slab)
        return false;
    for (int key = sketch_keys(sketch) - 1; key >= 0; key--)
        if (wanted[key] && !sketch->blocks[key])
            sketch->blocks[key] = slab->memory + (bytes -= block_pitch(sketch, key));
    slab->next = sketch->slabs;
    sketch->slabs = slab;
    sketch->block_count = (int)blocks;
    return true;
}

bool sketch_merge(Sketch *sketch, const Sketch *other, int64_t most, Fault *fault) {
    if (other->block_count == 0)
        return true;
    bool wanted[MAX_PAGES];
    for (int key = 0; key < sketch_keys(other); key++)
        wanted[key] = other->blocks[key];
    if (!sketch_reserve(sketch, wanted, most, fault))
        return false;
    for (int key = 0; key < sketch_keys(other); key++)
        if (other->blocks[key])
            add_block(sketch->blocks[key], sketch->is_narrow, other->blocks[key], other->is_narrow,
                      block_length(other, key));
    return true;
}
// NOLINTEND(misc-no-recursion)

bool sketch_pool(Sketch *whole, const Sketch *sketch, Fault *fault) {
    if (!sketch->has_channels || sketch->block_count == 0)
        return sketch_merge(whole, sketch, 0, fault);
    if (!sketch_reserve(whole, (bool[MAX_PAGES]){[DTYPE_FLOAT64] = true}, 0, fault))
        return false;
    for (int key = 0; key < MAX_PAGES; key++) // float64's pages are numbered by their keys
        for (int64_t i = 0; sketch->blocks[key] && i < sketch->channels; i++)
            add_block((int64_t *)whole->blocks[DTYPE_FLOAT64] + key * PAGE_BINS, false,
                      (const char *)sketch->blocks[key] + i * PAGE_BINS * count_bytes(sketch),
                      sketch->is_narrow, PAGE_BINS);
    return true;
}

// Reserves the blocks that the counts of a histogram on the host belong in.
static bool reserve_for(Sketch *sketch, const Histogram *table, DType dtype, int64_t most,
                        Fault *fault) {
    bool wanted[MAX_PAGES] = {0};
    wanted[dtype] = !sketch->has_channels;
    int64_t pages = table->binning.bins / PAGE_BINS;
    for (int64_t row = 0; sketch->has_channels && row < table->outputs * pages; row++)
        wanted[page_key(row % pages, dtype)] |=
            any_nonzero(table->counts + row * PAGE_BINS, PAGE_BINS * sizeof(int64_t));
    return sketch_reserve(sketch, wanted, most, fault);
}

bool sketch_add_table(Sketch *sketch, const Histogram *table, DType dtype, int64_t most,
                      Fault *fault) {
    if (!reserve_for(sketch, table, dtype, most, fault))
        return false;
    int64_t pages = table->binning.bins / PAGE_BINS;
    if (!sketch->has_channels)
        add_block(sketch->blocks[dtype], false, table->counts, false, table->binning.bins);
    for (int64_t row = 0; sketch->has_channels && row < table->outputs * pages; row++) {
        char *block = sketch->blocks[page_key(row % pages, dtype)];
        if (block)
            add_block(block + (table->first + row / pages) * PAGE_BINS * count_bytes(sketch),
                      sketch->is_narrow, table->counts + row * PAGE_BINS, false, PAGE_BINS);
    }
    return true;
}

// On a GPU, as many channels at a time as one histogram holds.
static bool count_in_strips(Sketch *sketch, Histogram table, int64_t most, Fault *fault) {
    int64_t strip = MAX_HISTOGRAM_BINS / table.binning.bins;
    for (; table.first < sketch->channels; table.first += strip) {
        table.outputs = smaller(strip, sketch->channels - table.first);
        AUTO_FREE int64_t *counts = table.counts =
            allocate_zeros(table.outputs * table.binning.bins, sizeof(int64_t), fault);
        if (!counts || !run_histogram(&table, fault) ||
            !sketch_add_table(sketch, &table, table.input->dtype, most, fault))
            return false;
    }
    return true;
}

// On the CPU, a first pass finds the pages that any channel needs, and a second counts into them.
static bool count_in_pages(Sketch *sketch, Histogram table, int64_t most, Fault *fault) {
    DType dtype = table.input->dtype;
    int64_t page_count = table.binning.bins / PAGE_BINS;
    bool used[MAX_PAGES + 1] = {0}, wanted[MAX_PAGES] = {0};
    for (int64_t page = 0; page < page_count; page++)
        used[page] = sketch_block(sketch, page_key(page, dtype));
    if (!run_histogram(&(Histogram){table.input, ALL_AXES, 0, 1, table.binning, .used_pages = used},
                       fault))
        return false;
    for (int64_t page = 0; page < page_count; page++)
        wanted[page_key(page, dtype)] = used[page];
    if (!sketch_reserve(sketch, wanted, most, fault))
        return false;
    void *pages[MAX_PAGES + 1];
    for (int64_t page = 0; page <= page_count; page++)
        pages[page] = used[page] ? sketch->blocks[page_key(page, dtype)] : NULL;
    table.pages = pages;
    table.has_narrow_pages = sketch->is_narrow;
    return run_histogram(&table, fault);
}

bool sketch_count(Sketch *sketch, const Input *batch, uint64_t axes, int64_t most, Fault *fault) {
    Histogram table = {batch, axes, 0, sketch->channels,
                       sketch_binning(sketch->has_channels, batch->dtype)};
    if (sketch->has_channels)
        return (batch->device == CPU_DEVICE ? count_in_pages : count_in_strips)(sketch, table, most,
                                                                                fault);
    if (!reserve_for(sketch, &table, batch->dtype, most, fault))
        return false;
    table.counts = sketch->blocks[batch->dtype];
    return run_histogram(&table, fault);
}
