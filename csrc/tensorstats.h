// tensorstats: exact reductions and statistics of arrays, with the same bits on every device.
//
// This header is not yet a released interface: any name in it may change.
//
// A function that takes a Fault returns false or NULL when it fails, and the fault says why. Any
// thread may call any function. No result depends on the caller's floating-point mode.
#pragma once

#include "core/figures.h"
#include "core/parallel_for.h"
#include "core/types.h"

// Start-up and settings.

// Call it first. It chooses the instruction set and the number of threads, from the processor or
// from TENSORSTATS_ISA and TENSORSTATS_NUM_THREADS.
bool ts_start(Fault *fault);

// Closes every device for good. Some drivers crash at exit without it.
void ts_shut_down(void);

// Long calls ask `should_stop` every 50 ms, on the thread that made them. It may make calls itself.
void ts_set_interrupt_check(bool (*should_stop)(void));

// The handler runs in the child of each fork, on systems that have forks.
void ts_after_fork(void (*handler)(void));

// In bytes.
int64_t ts_physical_memory(void);

// The most threads that one call uses, for the whole process.
int ts_get_num_threads(void);
bool ts_set_num_threads(int64_t count, Fault *fault);

// Runs this thread's calls on the application's threads, or with NULL on the library's again.
void ts_borrow_threads(ParallelFor *parallel_for);

// The instruction sets that this processor runs, best first and then NULL. Rank -1 is the one in
// use.
const char *ts_isa_name(int rank);
bool ts_set_isa(const char *name, Fault *fault);

// Runs a function with rounding to nearest and with denormals kept.
void ts_in_default_float_mode(void (*function)(void *), void *context);

// Devices.

enum { DEVICE_NAME_BYTES = 32, FIRST_CUDA_DEVICE = 2 * MAX_DEVICES };

// "cpu" for back end 0, and NULL past the last.
const char *ts_backend_name(int backend);

// Best first, or in CUDA's own order. Returns their number; when that is 0, the fault says why.
int ts_list_devices(int backend, DeviceInfo devices[MAX_DEVICES], Fault *fault);

// The name is "cpu", "vulkan", "vulkan:N", "cuda" or "cuda:N", in any case.
bool ts_find_device(const char *name, DeviceId *device, Fault *fault);
void ts_device_name(DeviceId device, char name[DEVICE_NAME_BYTES]);

// To compute on it in place, give an Input this `device` and `resident`.
typedef struct {
    DeviceId device;
    Resident *resident;
    int64_t bytes;
} DeviceMemory;

bool ts_allocate(DeviceMemory *memory, DeviceId device, int64_t bytes, Fault *fault);

// Stands for an array in another library's CUDA memory, until ts_free(). The view's `data` is its
// device address, and an Input keeps the view's strides. Work on it follows all that is on `stream`
// now. If that is the stream on which its owner goes on, the stream in turn waits for accumulators'
// updates; if not, their callers do.
bool ts_borrow(DeviceMemory *memory, const Input *view, void *stream, bool is_owners_stream,
               Fault *fault);

void ts_free(const DeviceMemory *memory);

// Copies a host array's elements, widened and in C order, to the memory from `first_byte` on.
bool ts_upload(const DeviceMemory *memory, int64_t first_byte, const Input *input, Fault *fault);

// Copies all of its bytes to the host.
bool ts_download(const DeviceMemory *memory, void *target, Fault *fault);

// Array views and axes.

// Describes an array in C order, with no mask, to be read on the CPU.
void ts_view(Input *input, const void *data, DType dtype, int ndim, const int64_t *shape);

// Whether the library can read it. Every operation checks this itself.
bool ts_check_input(const Input *input, Fault *fault);

// Broadcasts an array of booleans to the input. It selects elements, or else `hides` them.
bool ts_add_mask(Input *input, const Input *mask, bool hides, Fault *fault);

// Has the input's elements, and all its masks as one, come from a pager.
void ts_use_pager(Input *input, Pager *pager, uint64_t reduced_axes);

// Adds an axis to a set. A negative one counts from the last.
bool ts_add_axis(uint64_t *axes, int64_t axis, int ndim, Fault *fault);

// The set of all axes but this one.
bool ts_other_axes(uint64_t *axes, int64_t axis, int ndim, Fault *fault);

// Reductions.

// Writes the outputs: all 15 fields of Stats with SKIP_NONFINITE; or with another Skip, STAT_MIN
// and STAT_MAX together, or one statistic that is not among the counts of Stats or STAT_RMS.
bool ts_reduce(const Reduction *reduction, Fault *fault);

// The type that a result has by default.
DType ts_result_dtype(Statistic statistic, DType input);

// Whether it may have this one instead. `name` stands for the statistic in the message.
bool ts_check_result(const char *name, Statistic statistic, DType input, DType result,
                     Fault *fault);

// Rounds one number on the host to an extremum's type, as its initial value.
bool ts_set_initial(Output *output, const Input *number, Fault *fault);

// Whether ts_reduce() could refuse a result after it has written others.
bool ts_may_fail_halfway(const Reduction *reduction);

