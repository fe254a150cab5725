// One measurement of errors on a device, or one vecdot, with shaders/errors.comp. The factors of a
// vecdot stand for the reference and the actual elements, and only their products are added up.
//
// The pairs are halved along their axes, first into strips of outputs, whose records fit the device
// at once, and then into boxes. A box is one dispatch: it fits a batch, and one block of each
// resident operand. No choice here can change a result.
#pragma once

#include "core/layout/plan.h"
#include "gpu/resident.h"
#include "pairs.h"

// The inputs. Each has elements and may have a mask, which makes the shader's four operands.
enum { REFERENCE, ACTUAL, SIDES, PAIR_OPERANDS = 2 * SIDES };

enum { PAIR_COST = 8 }; // against a batch's limit, where summing an element costs 1

typedef struct {
    int64_t extent;
    int64_t grain; // a cut falls on a multiple of this
    bool kept;
    int64_t place_stride; // among the outputs if it is kept, else among an output's elements
    Offsets strides[SIDES];
} Axis;

// How a strip's totals lie in the device's records: outputs * parts of them, then the maxima.
typedef struct {
    int64_t first, outputs;
    int64_t teams, parts;
    int64_t maxima_word, words;
} Strip;

typedef struct {
    Device *device;
    const Measurement *measurement;
    const Vecdot *vecdot;       // or NULL
    const Input *inputs[SIDES]; // a cast has no actual one
    DType dtypes[SIDES];
    int64_t length;                      // of an output
    int64_t strip_outputs, box_elements; // at most
    Word sum_words[4];                   // where each sum starts in a record, and where that ends
    Strip strip;

    // The present box. Its axes are in memory order, innermost first, and one is the run.
    int depth, run;
    Axis axes[MAX_DIMS + 1];
    Offsets base[SIDES];
    int64_t first_output, first_position;
} ErrorJob;

INLINE bool has_maxima(const ErrorJob *job) {
    return job->inputs[ACTUAL] && !job->vecdot;
}

// The product of the extents of the box's kept axes, or of the others.
INLINE int64_t box_extent(const ErrorJob *job, bool kept) {
    int64_t product = 1;
    for (int i = 0; i < job->depth; i++)
        product *= job->axes[i].kept == kept ? job->axes[i].extent : 1;
    return product;
}

// In bytes. That of a mask is the first mask's.
INLINE ptrdiff_t operand_offset(const Offsets offsets[SIDES], int operand) {
    return offsets[operand / 2].of[operand % 2 ? OPERAND_MASK : OPERAND_DATA];
}

// feed.c

// Whether an operand is resident, and the box reaches into more than one of its blocks.
bool straddles_blocks(const ErrorJob *job, int operand);

// Whether the box would give a thread more than THREAD_PAIRS.
bool overloads_threads(const ErrorJob *job);

// Threads that share a quantization block. Each of them finds its largest magnitude anew.
INLINE int64_t block_lanes(const Quantizer *quantizer) {
    return quantizer ? divide_up(quantizer->block_size, THREAD_PAIRS / 2) : 0;
}

bool feed_pairs(const ErrorJob *job, Fault *fault);

// totals.c

// Sets the words of a record. Returns the most bytes that an output sends to the host.
int64_t lay_out_records(ErrorJob *job);

// Clears records for the box's outputs; and later has them delivered.
bool begin_strip(ErrorJob *job, Fault *fault);
bool end_strip(const ErrorJob *job, Fault *fault);
