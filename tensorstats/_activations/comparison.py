"""The result of `compare_models`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._checkpoints.layer_error import HEADER, LayerError, LayerErrors, cells
from tensorstats._display import figures
from tensorstats._display.tables import Row, Table
from tensorstats._display.words import all_named, counted, named, shown, unshown
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JUMP_RATIO = 4
OWN_RATIO = 2  # of a module's own error to its rounding

# Of each isolated output: its rounding, and the call to which its module passed a worse tensor.
Own = dict[str, tuple[float, str | None]]


def stands_out(error: LayerError, rounding: float) -> bool:
    return error.rel_l2 > OWN_RATIO * rounding or error.nonfinite_mismatch_count > 0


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
    _own: Own | None = None

    def __init__(
        self,
        errors: dict[str, LayerError],
        rounding: float,
        notes: list[str],
        unseen: int = 0,
        own: Own | None = None,
    ) -> None:
        self._errors, self.notes, self._unseen, self._own = errors, notes, unseen, own
        self._before_jump, vars(self)["first_jump"] = 0.0, None  # its key in every pickle
        if own:
            vars(self)["first_jump"] = next(iter(self._jumps()), None)
            return
        for name, error in errors.items():
            jumps = error.rel_l2 > JUMP_RATIO * max(self._before_jump, rounding)
            if jumps or error.nonfinite_mismatch_count:
                vars(self)["first_jump"] = name
                break
            self._before_jump = max(self._before_jump, error.rel_l2)

    @property
    def first_jump(self) -> str | None:
        """The first output whose error is four times both that of all before it and the rounding
        of the models' types, or which is not finite where the reference is. Any name is true.

        With `isolate`, it is the first whose own error is over twice its rounding.
        """
        name: str | None = vars(self)["first_jump"]
        return _RootName() if name == "" else name

    def __getitem__(self, name: str) -> LayerError:
        return self._errors[name if name in self._errors else unshown(name)]

    def plot(self) -> Figure:
        """A matplotlib `Figure` of the signal-to-noise ratio over depth."""
        figure: Figure = self._plot(list(self), self.first_jump, "first jump")
        if self._own:
            (axes,) = figure.axes
            limits = [-20 * math.log10(OWN_RATIO * rounding) for rounding, _ in self._own.values()]
            style: dict[str, Any] = {"color": figures.GREY, "linewidth": 0.8, "where": "mid"}
            axes.step(range(len(limits)), limits, label="twice the rounding", **style)
            axes.set_title("Each module's own signal-to-noise ratio\n", loc="left", fontsize=10)
            figures.legend(axes)
        return figure

    def _jumps(self) -> list[str]:
        if self._own:
            return [name for name, own in self._own.items() if stands_out(self[name], own[0])]
        return [] if self.first_jump is None else [self.first_jump]

    def _sentences(self) -> list[str]:
        worst = min(self, key=lambda name: np.nan_to_num(self[name].sqnr_db, nan=math.inf))
        lowest = f"the lowest SQNR is {self[worst].sqnr_db:.1f} dB, in {named(worst)}"
        same = self.first_jump is None and not any(error.max_abs > 0 for error in self.values())
        verdict = "all are equal" if same else lowest
        unseen = f"; the notes name {self._unseen:,} more" * bool(self._unseen)
        how = "compared in isolation" if self._own else "compared"
        headline = f"{counted(len(self), 'output')} {how}; {verdict}{unseen}."
        if self.first_jump is None:
            calm = "No error is over twice its rounding." if self._own else "The error never jumps."
            return [headline] + [calm] * (not same) + self.notes
        first, *others = self._jumps()
        also = [f"The error also stands out in {all_named(others)}."] if others else []
        jump = f"The first jump is at {named(first)}: {self._detail(first)}."
        return [headline, jump, *also, *self.notes]

    def _detail(self, name: str) -> str:
        error, (rounding, callee) = self[name], self._own[name] if self._own else (None, None)
        place = "" if callee is None else f"in what it passes to {named(callee)}, "
        if count := error.nonfinite_mismatch_count:
            return f"{place}the models differ in {counted(count, 'NaN or infinite value')}"
        detail = f"{place}its relative error is {error.rel_l2:.2g}, "
        if rounding is None:
            detail += f"after at most {self._before_jump:.2g}"
        else:
            detail += f"where rounding explains {rounding:.2g}"
        if error.worst_channel is not None:
            detail += f", and its worst channel is {error.worst_channel}"
        return detail

    def _tables(self) -> list[Table]:
        jumps, rows = set(self._jumps()), []
        for name, error in self.items():
            rounding = [f"{self._own[name][0]:.2e}"] if self._own else []
            rows.append(Row([shown(name), *cells(error), *rounding], name in jumps))
        return [Table(["name", *HEADER, *["rounding"] * bool(self._own)], rows)]
