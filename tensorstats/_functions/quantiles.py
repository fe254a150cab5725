"""Exact quantiles. csrc/core/ops/radix_select.c finds them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.sources import open_source
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, is_float

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")  # in the order of the C enum


def read_fractions(q: object) -> Reals:
    given, negated = view(q)
    if given.dtype.name not in _tensorstats.DTYPE_NAMES:
        raise TypeError(f"q must be a number or an array of numbers, not {q!r}")
    fractions = np.array(-given if negated else given, FLOAT64, order="C")
    outside = fractions[~((fractions >= 0) & (fractions <= 1))]
    if outside.size:
        raise ValueError(f"q must lie between 0 and 1, not at {outside[0]}")
    return fractions


def _result_type(dtype: DType, q: object, method: str) -> DType:
    if method not in ("linear", "midpoint"):
        return dtype
    own = FLOAT64 if not is_float(dtype) else FLOAT32 if dtype.itemsize == 1 else dtype
    of_q = own if type(q) in (int, float) else view(q)[0].dtype
    if of_q == own or not is_float(of_q):
        return own
    return np.promote_types(np.promote_types(dtype, FLOAT32), of_q)


@in_default_float_mode
def _select(
    x: object,
    q: object,
    axis: _Axis,
    method: str,
    keepdims: bool,
    where: object,
    device: object,
    skips_nan: bool,
) -> Any:
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    fractions = read_fractions(q)
    source = open_source(x, where, device).over(axis)
    dtype = _result_type(source.dtype, q, method)
    results = np.empty((fractions.size, source.outputs), dtype)
    for first in range(0, fractions.size if source.outputs else 0, _tensorstats.MAX_QUANTILES):
        some = slice(first, first + _tensorstats.MAX_QUANTILES)
        _tensorstats.select_quantiles(
            source, fractions.ravel()[some], _METHODS.index(method), skips_nan, results[some], dtype
        )
    shape = source.kept_shape
    if keepdims:
        shape = tuple(1 if source.reduced_axes >> i & 1 else n for i, n in enumerate(source.shape))
    return results.reshape(fractions.shape + shape)[()]


def quantile(
    x: object,
    q: object,
    axis: _Axis = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    where: object = None,
    device: str | Device | None = None,
) -> Any:
    """The value at the position `q * (n - 1)` of the sorted elements, found with no sort or copy.

    `method` is NumPy's "linear", "lower", "higher", "nearest" or "midpoint". Interpolation is
    exact, and rounded once. The axes of `q` come first in the result. A NaN propagates.
    """
    return _select(x, q, axis, method, keepdims, where, device, skips_nan=False)


def nanquantile(
    x: object,
    q: object,
    axis: _Axis = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    where: object = None,
    device: str | Device | None = None,
) -> Any:
    """As `quantile`, leaving NaNs out."""
    return _select(x, q, axis, method, keepdims, where, device, skips_nan=True)


def median(
    x: object,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: object = None,
    device: str | Device | None = None,
) -> Any:
    """The middle element, or the exact mean of the middle two, rounded once."""
    return quantile(x, 0.5, axis, keepdims=keepdims, where=where, device=device)
