"""What a conversion or a fine-tuning changed: two checkpoints, compared tensor by tensor."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tensorstats._checkpoints.checkpoint import SKIPPED, Checkpoint, Progress, cause_of, is_path
from tensorstats._checkpoints.include import Include, Selection
from tensorstats._checkpoints.layer_error import (
    HEADER,
    LayerError,
    LayerErrors,
    badness,
    cells,
    layer_error,
)
from tensorstats._checkpoints.packing import packing_notes
from tensorstats._checkpoints.readers.files import NoNumbersError, Stored, naming
from tensorstats._checkpoints.summary import shape_text
from tensorstats._display.tables import Row, Table
from tensorstats._display.words import counted, named
from tensorstats._inputs.tensors import shape_and_type
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rename = Mapping[str, str] | Callable[[str], str] | None
Shape = tuple[int, ...]


def _differs(error: LayerError) -> bool:
    return bool(error.max_abs or error.nonfinite_mismatch_count)


@public
class Diff(LayerErrors):
    """What `diff` returns: a `LayerError` for each of the actual's names, worst first.

    Examples
    --------
    >>> d = ts.diff({"w": [1.0, 2.5], "b": [0.0]}, {"w": [1.0, 2.0], "b": [0.0], "old": [1]})
    >>> list(d), d.changed(), d.only_in_reference, d.differs
    (['w', 'b'], ['w'], ['old'], True)
    """

    only_in_actual: list[str]
    only_in_reference: list[str]
    shape_mismatches: dict[str, tuple[Shape, Shape]]
    """The actual's shape and the reference's, for each pair in which they differ."""
    skipped: dict[str, str]
    """The cause, for each pair that could not be compared."""
    notes: list[str]
    """What else to know, such as files that were not read."""

    def __init__(self) -> None:
        self._errors, self.shape_mismatches, self.skipped = {}, {}, {}
        self.only_in_actual, self.only_in_reference, self.notes = [], [], []
        self._types: dict[str, tuple[str, str]] = {}  # in the checkpoint's order
        self._unchecked: list[str] = []

    @property
    def differs(self) -> bool:
        """Whether any value, name or shape differs. Types may, and skipped pairs do not count."""
        return bool(self.changed() or self._unmatched())

    def changed(self) -> list[str]:
        """The names of the tensors whose values differ, worst first."""
        return [name for name, error in self.items() if _differs(error)]

    def unchecked(self) -> list[str]:
        """The skipped names and unread files that may hold numbers, unlike text."""
        return list(self._unchecked)

    def plot(self) -> Figure:
        """A matplotlib `Figure` of the signal-to-noise ratios, in the checkpoint's order."""
        if not self:
            raise ValueError("there is nothing to plot: no pair of tensors was compared")
        figure: Figure = self._plot(list(self._types), next(iter(self.changed()), None), "worst")
        return figure

    def _add(self, name: str, *pair: Stored) -> None:
        values, causes = [], []
        for stored in pair:
            try:
                values.append(stored.read())
            except NoNumbersError as error:
                causes.append(error)
        if causes:
            raise causes[0] if causes[1:] else TypeError(f"on one side, {cause_of(causes[0])}")
        (shape, dtype), (twin_shape, twin_dtype) = map(shape_and_type, values)
        if shape != twin_shape:
            self.shape_mismatches[name] = shape, twin_shape
        else:
            self._errors[name] = layer_error(values[0], values[1], shape, axis=0)
            self._types[name] = pair[0].dtype or dtype, pair[1].dtype or twin_dtype

    def _unmatched(self) -> list[tuple[str, str]]:
        shapes = self.shape_mismatches.items()
        return [
            *((name, "only in the actual") for name in self.only_in_actual),
            *((name, "only in the reference") for name in self.only_in_reference),
            *((n, f"shape {shape_text(a)}, against {shape_text(b)}") for n, (a, b) in shapes),
        ]

    def _sentences(self) -> list[str]:
        parts = [f"{counted(len(self), 'tensor')} compared"]
        if changed := self.changed():
            worst = self[changed[0]]
            detail = f"at {worst.sqnr_db:.1f} dB"
            if count := worst.nonfinite_mismatch_count:
                detail = f"in {counted(count, 'NaN or infinite value')}"
            which = f"worst {named(changed[0])} " if changed[0] else ""
            parts.append(f"{len(changed):,} changed, {which}{detail}")
        elif self:
            parts.append("their values are equal")
        counts = {
            "only in the actual": self.only_in_actual,
            "only in the reference": self.only_in_reference,
            "of another shape": self.shape_mismatches,
            "skipped": self.skipped,
        }
        parts += [f"{len(names):,} {words}" for words, names in counts.items() if names]
        return ["; ".join(parts), *self.notes]

    def _tables(self) -> list[Table]:
        rows = [
            Row([name, *self._types[name], *cells(error)], error.nonfinite_mismatch_count > 0)
            for name, error in self.items()
        ]
        others = [*self._unmatched(), *self.skipped.items()]
        tables = [
            Table(["name", "type", "reference", *HEADER], rows, labels=3),
            Table(["not compared", "cause"], list(map(Row, others)), labels=2),
        ]
        return [table for table in tables if table.rows]


