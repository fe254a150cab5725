"""Exact quantiles. csrc/core/ops/radix_select.c finds them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import is_lazy, view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, is_float

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis, _Number, _Options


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
    of_q = view(q)[0].dtype.newbyteorder("=")
    if method == "linear" and not is_float(of_q):  # 0 or 1, where nothing is interpolated
        return own if is_float(dtype) else dtype
    if type(q) in (int, float) or of_q == own:
        return own
    return np.promote_types(np.promote_types(dtype, FLOAT32), of_q if is_float(of_q) else FLOAT64)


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
    fractions = read_fractions(q)

    def select(part: Any, axis: _Axis, keepdims: bool, at: Reals, count: Any = None) -> Any:
        dtype = _result_type(part.data.dtype, q, method)
        chosen = "lower" if method == "linear" and not is_float(dtype) else method
        return _tensorstats.quantiles(part, axis, keepdims, at, chosen, skips_nan, dtype, count)

    if is_lazy(x):
        from tensorstats._inputs.chunks import quantiles

        return quantiles(select, x, fractions, axis, keepdims, where, device)[()]
    return select(_tensorstats.check_input(x, where, device), axis, keepdims, fractions)[()]


@overload
def quantile(
    x: object, q: float, axis: None = None, *, method: str = ..., **options: Unpack[_Options]
) -> _Number: ...
@overload
def quantile(
    x: object,
    q: object,
    axis: _Axis = None,
    *,
    method: str = ...,
    keepdims: bool = False,
    **options: Unpack[_Options],
) -> NDArray[Any]: ...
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

    A NaN propagates.

    Parameters
    ----------
    x, axis, keepdims, where, device
        As for `sum`.
    q : number or array
        Fractions from 0 to 1.
    method : "linear", "lower", "higher", "nearest" or "midpoint"
        As in NumPy. Interpolation is exact, and rounded once.

    Returns
    -------
    NumPy scalar or numpy.ndarray
        The axes of `q` come first. The type is that of x if the method picks an element, and
        else a float type.

    Examples
    --------
    >>> ts.quantile([4, 1, 3, 2], [0, 0.5])
    array([1. , 2.5])
    """
    return _select(x, q, axis, method, keepdims, where, device, skips_nan=False)


@overload
def nanquantile(
    x: object, q: float, axis: None = None, *, method: str = ..., **options: Unpack[_Options]
) -> _Number: ...
@overload
def nanquantile(
    x: object,
    q: object,
    axis: _Axis = None,
    *,
    method: str = ...,
    keepdims: bool = False,
    **options: Unpack[_Options],
) -> NDArray[Any]: ...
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
    """As `quantile`, leaving NaNs out.

    Parameters
    ----------
    x, q, axis, method, keepdims, where, device
        As for `quantile`.

    Returns
    -------
    NumPy scalar or numpy.ndarray

    Examples
    --------
    >>> ts.nanquantile([4, np.nan, 1], 0.5)
    np.float64(2.5)
    """
    return _select(x, q, axis, method, keepdims, where, device, skips_nan=True)


@overload
def median(x: object, axis: None = None, **options: Unpack[_Options]) -> _Number: ...
@overload
def median(
    x: object, axis: _Axis = None, *, keepdims: bool = False, **options: Unpack[_Options]
) -> NDArray[Any]: ...
def median(
    x: object,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: object = None,
    device: str | Device | None = None,
) -> Any:
    """The middle element, or the exact mean of the middle two, rounded once.

    Parameters
    ----------
    x, axis, keepdims, where, device
        As for `sum`.

    Returns
    -------
    NumPy scalar or numpy.ndarray
        Of the type that `mean` gives.

    Examples
    --------
    >>> ts.median([[1, 9, 2], [4, 6, 5]], axis=1)
    array([2., 5.])
    """
    return quantile(x, 0.5, axis, keepdims=keepdims, where=where, device=device)
