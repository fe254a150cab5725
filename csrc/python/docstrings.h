// The docstrings of the reductions. DOC_sum is that of sum, and follows its signature.
#pragma once

// A docstring in NumPy's layout, from parts that the reductions share.
#define DOCSTRING(summary, own_parameters, returns, call, result)                                  \
    summary "\n\nParameters\n----------\n"                                                         \
            "x : array or tensor\n"                                                                \
            "    From NumPy, PyTorch, JAX, Dask or DLPack, a DeviceArray, or a list.\n"            \
            "axis : int or tuple of ints, optional\n"                                              \
            "    The axes to reduce. By default all.\n"                                            \
            "keepdims : bool\n"                                                                    \
            "    Whether the reduced axes stay in the result, with length 1.\n"                    \
            "where : array of bool, optional\n"                                                    \
            "    The elements to include. It broadcasts to x.\n"                                   \
            "out : numpy.ndarray, optional\n"                                                      \
            "    Takes the result, and is returned. A call that fails leaves it unchanged.\n"      \
            "device : str or Device, optional\n"                                                   \
            "    'cpu', 'vulkan', 'cuda' or such as 'cuda:1'. By default a DeviceArray's own, or " \
            "the CPU.\n" own_parameters "\nReturns\n-------\n"                                     \
            "NumPy scalar or numpy.ndarray\n"                                                      \
            "    A scalar if no axis is left. For a Dask array, a Dask array.\n" returns           \
            "\nExamples\n--------\n>>> ts." call "\n" result

#define ABOUT_DTYPE            \
    "dtype : type, optional\n" \
    "    The result's type. The elements are not cast to it first.\n"
#define ABOUT_OVERFLOW               \
    ABOUT_DTYPE                      \
    "overflow : 'raise' or 'wrap'\n" \
    "    Whether an integer result that does not fit is an OverflowError, or wraps around.\n"
#define ABOUT_DDOF               \
    ABOUT_DTYPE "ddof : float\n" \
                "    The divisor is the number of elements less this.\n"
#define ABOUT_ORD                     \
    ABOUT_DTYPE "ord : 2, 1 or inf\n" \
                "    The Euclidean norm, the sum of magnitudes, or the greatest magnitude.\n"
#define ABOUT_INITIAL              \
    "initial : number, optional\n" \
    "    Counts as one more element. Without it, having no element is a ValueError.\n"

#define RETURNS_FLOAT "    Floats keep their type, except that float8 gives float32.\n"
#define RETURNS_TOTAL \
    RETURNS_FLOAT "    Unsigned integers give uint64; other integers and bool give int64.\n"
#define RETURNS_FRACTION RETURNS_FLOAT "    Integers and bool give float64.\n"
#define RETURNS_ELEMENT "    The type is that of x.\n"
#define RETURNS_INT64 "    The type is int64.\n"
#define RETURNS_POSITION                                                                  \
    RETURNS_INT64 "    Positions count in C order over the reduced axes, whatever where " \
                  "selects.\n"

#define DOC_sum                                                              \
    DOCSTRING("The exact sum, rounded once.", ABOUT_OVERFLOW, RETURNS_TOTAL, \
              "sum(np.float32([1e30, 1, -1e30]))", "np.float32(1.0)")
#define DOC_cumsum                                                                        \
    "cumsum($module, /, x, axis=None, *, dtype=None, out=None, overflow='raise')\n--\n\n" \
    "The sum up to each element: exact, and rounded once. It runs on the CPU.\n\n"        \
    "Parameters\n----------\n"                                                            \
    "x : array or tensor\n"                                                               \
    "    As for `sum`, but not from Dask. A masked element counts as 0.\n"                \
    "axis : int, optional\n"                                                              \
    "    The axis along which sums run. By default x is flattened in C order.\n"          \
    "dtype, out, overflow\n"                                                              \
    "    As for `sum`, but out may overlap x.\n\n"                                        \
    "Returns\n-------\n"                                                                  \
    "numpy.ndarray\n" RETURNS_TOTAL "\nExamples\n--------\n"                              \
    ">>> ts.cumsum(np.float32([1e30, 1, -1e30]))\n"                                       \
    "array([1.e+30, 1.e+30, 1.e+00], dtype=float32)"
