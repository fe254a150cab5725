"""The result of `compare_models`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tensorstats._checkpoints.layer_error import HEADER, LayerError, LayerErrors, cells
from tensorstats._display.tables import Row, Table
from tensorstats._display.words import counted, named, shown, unshown
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JUMP_RATIO = 4


class _RootName(str):
    """Empty, and yet true, so that `if comparison.first_jump:` sees a jump at the root."""

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[object, ...]:
        return str, ("",)


@public
class ModelComparison(LayerErrors):
    """What `compare_models` returns: a `LayerError` for each output, in the order of the calls.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([[-2.0, 4.0]])
    >>> comparison = ts.compare_models(torch.nn.ReLU(), torch.nn.Identity(), x)
    >>> list(comparison), comparison.first_jump  # the root's name is empty
    ([''], '')
    """

    notes: list[str]
    """What could not be compared, or had to be assumed."""
    _unseen = 0  # outputs and modules that were not compared

    def __init__(
        self, errors: dict[str, LayerError], rounding: float, notes: list[str], unseen: int = 0
    ) -> None:
        self._errors, self.notes, self._unseen = errors, notes, unseen
        self._before_jump, vars(self)["first_jump"] = 0.0, None  # its key in every pickle
        for name, error in errors.items():
            jumps = error.rel_l2 > JUMP_RATIO * max(self._before_jump, rounding)
            if jumps or error.nonfinite_mismatch_count:
                vars(self)["first_jump"] = name
                break
            self._before_jump = max(self._before_jump, error.rel_l2)

    @property
    def first_jump(self) -> str | None:
        """The first output whose error is four times both that of all before it and the rounding
        of the models' types, or which is not finite where the reference is. Any name is true."""
        name: str | None = vars(self)["first_jump"]
        return _RootName() if name == "" else name

    def __getitem__(self, name: str) -> LayerError:
        return self._errors[name if name in self._errors else unshown(name)]

    def plot(self) -> Figure:
        """A matplotlib `Figure` of the signal-to-noise ratio over depth."""
        figure: Figure = self._plot(list(self), self.first_jump, "first jump")
        return figure

    def _sentences(self) -> list[str]:
        worst = min(self, key=lambda name: np.nan_to_num(self[name].sqnr_db, nan=math.inf))
        lowest = f"the lowest SQNR is {self[worst].sqnr_db:.1f} dB, in {named(worst)}"
        same = self.first_jump is None and not any(error.max_abs > 0 for error in self.values())
        verdict = "all are equal" if same else lowest
        unseen = f"; the notes name {self._unseen:,} more" * bool(self._unseen)
        headline = f"{counted(len(self), 'output')} compared; {verdict}{unseen}."
        if self.first_jump is None:
            return [headline] + ["The error never jumps."] * (not same) + self.notes
        error = self[self.first_jump]
        if count := error.nonfinite_mismatch_count:
            detail = f"the models differ in {counted(count, 'NaN or infinite value')}"
        else:
            detail = f"its relative error is {error.rel_l2:.2g}"
            detail += f", after at most {self._before_jump:.2g}"
            if error.worst_channel is not None:
                detail += f", and its worst channel is {error.worst_channel}"
        jump = f"The first jump is at {named(self.first_jump)}: {detail}."
        return [headline, jump, *self.notes]

    def _tables(self) -> list[Table]:
        rows = [Row([shown(n), *cells(e)], n == self.first_jump) for n, e in self.items()]
        return [Table(["name", *HEADER], rows)]
