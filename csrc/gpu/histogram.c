// Counts a histogram with shaders/histogram.comp.
#include "core/base/counters.h"
#include "gpu/job.h"
#include "gpu/operations.h"
#include "gpu/resident.h"

_Static_assert(2LL * MAX_HISTOGRAM_BINS * sizeof(Pair) < RECORD_BYTES, "keys and counts fit");

// A search of the keys adds up to 22 passes for each element, so a thread takes fewer rounds.
enum { HISTOGRAM_ROUNDS = 16 };

// A slot holds a bin's number and its count. A thread clears and reads at most so many.
enum { SLOT_BYTES = 2 * sizeof(Word), SLOTS_PER_THREAD = 16 };

static Region piece_of(const Device *device, int64_t first, int64_t end) {
    return (Region){device->records.handle, first * (int64_t)sizeof(Pair),
                    smaller((end - first) * (int64_t)sizeof(Pair), device->limits.staging_bytes)};
}

// The keys, then zeros up to `end`.
static bool lay_out(Device *device, const uint64_t *keys, int64_t key_count, int64_t end,
                    Fault *fault) {
    Region piece;
    for (int64_t i = 0; i < key_count; i += piece.bytes / (int64_t)sizeof(Pair)) {
        piece = piece_of(device, i, key_count);
        if (!begin_task(device, piece.bytes, 0, fault))
            return false;
        copy_region(device, piece, stage_copy(device, keys + i, piece.bytes));
    }
    if (!begin_task(device, 0, 0, fault))
        return false;
    clear_region(device, (Region){device->records.handle, key_count * (int64_t)sizeof(Pair),
                                  (end - key_count) * (int64_t)sizeof(Pair)});
    return true;
}

// The count after the last bin is of the elements that were read.
static bool receive_counts(const Delivery *delivery, Fault *fault) {
    const Job *job = delivery->context;
    const Histogram *histogram = job->histogram;
    const int64_t *counts = (const int64_t *)delivery->data;
    int64_t bins =
        smaller(delivery->count, histogram->outputs * histogram->binning.bins - delivery->first);
    for (int64_t i = 0; i < bins; i++)
        histogram->counts[delivery->first + i] += counts[i];
    count_event(COUNTER_BYTES_FROM_DEVICE, delivery->count * (int64_t)sizeof(Pair));
    if (bins == delivery->count)
        return true;
    count_event(COUNTER_SHADER_ELEMENTS, counts[bins]);
    return counts[bins] == histogram->outputs * job->plan.reduced.size || fail_as_cut_short(fault);
}

static bool fetch_counts(const Job *job, int64_t first, int64_t end, Fault *fault) {
    Device *device = job->device;
    for (int64_t i = first, count; i < end; i += count) {
        Region piece = piece_of(job->device, i, end);
        count = piece.bytes / (int64_t)sizeof(Pair);
        if (!begin_task(device, piece.bytes, 0, fault))
            return false;
        Region staged = stage(device, piece.bytes);
        copy_region(device, staged, piece);
        expect(device, (Delivery){receive_counts, job, staged.data, i - first, count});
    }
    return finish_work(device, fault);
}

bool histogram_on_device(Device *device, const Histogram *histogram, Fault *fault) {
    const Binning *binning = &histogram->binning;
    int64_t keys = binning->rule == BY_BOUNDS ? binning->key_count
                   : binning->known_bits > 0  ? binning->key_count * histogram->outputs
                                              : 0;
    int64_t last = keys + histogram->outputs * binning->bins;
    Job job = {device, histogram->input, .histogram = histogram,
               .record = {histogram->input->dtype}, .max_rounds = HISTOGRAM_ROUNDS};
    job.features = binning->rule == BY_BOUNDS  ? COUNTS_BOUNDS
                   : binning->rule == BY_DIGIT ? COUNTS_DIGITS
                                               : COUNTS_BINADES;
    job.bins = (Bins){binning->bins,
                      binning->key_count,
                      binning->known_bits,
                      binning->digit_bits,
                      2 * keys,
                      last - keys,
                      binade_offset(histogram->input->dtype)};
    plan_in_order(&job.plan, histogram->input, histogram->reduced_axes, false);
    job.slots = smaller(device->limits.shared_bytes / SLOT_BYTES,
                        device->limits.group_threads * SLOTS_PER_THREAD);
    size_strips(&job, device->limits.threads, histogram->outputs);
    if (!histogram->accumulator && !lay_out(device, binning->keys, keys, last + 1, fault))
        return false;
    Box strip;
    for (int64_t done = 0; done < histogram->outputs; done += strip.outputs) {
        cut_strip(&strip, &job.plan, histogram->first + done,
                  smaller(job.strip_outputs, histogram->outputs - done));
        job.bins.first_output = done;
        if (!feed_strip(&job, &strip, plan_launch(&job, &strip), fault))
            return false;
    }
    return histogram->accumulator ? leave_running(device, fault)
                                  : fetch_counts(&job, keys, last + 1, fault);
}
