"""The right answers, from `fractions.Fraction`. Nothing here is shared with the package."""

import functools
import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOATS = [
    np.dtype(name)
    for name in (
        np.float16,
        ml_dtypes.bfloat16,
        np.float32,
        np.float64,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    )
]
INTEGERS = [np.dtype(name) for name in "? i1 i2 i4 i8 u1 u2 u4 u8".split()]  # noqa: SIM905
DTYPES = INTEGERS + FLOATS

MOMENTS = ["sum", "sumsq", "mean", "var", "std", "norm"]
EXTREMA = ["min", "max", "absmax"]
INDICES = ["argmin", "argmax", "count_nonzero"]
NAN_FORMS = [f"nan{op}" for op in "sum prod mean var std min max argmin argmax".split()]  # noqa: SIM905
REDUCTIONS = [*MOMENTS, "prod", *EXTREMA, *INDICES, *NAN_FORMS]
STATS_COUNTS = ["size", "count", "nan_count", "posinf_count", "neginf_count", "zero_count"]
STATS_VALUES = ["min", "max", "absmax", "sum", "mean", "var", "std", "norm", "rms"]


@functools.cache
def is_float(dtype):
    return np.dtype(dtype).newbyteorder("=") in FLOATS


def binade(value):
    """floor(log2(value)), for a positive Fraction."""
    guess = value.numerator.bit_length() - value.denominator.bit_length()
    return guess - (value.numerator << max(-guess, 0) < value.denominator << max(guess, 0))


@functools.cache
def spacing(exponent, dtype):
    """The distance between neighbouring floats in a binade."""
    info = ml_dtypes.finfo(dtype)
    return Fraction(2) ** (max(exponent, info.minexp) - info.nmant)


@functools.cache
def largest(dtype):
    return Fraction(float(ml_dtypes.finfo(dtype).max))


