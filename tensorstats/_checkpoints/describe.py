"""Summaries of tensors, of mappings of them, and of files."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensorstats import Accumulator, Stats, histogram
from tensorstats._checkpoints import summary
from tensorstats._checkpoints.checkpoint import SKIPPED, Checkpoint, Progress, cause_of, is_path
from tensorstats._checkpoints.include import Include, Selection
from tensorstats._checkpoints.packing import packing_notes
from tensorstats._checkpoints.readers.files import NoNumbersError, Stored, naming
from tensorstats._display.tables import Bars, Displayed, Row, Table
from tensorstats._display.words import all_named, counted
from tensorstats._inputs.tensors import shape_and_type
from tensorstats._public import public

if TYPE_CHECKING:
    from pandas import DataFrame

_PIECE_BYTES = 1 << 26


@public
@dataclass(frozen=True, eq=False)
class TensorSummary:
    """One tensor of a `Description`: its `shape`, the name of its `dtype`, and its `stats`.

    For a tensor that is read dequantized, `dtype` is the stored type, such as "Q4_K".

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
    notes: Sequence[str] = ()
    """What else to know, such as files that were not read, or weights that are packed."""
    _unchecked: tuple[str, ...] = ()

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

    def unchecked(self) -> list[str]:
        """The skipped names and unread files that may hold a NaN or an infinity, unlike text."""
        return list(self._unchecked)

    def to_dataframe(self) -> DataFrame:
        """A `pandas.DataFrame` with a row for each tensor."""
        records = {name: summary.record(t.shape, t.dtype, t.stats) for name, t in self.items()}
        return summary.data_frame(records)

    def _is_lone(self) -> bool:
        return list(self) == [""] and not self.skipped

    def _sentences(self) -> list[str]:
        elements = counted(sum(each.stats.size for each in self.values()), "element")
        nonfinite = len(self.nonfinite())
        verdict = f"{nonfinite:,} with NaN or infinity" if nonfinite else "no NaN or infinity"
        skipped = f"; {len(self.skipped):,} skipped" if self.skipped else ""
        headline = f"{counted(len(self), 'tensor')}, {elements}; {verdict}{skipped}"
        lines = [] if self._is_lone() else [headline]
        if self._unchecked:
            lines.append(f"Not checked for NaN or infinity: {all_named(self._unchecked)}.")
        return [*lines, *self.notes]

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


def _summarize(stored: Stored, progress: Progress) -> TensorSummary:
    x = stored.read()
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
    shape, dtype = shape_and_type(x)
    counts = summary.small_histogram(count_between, totals)
    return TensorSummary(shape, stored.dtype or dtype, totals, counts)


def describe_with_progress(x: object, include: Include, progress: Progress) -> Description:
    """Its errors do not name the file."""
    wanted, description = Selection(include), Description()
    with Checkpoint(x) as checkpoint:
        is_bare = checkpoint.is_lone and not is_path(x)
        names = [name for name in checkpoint.tensors if is_bare or wanted(name)]
        for name, advance in checkpoint.each(names, progress):
            try:
                description._summaries[name] = _summarize(checkpoint.tensors[name], advance)
            except SKIPPED as error:
                if is_bare:
                    raise TypeError(error) if isinstance(error, NoNumbersError) else error from None
                description.skipped[name] = cause_of(error)
                description._unchecked += () if isinstance(error, NoNumbersError) else (name,)
    description._unchecked += tuple(checkpoint.unread_parts)
    description.notes = checkpoint.notes + packing_notes(description, checkpoint.tensors)
    return description


@public
def describe(x: object, *, include: Include = None) -> Description:
    """Shape, type, range, mean, std, counts and a small histogram, from all of the elements.

    Parameters
    ----------
    x : object
        A tensor; a mapping or list of tensors, which may be nested; anything with a `state_dict`;
        or the path of a model's folder, a shard index, or a .safetensors, .pt, .pth, .bin, .gguf,
        .onnx, .npy or .npz file.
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
    with naming(str(x)) if is_path(x) else contextlib.nullcontext():
        return describe_with_progress(x, include, lambda done: None)
