"""One-pass statistics and their display."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats

if TYPE_CHECKING:
    from tensorstats._devices import Device
    from tensorstats._tensorstats import _Axis

_VALUES_SHOWN = ("min", "max", "mean", "std", "norm")
_COUNTS_SHOWN_IF_ANY = ("zero_count", "nan_count", "posinf_count", "neginf_count")
_EDGE_ROWS = 4  # a long table shows this many at each end


@dataclass(frozen=True, eq=False, repr=False)
class Stats:
    """What `stats` returns: Python numbers when everything is reduced, else NumPy arrays.

    `size` counts the selected elements and `count` the finite ones among them. The fields from
    `min` on are float64 and cover the finite elements only.
    """

    size: Any
    count: Any
    nan_count: Any
    posinf_count: Any
    neginf_count: Any
    zero_count: Any
    min: Any
    max: Any
    absmax: Any
    sum: Any
    mean: Any
    var: Any
    std: Any
    norm: Any
    rms: Any

    def to_dict(self) -> dict[str, Any]:
        """The fields by name: a `pandas.Series` of numbers, or a `DataFrame` of 1-d arrays."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        """Whether every field has the same shape and values. NaN equals NaN."""
        if not isinstance(other, Stats):
            return NotImplemented
        pairs = zip(self.to_dict().values(), other.to_dict().values(), strict=True)
        return all(np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)

    def __repr__(self) -> str:
        counts = [name for name in _COUNTS_SHOWN_IF_ANY if np.any(getattr(self, name))]
        columns = {name: getattr(self, name) for name in ("size", *_VALUES_SHOWN, *counts)}
        if isinstance(self.size, np.ndarray):
            return f"Stats of shape {self.size.shape}\n{_table(columns)}"
        return f"Stats({', '.join(f'{name}={_text(value)}' for name, value in columns.items())})"


def _text(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _table(columns: dict[str, Any]) -> str:
    shape, count = columns["size"].shape, columns["size"].size

    def row(position: int) -> list[str]:
        index = np.unravel_index(position, shape)
        return [",".join(map(str, index)), *(_text(values[index]) for values in columns.values())]

    rows = [["index", *columns]]
    if count <= 2 * _EDGE_ROWS + 1:
        rows += map(row, range(count))
    else:
        rows += map(row, range(_EDGE_ROWS))
        rows.append(["..."] * len(rows[0]))
        rows += map(row, range(count - _EDGE_ROWS, count))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, cells, widths)) for cells in rows)


def stats(
    x: object,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    where: object = None,
    ddof: float = 0,
    device: str | Device | None = None,
) -> Stats:
    """Counts, extrema, sum, mean, variance and norms of x in one pass, each exact and rounded once.

    NaNs and infinities are counted, and left out of the other fields. `axis` is None, an int or a
    tuple; `where` is a boolean mask that broadcasts to x; the variance divides by `count - ddof`.
    For a Dask array the result is a `Delayed` that computes to Stats.
    """
    found = _tensorstats.stats(x, axis, keepdims=keepdims, where=where, ddof=ddof, device=device)
    return Stats(*found) if isinstance(found, tuple) else found