def round_float(value, dtype, root=False):
    """A Fraction, or its square root, rounded to `dtype` with ties to even, as a Python float."""
    if value == 0:
        return 0.0
    size = abs(value)
    unit = spacing(binade(size) // 2 if root else binade(size), dtype)
    if root:
        scaled = size / unit**2
        steps = math.isqrt(math.floor(scaled))
        midpoint = Fraction((2 * steps + 1) ** 2, 4)
        steps += scaled > midpoint or (scaled == midpoint and steps % 2)
    else:
        steps = round(size / unit)
    rounded = steps * unit
    result = math.inf if rounded > largest(dtype) else float(rounded)
    return result if value > 0 else -result


def store(value, dtype, root=False, overflow="raise"):
    """An exact value (or a float that is not finite, or -0) as a scalar of `dtype`."""
    if is_float(dtype):
        if not isinstance(value, float) or (math.isfinite(value) and value != 0):
            value = round_float(Fraction(value), dtype, root)
        stored = np.array(value).astype(dtype)
        return (np.array(math.nan).astype(dtype) if stored != stored else stored)[()]
    low, high = (0, 1) if dtype == np.bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    value = int(value)
    if not low <= value <= high and overflow == "raise":
        raise OverflowError
    return dtype.type(value if dtype == np.bool else (value - low) % (high - low + 1) + low)


def result_dtype(op, dtype):
    op = op.removeprefix("nan")
    if op in INDICES:
        return np.dtype(np.intp)
    if op in EXTREMA:
        return np.dtype(f"u{dtype.itemsize}") if op == "absmax" and dtype.kind == "i" else dtype
    if is_float(dtype):
        return np.dtype(np.float32) if dtype.itemsize == 1 else dtype
    if op in ("sum", "sumsq", "prod"):
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.dtype(np.float64)


def numbers(x):
    """The elements in C order, as an array of float64 or of Python ints."""
    x = np.ravel(x)
    if is_float(x.dtype):
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return x.astype(np.float64)
    return (x != 0).astype(np.uint8).astype(object) if x.dtype == np.bool else x.astype(object)


def power_sum(values, power):
    """The sum of finite values**power, for a power of 1 or 2."""
    if values.dtype == object:
        return Fraction(sum(value**power for value in values.tolist()))
    if len(values) < 300:  # over a common denominator
        ratios = [value.as_integer_ratio() for value in values.tolist()]
        common = max((below for _, below in ratios), default=1)
        total = sum((above * (common // below)) ** power for above, below in ratios)
        return Fraction(total, common**power)
    # Long arrays are added binade by binade, in 18-bit digits whose sums fit an int64.
    assert len(values) < 2**26
    fractions, exponents = np.frexp(values)
    significands = np.ldexp(fractions, 53).astype(np.int64)
    digits = {0: significands % 2**18, 18: (significands >> 18) % 2**18, 36: significands >> 36}
    lowest = int(exponents.min())
    binades, total = exponents - lowest, 0
    for shifts in itertools.product(digits, repeat=power):
        sums = np.zeros(binades.max() + 1, np.int64)
        np.add.at(sums, binades, math.prod(digits[shift] for shift in shifts))
        total += sum(part << (power * i + sum(shifts)) for i, part in enumerate(sums.tolist()))
    return total * Fraction(2) ** ((lowest - 53) * power)


def finite_mask(values):
    return np.ones(len(values), bool) if values.dtype == object else np.isfinite(values)


def variance(values, ddof, skips_nan):
    n = len(values)
    spread = power_sum(values, 2) - power_sum(values, 1) ** 2 / n
    if n > ddof:
        return spread / (n - Fraction(ddof))
    return math.inf if spread > 0 and not skips_nan else math.nan


def moment(op, values, ddof=0, skips_nan=False):
    """The exact statistic; for std, norm and rms, its square."""
    if len(values) == 0:
        return 0 if op in ("sum", "sumsq", "norm") else math.nan
    special = values[~finite_mask(values)].tolist()
    if op in ("var", "std"):
        return math.nan if special else variance(values, ddof, skips_nan)
    power = 1 if op in ("sum", "mean") else 2
    if special:
        return sum(value**power for value in special)
    return power_sum(values, power) / (len(values) if op in ("mean", "rms") else 1)


def product(values):
    items = values.tolist()
    if all(isinstance(value, int) or (math.isfinite(value) and value) for value in items):
        ratios = [value.as_integer_ratio() for value in items]
        return Fraction(math.prod(r[0] for r in ratios), math.prod(r[1] for r in ratios))
    return math.prod(math.copysign(1, v) if math.isfinite(v) and v else v for v in items)


def extremum(op, values, initial, skips_nan):
    items = (abs(values) if op == "absmax" else values).tolist()
    items += [] if initial is None else [initial]
    if not items:
        raise ValueError
    ordered = [value for value in items if value == value]
    if not ordered or (len(ordered) < len(items) and not skips_nan):
        return math.nan
    return (min if op == "min" else max)(ordered, key=lambda v: (v, math.copysign(1, v)))


def position(op, values, selected, skips_nan):
    pairs = [(i, value) for i, value in enumerate(values.tolist()) if selected[i]]
    nans = [i for i, value in pairs if value != value]
    if nans and not skips_nan:
        return nans[0]
    pairs = [(i, value) for i, value in pairs if value == value]
    return (min if op == "argmin" else max)(pairs, key=lambda pair: pair[1])[0]  # none: ValueError


def exact(op, values, selected, ddof=0, ord=2, initial=None):
    """One output before rounding, and whether its square root is wanted."""
    skips_nan, op = op.startswith("nan"), op.removeprefix("nan")
    if op.startswith("arg"):
        return position(op, values, selected, skips_nan), False
    values = values[selected]
    if op in EXTREMA:
        return extremum(op, values, initial, skips_nan), False
    if skips_nan:
        values = values[values == values]
    if op == "count_nonzero":
        return int((values != 0).sum()), False
    if op == "prod":
        return product(values), False
    if op == "norm" and ord == 1:
        return moment("sum", abs(values)), False
    if op == "norm" and ord == math.inf:
        return extremum("absmax", values, 0, False), False
    return moment(op, values, ddof, skips_nan), op in ("std", "norm", "rms")


def slices(x, axis, where, keepdims=False):
    """The result's shape, and each output's (values, selected)."""
    axes = tuple(range(x.ndim)) if axis is None else np.atleast_1d(axis).astype(int).tolist()
    reduced = sorted(a % x.ndim for a in axes)
    kept = [a for a in range(x.ndim) if a not in reduced]
    where = np.broadcast_to(True if where is None else where, x.shape).transpose(kept + reduced)
    moved = x.transpose(kept + reduced)
    pairs = [
        (numbers(moved[index]), np.ravel(where[index]))
        for index in np.ndindex(*moved.shape[: len(kept)])
    ]
    full_shape = [1 if a in reduced else n for a, n in enumerate(x.shape)]
    return tuple(full_shape if keepdims else [x.shape[a] for a in kept]), pairs


def reduce(op, x, axis=None, *, keepdims=False, where=None, dtype=None, overflow="raise", **args):
    dtype = np.dtype(dtype) if dtype else result_dtype(op, x.dtype.newbyteorder("="))
    shape, pairs = slices(x, axis, where, keepdims)
    if x.size == 0 and np.any(np.take(x.shape, range(x.ndim) if axis is None else axis) == 0):
        exact(op, np.zeros(0), np.zeros(0, bool), **args)  # refused even if there is no output
    results = [exact(op, values, selected, **args) for values, selected in pairs]
    stored = [store(value, dtype, root, overflow) for value, root in results]
    return np.array(stored, dtype).reshape(shape)


def slice_stats(values, ddof):
    finite = values[finite_mask(values)]
    tests = (values != values, values == math.inf, values == -math.inf, values == 0)
    row = [len(values), len(finite), *(int(test.sum()) for test in tests)]
    extremes = finite if len(finite) < 100 else extreme_candidates(finite)
    for op in STATS_VALUES:
        if op in EXTREMA:
            value = extremum(op, extremes, None, False) if len(finite) else math.nan
        else:
            value = moment(op, finite, ddof)
        row.append(store(value, np.dtype(np.float64), root=op in ("std", "norm", "rms")))
    return row


def extreme_candidates(values):
    """A few of the values, among them the extrema; a zero of each sign stays."""
    zeros = values[values == 0]
    signs = np.signbit(zeros.astype(np.float64))
    ends = np.array([v for v in (values.min(), values.max()) if v != 0], values.dtype)
    return np.concatenate([ends, zeros[signs][:1], zeros[~signs][:1]])


def stats(x, axis=None, *, keepdims=False, where=None, ddof=0):
    shape, pairs = slices(x, axis, where, keepdims)
    rows = [slice_stats(values[selected], ddof) for values, selected in pairs]
    return {
        name: np.array([row[i] for row in rows], int if name in STATS_COUNTS else float).reshape(
            shape
        )
        for i, name in enumerate(STATS_COUNTS + STATS_VALUES)
    }