// An int8 or uint8 element q stands for (q - zero_point) * scale.
typedef struct {
    double scale, zero_point, out_scale, out_zero_point;
    const char *arithmetic; // "exact", "tflite-optimized", "tflite-reference" or "xnnpack"
    double tflite_threads;
} Quantization;

// The results have the input's type. The caller sets only the reduction's input and axes.
bool ts_quantized_mean(Reduction *reduction, const Quantization *quantization, void *results,
                       Fault *fault);

// Cumulative sums, on the CPU and with no pager. Each runs over these axes in C order, and a masked
// element counts as 0. The output has the input's shape in C order; only its type and data count.
bool ts_cumsum(const Input *input, uint64_t axes, const Output *output, bool wrap, Fault *fault);

// Products of two arrays. `name` stands for the operation in messages.

// The type that a result has by default: that of a sum, once the operands are promoted as in
// PyTorch. A pair that it refuses has none.
bool ts_product_dtype(const char *name, DType a, DType b, DType *result, Fault *fault);

// A matrix product by NumPy's rules, on the CPU, of inputs with no mask or pager. The output has
// the shape that the first function gives, in C order; only its type and data count.
bool ts_matmul_shape(const Input *a, const Input *b, int *ndim, int64_t *shape, Fault *fault);
bool ts_matmul(const Input *a, const Input *b, const Output *output, bool wrap, Fault *fault);

// Whether the result may have this type.
bool ts_check_product(const char *name, DType a, DType b, DType result, Fault *fault);

// Gives both inputs one shape, as NumPy's vecdot does: `axis` counts within each, and their other
// axes broadcast. A mask of that shape can then be added to `a`.
bool ts_broadcast_vectors(Input *a, Input *b, int64_t axis, Fault *fault);

// The dot products along an axis of inputs with one shape and one device, and no pager. `b` may
// have masks only if all of it is on the host. Of the output, only the type and the data count.
bool ts_vecdot(const Input *a, const Input *b, int64_t axis, const Output *output, bool wrap,
               Fault *fault);

// Histograms and quantiles.

// NumPy's longdouble. On Windows that is Microsoft's, whatever this compiler's is.
#ifdef _WIN32
typedef double LongDouble;
#else
typedef long double LongDouble;
#endif

// The exact sum of the two. Only an integer has a remainder, beside the double nearest to it.
typedef struct {
    LongDouble value, remainder;
} Edge;

// A bin holds its left edge, and the last bin its right edge too.
typedef struct {
    int64_t bins;       // up to 2^21
    const Edge *values; // one more than the bins, in rising order
    bool span_all;      // they are the data's own range, so no element is lost to their rounding
} Edges;

bool ts_check_bin_count(int64_t bins, Fault *fault);

// Counts the selected finite elements in each bin.
bool ts_histogram(const Input *input, const Edges *edges, int64_t *counts, Fault *fault);

typedef struct {
    int64_t count;
    const double *values; // from 0 to 1
} Fractions;

// One counting pass of a search for quantiles, in words that another process can read.
typedef struct {
    const uint64_t *words;
    int64_t word_count, bins;
} SelectPass;

// An array that is cut along its reduced axes, into parts that only the caller can reach. `count`
// calls ts_count_pass() for each. False ends the call, as an interrupt does.
typedef struct Parts Parts;
struct Parts {
    bool (*count)(Parts *parts, const SelectPass *pass, int64_t *counts);
};

// `method` is "linear", "lower", "higher", "nearest" or "midpoint". The output's type is a float
// type, or the input's if the method only picks. Its data is [fractions][outputs]. `parts` is NULL,
// or else the input gives only the shape and the type.
bool ts_quantiles(const Input *input, Parts *parts, uint64_t reduced_axes, Fractions fractions,
                  const char *method, Skip skip, const Output *output, Fault *fault);

// Adds a part's elements to the counts of the pass's bins.
bool ts_count_pass(const Input *part, uint64_t reduced_axes, const SelectPass *pass,
                   int64_t *counts, Fault *fault);

// Ranges.

// Has an int8 or uint8 range hold value / scale + zero_point, with ties to even.
bool ts_quantize_arange(Arange *range, double scale, double zero_point, Fault *fault);

// Whether an element lies within the range's type. If both ends do, all do.
bool ts_arange_fits(const Arange *range, int64_t index);

// Writes the elements to `data` on the host, or else to `memory`.
bool ts_arange(const Arange *range, void *data, const DeviceMemory *memory, bool runs_to_end,
               Fault *fault);

// Error metrics and casts. Findings are written for each output, and follow from exact sums.

// Both inputs have one device. The actual one may have masks only if all of it is on the host.
// `whole` is NULL, or takes the findings of all outputs together, with no position.
bool ts_compare(const Input *actual, const Input *reference, uint64_t reduced_axes,
                Differences *findings, Differences *whole, Fault *fault);

// Where two inputs lie in larger arrays. Each list has an entry for each axis.
typedef struct {
    const int64_t *start, *whole_shape;
} Piece;

