"""The error of one tensor against another, as `compare_models` and `diff` both report it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import Comparison, _tensorstats, compare, norm
from tensorstats._checkpoints import summary
from tensorstats._display import figures
from tensorstats._display.tables import Displayed
from tensorstats._display.words import number
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import is_lazy
from tensorstats._inputs.types import Reals
from tensorstats._public import public

if TYPE_CHECKING:
    from pandas import DataFrame

HEADER = ["SQNR, dB", "relative L2", "largest error", "cosine"]
HEADER += ["worst channel", "its SQNR, dB", "NaN or inf apart"]
_FAINT = 0.01  # of the median channel's norm: a fainter channel's ratio means nothing
_MOST_CHANNELS = 1 << 20  # more are mostly a flat array with an axis of length 1


@public
@dataclass(frozen=True)
class LayerError:
    """One tensor's figures from `compare`, and its worst channel.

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


def _worst_channel(ratios: Reals, norms: Reals) -> tuple[int | None, float]:
    if not (live := norms > 0).any():
        return None, math.nan
    counts = (norms >= _FAINT * np.median(norms[live])) & ~np.isnan(ratios)
    worst = int(np.where(counts, ratios, np.inf).argmin())
    return worst, float(ratios[worst])


@in_default_float_mode
def layer_error(
    actual: Any, reference: Any, shape: tuple[int, ...], axis: int, where: Any = None
) -> LayerError:
    """The channels lie along `axis`. One comparison gives their figures and those of the whole."""
    ndim = len(shape)
    channel: tuple[int | None, float] = None, math.nan
    has_channels = ndim > 1 and -ndim <= axis < ndim and shape[axis] <= _MOST_CHANNELS
    if not has_channels or is_lazy(actual) or is_lazy(reference):
        whole = compare(actual, reference, where=where)
    else:
        others = tuple(i for i in range(ndim) if i != axis % ndim)
        each, pooled = _tensorstats.compare_and_pool(actual, reference, others, where, None)
        if (whole := Comparison(*pooled.item())).max_abs > 0:
            norms = norm(reference, others, where=where, dtype=np.float64)
            channel = _worst_channel(each["sqnr_db"], norms)
    fields = whole.max_abs, whole.rel_l2, whole.sqnr_db, whole.cosine
    return LayerError(*fields, whole.nonfinite_mismatch_count, *channel)


def usual_axis(ndim: int) -> int:
    """Of an activation's channels: images have them first, and sequences last."""
    return 1 if ndim > 3 else -1


def badness(error: LayerError) -> tuple[bool, float, float]:
    relative = math.inf if math.isnan(error.rel_l2) else error.rel_l2
    return error.nonfinite_mismatch_count > 0, relative, error.max_abs


def cells(error: LayerError) -> list[str]:
    """Under HEADER."""
    channel = [str(error.worst_channel), f"{error.worst_channel_sqnr_db:.1f}"]
    return [
        f"{error.sqnr_db:.1f}",
        f"{error.rel_l2:.2e}",
        number(error.max_abs),
        f"{error.cosine:.6f}",
        *(["-", "-"] if error.worst_channel is None else channel),
        number(error.nonfinite_mismatch_count),
    ]


class LayerErrors(Displayed, Mapping[str, LayerError]):
    _errors: dict[str, LayerError]

    def __getitem__(self, name: str) -> LayerError:
        return self._errors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._errors)

    def __len__(self) -> int:
        return len(self._errors)

    def to_dataframe(self) -> DataFrame:
        """A `pandas.DataFrame` with a row for each name."""
        return summary.data_frame({name: asdict(error) for name, error in self.items()})

    def _plot(self, names: list[str], marked: str | None, mark: str) -> Any:
        """The signal-to-noise ratios in this order, with a line at the marked name."""
        figure = figures.pyplot_figure(3.4)
        axes = figure.subplots()
        whole, worst = np.array([(self[n].sqnr_db, self[n].worst_channel_sqnr_db) for n in names]).T
        axes.plot(whole, "o-", color=figures.BLUE, markersize=3, linewidth=1, label="whole tensor")
        axes.plot(worst, "o", color=figures.ORANGE, markersize=3, label="worst channel")
        figures.mark_above(axes, np.flatnonzero(whole == math.inf), "^", figures.GREY, "no error")
        place = None if marked is None else names.index(marked)
        if place is not None:
            axes.axvline(place, color=figures.RED, linewidth=0.9, label=mark)
        axes.set_ylabel("dB; higher is closer", fontsize=9)
        figures.tidy(axes, "Signal-to-noise ratio over depth\n")
        figures.name_the_layers(axes, names, place)
        figures.legend(axes)
        return figure
