// The public reductions. They are C functions because a Python wrapper would take longer than a
// small array does.
#include "python/binding.h"
#include "python/docstrings.h"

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

#define DOC_stats "The fields of Stats, as a tuple."

// X(name, kind, first statistic, last statistic, what it skips)
#define FOR_EACH_FUNCTION(X)                                       \
    X(stats, STATS, SIZE, RMS, NONFINITE)                          \
    X(sum, TOTAL, SUM, SUM, NOTHING)                               \
    X(prod, TOTAL, PROD, PROD, NOTHING)                            \
    X(sumsq, TOTAL, SUMSQ, SUMSQ, NOTHING)                         \
    X(mean, MEAN, MEAN, MEAN, NOTHING)                             \
    X(var, SPREAD, VAR, VAR, NOTHING)                              \
    X(std, SPREAD, STD, STD, NOTHING)                              \
    X(norm, NORM, NORM, NORM, NOTHING)                             \
    X(min, EXTREMUM, MIN, MIN, NOTHING)                            \
    X(max, EXTREMUM, MAX, MAX, NOTHING)                            \
    X(minmax, EXTREMUM, MIN, MAX, NOTHING)                         \
    X(absmax, EXTREMUM, ABSMAX, ABSMAX, NOTHING)                   \
    X(argmin, INDEX, ARGMIN, ARGMIN, NOTHING)                      \
    X(argmax, INDEX, ARGMAX, ARGMAX, NOTHING)                      \
    X(count_nonzero, INDEX, NONZERO_COUNT, NONZERO_COUNT, NOTHING) \
    X(nansum, TOTAL, SUM, SUM, NAN)                                \
    X(nanprod, TOTAL, PROD, PROD, NAN)                             \
    X(nanmean, MEAN, MEAN, MEAN, NAN)                              \
    X(nanvar, SPREAD, VAR, VAR, NAN)                               \
    X(nanstd, SPREAD, STD, STD, NAN)                               \
    X(nanmin, EXTREMUM, MIN, MIN, NAN)                             \
    X(nanmax, EXTREMUM, MAX, MAX, NAN)                             \
    X(nanargmin, INDEX, ARGMIN, ARGMIN, NAN)                       \
    X(nanargmax, INDEX, ARGMAX, ARGMAX, NAN)

#define DEFINE_FUNCTION(name, kind, first, last, skip)                                   \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), PyObject *const *values,   \
                                 Py_ssize_t positional, PyObject *keywords) {            \
        static const Function function = {#name, STAT_##first, STAT_##last, SKIP_##skip, \
                                          kind##_ARGUMENTS};                             \
        return call_reduction(&function, values, positional, keywords);                  \
    }
FOR_EACH_FUNCTION(DEFINE_FUNCTION)

#define DESCRIBE_FUNCTION(name, kind, first, last, skip)                                \
    {#name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL | METH_KEYWORDS,    \
     #name "($module, /, x, axis=None, *, keepdims=False, where=None, " kind##_KEYWORDS \
     ")\n--\n\n" DOC_##name},
PyMethodDef reduction_methods[] = {
    FOR_EACH_FUNCTION(DESCRIBE_FUNCTION) // and those that parse their own arguments:
    {"vecdot", (PyCFunction)(void (*)(void))call_vecdot, METH_VARARGS | METH_KEYWORDS, DOC_vecdot},
    {"matmul", (PyCFunction)(void (*)(void))call_matmul, METH_VARARGS | METH_KEYWORDS, DOC_matmul},
    {"cumsum", (PyCFunction)(void (*)(void))call_cumsum, METH_VARARGS | METH_KEYWORDS, DOC_cumsum},
    {NULL},
};
