// What the shaders and their host agree on. Both GLSL and C include this file, so each struct is
// laid out alike by C and by std140: pairs on multiples of 8 bytes, structs on multiples of 16.
#ifndef LAYOUT_H
#define LAYOUT_H

#ifdef GL_core_profile
#define Word uint
#define Pair uvec2
#else
#include <stdint.h>
typedef uint32_t Word;
typedef uint64_t Pair;
typedef struct ElementType ElementType;
typedef struct BoxLoop BoxLoop;
typedef struct Area Area;
typedef struct Bins Bins;
typedef struct Walk Walk;
typedef struct Merge Merge;
typedef struct Recipe Recipe;
typedef struct Finish Finish;
typedef struct Slicing Slicing;
typedef struct Addend Addend;
typedef struct Fill Fill;
typedef struct Baseline Baseline;
#endif

#define GROUP_THREADS \
    128 // the most that every device allows; shaders that read elements may have more

#define BINDING_PARAMETERS 0
#define BINDING_DATA 1 // elements to read, or results to write
#define BINDING_MASK 2 // or threshold tables
#define BINDING_RECORDS 3
#define BINDING_OTHER 4 // a second input, or scales
#define BINDING_COUNT 5

// Specialisation constants. The first four are the fields of an ElementType.
#define CONSTANT_TYPE 0
#define CONSTANT_LIMBS 4
#define CONSTANT_FEATURES 5
#define CONSTANT_RECORD_WORDS 6
#define CONSTANT_SLOTS 7 // the records or bins that a workgroup keeps in shared memory
#define CONSTANT_BURST 8 // steps that a thread loads before it waits; CUDA's build chooses its own
#define CONSTANT_GROUP_THREADS 9
#define CONSTANT_COUNT 10

#define WANTS_EXTREMA 1
#define WANTS_NONZERO 2
#define WANTS_SUM 4
#define WANTS_SQUARES 8
#define WANTS_MAGNITUDES 16 // the sum is of magnitudes
#define WANTS_PRODUCT 32
#define WANTS_POSITION 64
#define READS_MASK 128
#define READS_VECTORS 256 // whole steps are dense, and start on multiples of 16 bytes
#define COUNTS_BOUNDS 512
#define COUNTS_DIGITS 1024
#define COUNTS_BINADES 2048
#define READS_COLUMNS 4096 // so are the rows of each 8 outputs: see steps.glsl

// A thread takes a step of adjacent elements at a time, and a round of steps from each run. The
// bounds on its sums rest on these figures, and so does that on its loops: an element is at most 15
// passes, so a thread stays below the 65,535 at which lavapipe silently stops. A 64-bit element may
// be twice as many, and gets half the rounds.
#define STEP_ELEMENTS 8
#define ROUND_STEPS 16
#define ROUND_ELEMENTS (STEP_ELEMENTS * ROUND_STEPS)
#define MAX_ROUNDS 32    // in one dispatch
#define MAX_BOX_LOOPS 30 // each has 2 steps or more, and a box at most 2^30 elements

// A record holds the totals of some of one output's elements. All zeros is the record of none.
#define RECORD_HEAD 0   // 4 words: extrema, a position or a product's significand
#define RECORD_COUNTS 4 // a pair of words for each COUNT_
#define RECORD_TAIL 18  // the digits of the sum, then of the squares; or the rest of a product
#define PRODUCT_TAIL_WORDS 5

#define COUNT_VISITED 0 // selected or not; the proof that no loop was cut short
#define COUNT_SELECTED 1
#define COUNT_NAN 2
#define COUNT_POSINF 3
#define COUNT_NEGINF 4
#define COUNT_NONZERO 5 // finite or not
#define COUNT_SPILLED 6 // rounds in which any of a subgroup's threads spilled an element
#define COUNT_KINDS 7
#define SUBGROUP_THREADS 32 // for that count, whatever the device has

// The pieces of a record merge independently: each count, then the head, then each digit.
#define PIECE_HEAD COUNT_KINDS

// A sum is a row of signed digits, least first, in units of the type's least positive value or of
// its square. The row has room for the 2^48 elements that an output may have.
#define DIGIT_BITS 24

