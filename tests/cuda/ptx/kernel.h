// A kernel as load.c leaves it for run.c.
#pragma once

#include "ptx.h"

enum {
    LANES = 32, // the threads of a warp
    MAX_OPERANDS = 5,
    MAX_VARIABLES = 32,
    MAX_NAME = 128,
    VARIABLE_SHIFT = 24, // variables lie this many bits apart, so that no overrun meets another
};

#define FOR_EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)

// A register, in each thread of a warp. A narrow value is extended as its type says.
typedef uint64_t Row[LANES];

// A register's number, or the complement of a constant's.
typedef int Operand;

// The first registers. Each of the special ones has an x, a y and a z.
enum { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, SPECIAL_REGISTERS = 12 };

typedef enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAM, SPACE_COUNT } Space;
extern const char *const SPACE_NAMES[SPACE_COUNT];

// Added to a variable's address, this gives its generic one. Global addresses are generic already.
#define VARIABLE_WINDOW (UINT64_C(0xfe) << 56)

// An instruction that computes. It writes the lanes whose mask is all ones.
typedef void Operation(Row result, const Row a, const Row b, const Row c, const Row mask);
Operation *find_operation(const char *name);

typedef enum { COMPUTE, LOAD, STORE, ATOMIC, BRANCH, BARRIER, RETURN } Kind;

typedef struct {
    Kind kind;
    Operation *operation; // of an atomic one too
    Operand operands[MAX_OPERANDS];
    Operand guard; // 0 for none
    bool is_negated;
    Space space;
    int bytes, count; // of each value in memory, and how many make the vector
    bool is_signed;
    int64_t offset; // from the address, or a branch's target
    int line;
} Instruction;

typedef struct {
    char name[MAX_NAME];
    Space space;
    uint64_t address, bytes;
    uint64_t place; // among the parameters, or in the bytes of the others
} Variable;

struct PtxKernel {
    char name[MAX_NAME];
    unsigned block[3]; // all 0 if any will do
    Variable variables[MAX_VARIABLES];
    int variable_count, parameter_count, register_count, instruction_count, constant_count;
    uint64_t space_bytes[SPACE_COUNT];
    Instruction *instructions;
    Row *constants;
};

// Aborts if an allocation has failed.
void *needed(void *memory);

// Returns false.
__attribute__((format(printf, 2, 3))) bool complain(char *error, const char *format, ...);