#define DOC_matmul                                                                          \
    "matmul($module, /, a, b, *, dtype=None, out=None, overflow='raise')\n--\n\n"           \
    "The matrix product, with each element exact and rounded once. It runs on the CPU.\n\n" \
    "Parameters\n----------\n"                                                              \
    "a, b : arrays or tensors\n"                                                            \
    "    Of any two types, but not masked or from Dask. Shapes are as in numpy.matmul.\n"   \
    "dtype, out, overflow\n"                                                                \
    "    As for `sum`, but out may overlap a or b.\n\n"                                     \
    "Returns\n-------\n"                                                                    \
    "NumPy scalar or numpy.ndarray\n"                                                       \
    "    Its type is as for `vecdot`.\n\n"                                                  \
    "Examples\n--------\n"                                                                  \
    ">>> ts.matmul(np.float32([[1e30, 3, -1e30], [1, 2, 3]]), np.float32([1, 5, 1]))\n"     \
    "array([15., 14.], dtype=float32)"
#define DOC_prod                                                                                \
    DOCSTRING("The product: exact for integers, within one unit in the last place for floats.", \
              ABOUT_OVERFLOW, RETURNS_TOTAL, "prod([[1, 2], [3, 4]], axis=1)", "array([ 2, 12])")
#define DOC_sumsq                                                                       \
    DOCSTRING("The exact sum of squares, rounded once.", ABOUT_OVERFLOW, RETURNS_TOTAL, \
              "sumsq(np.int8([100, -100]))", "np.int64(20000)")
#define DOC_mean                                                              \
    DOCSTRING("The exact mean, rounded once.", ABOUT_DTYPE, RETURNS_FRACTION, \
              "mean([[1, 2], [3, 4]], axis=0)", "array([2., 3.])")
#define DOC_var                                                                  \
    DOCSTRING("The exact variance, rounded once.", ABOUT_DDOF, RETURNS_FRACTION, \
              "var([1e15 + 1, 1e15 + 2, 1e15 + 3], ddof=1)", "np.float64(1.0)")
#define DOC_std                                                                            \
    DOCSTRING("The exact standard deviation, rounded once.", ABOUT_DDOF, RETURNS_FRACTION, \
              "std(np.float16([1, 5]))", "np.float16(2.0)")
#define DOC_norm                                                                                \
    DOCSTRING("The exact norm of the reduced elements as one vector, rounded once.", ABOUT_ORD, \
              RETURNS_FRACTION, "norm([3, -4])", "np.float64(5.0)")
#define DOC_min                                                                             \
    DOCSTRING("The least element. -0 sorts below +0, and a NaN propagates.", ABOUT_INITIAL, \
              RETURNS_ELEMENT, "min([3, 1, 2], where=[True, False, True])", "np.int64(2)")
#define DOC_max                                                                                \
    DOCSTRING("The greatest element. -0 sorts below +0, and a NaN propagates.", ABOUT_INITIAL, \
              RETURNS_ELEMENT, "max([[1, 4], [3, 2]], axis=0)", "array([3, 4])")
#define DOC_minmax                                                                             \
    DOCSTRING("The pair of min and max, in one pass. initial and out are pairs too.",          \
              ABOUT_INITIAL, "    The result is a tuple of two of these, in the type of x.\n", \
              "minmax([3, 1, 2])", "(np.int64(1), np.int64(3))")
#define DOC_absmax                                                                     \
    DOCSTRING("The greatest magnitude. A NaN propagates.", ABOUT_INITIAL,              \
              "    The type is that of x, made unsigned if it is a signed integer.\n", \
              "absmax(np.int8([-128, 5]))", "np.uint8(128)")
#define DOC_argmin                                                                      \
    DOCSTRING("The position of the first NaN, or else of the first least element.", "", \
              RETURNS_POSITION, "argmin([3, 1, 1])", "np.int64(1)")
#define DOC_argmax                                                                         \
    DOCSTRING("The position of the first NaN, or else of the first greatest element.", "", \
              RETURNS_POSITION, "argmax([[1, 4], [3, 2]], axis=1)", "array([1, 0])")
