"""The result of `sensitivity`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._checkpoints import summary
from tensorstats._checkpoints.layer_error import LayerError, badness
from tensorstats._display import figures
from tensorstats._display.tables import Displayed, Row, Table
from tensorstats._display.words import counted, named, number, shown, unshown
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MOST_PLOTTED = 30


@public
@dataclass(frozen=True)
class LayerSensitivity:
    """What quantizing one layer does: to its own output (`local`), and to the model's (`output`).

    Examples
    --------
    >>> import torch
    >>> layer = ts.sensitivity(torch.nn.Linear(8, 8), torch.ones(1, 8), weights="int4")[""]
    >>> layer.local == layer.output  # the layer is the model
    True
    """

    local: LayerError
    output: LayerError


@public
class Sensitivity(Displayed, Mapping[str, LayerSensitivity]):
    """What `sensitivity` returns: a `LayerSensitivity` for each layer, in the order of the calls.

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
    >>> list(ts.sensitivity(model, torch.ones(1, 8), weights="nf4"))
    ['0', '2']
    """

    notes: list[str]
    """What could not be measured, or had to be assumed."""

    def __init__(
        self, layers: dict[str, LayerSensitivity], formats: str, notes: list[str], unseen: int
    ) -> None:
        self._layers, self._formats, self.notes, self._unseen = layers, formats, notes, unseen

    def __getitem__(self, name: str) -> LayerSensitivity:
        return self._layers[name if name in self._layers else unshown(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def worst(self, n: int = 5) -> list[str]:
        """The names of the `n` layers with the highest `output.rel_l2`, worst first.

        Those that make a NaN or an infinity come before all others.
        """
        if operator.index(n) < 0:
            raise ValueError(f"n must be at least 0, not {n}")
        return sorted(self, key=lambda name: badness(self[name].output), reverse=True)[:n]

    def to_dataframe(self) -> DataFrame:
        """A `pandas.DataFrame` with a row for each layer, and columns such as `output_rel_l2`."""
        rows = {
            name: {
                f"{side}_{field}": value
                for side, error in asdict(layer).items()
                for field, value in error.items()
            }
            for name, layer in self.items()
        }
        return summary.data_frame(rows)

    def plot(self) -> Figure:
        """A matplotlib `Figure` of both signal-to-noise ratios, for the 30 worst layers."""
        names = self.worst(_MOST_PLOTTED)
        figure: Figure = figures.pyplot_figure(1.2 + 0.17 * len(names))
        axes, places = figure.subplots(), np.arange(len(names))
        output, local = np.array([(self[n].output.sqnr_db, self[n].local.sqnr_db) for n in names]).T
        axes.plot(output, places, "o", color=figures.BLUE, markersize=5, label="the model's output")
        axes.plot(local, places, "o", color=figures.ORANGE, markersize=3, label="the layer's own")
        spoiled = [i for i, name in enumerate(names) if self[name].output.nonfinite_mismatch_count]
        marks = [
            (0, spoiled, "x", figures.RED, "NaN or infinity"),
            (1, np.flatnonzero(output == np.inf).tolist(), ">", figures.GREY, "no error"),
        ]
        edge: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "clip_on": False}
        for side, rows, marker, color, words in marks:
            if rows:
                axes.plot([side] * len(rows), rows, marker, color=color, label=words, **edge)
        axes.set_yticks(places, list(map(figures.label, names)))
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_xlabel("signal-to-noise ratio, dB; higher is closer", fontsize=9)
        which = f"The {len(names)} worst of {len(self):,}" if len(names) < len(self) else "The"
        figures.tidy(axes, f"{which} layers, each alone with {self._formats}")
        figures.legend(axes)
        return figure

    def _sentences(self) -> list[str]:
        (worst,) = self.worst(1)
        error = self[worst].output
        verdict = f"the worst is {named(worst)}, which leaves the output at {error.sqnr_db:.1f} dB"
        if count := error.nonfinite_mismatch_count:
            verdict = f"{named(worst)} changes {counted(count, 'NaN or infinite value')}"
        elif not error.max_abs:
            verdict = "none changes the output"
        unseen = f"; the notes name {self._unseen:,} more" * bool(self._unseen)
        start = f"{counted(len(self), 'layer')}, each alone with {self._formats}"
        return [f"{start}; {verdict}{unseen}.", *self.notes]

    def _tables(self) -> list[Table]:
        header = ["name", "output SQNR, dB", "its relative L2", "local SQNR, dB", "its relative L2"]
        rows = []
        for name in self.worst(len(self)):
            errors = self[name].output, self[name].local
            cells = [cell for e in errors for cell in (f"{e.sqnr_db:.1f}", f"{e.rel_l2:.2e}")]
            count = errors[0].nonfinite_mismatch_count
            rows.append(Row([shown(name), *cells, number(count)], count > 0))
        return [Table([*header, "NaN or inf apart"], rows)]
