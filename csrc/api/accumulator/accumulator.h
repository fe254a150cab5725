// The inside of an accumulator.
#pragma once

#include "api/api.h"
#include "core/ops/state.h"

typedef struct Slab Slab;

// A sketch counts finite elements in fixed bins, so that sketches merge without loss. Its counts
// lie in blocks, which exist only where needed. A block has rows of PAGE_BINS counts.
//
// With channels, a block is one page (the bins of one binade and sign), with a row for each
// channel. Its key is twice the binade's float64 exponent field, plus 1 if it is negative.
//
// Without, a block is the whole histogram of the elements of one type, and its key is that type.
typedef struct {
    bool has_channels;
    int64_t channels;
    bool is_narrow; // its counts have 32 bits, not 64
    int block_count;
    void **blocks; // by key; NULL until the first sketch_reserve()
    Slab *slabs;
} Sketch;

enum { FINITE_PAGES = 2 * 2047 };

// What some batches add up to.
typedef struct {
    int64_t channels;
    int64_t length; // no channel has had more elements
    DType dtype;
    void *states; // one for each channel; NULL until totals reach the host
    Sketch sketch;
    DType coded; // 0, or the one type that every batch was widened from
} Totals;

typedef struct DeviceTotals DeviceTotals;

struct Accumulator {
    AccumulatorOptions options;
    _Atomic int64_t holder; // the thread that has the lock, or 0
    int depth;              // how many times it has
    bool has_begun;         // a batch has fixed the number of channels
    Totals totals;          // its length also covers what is still on devices
    DeviceTotals *on_devices;
};

// accumulator.c

// With no elements. The type may be a coded one.
bool start_totals(Totals *totals, bool has_channels, int64_t channels, DType dtype, Fault *fault);
void free_totals(Totals *totals);

// The type of totals that are freed when they go out of scope.
#define AUTO_TOTALS __attribute__((cleanup(free_totals))) Totals

bool check_channels(const Accumulator *accumulator, int64_t channels, Fault *fault);

// Adds totals on the host, whose length the caller accounts for. The caller holds the lock.
bool add_totals(Totals *totals, const Totals *more, Fault *fault);

// Adds a batch to states on the host, or else to a device accumulator.
bool add_states(const Input *batch, uint64_t axes, Statistic kind, void *states,
                const Resident *resident, Fault *fault);

// lock.c

// Declares `name`, which is the locked accumulator until the end of the block, or NULL on failure.
// With `fetches`, the totals on devices have first come to the host.
#define HOLD(name, accumulator, fetches) \
    __attribute__((cleanup(release))) Accumulator *name = hold(accumulator, fetches, fault)

Accumulator *hold(Accumulator *accumulator, bool fetches, Fault *fault);
void release(Accumulator **held);

// Whether a thread that a fork left behind holds the lock.
bool is_orphaned(const Accumulator *accumulator);

// device_totals.c

bool can_stay_on_device(const Accumulator *accumulator, const Input *batch, uint64_t axes);
bool update_on_device(Accumulator *accumulator, const Input *batch, uint64_t axes, Fault *fault);
bool fetch_device_totals(Accumulator *accumulator, Fault *fault);
void free_device_totals(DeviceTotals *list);

// sketch.c

INLINE Sketch empty_sketch(bool has_channels, int64_t channels) {
    return (Sketch){has_channels, channels, .is_narrow = has_channels};
}

INLINE int sketch_keys(const Sketch *sketch) {
    return sketch->has_channels ? MAX_PAGES : NATIVE_DTYPE_COUNT;
}

INLINE void *sketch_block(const Sketch *sketch, int key) {
    return sketch->blocks ? sketch->blocks[key] : NULL;
}

INLINE int count_bytes(const Sketch *sketch) {
    return sketch->is_narrow ? sizeof(uint32_t) : sizeof(int64_t);
}

INLINE int64_t count_at(const Sketch *sketch, int key, int64_t index) {
    const void *block = sketch->blocks[key];
    return sketch->is_narrow ? ((const uint32_t *)block)[index] : ((const int64_t *)block)[index];
}

INLINE void add_count(Sketch *sketch, int key, int64_t index, int64_t count) {
    if (sketch->is_narrow)
        ((uint32_t *)sketch->blocks[key])[index] += count;
    else
        ((int64_t *)sketch->blocks[key])[index] += count;
}

// How elements of this type are counted: narrow ones without channels by their exact bit pattern,
// and all others by binade.
Binning sketch_binning(bool has_channels, DType dtype);

// The counts in a block. One by bit pattern has a last count, of NaNs, after its rows.
int64_t block_length(const Sketch *sketch, int key);

// The key of a page of a type's histogram by binade.
int page_key(int64_t page, DType dtype);

// Whether any of `length` counts from `first` on is above 0.
bool has_counts(const Sketch *sketch, int key, int64_t first, int64_t length);

// After a failure, each of these has changed no count. `most` bounds the counts that will result.
bool sketch_reserve(Sketch *sketch, const bool wanted[MAX_PAGES], int64_t most, Fault *fault);
bool sketch_merge(Sketch *sketch, const Sketch *other, int64_t most, Fault *fault);
bool sketch_add_table(Sketch *sketch, const Histogram *table, DType dtype, int64_t most,
                      Fault *fault);

// Adds the sum of all channels to a sketch that has none.
bool sketch_pool(Sketch *whole, const Sketch *sketch, Fault *fault);

// This one changes no count on failure only if the batch is on the CPU and cannot be interrupted.
bool sketch_count(Sketch *sketch, const Input *batch, uint64_t axes, int64_t most, Fault *fault);

void free_sketch(Sketch *sketch);
