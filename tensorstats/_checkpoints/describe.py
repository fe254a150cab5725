"""Summaries of tensors, of mappings of them, and of files."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensorstats import Accumulator, Stats, histogram
from tensorstats._checkpoints import summary
from tensorstats._checkpoints.include import Include, Selection
from tensorstats._checkpoints.nesting import items_of_checkpoint, leaves, unique
from tensorstats._checkpoints.readers import read_file
from tensorstats._display.tables import Bars, Displayed, Row, Table
from tensorstats._display.words import counted, printable
from tensorstats._inputs.tensors import shape_and_type
from tensorstats._public import public

if TYPE_CHECKING:
    from pandas import DataFrame

Progress = Callable[[float], object]  # is told the share of the work that is done

_PIECE_BYTES = 1 << 26


def _ignore(done: float) -> None:
    pass


@public
@dataclass(frozen=True, eq=False)
class TensorSummary:
    """One tensor of a `Description`: its `shape`, the name of its `dtype`, and its `stats`.

    Examples
    --------
    >>> summary = ts.describe(np.int8([[1, 2, 6]]))[""]
    >>> summary.shape, summary.dtype, summary.stats.mean
    ((1, 3), 'int8', 3.0)
    """

    shape: tuple[int, ...]
    dtype: str
    stats: Stats
    histogram: NDArray[np.int64]
    """Counts of the finite elements in 16 equal bins from `stats.min` to `stats.max`."""


@public
class Description(Displayed, Mapping[str, TensorSummary]):
    """What `describe` returns: a `TensorSummary` for each name. A lone tensor has the name "".

    `repr` abridges a long table, and `print` shows all of it.

    Examples
    --------
    >>> description = ts.describe({"weight": np.float32([1, np.nan]), "note": "text"})
    >>> list(description), description.nonfinite(), list(description.skipped)
    (['weight'], ['weight'], ['note'])
    """

    skipped: dict[str, str]
    """The cause, for each entry that is not a supported tensor."""

    def __init__(self) -> None:
        self._summaries: dict[str, TensorSummary] = {}
        self.skipped = {}

    def __getitem__(self, name: str) -> TensorSummary:
        return self._summaries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)

    def nonfinite(self) -> list[str]:
        """The names of the tensors that hold a NaN or an infinity."""
        return [name for name, each in self.items() if each.stats.count < each.stats.size]

    def to_dataframe(self) -> DataFrame:
        """A `pandas.DataFrame` with a row for each tensor."""
        records = {name: summary.record(t.shape, t.dtype, t.stats) for name, t in self.items()}
        return summary.data_frame(records)

    def _add(self, name: str, read: Callable[[], object], progress: Progress = _ignore) -> None:
        name = unique(name, self._summaries, self.skipped)
        try:
            self._summaries[name] = _summarize(read(), progress)
        except (TypeError, BufferError) as error:
            cause = str(error).partition("; tensorstats takes")[0]  # less the list of types
            self.skipped[name] = re.sub("^(x|the tensor) ", "it ", cause)

    def _is_lone(self) -> bool:
        return list(self) == [""] and not self.skipped

    def _sentences(self) -> list[str]:
        elements = counted(sum(each.stats.size for each in self.values()), "element")
        nonfinite = len(self.nonfinite())
        verdict = f"{nonfinite:,} with NaN or infinity" if nonfinite else "no NaN or infinity"
        skipped = f"; {len(self.skipped):,} skipped" if self.skipped else ""
        headline = f"{counted(len(self), 'tensor')}, {elements}; {verdict}{skipped}"
        return [] if self._is_lone() else [headline]

    def _tables(self) -> list[Table]:
        header = ["name", *summary.HEADER, "histogram"]
        rows = [
            summary.row(name, each.shape, each.dtype, each.stats, Bars(each.histogram.tolist()))
            for name, each in self.items()
        ]
        if self._is_lone():
            return [Table(header[1:], [rows[0]._replace(cells=rows[0].cells[1:])], labels=2)]
        tables = [
            Table(header, rows, labels=3),
            Table(["skipped", "cause"], [Row(item) for item in self.skipped.items()], labels=2),
        ]
        return [table for table in tables if table.rows]


def _pieces(x: object) -> list[Any]:
    """A large array is read in pieces, so that progress can be shown between them."""
    if type(x) is not np.ndarray or not x.flags.forc or x.nbytes <= _PIECE_BYTES:
        return [x]
    return np.array_split(x.ravel("K"), math.ceil(x.nbytes / _PIECE_BYTES))


def _summarize(x: object, progress: Progress = _ignore) -> TensorSummary:
    if isinstance(x, list | tuple):
        try:
            x = np.asarray(x)
        except (ValueError, RuntimeError):
            raise TypeError(f"x is a {type(x).__name__} that does not form one array") from None
    pieces, accumulator = _pieces(x), Accumulator()

    def each_piece(passes_done: int) -> Iterator[object]:
        for count, piece in enumerate(pieces, 1):
            yield piece
            progress((passes_done + count / len(pieces)) / 2)

    def count_between(edges: object) -> Any:
        return sum(histogram(piece, edges)[0] for piece in each_piece(1))

    for piece in each_piece(0):
        accumulator.update(piece)
    totals = accumulator.stats()
    return TensorSummary(*shape_and_type(x), totals, summary.small_histogram(count_between, totals))


def describe_file(path: Path, include: Include, progress: Progress) -> Description:
    """As `describe`, but it reports its progress, and its errors do not name the file."""

    def progress_between(start: float, end: float, share: float) -> None:
        progress(start + share * (end - start))

    wanted, description, done = Selection(include), Description(), 0.0
    for stored in read_file(path):
        if wanted(stored.name):
            description._add(stored.name, stored.read, partial(progress_between, done, stored.done))
        done = stored.done
    return description


@public
def describe(x: object, *, include: Include = None) -> Description:
    """Shape, type, range, mean, std, counts and a small histogram, from all of the elements.

    Parameters
    ----------
    x : object
        A tensor; a mapping or list of tensors, which may be nested; anything with a `state_dict`;
        or the path of a .npy, .npz or .safetensors file.
    include : optional
        The names to describe, as for `watch`. By default all.

    Returns
    -------
    Description

    Examples
    --------
    >>> checkpoint = {"layer": {"weight": np.float32([1, 3]), "bias": np.zeros(2)}}
    >>> ts.describe(checkpoint, include="*.weight")["layer.weight"].stats.mean
    2.0
    """
    if isinstance(x, str | os.PathLike):
        try:
            return describe_file(Path(x), include, _ignore)
        except ValueError as error:
            raise ValueError(printable(f"{x}: {error}")) from None
    description = Description()
    if hasattr(x, "state_dict"):
        x = x.state_dict()
    if items_of_checkpoint(x) is not None:
        wanted = Selection(include)
        for keys, value in leaves(x, items_of_checkpoint):
            if wanted(name := ".".join(map(str, keys))):
                description._add(name, lambda: value)  # noqa: B023 (it is called at once)
    else:
        description._summaries[""] = _summarize(x)
    return description
