"""One tensor in one row: the columns that `describe` and `Run` both show."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorstats import Stats
from tensorstats._display.tables import Bars, Row
from tensorstats._display.words import number
from tensorstats._inputs.optional import require

BINS = 16
HEADER = ("shape", "type", "min", "max", "mean", "std", "zeros", "NaN", "+inf", "-inf")


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def row(name: str, shape: tuple[int, ...], dtype: str, stats: Stats, *more: str | Bars) -> Row:
    values = (stats.min, stats.max, stats.mean, stats.std)
    counts = (stats.zero_count, stats.nan_count, stats.posinf_count, stats.neginf_count)
    cells = [
        name,
        shape_text(shape),
        dtype,
        *("-" if math.isnan(value) else number(value) for value in values),
        *map(number, counts),
    ]
    return Row([*cells, *more], alarm=stats.count < stats.size)


def record(shape: tuple[int, ...], dtype: str, stats: Stats) -> dict[str, Any]:
    """A row of a DataFrame."""
    return {"shape": shape, "dtype": dtype, **stats.to_dict()}


def data_frame(records: dict[str, dict[str, Any]]) -> Any:
    pandas = require("pandas", "to_dataframe")
    return pandas.DataFrame(list(records.values()), pandas.Index(list(records), name="name"))


def even_edges(low: float, high: float, bins: int) -> NDArray[np.float64]:
    """The edges of equal bins. NumPy's own fail for a range that is very narrow or very wide."""
    share = np.linspace(0, 1, bins + 1)
    return np.maximum.accumulate(low * (1 - share) + high * share).clip(low, high)


def small_histogram(count_between: Callable[[Any], Any], stats: Stats) -> NDArray[np.int64]:
    counts = np.zeros(BINS, np.int64)
    if stats.min == stats.max:
        counts[BINS // 2] = stats.count
    elif stats.count:
        edges = even_edges(stats.min, stats.max, BINS)
        if stats.absmax >= 2**53:  # an integer's extremes may have been rounded inward
            with np.errstate(over="ignore"):
                edges[[0, -1]] = np.nextafter(edges[[0, -1]], [-np.inf, np.inf])
        counts[:] = count_between(edges)
    return counts
