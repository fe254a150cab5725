"""Exact quantiles. csrc/core/ops/radix_select.c finds them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, is_float

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis


def read_fractions(q: object) -> Reals:
    given, negated = view(q)
    if given.dtype.name not in _tensorstats.DTYPE_NAMES:
        raise TypeError(f"q must be a number or an array of numbers, not {q!r}")
    return np.array(-given if negated else given, FLOAT64, order="C")


def _result_type(dtype: DType, q: object, method: str) -> DType:
    dtype = dtype.newbyteorder("=")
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
    operands = _tensorstats.check_input(x, where, device)
    fractions, dtype = read_fractions(q), _result_type(operands.data.dtype, q, method)
    return _tensorstats.quantiles(operands, axis, keepdims, fractions, method, skips_nan, dtype)[()]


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
