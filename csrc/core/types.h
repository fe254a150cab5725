// The plain data that passes between a caller, the library and its back ends. Callers include it
// through tensorstats.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended.

typedef enum {
    STATUS_OK,
    STATUS_NO_MEMORY,
    STATUS_OVERFLOW,     // a result does not fit its type, or a count passes its limit
    STATUS_EMPTY_SLICE,  // an extremum, a position or a quantile of no elements
    STATUS_INTERRUPTED,  // the caller asked to stop
    STATUS_DEVICE_ERROR, // a device is missing, or could not do the work
    STATUS_BAD_TYPE,
    STATUS_BAD_VALUE,
    STATUS_BAD_AXIS,
    STATUS_IN_USE, // by a call that cannot finish first
} Status;

// Why a function returned false or NULL. After a success its contents mean nothing.
typedef struct {
    Status status;
    bool device_lost;
    char message[400]; // the cause, and what would help
} Fault;

// Element types.

typedef enum { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT } Kind;

// Which bit patterns of a type are not finite numbers.
typedef enum {
    SPECIALS_NONE,
    SPECIALS_IEEE,          // the top exponent holds the infinities and the NaNs
    SPECIALS_NAN_ONLY,      // no infinity; the magnitude of all ones is NaN
    SPECIALS_UNSIGNED_ZERO, // no infinity; the bits of -0 are NaN
    SPECIALS_POWERS_OF_TWO, // no infinity, sign or zero; all ones is NaN
} Specials;

// X(context, identifier, NumPy's name, kind, bytes, significand bits with the implicit one,
// exponent bias, specials). Stored accumulators number the types by row, through both lists.
// Kernels and shaders are built for the first list, the native types.
#define FOR_EACH_DTYPE(X, context)                                            \
    X(context, BOOL, "bool", KIND_BOOL, 1)                                    \
    X(context, INT8, "int8", KIND_SIGNED, 1)                                  \
    X(context, INT16, "int16", KIND_SIGNED, 2)                                \
    X(context, INT32, "int32", KIND_SIGNED, 4)                                \
    X(context, INT64, "int64", KIND_SIGNED, 8)                                \
    X(context, UINT8, "uint8", KIND_UNSIGNED, 1)                              \
    X(context, UINT16, "uint16", KIND_UNSIGNED, 2)                            \
    X(context, UINT32, "uint32", KIND_UNSIGNED, 4)                            \
    X(context, UINT64, "uint64", KIND_UNSIGNED, 8)                            \
    X(context, FLOAT16, "float16", KIND_FLOAT, 2, 11, 15, SPECIALS_IEEE)      \
    X(context, BFLOAT16, "bfloat16", KIND_FLOAT, 2, 8, 127, SPECIALS_IEEE)    \
    X(context, FLOAT32, "float32", KIND_FLOAT, 4, 24, 127, SPECIALS_IEEE)     \
    X(context, FLOAT64, "float64", KIND_FLOAT, 8, 53, 1023, SPECIALS_IEEE)    \
    X(context, E4M3, "float8_e4m3fn", KIND_FLOAT, 1, 4, 7, SPECIALS_NAN_ONLY) \
    X(context, E5M2, "float8_e5m2", KIND_FLOAT, 1, 3, 15, SPECIALS_IEEE)

// The coded types take a byte each, which a table widens to a native type as it is read. A row goes
// on with the byte's unused high bits, and that type. A new row goes last.
// clang-format off
#define FOR_EACH_CODED_DTYPE(X, context)                                                                    \
    X(context, E4M3FNUZ, "float8_e4m3fnuz", KIND_FLOAT, 1, 4, 8, SPECIALS_UNSIGNED_ZERO, 0, DTYPE_BFLOAT16)  \
    X(context, E5M2FNUZ, "float8_e5m2fnuz", KIND_FLOAT, 1, 3, 16, SPECIALS_UNSIGNED_ZERO, 0, DTYPE_BFLOAT16) \
    X(context, E8M0, "float8_e8m0fnu", KIND_FLOAT, 1, 1, 127, SPECIALS_POWERS_OF_TWO, 0, DTYPE_BFLOAT16)     \
    X(context, E2M3, "float6_e2m3fn", KIND_FLOAT, 1, 4, 1, SPECIALS_NONE, 2, DTYPE_E4M3)                     \
    X(context, E3M2, "float6_e3m2fn", KIND_FLOAT, 1, 3, 3, SPECIALS_NONE, 2, DTYPE_E4M3)                     \
    X(context, E2M1, "float4_e2m1fn", KIND_FLOAT, 1, 2, 1, SPECIALS_NONE, 4, DTYPE_E4M3)                     \
    X(context, INT4, "int4", KIND_SIGNED, 1, 0, 0, SPECIALS_NONE, 4, DTYPE_INT8)                             \
    X(context, UINT4, "uint4", KIND_UNSIGNED, 1, 0, 0, SPECIALS_NONE, 4, DTYPE_UINT8)
// clang-format on

#define FOR_ALL_DTYPES(X, context) FOR_EACH_DTYPE(X, context) FOR_EACH_CODED_DTYPE(X, context)
#define DTYPE_ENUMERATOR(context, id, ...) DTYPE_##id,
typedef enum { FOR_ALL_DTYPES(DTYPE_ENUMERATOR, ) DTYPE_COUNT } DType;
#define NATIVE_DTYPE_COUNT DTYPE_E4M3FNUZ

typedef struct {
    const char *name;
    Kind kind;
    int size, precision, bias;
    Specials specials;
    int unused_bits;
    DType widened;
} DTypeInfo;

