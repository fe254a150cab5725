"""Histograms with NumPy's edges and exact counts."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.sources import Source, open_source
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float, limits, values_in_key_order

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device

MAX_BINS = _tensorstats.MAX_HISTOGRAM_BINS - 2  # one more bin lies on either side


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_BINS:
        raise ValueError(f"bins must give 1 to {MAX_BINS} bins, not {count}")


def _given_edges(edges: NDArray[Any]) -> NDArray[Any]:
    if edges.ndim != 1:
        raise ValueError(f"bins must be a count or a row of edges, not of shape {edges.shape}")
    _check_count(len(edges) - 1)
    if not np.all(edges[:-1] <= edges[1:]):
        raise ValueError("the edges in bins must rise, and none may be NaN")
    return edges.copy()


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
    if given.ndim > 0:
        return _given_edges(given)
    _check_count(int(given))
    span = None if span is None else _read_range(span)
    ends = [] if span else find_ends()
    wide = FLOAT32 if is_float(dtype) and dtype.itemsize < 4 else np.promote_types(dtype, np.uint8)
    return _even_edges(np.array(ends, wide), int(given), span)


def count_between_edges(
    values: NDArray[Any], counts: NDArray[Any], edges: NDArray[Any]
) -> NDArray[np.int64]:
    """The histogram of rising values, each of which occurs so many times."""
    places = np.searchsorted(values, edges)
    places[-1] = np.searchsorted(values, edges[-1], side="right")
    return np.diff(np.append(0, counts.cumsum())[places])


def _finite_ends(source: Source) -> list[Any]:
    with contextlib.suppress(ValueError):  # of no element
        ends = [end.item() for end in _tensorstats.minmax(source.operands)]
        if all(map(math.isfinite, ends)):
            return ends
    states = source.states()
    bits = np.array([states.array["least"], states.array["greatest"]], f"u{source.dtype.itemsize}")
    return bits.view(source.dtype).tolist() if states.finite_counts() else []


def _integer_bounds(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    lowest, highest = limits(dtype)
    *starts, end = (min(max(edge, lowest - 1), highest + 1) for edge in edges.tolist())
    bounds = [*map(math.ceil, starts), math.floor(end) + 1]
    return np.array([max(bound, lowest) for bound in bounds if bound <= highest], dtype)


def _float_bounds(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    with np.errstate(over="ignore", under="ignore"):
        bounds = edges.astype(dtype)
        # Python compares an int with a float exactly, and NumPy does not.
        near, exact = (a if edges.dtype.kind == "f" else a.astype(object) for a in (bounds, edges))
        too_low = near < exact
        too_low[-1] = near[-1] <= exact[-1]
        bounds[too_low] = np.nextafter(bounds[too_low], np.inf)
    bounds[bounds == 0] = -0.0
    return bounds


def _count(source: Source, edges: NDArray[Any], spans_all: bool) -> NDArray[np.int64]:
    dtype = source.dtype
    if dtype.itemsize <= 2:
        values = values_in_key_order(dtype)
        counts = np.zeros(len(values) + 1, np.int64)
        _tensorstats.count_patterns(source, counts)
        finite = np.isfinite(values)
        return count_between_edges(values[finite], counts[:-1][finite], edges.astype(FLOAT64))
    # A bound is the least element in a bin, or past the last bin. Those past the type are left out.
    bounds = (_float_bounds if is_float(dtype) else _integer_bounds)(edges, dtype)
    counts = np.zeros(len(edges) + 1, np.int64)
    _tensorstats.count_between(source, bounds.view(f"u{dtype.itemsize}").astype(np.uint64), counts)
    if spans_all and not is_float(dtype):  # a float64 edge may just miss the last int64
        counts[1] += counts[0]
        counts[-2] += counts[-1]
    return counts[1:-1]


@in_default_float_mode
def histogram(
    x: object,
    bins: object = 10,
    range: object = None,
    *,
    where: object = None,
    device: str | Device | None = None,
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """(counts, edges) of the finite elements, as `numpy.histogram` gives them.

    `bins` is a number of even bins or a row of rising edges. `range` defaults to the least and
    greatest finite element. A bin holds its left edge, and the last one its right edge too.
    """
    source = open_source(x, where, device)
    edges = choose_edges(bins, range, source.dtype, lambda: _finite_ends(source))
    return _count(source, edges, range is None and view(bins)[0].ndim == 0), edges
