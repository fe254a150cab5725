"""NumPy's rules for the number of a histogram's bins, from exact statistics.

The formulas keep NumPy's types and order of operations, since the quotient that is rounded up is
often a whole number but for its last bit.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._functions.quantiles import quantile
from tensorstats._functions.stats import Stats, stats
from tensorstats._inputs.tensors import is_lazy, mask_of, view
from tensorstats._inputs.types import FLOAT64, DType, is_float

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

_EDGES_IN_A_PASS = 1 << 20


def _stats(x: object, options: dict[str, Any]) -> Stats:
    found: Any = stats(x, **options)
    return found if isinstance(found, Stats) else found.compute()


def _mapped(x: Any, dtype: DType, function: Callable[[NDArray[Any]], Any]) -> Any:
    """A function of x's elements, read as this type. A mask is kept; a Dask array stays lazy."""

    def of_array(part: object) -> Any:
        (data, negated), hidden = view(part), mask_of(part)
        with np.errstate(all="ignore"):
            result = function((-data if negated else data).astype(dtype, copy=False))
        return result if hidden is None else np.ma.array(result, mask=hidden)

    if is_lazy(x):
        return x.map_blocks(of_array, meta=of_array(np.empty((0,) * x.ndim, dtype)))
    return of_array(x)


def _distance(low: Any, high: Any, unit: int = 1) -> Any:
    if all(isinstance(end, int | np.integer) for end in (low, high)):
        return np.float64(int(high) - int(low)) / unit
    return high / unit - low / unit


@dataclass
class _Sample:
    """The elements that a histogram counts. Each public method is a rule, and gives a width."""

    x: object
    options: dict[str, Any]
    stats: Stats
    unit: int  # of `reach`, `std` and the widths: 2 if a distance would overflow, and else 1
    reach: Any  # from the least to the greatest
    std: Any
    even_edges: Callable[[int], NDArray[Any]]
    count_between: Callable[[NDArray[Any]], NDArray[np.int64]]

    def sqrt(self) -> Any:
        return self.reach / np.sqrt(self.stats.count)

    def sturges(self) -> Any:
        return self.reach / (np.log2(self.stats.count) + 1)

    def rice(self) -> Any:
        return self.reach / (2 * self.stats.count ** (1 / 3))

    def scott(self) -> Any:
        return (24 * math.pi**0.5 / self.stats.count) ** (1 / 3) * self.std

    def fd(self) -> Any:
        low, high = quantile(self.x, [0.25, 0.75], **self.options)
        return _distance(low, high, self.unit) * (2 * self.stats.count ** (-1 / 3))

    def auto(self) -> Any:
        return min(max(self.fd(), self.sqrt() / 2), self.sturges())

    def doane(self) -> Any:
        n, mean, std = self.stats.count, self.stats.mean / self.unit, self.stats.std / self.unit
        if n <= 2 or std == 0:
            return 0
        cubes = _mapped(self.x, FLOAT64, lambda values: ((values / self.unit - mean) / std) ** 3)
        skewness = _stats(cubes, self.options).mean
        its_error = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
        return self.reach / (1 + np.log2(n) + np.log2(1 + abs(skewness) / its_error))

    def stone(self) -> Any:
        """The histogram with the least cross-validated risk. One pass counts many candidates."""
        n, risks = self.stats.count, []
        most = max(100, math.isqrt(n))
        batch = max(_EDGES_IN_A_PASS // most, 1)
        for first in range(1, most + 1, batch):
            candidates = list(map(self.even_edges, range(first, min(first + batch, most + 1))))
            union = np.unique(np.concatenate(candidates))
            below = np.cumsum(np.r_[0, self.count_between(union)])
            for edges in candidates:
                shares = np.diff(below[union.searchsorted(edges)]) / n
                risks.append((2 - (n + 1) * shares.dot(shares)) / (self.reach / len(shares)))
        best = int(np.argmin(risks)) + 1
        if best == most:
            warnings.warn(
                f"Stone's rule may want more than the {most} bins it tried", RuntimeWarning, 2
            )
        return self.reach / best


RULES = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def count_by_rule(
    rule: str,
    x: object,
    options: dict[str, Any],
    dtype: DType,
    span: tuple[Any, Any] | None,
    even_edges: Callable[[int], NDArray[Any]],
    count_between: Callable[[NDArray[Any]], NDArray[np.int64]],
) -> int:
    """`dtype` is the type in which NumPy would hold the elements."""
    if rule.lower() not in RULES:
        raise ValueError(f"a rule in bins must be one of {', '.join(RULES)}, not {rule!r}")
    if span and span[0] == span[1]:
        span = span[0] - 0.5, span[1] + 0.5

    def hide_others(values: NDArray[Any]) -> Any:
        counted = (values >= span[0]) & (values <= span[1]) if span else np.isfinite(values)
        return np.ma.array(values, mask=~counted)

    if span or (found := _stats(x, options)).count < found.size:
        x = _mapped(x, dtype, hide_others)
        found = _stats(x, options)
    if found.count == 0:
        return 1
    is_exact = is_float(dtype) or found.absmax < 2**53
    ends = np.array([found.min, found.max], dtype) if is_exact else quantile(x, [0, 1], **options)
    with np.errstate(all="ignore"):
        std = dtype.type(found.std) if is_float(dtype) else found.std
        low, high = span or ends
        unit = 1 if np.isfinite([_distance(low, high), _distance(*ends)]).all() else 2
        reach = _distance(ends[0], ends[1], unit)
        sample = _Sample(x, options, found, unit, reach, std / unit, even_edges, count_between)
        width = getattr(sample, rule.lower())() if sample.reach else 0
        if not width:
            return 1
        width = width if is_float(dtype) else max(width, 1 / unit)
        quotient = _distance(low, high, unit) / width
    return int(np.clip(np.ceil(quotient), 1, 2.0**62))
