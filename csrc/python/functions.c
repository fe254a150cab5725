// The public reductions. They are C functions because a Python wrapper would take longer than a
// small array does.
#include "python/call.h"

#define TAKES(argument) (1U << ARG_##argument)
#define BASIC (TAKES(X) | TAKES(AXIS) | TAKES(KEEPDIMS) | TAKES(WHERE) | TAKES(DEVICE))

// Each kind of function: the arguments that it takes, and its keywords after `where`.
#define INDEX_ARGUMENTS (BASIC | TAKES(OUT))
#define INDEX_KEYWORDS "out=None, device=None"
#define EXTREMUM_ARGUMENTS (INDEX_ARGUMENTS | TAKES(INITIAL))
#define EXTREMUM_KEYWORDS INDEX_KEYWORDS ", initial=None"
#define MEAN_ARGUMENTS (INDEX_ARGUMENTS | TAKES(DTYPE))
#define MEAN_KEYWORDS "dtype=None, " INDEX_KEYWORDS
#define TOTAL_ARGUMENTS (MEAN_ARGUMENTS | TAKES(OVERFLOW))
#define TOTAL_KEYWORDS MEAN_KEYWORDS ", overflow='raise'"
#define SPREAD_ARGUMENTS (MEAN_ARGUMENTS | TAKES(DDOF))
#define SPREAD_KEYWORDS MEAN_KEYWORDS ", ddof=0"
#define NORM_ARGUMENTS (MEAN_ARGUMENTS | TAKES(ORD))
#define NORM_KEYWORDS MEAN_KEYWORDS ", ord=2"
#define STATS_ARGUMENTS (BASIC | TAKES(DDOF))
#define STATS_KEYWORDS "ddof=0, device=None"
#define QUANTIZED_ARGUMENTS (BASIC | TAKES(QUANTIZATION))
#define QUANTIZED_KEYWORDS "device=None, quantization"

// X(name, kind, first statistic, last statistic, what it skips, docstring)
#define FOR_EACH_FUNCTION(X)                                                                       \
    X(stats, STATS, SIZE, RMS, NONFINITE, "The fields of Stats, as a tuple.")                      \
    X(quantized_mean, QUANTIZED, QUANTIZED_MEAN, QUANTIZED_MEAN, NOTHING,                          \
      "What tensorstats.quantized_mean calls.")                                                    \
    X(sum, TOTAL, SUM, SUM, NOTHING, "The exact sum, rounded once.")                               \
    X(prod, TOTAL, PROD, PROD, NOTHING,                                                            \
      "The product: exact for integers, within one unit in the last place for floats.")            \
    X(sumsq, TOTAL, SUMSQ, SUMSQ, NOTHING, "The exact sum of squares, rounded once.")              \
    X(mean, MEAN, MEAN, MEAN, NOTHING, "The exact mean, rounded once.")                            \
    X(var, SPREAD, VAR, VAR, NOTHING, "The exact variance with divisor n - ddof, rounded once.")   \
    X(std, SPREAD, STD, STD, NOTHING,                                                              \
      "The exact standard deviation with divisor n - ddof, rounded once.")                         \
    X(norm, NORM, NORM, NORM, NOTHING,                                                             \
      "The exact 2-, 1- or inf-norm of the reduced elements as one vector, rounded once.")         \
    X(min, EXTREMUM, MIN, MIN, NOTHING, "The least element. -0 sorts below +0; a NaN propagates.") \
    X(max, EXTREMUM, MAX, MAX, NOTHING,                                                            \
      "The greatest element. -0 sorts below +0; a NaN propagates.")                                \
    X(minmax, EXTREMUM, MIN, MAX, NOTHING, "(min, max) in one pass. initial and out are pairs.")   \
    X(absmax, EXTREMUM, ABSMAX, ABSMAX, NOTHING,                                                   \
      "The greatest magnitude; unsigned for signed integers.")                                     \
    X(argmin, INDEX, ARGMIN, ARGMIN, NOTHING,                                                      \
      "The C-order position of the first NaN, else of the first least element.")                   \
    X(argmax, INDEX, ARGMAX, ARGMAX, NOTHING,                                                      \
      "The C-order position of the first NaN, else of the first greatest element.")                \
    X(count_nonzero, INDEX, NONZERO_COUNT, NONZERO_COUNT, NOTHING,                                 \
      "The number of elements that are not zero. A NaN counts.")                                   \
    X(nansum, TOTAL, SUM, SUM, NAN, "As sum, leaving NaNs out.")                                   \
    X(nanprod, TOTAL, PROD, PROD, NAN, "As prod, leaving NaNs out.")                               \
    X(nanmean, MEAN, MEAN, MEAN, NAN, "As mean, leaving NaNs out.")                                \
    X(nanvar, SPREAD, VAR, VAR, NAN, "As var, leaving NaNs out.")                                  \
    X(nanstd, SPREAD, STD, STD, NAN, "As std, leaving NaNs out.")                                  \
    X(nanmin, EXTREMUM, MIN, MIN, NAN, "As min, leaving NaNs out; NaN if all are NaN.")            \
    X(nanmax, EXTREMUM, MAX, MAX, NAN, "As max, leaving NaNs out; NaN if all are NaN.")            \
    X(nanargmin, INDEX, ARGMIN, ARGMIN, NAN, "As argmin, leaving NaNs out.")                       \
    X(nanargmax, INDEX, ARGMAX, ARGMAX, NAN, "As argmax, leaving NaNs out.")

#define DEFINE_FUNCTION(name, kind, first, last, skip, doc)                              \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), PyObject *const *values,   \
                                 Py_ssize_t positional, PyObject *keywords) {            \
        static const Function function = {#name, STAT_##first, STAT_##last, SKIP_##skip, \
                                          kind##_ARGUMENTS};                             \
        return call_function(&function, values, positional, keywords);                   \
    }
FOR_EACH_FUNCTION(DEFINE_FUNCTION)

#define DESCRIBE_FUNCTION(name, kind, first, last, skip, doc)                           \
    {#name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL | METH_KEYWORDS,    \
     #name "($module, /, x, axis=None, *, keepdims=False, where=None, " kind##_KEYWORDS \
     ")\n--\n\n" doc},
PyMethodDef reduction_methods[] = {FOR_EACH_FUNCTION(DESCRIBE_FUNCTION){NULL}};
