"""Histograms with NumPy's edges and exact counts."""

from __future__ import annotations

import contextlib
import math
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.stats import stats
from tensorstats._inputs.tensors import is_lazy, view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float, limits, widened

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device

Span = tuple[Any, Any] | None


def _read_range(span: Any) -> Span:
    if span is None:
        return None
    try:
        ends = (end[()] if isinstance(end, np.ndarray) else end for end in span)
        low, high = (
            end if isinstance(end, int | float | np.number) else float(end) for end in ends
        )
    except (TypeError, ValueError):
        raise ValueError(f"range must be a pair of numbers, not {span!r}") from None
    with contextlib.suppress(OverflowError):
        if math.isfinite(low) and math.isfinite(high) and low <= high:
            return low, high
    raise ValueError(f"range must be finite and must not fall, but is {span!r}")


def _numpy_type(dtype: DType) -> DType:
    return (
        FLOAT32
        if is_float(dtype) and dtype.itemsize < 4
        else np.promote_types(widened(dtype), np.uint8)
    )


def _rise(edges: NDArray[Any]) -> bool:
    return bool(np.all(edges[:-1] < edges[1:]))


def _even_edges(ends: NDArray[Any], span: Span, count: int) -> NDArray[Any]:
    with (
        contextlib.suppress(ValueError, TypeError, FloatingPointError),
        np.errstate(all="raise", under="ignore"),
    ):
        if _rise(edges := np.histogram_bin_edges(ends, count, span)):
            return edges
    # NumPy refuses a range that overflows its type, or is too narrow for it.
    low, high = map(float, span or ends)
    if low == high:
        room = max(0.5, abs(low) * 2**-20)
        low, high = map(float, np.clip([low - room, high + room], *limits(FLOAT64)))
    if not math.isfinite(high - low):
        return 2 * np.linspace(low / 2, high / 2, count + 1)
    if _rise(edges := np.linspace(low, high, count + 1)):
        return edges
    # Too few floats lie in the range. It grows towards 0, where they are no sparser.
    unit = math.ulp(max(-low, high))
    steps = unit * math.ceil((high - low) / unit / count) * np.arange(count + 1)
    return high - steps[::-1] if high > -low else low + steps


def _bounds(edges: NDArray[Any]) -> NDArray[np.longdouble]:
    """Rows of a value and a remainder, since a long double may be too short for an integer."""
    bounds = np.zeros((len(edges), 2), np.longdouble)
    bounds[:, 0] = edges if edges.dtype.kind == "f" else edges.astype(FLOAT64)
    if edges.dtype.kind != "f":
        for i in np.flatnonzero(abs(bounds[:, 0]) >= 2**53):
            bounds[i, 1] = int(edges[i]) - int(bounds[i, 0])
    return bounds


def choose_edges(
    bins: object, span: object, dtype: DType, find_ends: Callable[[], list[Any]]
) -> tuple[NDArray[Any], NDArray[np.longdouble], slice]:
    """The edges; and the exact bounds to count between, with the bins that those stand for.

    `find_ends` gives the least and greatest finite element, or nothing if there is none.
    """
    given = view(bins)[0]
    if given.dtype.kind not in ("iu" if given.ndim == 0 else "iuf"):
        raise TypeError(f"bins must be a whole number or a row of edges, not {bins!r}")
    if given.ndim > 1:
        raise ValueError(f"bins must be a count or a row of edges, not of shape {given.shape}")
    if given.ndim == 1:
        return given.copy(), _bounds(given), slice(None)
    _tensorstats.check_bin_count(int(given))
    ends = _read_range(span)
    edges = _even_edges(np.array([] if ends else find_ends(), _numpy_type(dtype)), ends, int(given))
    bounds = _bounds(edges)
    # As in NumPy, a range of no width is widened, and one for float32 is rounded with the edges.
    if not ends or ends[0] == ends[1] or edges.itemsize < 8:
        return edges, bounds, slice(None)
    # Any other holds exactly, even if its edges had to be rounded or spread.
    low, high = (_bounds(np.array([end])) for end in ends)
    first, last = (
        bounds[1:-1, 0].searchsorted(value, "left" if remainder < 0 else "right")
        for value, remainder in (*low, *high)
    )
    return edges, np.r_[low, bounds[first + 1 : last + 1], high], slice(first, last + 1)


def _finite_ends(operands: object) -> list[Any]:
    try:
        ends = [end.item() for end in _tensorstats.minmax(operands)]
    except ValueError:  # of no element
        return []
    if all(map(math.isfinite, ends)):
        return ends
    found = stats(operands)
    return [found.min, found.max] if found.count else []


def _outer_ends(parts: list[list[Any]]) -> list[Any]:
    ends = [end for part in parts for end in part]
    return ends and [min(ends), max(ends)]


def _count(
    fold: Callable[[Any, Any], Any],
    x: object,
    options: dict[str, Any],
    dtype: DType,
    bins: object,
    span: object,
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """`fold(of_part, merge)` makes a pass over the parts of x."""
    find_ends: Callable[[], list[Any]] = partial(fold, _finite_ends, _outer_ends)
    if isinstance(bins, str):
        from tensorstats._functions.bin_rules import count_by_rule

        def even_edges(count: int) -> NDArray[Any]:
            return choose_edges(count, span, dtype, find_ends)[0]

        def count_between(edges: object) -> NDArray[np.int64]:
            return _count(fold, x, options, dtype, edges, None)[0]

        find_ends, ends = cache(find_ends), _read_range(span)
        bins = count_by_rule(bins, x, options, _numpy_type(dtype), ends, even_edges, count_between)
    edges, bounds, covered = choose_edges(bins, span, dtype, find_ends)
    span_all = span is None and view(bins)[0].ndim == 0
    counts = np.zeros(len(edges) - 1, np.int64)
    counts[covered] = fold(lambda part: _tensorstats.histogram(part, bounds, span_all), sum)
    return counts, edges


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
    bins : int, str or sequence
        A number of even bins; one of NumPy's rules for that number, such as "auto"; or a row of
        rising edges.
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
    options = {"where": where, "device": device}
    if is_lazy(x):
        from tensorstats._inputs.chunks import at_once, fold

        def of_chunks(inputs: list[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
            x = inputs[0]
            return _count(partial(fold, inputs, device), x, options, x.dtype, bins, range)

        return at_once(of_chunks, x, where)
    whole = _tensorstats.check_input(x, where, device)
    return _count(lambda of_part, _: of_part(whole), x, options, whole.data.dtype, bins, range)