#define LIMB_BITS 20 // of an element in a thread's window

struct ElementType {
    Word bits;
    Word significand_bits; // with the implicit one; 0 for an integer
    Word is_signed;
    Word is_bool;
};

// Records of `outputs` outputs, each in some parts, stored word by word so that neighbouring
// threads touch neighbouring memory.
struct Area {
    Word start, outputs, parts, unused;
};

struct BoxLoop {
    Word extent, data_stride, mask_stride, unused;
    Pair place_stride; // among the area's outputs if the loop is kept, else in C-order position
    Pair unused_pair;
};

// A Binning of csrc/core/ops/histogram.h. Its keys come first in the buffer.
struct Bins {
    Word count, key_count, known_bits, digit_bits;
    Word table_word, visited_bin, binade_offset;
    Word first_output; // of the strip, in the histogram
};

// The parameters of the shaders that read a box of elements: for each output, some runs. A tile is
// the part of a run that the lanes cover in one round.
struct Walk {
    Area area;
    Word data_start, mask_start, first_output, outputs;
    Pair first_position;
    Word kept_loops, all_loops;
    Word teams, tiles, tiles_per_run, square_word; // a team is an output's lanes for one tile
    Word skips_nan, seeks_least, lanes, group_outputs;
    Word has_mask_vectors;
    Word masks_runs;   // the mask selects whole runs, which needs no READS_MASK
    Word slots;        // in use: a power of two, or 0
    Word is_first_box; // so the records are still clear
    Bins bins;
    BoxLoop run;
    BoxLoop loops[MAX_BOX_LOOPS]; // the kept ones, then those over runs
};

struct Merge {
    Area source, target;
    Word features, square_word, record_words;
    Word lanes;    // threads that share the parts of one target
    Word deposits; // the target is a device accumulator
    Word unused;
    Pair unused_pair;
};

#define QUANTITY_COUNT 0 // plus a COUNT_
#define QUANTITY_FINITE_COUNT 7
#define QUANTITY_ZERO_COUNT 8
#define QUANTITY_POSITION 9
#define QUANTITY_PRODUCT 10
#define QUANTITY_LEAST 11
#define QUANTITY_GREATEST 12
#define QUANTITY_LARGEST 13 // in magnitude
#define QUANTITY_SUM 14
#define QUANTITY_SQUARES 15
#define QUANTITY_SPREAD 16 // n * squares - sum^2
#define QUANTITY_LEVEL 17  // the sum's place on a threshold table

// How one statistic follows from a record. Elements fill the top bits of their pair or word.
struct Recipe {
    ElementType type;
    Pair initial;
    Word has_initial, quantity;
    Word averages, takes_root, first_word, unused;
};

#define MAX_RECIPES 15
#define DDOF_FRACTION_BITS 8

// finish.comp sets these words to 1, ahead of its results.
#define FLAG_OVERFLOW 0
#define FLAG_EMPTY_SLICE 1
#define FLAG_INCOMPLETE 2
#define FLAG_SPILLED 3
#define FLAG_COUNT 4

#define TABLE_THRESHOLDS 257

// Which outputs take the second threshold table: see stretch_at() in csrc/core/ops/requantizer.c.
// All zeros sends every output to the first.
struct Slicing {
    Word first_channel, channels, short_slice, short_channels;
};

struct Finish {
    Area area; // one part for each output
    ElementType type;
    Pair visited, ddof;
    Word square_word, record_words, skips_nan, skips_infinity;
    Word wraps, unused;
    Pair unused_pair;
    Slicing slicing;
    Recipe recipes[MAX_RECIPES];
};

// For floats, magnitude * 2^shift. For integers, the magnitude is the value modulo 2^64.
struct Addend {
    Pair magnitude;
    Word shift, negative;
};

// The parameters of arange.comp.
struct Fill {
    ElementType type;
    Addend start, step;
    Pair first_index;
    Word first_word, threads;
    Word exponent, first_exponent; // of the addends' unit, for later elements and for element 0
    Word is_quantized, unused;
};

// Each thread takes `steps` of the 16-byte quads, in turn with the other `lanes` of its team.
struct Baseline {
    Word quads, steps, lanes, unused;
};

#endif
