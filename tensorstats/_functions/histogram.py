"""Histograms with NumPy's edges and exact counts."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.stats import stats
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float, limits

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device


def _read_range(span: Any) -> tuple[Any, Any]:
    try:
        low, high = (
            end if isinstance(end, int | float | np.number) else float(end) for end in span
        )
    except (TypeError, ValueError):
        raise ValueError(f"range must be a pair of numbers, not {span!r}") from None
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"range must be finite and must not fall, but is {span!r}")
    return low, high


def _even_edges(ends: NDArray[Any], count: int, span: Any) -> NDArray[Any]:
    with (
        contextlib.suppress(ValueError, FloatingPointError),
        np.errstate(all="raise", under="ignore"),
    ):
        return np.histogram_bin_edges(ends, count, span)
    # NumPy refuses a range that overflows its type, or is too narrow for it.
    low, high = map(float, ends if span is None else span)
    if low == high:
        room = max(0.5, abs(low) * 2**-20)
        low, high = np.clip([low - room, high + room], *limits(FLOAT64))
    if math.isfinite(float(high) - float(low)):
        return np.linspace(low, high, count + 1)
    return 2 * np.linspace(low / 2, high / 2, count + 1)


def choose_edges(
    bins: object, span: object, dtype: DType, find_ends: Callable[[], list[Any]]
) -> NDArray[Any]:
    """`find_ends` gives the least and greatest finite element, or nothing if there is none."""
    given = view(bins)[0]
    if given.dtype.kind not in ("iu" if given.ndim == 0 else "iuf"):
        raise TypeError(f"bins must be a whole number or a row of edges, not {bins!r}")
    if given.ndim > 1:
        raise ValueError(f"bins must be a count or a row of edges, not of shape {given.shape}")
    if given.ndim == 1:
        return given.copy()
    _tensorstats.check_bin_count(int(given))
    span = None if span is None else _read_range(span)
    ends = [] if span else find_ends()
    wide = FLOAT32 if is_float(dtype) and dtype.itemsize < 4 else np.promote_types(dtype, np.uint8)
    return _even_edges(np.array(ends, wide), int(given), span)


def _finite_ends(operands: object) -> list[Any]:
    try:
        ends = [end.item() for end in _tensorstats.minmax(operands)]
    except ValueError:  # of no element
        return []
    if all(map(math.isfinite, ends)):
        return ends
    found = stats(operands)
    return [found.min, found.max] if found.count else []


@in_default_float_mode
def histogram(
    x: object,
    bins: object = 10,
    range: object = None,
    *,
    where: object = None,
    device: str | Device | None = None,
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The histogram of the finite elements, as `numpy.histogram` gives it.

    Parameters
    ----------
    x, where, device
        As for `sum`.
    bins : int or sequence
        A number of even bins, or a row of rising edges.
    range : pair of numbers, optional
        What even bins cover. By default the least to the greatest finite element.

    Returns
    -------
    counts : numpy.ndarray of int64
        A bin holds its left edge, and the last one its right edge too.
    edges : numpy.ndarray

    Examples
    --------
    >>> ts.histogram([0, 1, 4, np.nan], bins=2)
    (array([2, 1]), array([0., 2., 4.]))
    """
    operands = _tensorstats.check_input(x, where, device)
    edges = choose_edges(bins, range, operands.data.dtype, lambda: _finite_ends(operands))
    exact = edges.astype(np.longdouble)
    if edges.dtype.kind in "iu" and not np.array_equal(exact.astype(edges.dtype), edges):
        raise ValueError("this platform's long double cannot hold the edges in bins; pass floats")
    span_all = range is None and view(bins)[0].ndim == 0
    return _tensorstats.histogram(operands, exact, span_all), edges