def check_rename(rename: object) -> None:
    if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
        raise TypeError(f"rename must be a mapping or a function, not {type(rename).__name__}")


def _twins(actual: Checkpoint, reference: Checkpoint, rename: Any) -> dict[str, str]:
    """The reference's name for each of the actual's."""
    if rename is None and actual.is_lone and reference.is_lone:
        return dict(zip(actual.tensors, reference.tensors, strict=True))
    if rename is None or isinstance(rename, Mapping):
        twins = {name: (rename or {}).get(name, name) for name in actual.tensors}
    else:
        twins = {name: rename(name) for name in actual.tensors}
    for name, twin in twins.items():
        if not isinstance(twin, str):
            raise TypeError(f"rename must give names, but gives {twin!r} for {name!r}")
    return twins


def diff_with_progress(
    actual: object, reference: object, include: Include, rename: Rename, progress: Progress
) -> Diff:
    check_rename(rename)
    wanted, result = Selection(include), Diff()
    with contextlib.ExitStack() as stack:
        sides = {}
        for side, x in (("actual", actual), ("reference", reference)):
            with naming(label := str(x) if is_path(x) else side):
                sides[side] = stack.enter_context(Checkpoint(x))
            sides[side].name_errors(label)
        ours, theirs = sides.values()
        twins = _twins(ours, theirs, rename)
        names = [name for name, twin in twins.items() if wanted(name) or wanted(twin)]
        pairs = [name for name in names if twins[name] in theirs.tensors]
        taken = set(twins.values())
        result.only_in_actual = [name for name in names if twins[name] not in theirs.tensors]
        result.only_in_reference = [n for n in theirs.tensors if n not in taken and wanted(n)]
        for name, advance in ours.each(pairs, progress):
            try:
                result._add(name, ours.tensors[name], theirs.tensors[twins[name]])
            except SKIPPED as error:
                result.skipped[name] = cause_of(error)
                result._unchecked += [] if isinstance(error, NoNumbersError) else [name]
            advance(1)
    result._errors = dict(sorted(result.items(), key=lambda i: badness(i[1]), reverse=True))
    shown = {"actual": pairs, "reference": [twins[name] for name in pairs]}
    for side, each in sides.items():
        notes = each.notes + packing_notes(shown[side], each.tensors)
        result.notes += [f"The {side}: {note}" for note in notes]
        result._unchecked += [name for name in each.unread_parts if name not in result._unchecked]
    return result


@public
def diff(
    actual: object, reference: object, *, include: Include = None, rename: Rename = None
) -> Diff:
    """The error of each tensor of a checkpoint against its twin in another, one pair at a time.

    Parameters
    ----------
    actual, reference : objects
        Anything that `describe` takes. Their types and formats may differ.
    include : optional
        The names to compare, as for `watch`, on either side. By default all.
    rename : mapping or function, optional
        Gives the reference's name for a name of the actual.

    Returns
    -------
    Diff
        A tensor's channels lie along its first axis.

    Examples
    --------
    >>> weight = np.float32([[1, 2], [3, 2049]])
    >>> d = ts.diff({"w": weight.astype(np.float16)}, {"weight": weight}, rename={"w": "weight"})
    >>> d["w"].max_abs, d["w"].worst_channel
    (1.0, 1)
    """
    return diff_with_progress(actual, reference, include, rename, lambda done: None)