// The same in pieces. Each writes a state for each output, to memory that holds zeros. States merge
// in any order, and finish as the findings of one call. They have no stored form.
size_t ts_comparison_state_bytes(void);
bool ts_compare_piece(const Input *actual, const Input *reference, uint64_t reduced_axes,
                      const Piece *piece, void *states, Fault *fault);
void ts_merge_comparisons(void *states, const void *others, int64_t count);
void ts_finish_comparisons(const void *states, int64_t count, Differences *findings);

// Rounding x / scale to a narrower type. docs/quantization.md has the recipes.
typedef struct {
    DType dtype;
    const char *format;                 // or else the name of a block format
    const char *scale_rounding;         // "floor", "up" or NULL
    const double *scales, *zero_points; // of each output; blocks ignore the former
    // If it is in blocks, each run of so many elements along the last axis takes its own scale.
    bool in_blocks;
    int64_t block_size;
    bool saturates;
} CastTarget;

bool ts_is_cast_target(DType dtype);
const char *ts_block_format_name(int format); // NULL past the last

// `whole` takes the findings of all outputs together.
bool ts_measure_cast(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                     CastFindings *findings, CastFindings *whole, Fault *fault);

// On the CPU: writes the values that ts_measure_cast() measures, in C order. At most one axis is
// not reduced. A pager supplies the elements as if all were.
bool ts_fake_quantize(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                      float *results, Fault *fault);

// Accumulators: exact totals of any number of batches, and optionally a sketch of their values.
// A change is made whole or not at all.

typedef struct Accumulator Accumulator;

typedef struct {
    bool has_channels; // each index along `channel_axis` has totals of its own
    int64_t channel_axis;
    bool has_sketch;
} AccumulatorOptions;

Accumulator *ts_accumulator_new(AccumulatorOptions options, Fault *fault);
void ts_accumulator_free(Accumulator *accumulator);
AccumulatorOptions ts_accumulator_options(const Accumulator *accumulator);

// Adds a batch. The totals of a resident one stay on its device until they are read.
bool ts_accumulator_update(Accumulator *accumulator, const Input *batch, Fault *fault);

// The same, with a channel for each output of a reduction over these axes. With `of_magnitudes` it
// keeps only what STAT_NORM1 needs; without, all but that.
bool ts_accumulator_add(Accumulator *accumulator, const Input *batch, uint64_t reduced_axes,
                        bool of_magnitudes, Fault *fault);

bool ts_accumulator_merge(Accumulator *accumulator, Accumulator *other, Fault *fault);

// A new accumulator without channels, of all the channels together.
Accumulator *ts_accumulator_pooled(Accumulator *accumulator, Fault *fault);

// Keeps other threads out across several calls. The lock is recursive.
bool ts_accumulator_lock(Accumulator *accumulator, Fault *fault);
void ts_accumulator_unlock(Accumulator *accumulator);

// The number of channels, which is 1 without a channel axis, and the one type of all batches or
// else float64. The readers below take that number, and fail if it has changed.
bool ts_accumulator_shape(Accumulator *accumulator, int64_t *channels, DType *dtype, Fault *fault);

// As ts_reduce(), but for no position or product. It replaces the reduction's input.
bool ts_accumulator_reduce(Accumulator *accumulator, int64_t channels, Reduction *reduction,
                           Fault *fault);

// Estimates from the sketch: [fractions][channels] quantiles, and [channels][bins] counts.
bool ts_accumulator_quantiles(Accumulator *accumulator, int64_t channels, Fractions fractions,
                              double *results, Fault *fault);
bool ts_accumulator_histogram(Accumulator *accumulator, int64_t channels, const Edges *edges,
                              int64_t *counts, Fault *fault);

// The sketch itself: the bins in which any of some channels has elements, in rising order.
typedef struct {
    int64_t bins, channels;
    double *values;  // their middles; free() this to free all three arrays
    double *reaches; // how far from its bin's value an element can be
    int64_t *counts; // [channels][bins]
} SketchBins;

// Of up to 64 channels, from `first` on.
bool ts_accumulator_bins(Accumulator *accumulator, int64_t first, SketchBins *bins, Fault *fault);

// The stored form, which docs/formats.md describes, in memory from `allocate`.
void *ts_accumulator_save(Accumulator *accumulator, void *(*allocate)(size_t), size_t *size,
                          Fault *fault);
Accumulator *ts_accumulator_load(const void *bytes, size_t size, Fault *fault);

// For tests and benchmarks.

// How often each rare path has been taken. Returns the counter's name, or NULL past the last.
const char *ts_read_counter(int counter, int64_t *value);

// Without shortcuts, every sum is taken again exactly and rounded in integers.
void ts_allow_shortcuts(bool allow);

// Lowers a limit of every GPU by name, or with NULL restores them all.
bool ts_set_limit(const char *name, int64_t ceiling, Fault *fault);

// Runs a plain kernel over the memory. The back end says what the options mean.
bool ts_run_baseline(const DeviceMemory *memory, const int options[8], Fault *fault);
