"""One-pass statistics and their display."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

import numpy as np

from tensorstats import _tensorstats
from tensorstats._display.tables import Row, Table, fragment, paragraph
from tensorstats._inputs.types import Count, Counts, Reals, Value

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis, _DaskArray, _Options

_VALUES_SHOWN = ("min", "max", "mean", "std", "norm")
_COUNTS_SHOWN_IF_ANY = ("zero_count", "nan_count", "posinf_count", "neginf_count")
_EDGE_ROWS = 4  # a long table shows this many at each end
_EDGE_ROWS_IN_HTML = 8


@dataclass(frozen=True, eq=False, repr=False)
class Stats(Generic[Count, Value]):
    """What `stats` returns: Python numbers when everything is reduced, else NumPy arrays.

    `size` counts the selected elements and `count` the finite ones among them. The fields from
    `min` on are float64 and cover the finite elements only.

    Examples
    --------
    >>> found = ts.stats([1, 3, np.inf])
    >>> found.size, found.count, found.mean
    (3, 2, 2.0)
    """

    size: Count
    count: Count
    nan_count: Count
    posinf_count: Count
    neginf_count: Count
    zero_count: Count
    min: Value
    max: Value
    absmax: Value
    sum: Value
    mean: Value
    var: Value
    std: Value
    norm: Value
    rms: Value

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
        columns = _columns(self)
        if isinstance(self.size, np.ndarray):
            return f"Stats of shape {self.size.shape}\n{_table(columns, _EDGE_ROWS).text()}"
        return f"Stats({', '.join(f'{name}={_text(value)}' for name, value in columns.items())})"

    def _repr_html_(self) -> str:
        columns = _columns(self)
        if isinstance(self.size, np.ndarray):
            title = paragraph(f"Stats of shape {self.size.shape}")
            return fragment(title, _table(columns, _EDGE_ROWS_IN_HTML).html())
        row = Row([_text(value) for value in columns.values()])
        return fragment(Table(list(columns), [row], labels=0).html())


_FIELDS = tuple(field.name for field in fields(Stats))


def _from_fields(values: tuple[Any, ...]) -> Stats:
    """A frozen class's own constructor would take most of a small call's time."""
    return _tensorstats.set_fields(object.__new__(Stats), _FIELDS, values)


def _text(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _columns(stats: Stats) -> dict[str, Any]:
    counts = [name for name in _COUNTS_SHOWN_IF_ANY if np.any(getattr(stats, name))]
    return {name: getattr(stats, name) for name in ("size", *_VALUES_SHOWN, *counts)}


def _table(columns: dict[str, Any], edge: int) -> Table:
    shape, count = columns["size"].shape, columns["size"].size

    def row(position: int) -> Row:
        index = np.unravel_index(position, shape)
        cells = (_text(values[index]) for values in columns.values())
        return Row([",".join(map(str, index)), *cells])

    header = ["index", *columns]
    if count <= 2 * edge + 1:
        return Table(header, list(map(row, range(count))), labels=0)
    gap = Row(["..."] * len(header))
    rows = [*map(row, range(edge)), gap, *map(row, range(count - edge, count))]
    return Table(header, rows, labels=0)


@overload
def stats(
    x: _DaskArray,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    **options: Unpack[_Options],
) -> Any: ...
@overload
def stats(
    x: object, axis: None = None, *, ddof: float = 0, **options: Unpack[_Options]
) -> Stats[int, float]: ...
@overload
def stats(
    x: object,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    **options: Unpack[_Options],
) -> Stats[Counts, Reals]: ...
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

    NaNs and infinities are counted, and left out of the other fields.

    Parameters
    ----------
    x, axis, keepdims, where, device
        As for `sum`.
    ddof : float
        The variance divides by `count - ddof`.

    Returns
    -------
    Stats
        For a Dask array, a `Delayed` that computes to one.

    Examples
    --------
    >>> ts.stats([3, 4, np.nan])
    Stats(size=3, min=3, max=4, mean=3.5, std=0.5, norm=5, nan_count=1)
    """
    found = _tensorstats.stats(x, axis, keepdims=keepdims, where=where, ddof=ddof, device=device)
    if isinstance(found, tuple):
        return _from_fields(found)
    from tensorstats._inputs.dask import dask

    return dask.delayed(_from_fields)(found)  # type: ignore[no-any-return]
