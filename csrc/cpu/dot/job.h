// What the threads of one vecdot share.
#pragma once

#include "core/platform/platform.h"
#include "cpu/dot/panels.h"

enum {
    TASK_PAIRS = 1 << 17, // roughly

    // A strip that is summed in parts does not need its own running sums, so a part's strip, whose
    // columns begin so many later, overlaps those.
    PART_SHIFT = COLUMN_SQUARES - COLUMN_SUM,
    COLUMNS = PART_SHIFT + COLUMN_SQUARES_RADIUS + 1,
};

// It lies in the columns of a thread's scratch.
typedef struct {
    PanelBuffers buffers;
    union {
        PanelWork panel;
        ExactWork exact;
    };
    _Alignas(MAX_VECTOR_BYTES) char columns[COLUMNS * (8 * MAX_STRIP_LANES + MAX_VECTOR_BYTES)];
} Workspace;

_Static_assert(sizeof(Workspace) <= sizeof(double[COLUMN_COUNT][MAX_STRIP_LANES]), "it fits there");

typedef struct {
    const Vecdot *vecdot;
    const Kernels *kernels;
    PairLayout layout;
    Reduction sum; // what the strips are finished as
    int64_t length, task_outputs;
    int panel_pairs, strip_lanes; // at most
    int part_threads; // that share one strip's positions, if the outputs are too few to share
    bool in_balls;    // or else plain sums are tried first
    bool widens, shortcuts;
    _Atomic Status status;
    Mutex lock; // for adding up parts
} DotJob;

// Tasks, which end early once the job has failed. Each kind is a struct that begins with this.
typedef struct Tasks Tasks;
struct Tasks {
    DotJob *job;
    void (*take)(Tasks *tasks, Workspace *work, int64_t index);
    int64_t count;
    _Atomic int64_t next;
};

INLINE bool is_pending(const Strip *strip, int lane) {
    return strip->any_pending && integer_at(strip, COLUMN_PENDING, lane);
}

// vecdot.c

void run_dot_tasks(Tasks *tasks, int threads);

// undecided.c

// Writes the outputs that are pending, or without shortcuts all of them.
void finalize_dots(DotJob *job, Workspace *work, const Strip *strip);
