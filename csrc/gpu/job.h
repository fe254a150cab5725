// One reduction on a device. Strip by strip, it clears records, feeds boxes of elements to them,
// merges each output's records into one, and turns those into results.
#pragma once

#include "core/base/counters.h"
#include "gpu/box.h"
#include "gpu/queue.h"
#include "gpu/variant.h"

typedef struct {
    Device *device;
    const Input *input;
    const Reduction *reduction; // or else:
    const Histogram *histogram;
    Bins bins;
    Plan plan;
    Word features; // the WANTS_ among them
    RecordShape record;
    bool rounds_on_host;
    int64_t slots; // in a workgroup's shared memory, or 0
    int64_t most_records, lanes;
    int64_t strip_outputs, box_elements, max_rounds; // at most
    ThresholdTable
        threshold_tables[2]; // of a quantized mean: with ties going away from 0, and going up
} Job;

// How threads share a strip. See shaders/walk.glsl.
typedef struct {
    Area area;
    int64_t teams, group_outputs;
} Launch;

// Whether it runs shaders/summary.comp.
INLINE bool is_summary(const Job *job) {
    return job->reduction && !(job->features & (WANTS_POSITION | WANTS_PRODUCT));
}

// Whether a workgroup merges the totals of its threads. If not, each thread has a record, which
// costs less where a thread takes all of an output's elements at once.
INLINE bool merges_in_groups(const Job *job) {
    return is_summary(job) && job->plan.reduced.size > ROUND_ELEMENTS;
}

// Of an element, against a batch's limit. Only sums of narrower types run near memory speed.
INLINE int64_t element_cost(const Job *job) {
    return is_summary(job) && dtype_size(job->input->dtype) < 8 ? 1 : 4;
}

INLINE int64_t area_words(const Job *job, Area area) {
    return (int64_t)area.outputs * area.parts * job->record.words;
}

INLINE void count_passes(const Job *job, Area area, int passes) {
    count_event(COUNTER_SCRATCH_BYTES, passes * area_words(job, area) * (int64_t)sizeof(Word));
}

INLINE Region area_region(const Job *job, Area area) {
    return (Region){job->device->records.handle, area.start * (int64_t)sizeof(Word),
                    area_words(job, area) * (int64_t)sizeof(Word)};
}

INLINE Region all_records(const Job *job) {
    return (Region){job->device->records.handle, 0, RECORD_BYTES};
}

// strips.c

// Sets the lanes, and the sizes of strips and boxes.
void size_strips(Job *job, int64_t most_records, int64_t most_outputs);

// Teams enough to fill the device, if the first box has tiles for them.
Launch plan_launch(const Job *job, const Box *strip);

int64_t tiles_per_run(const Job *job, const Box *box);
int64_t count_tiles(const Job *job, const Box *box); // of each output

// feed.c: adds all of a strip's elements to its records, or to the histogram.
bool feed_strip(const Job *job, const Box *strip, Launch launch, Fault *fault);

// results.c

// Some drivers cut a shader short without an error. Its sums must not become a result.
bool fail_as_cut_short(Fault *fault);

bool can_round_on_device(const Reduction *reduction);

// What crosses to the host for each output.
int64_t result_bytes(const Job *job);

// Arranges for the results of the outputs from `first` on to be written, from their records.
bool collect_results(const Job *job, Area area, int64_t first, Fault *fault);
