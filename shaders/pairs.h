// The parameters and records of errors.comp and maxima.comp, laid out as layout.h describes.
#ifndef PAIRS_H
#define PAIRS_H

#include "layout.h"

#ifdef GL_core_profile
#define Quad uvec4
#else
typedef struct {
    Word of[4];
} Quad;
typedef struct PairLoop PairLoop;
typedef struct Levels Levels;
typedef struct PairWalk PairWalk;
typedef struct Fold Fold;
#endif

// The features of errors.comp. Types and formats are parameters, so it has only six variants.
#define PAIRS_ARE_CASTS 1
#define PAIRS_ARE_WIDE 2    // a type has 64 bits
#define PAIRS_ARE_FACTORS 4 // of dot products, which need one sum and no maxima

// The most elements that a thread takes in a dispatch. Each is under 100 passes of loops, so it
// stays below the 65,535 at which lavapipe silently stops.
#define THREAD_PAIRS 512

// A record is a pair of words for each ErrorCount of csrc/core/ops/error_metrics.h and one for the
// visited elements, and then the digits of three sums.
#define PAIR_COUNT_KINDS 4
#define PAIR_SUMS_WORD (2 * PAIR_COUNT_KINDS + 2)

// The two counts of a dot product. A NaN adds to both.
#define POSINF_PRODUCTS 0
#define NEGINF_PRODUCTS 1

// A thread's maxima: the complement of a position and the gap there, then a gap in ulps. A gap is
// a key: 0, or the bits of a float64 with no sign, no subnormals, and a bias of GAP_BIAS.
#define MAXIMA_WORDS 6
#define GAP_BIAS 1075

// A ScaleRule of csrc/core/ops/quantizer.h.
#define RULE_GIVEN 0
#define RULE_FITTED 1
#define RULE_MX_FLOOR 2
#define RULE_MX_UP 3
#define RULE_NVFP4 4
#define RULE_NF4 5

// For a cast, the second input's buffer holds NF4's 16 levels and 15 cuts, then for each output its
// scale, the magnitudes of its highest and its lowest level, and its shift.
#define CUTS_WORD 16
#define CHANNELS_WORD 32
#define CHANNEL_WORDS 4

// The four operands are the reference, its mask, the actual elements and their mask.
struct PairLoop {
    Quad strides;
    Pair place_stride; // among the outputs if the loop is kept, else in C-order position
    Word extent, unused;
};

// A Grid, with floats as their bits.
struct Levels {
    Word fraction_bits, unit_exponent, highest, least_normal;
};

// A run is cut into spans, which for a block format are its blocks. A turn is every `lanes`-th
// element of a span, and the `teams` threads of an output deal its turns among themselves.
struct PairWalk {
    ElementType reference_type, actual_type;
    Quad starts;
    Quad sum_words;
    Pair first_position;
    Word first_output, outputs; // of the box, in its strip
    Word teams, turns, turns_per_run, span;
    Word lanes, kept_loops, all_loops, outputs_are_adjacent;
    Word has_mask, has_actual_mask, record_words, parts; // an output has a record for each part
    Word maxima_word, strip_outputs, rule, saturates;
    Word may_round_to_odd, least_block_scale;
    Pair unused_pair;
    Levels levels;       // of the target, or the steps that max_ulp counts
    Levels scale_levels; // of NVFP4's block scales
    PairLoop run;
    PairLoop loops[MAX_BOX_LOOPS]; // the kept ones, then those over runs
};

// Joins each of `count` maxima to the one among the first `left` that is a multiple of `left` away.
struct Fold {
    Word maxima_word, count, left, unused;
};

#endif
