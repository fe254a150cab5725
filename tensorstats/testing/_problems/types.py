"""Element types: their names, their limits and rounding into them."""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

import tensorstats as ts
from tensorstats._inputs.tensors import dtype_name, view
from tensorstats._inputs.types import (
    FLOAT32,
    FLOAT64,
    TYPES,
    DType,
    float_info,
    is_float,
    limits,
    widened,
)

Array: TypeAlias = NDArray[Any]
Axis: TypeAlias = int | tuple[int, ...] | None

# The types that a kernel may round to. The others are only read.
DTYPE_NAMES = [dtype.name for dtype in TYPES if widened(dtype) == dtype]


class Format(NamedTuple):
    """A float type's limits, as Python numbers."""

    bits: int  # of precision
    unit: float  # the largest relative error of one rounding
    largest: float
    smallest_normal: float
    smallest: float
    has_infinity: bool


@functools.cache
def format_of(dtype: DType) -> Format:
    info = float_info(dtype)
    sizes = (float(info.max), float(info.smallest_normal), float(info.smallest_subnormal))
    return Format(info.nmant + 1, float(info.eps) / 2, *sizes, math.isinf(dtype.type(math.inf)))


# What a kernel might add in, in place of a wider type: the floats of 16 or 32 bits, finest first.
NARROW_TYPES = sorted(
    (dtype for dtype in map(np.dtype, DTYPE_NAMES) if is_float(dtype) and dtype.itemsize in (2, 4)),
    key=lambda dtype: format_of(dtype).unit,
)


def limits_of(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value, which are infinite if the type allows."""
    is_endless = is_float(dtype) and format_of(dtype).has_infinity
    return (-math.inf, math.inf) if is_endless else limits(dtype)


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is also one of the float type `wide`."""
    outer = format_of(wide)
    if not is_float(narrow):
        return bool(limits_of(narrow)[1] <= 2**outer.bits)
    inner = format_of(narrow)
    return inner.bits <= outer.bits and inner.largest <= outer.largest


def as_dtype(keyword: str, given: Any) -> DType:
    try:
        dtype: DType = np.dtype(dtype_name(given))  # type: ignore[call-overload]
    except TypeError:
        raise TypeError(f"{keyword} is {given!r}, which is not a type") from None
    if dtype.name not in DTYPE_NAMES:
        raise TypeError(f"{keyword} is {dtype}, not one of {', '.join(DTYPE_NAMES)}")
    return np.dtype(dtype.name)


def as_array(keyword: str, given: object) -> Array:
    data, negated = view(given)
    if (wide := widened(data.dtype)) != data.dtype:
        data = data.astype(FLOAT32 if is_float(wide) else wide)
    as_dtype(f"the type of {keyword}", data.dtype)
    return np.asarray(-data) if negated else data


def as_if_dense(x: Array, size: int) -> Array:
    """The memory from the first element on, as a vector. It must not end past the last element."""
    return as_strided(x.view(f"u{x.itemsize}"), (size,), (x.itemsize,)).view(x.dtype)


def rounded(values: Array, dtype: DType) -> Array:
    """Float64 values rounded once to `dtype`, still as float64. What overflows is infinite."""
    if dtype.itemsize >= 4:
        return values.astype(dtype, copy=False).astype(FLOAT64, copy=False)
    nearest = ts.sum(values, (), dtype=dtype).astype(FLOAT64)  # ml_dtypes would round twice
    return np.where(np.isnan(nearest), values * np.inf, nearest)


def spacing(values: Array, dtype: DType) -> Array:
    """The unit in the last place of `dtype` at each float64 value."""
    form = format_of(dtype)
    _, exponents = np.frexp(np.clip(np.abs(values), form.smallest_normal, form.largest))
    return np.asarray(np.ldexp(1.0, exponents - form.bits))


def ulps_away(values: Array, steps: int) -> Array:
    """The finite floats that lie `steps` places further up, as float64."""
    unsigned = np.dtype(f"u{values.itemsize}")
    sign = unsigned.type(1 << (8 * values.itemsize - 1))
    top = int(np.array(format_of(values.dtype).largest, values.dtype).view(unsigned))
    bits = values.view(unsigned)
    places = np.where(bits >= sign, -1, 1) * (bits & ~sign).astype(np.int64)
    reach = min(abs(steps), top)
    if steps > 0:
        places = np.minimum(places, top - reach) + reach
    else:
        places = np.maximum(places, reach - top) - reach
    moved = np.abs(places).astype(unsigned).view(values.dtype).astype(FLOAT64) * np.sign(places)
    return np.where(np.isfinite(values), moved, values.astype(FLOAT64))
