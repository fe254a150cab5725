"""The result of `compare_models`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._checkpoints import summary
from tensorstats._display import figures
from tensorstats._display.tables import Displayed, Row, Table
from tensorstats._display.words import counted, named, number, shown
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

JUMP_RATIO = 4


@public
@dataclass(frozen=True)
class LayerError:
    """One output's figures from `compare`, and its worst channel.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([[-2.0, 4.0]])
    >>> comparison = ts.compare_models(torch.nn.ReLU(), torch.nn.Identity(), x)
    >>> comparison[""].max_abs, comparison[""].worst_channel
    (2.0, 0)
    """

    max_abs: float
    rel_l2: float
    sqnr_db: float
    cosine: float
    nonfinite_mismatch_count: int
    worst_channel: int | None
    worst_channel_sqnr_db: float


@public
class ModelComparison(Displayed, Mapping[str, LayerError]):
    """What `compare_models` returns: a `LayerError` for each output, in the order of the calls.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([[-2.0, 4.0]])
    >>> comparison = ts.compare_models(torch.nn.ReLU(), torch.nn.Identity(), x)
    >>> list(comparison), comparison.first_jump  # the root's name is empty
    ([''], '')
    """

    first_jump: str | None
    """The first output whose error is four times both that of all before it and the rounding of
    the models' types, or which is not finite where the reference is."""
    notes: list[str]
    """What could not be compared."""

    def __init__(self, errors: dict[str, LayerError], rounding: float, notes: list[str]) -> None:
        self._errors, self.notes, self.first_jump = errors, notes, None
        self._before_jump = 0.0
        for name, error in errors.items():
            jumps = error.rel_l2 > JUMP_RATIO * max(self._before_jump, rounding)
            if jumps or error.nonfinite_mismatch_count:
                self.first_jump = name
                break
            self._before_jump = max(self._before_jump, error.rel_l2)

    def __getitem__(self, name: str) -> LayerError:
        return self._errors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._errors)

    def __len__(self) -> int:
        return len(self._errors)

    def to_dataframe(self) -> DataFrame:
        """A `pandas.DataFrame` with a row for each output."""
        return summary.data_frame({name: asdict(error) for name, error in self.items()})

    def plot(self) -> Figure:
        """A matplotlib `Figure` of the signal-to-noise ratio over depth."""
        figure: Figure = figures.pyplot_figure(3.4)
        axes: Any = figure.subplots()
        names = list(self)
        whole, worst = np.array([(e.sqnr_db, e.worst_channel_sqnr_db) for e in self.values()]).T
        axes.plot(whole, "o-", color=figures.BLUE, markersize=3, linewidth=1, label="whole tensor")
        axes.plot(worst, "o", color=figures.ORANGE, markersize=3, label="worst channel")
        figures.mark_above(axes, np.flatnonzero(whole == math.inf), "^", figures.GREY, "no error")
        marked = None if self.first_jump is None else names.index(self.first_jump)
        if marked is not None:
            axes.axvline(marked, color=figures.RED, linewidth=0.9, label="first jump")
        axes.set_ylabel("dB; higher is closer", fontsize=9)
        figures.tidy(axes, "Signal-to-noise ratio over depth\n")
        figures.name_the_layers(axes, names, marked)
        figures.legend(axes)
        return figure

    def _sentences(self) -> list[str]:
        worst = min(self, key=lambda name: np.nan_to_num(self[name].sqnr_db, nan=math.inf))
        lowest = f"the lowest SQNR is {self[worst].sqnr_db:.1f} dB, in {named(worst)}"
        same = self.first_jump is None and not any(error.max_abs for error in self.values())
        verdict = "all are equal" if same else lowest
        headline = f"{counted(len(self), 'output')} compared; {verdict}."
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
        header = ["name", "SQNR, dB", "relative L2", "largest error", "cosine"]
        header += ["worst channel", "its SQNR, dB", "NaN or inf apart"]
        return [Table(header, [Row(_cells(n, e), n == self.first_jump) for n, e in self.items()])]


def _cells(name: str, error: LayerError) -> list[str]:
    channel = [str(error.worst_channel), f"{error.worst_channel_sqnr_db:.1f}"]
    return [
        shown(name),
        f"{error.sqnr_db:.1f}",
        f"{error.rel_l2:.2e}",
        number(error.max_abs),
        f"{error.cosine:.6f}",
        *(["-", "-"] if error.worst_channel is None else channel),
        number(error.nonfinite_mismatch_count),
    ]