#define DOC_count_nonzero                                                                   \
    DOCSTRING("The number of elements that are not zero. A NaN counts.", "", RETURNS_INT64, \
              "count_nonzero([0, 2, np.nan])", "np.int64(2)")
#define DOC_nansum                                                        \
    DOCSTRING("As sum, leaving NaNs out.", ABOUT_OVERFLOW, RETURNS_TOTAL, \
              "nansum([2, np.nan, 4])", "np.float64(6.0)")
#define DOC_nanprod                                                        \
    DOCSTRING("As prod, leaving NaNs out.", ABOUT_OVERFLOW, RETURNS_TOTAL, \
              "nanprod([2, np.nan, 4])", "np.float64(8.0)")
#define DOC_nanmean                                                        \
    DOCSTRING("As mean, leaving NaNs out.", ABOUT_DTYPE, RETURNS_FRACTION, \
              "nanmean([2, np.nan, 4])", "np.float64(3.0)")
#define DOC_nanvar                                                                                 \
    DOCSTRING("As var, leaving NaNs out.", ABOUT_DDOF, RETURNS_FRACTION, "nanvar([2, np.nan, 6])", \
              "np.float64(4.0)")
#define DOC_nanstd                                                                                 \
    DOCSTRING("As std, leaving NaNs out.", ABOUT_DDOF, RETURNS_FRACTION, "nanstd([2, np.nan, 6])", \
              "np.float64(2.0)")
#define DOC_nanmin                                                                          \
    DOCSTRING("As min, leaving NaNs out. If all are NaN, so is the result.", ABOUT_INITIAL, \
              RETURNS_ELEMENT, "nanmin([2, np.nan, 4])", "np.float64(2.0)")
#define DOC_nanmax                                                                          \
    DOCSTRING("As max, leaving NaNs out. If all are NaN, so is the result.", ABOUT_INITIAL, \
              RETURNS_ELEMENT, "nanmax([2, np.nan, 4])", "np.float64(4.0)")
#define DOC_nanargmin                                                                   \
    DOCSTRING("As argmin, leaving NaNs out. If all are NaN, that is a ValueError.", "", \
              RETURNS_POSITION, "nanargmin([np.nan, 2, 4])", "np.int64(1)")
#define DOC_nanargmax                                                                   \
    DOCSTRING("As argmax, leaving NaNs out. If all are NaN, that is a ValueError.", "", \
              RETURNS_POSITION, "nanargmax([np.nan, 2, 4])", "np.int64(2)")

#define DOC_vecdot                                                                            \
    "vecdot($module, /, a, b, *, axis=-1, keepdims=False, where=None, dtype=None, out=None, " \
    "device=None, overflow='raise')\n--\n\n"                                                  \
    "The dot product of vectors along an axis: exact, and rounded once.\n\n"                  \
    "Parameters\n----------\n"                                                                \
    "a, b : arrays or tensors\n"                                                              \
    "    Of any two types, but not from Dask. Their other axes broadcast together.\n"         \
    "axis : int\n"                                                                            \
    "    The axis along which each has its vectors, of one length, as in numpy.vecdot.\n"     \
    "where : array of bool, optional\n"                                                       \
    "    The pairs to include. It broadcasts to the shape that a and b have together.\n"      \
    "keepdims, dtype, out, overflow\n"                                                        \
    "    As for `sum`.\n"                                                                     \
    "device : str or Device, optional\n"                                                      \
    "    By default, the one that holds either array.\n\n"                                    \
    "Returns\n-------\n"                                                                      \
    "NumPy scalar or numpy.ndarray\n"                                                         \
    "    Its type is that of a sum of the type to which PyTorch promotes a and b.\n"          \
    "    A pair that PyTorch refuses needs `dtype`.\n\n"                                      \
    "Examples\n--------\n"                                                                    \
    ">>> ts.vecdot(np.float32([2**60, 3, -(2**60)]), np.float32([2**60, 5, 2**60]))\n"        \
    "np.float32(15.0)"

#define DOC_DeviceError                                                      \
    "A device is missing, or could not do the work.\n\nExamples\n--------\n" \
    ">>> ts.sum([1, 2], device='abacus')\n"                                  \
    "Traceback (most recent call last):\n"                                   \
    "tensorstats.DeviceError: unknown device 'abacus'; ..."