// In the header, so that a lookup with a constant dtype folds away.
#define DTYPE_ROW(context, id, type_name, ...) {.name = type_name, __VA_ARGS__},
static const DTypeInfo DTYPES[DTYPE_COUNT] = {FOR_ALL_DTYPES(DTYPE_ROW, )};

static inline bool is_coded(DType dtype) {
    return dtype >= NATIVE_DTYPE_COUNT && dtype < DTYPE_COUNT;
}

// The type that back ends compute in, and that device memory holds.
static inline DType widened_dtype(DType dtype) {
    return is_coded(dtype) ? DTYPES[dtype].widened : dtype;
}

// The bits that an element uses.
static inline int dtype_bits(DType dtype) {
    return 8 * DTYPES[dtype].size - DTYPES[dtype].unused_bits;
}

// An exact number: magnitude * 2^exponent.
typedef struct {
    uint64_t magnitude;
    int exponent;
    bool negative;
} Term;

// Devices.

// A back end's number times MAX_DEVICES, plus the device's index within that back end.
typedef int DeviceId;
enum { CPU_DEVICE = 0, MAX_DEVICES = 32 };

typedef struct {
    char description[256];
    const char *kind;
} DeviceInfo;

// Memory on a device. Only its back end knows what is inside.
typedef struct Resident Resident;

// Array views.

enum {
    MAX_DIMS = 64, // NumPy's own limit
    MAX_MASKS = 3, // `where`, and the masks of x and of `where` when they are masked arrays
};

// The error bounds and the widths of the exact sums rest on this limit.
#define MAX_ELEMENTS (1LL << 48)

// A set of axes has a bit for each.
#define ALL_AXES UINT64_MAX

// A callback that supplies elements a page at a time, for an array that the library cannot
// address. Elements count in C order with the reduced axes last, so one thread reads them in turn.
typedef struct Pager Pager;
struct Pager {
    int64_t first, end;       // the elements in the current page; `end` is -1 after a failure
    const char *data, *flags; // those elements, and their mask if the input has one
    bool (*turn_to)(Pager *pager, int64_t element); // false ends the call, as an interrupt does
};

// Booleans, broadcast to the input's shape.
typedef struct {
    const char *data;
    const Resident *resident; // in place of `data`, and only if there is no other mask
    ptrdiff_t strides[MAX_DIMS];
    bool hides; // true leaves an element out, as in a masked array
} Mask;

// A strided array with its masks. Its elements are in one of three places: at `data`; in `resident`
// memory on the device, in C order; or behind a `pager`.
typedef struct {
    DType dtype;     // a native one: see set_dtype()
    DeviceId device; // where the work runs
    const char *data;
    const Resident *resident;
    Pager *pager;
    int ndim;
    int64_t shape[MAX_DIMS];
    ptrdiff_t strides[MAX_DIMS]; // in bytes
    bool swapped;                // stored in the other byte order
    bool negated;                // stands for the negatives of what is stored
    int mask_count;
    Mask masks[MAX_MASKS];
    DType coded; // 0, or the type that `dtype` is widened from, and that host memory holds
} Input;

static inline void set_dtype(Input *input, DType dtype) {
    input->dtype = widened_dtype(dtype);
    input->coded = is_coded(dtype) ? dtype : 0;
}

// The type that set_dtype() was given.
static inline DType given_dtype(const Input *input) {
    return input->coded ?: input->dtype;
}

// Reductions.

typedef enum {
    // The fields of ts.Stats, in its order.
    STAT_SIZE,
    STAT_COUNT,
    STAT_NAN_COUNT,
    STAT_POSINF_COUNT,
    STAT_NEGINF_COUNT,
    STAT_ZERO_COUNT,
    STAT_MIN,
    STAT_MAX,
    STAT_ABSMAX,
    STAT_SUM,
    STAT_MEAN,
    STAT_VAR,
    STAT_STD,
    STAT_NORM,
    STAT_RMS,
    // Each of the rest is the only output of its reduction.
    STAT_NONZERO_COUNT,
    STAT_SUMSQ,
    STAT_NORM1,
    STAT_ARGMIN,
    STAT_ARGMAX,
    STAT_PROD,
    STAT_QUANTIZED_MEAN,
    // For the library's own use: the output is an array of states (core/ops/state.h) to add to.
    STAT_STATE,
    STAT_MAGNITUDE_STATE, // the same, with only the counts and the sum of magnitudes
} Statistic;

enum { MAX_OUTPUTS = STAT_RMS + 1 };

// Which of the selected elements a statistic leaves out.
typedef enum { SKIP_NOTHING, SKIP_NAN, SKIP_NONFINITE } Skip;

typedef struct {
    Statistic statistic;
    DType dtype;
    char *data; // C-contiguous over the kept axes
    bool has_initial;
    bool is_zeroed;   // `data` holds zeros, which a back end need not write again
    uint64_t initial; // the bits of an element of widened_dtype(dtype)
} Output;

typedef struct Requantizer Requantizer;

typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): there is one in a call
    Input input;
    uint64_t reduced_axes;
    Skip skip;
    double ddof;
    bool wrap;        // integer results are taken modulo 2^bits
    bool runs_to_end; // it is not to be interrupted
    // The library sets these two.
    const Requantizer *requantizer; // for STAT_QUANTIZED_MEAN
    const Resident *accumulator;    // takes STAT_STATE's output, and the call does not wait
    int output_count;
    Output outputs[MAX_OUTPUTS];
} Reduction;

// Evenly spaced values: element i is start + i * step, exact, rounded once. Both terms are below
// 2^1024 and are multiples of 2^-1074. For an integer type that is not quantized, their exponents
// are 0 if the elements fit.
typedef struct {
    DType dtype;
    int64_t length;
    Term start, step;
    double scale; // 0 unless the values are quantized
    int zero_point;
} Arange;
