"""The four pictures of a run."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorstats._activations.findings import checks
from tensorstats._activations.findings.nonfinite import is_faulty
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._checkpoints import summary
from tensorstats._checkpoints.include import Include
from tensorstats._display import figures
from tensorstats._display.figures import BLUE, GREY, ORANGE, RED, label, legend, tidy
from tensorstats._inputs.types import limits

NewFigure = Callable[[float], Any]

_LIMIT_COLOURS = {"float16": RED, "float8_e4m3fn": GREY}
_MOST_CHOSEN = 24
_LARGEST = 1e150  # matplotlib's own arithmetic overflows near the ends of float64


def _loggable(values: Any) -> NDArray[np.float64]:
    """With NaN for what a logarithmic axis cannot show."""
    values = np.asarray(values, np.float64)
    return np.where(values > 0, values.clip(1 / _LARGEST, _LARGEST), np.nan)


def _log_axis(axes: Any, values: Any) -> None:
    if np.isfinite(_loggable(values)).any():
        axes.set_yscale("log")


def _by_direction(tensors: list[Snapshot]) -> dict[str, list[Snapshot]]:
    groups = {
        "Outputs": [tensor for tensor in tensors if not tensor.is_gradient],
        "Gradients": [tensor for tensor in reversed(tensors) if tensor.is_gradient],
    }
    return {title: group for title, group in groups.items() if group}


def _range(run: Recording, tensors: list[Snapshot], most: int, new_figure: NewFigure) -> Any:
    groups = _by_direction(tensors)
    figure = new_figure(3.4 * len(groups))
    panels = figure.subplots(len(groups), squeeze=False).flat
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        peaks = _loggable([np.nan if checks.holds_sentinel(t) else t.pooled.absmax for t in group])
        rms = np.where(np.isnan(peaks), np.nan, _loggable([t.pooled.rms for t in group]))
        axes.vlines(range(len(group)), rms, peaks, color=BLUE, alpha=0.25)
        size = 4 if len(group) < 120 else 2
        axes.plot(peaks, "o", color=BLUE, markersize=size, label="largest magnitude")
        axes.plot(rms, "o", color=ORANGE, markersize=size, label="RMS")
        axes.margins(y=0.1)
        _log_axis(axes, peaks)
        for name, colour in _LIMIT_COLOURS.items():
            limit, words = limits(np.dtype(name))[1], f"{name} limit"
            if (peaks > limit / 30).any():
                axes.axhline(limit, color=colour, linestyle="--", linewidth=0.9, label=words)
        names = [tensor.name for tensor in group]
        origin = run.origins.get(group[0].is_gradient)
        marked = names.index(origin.tensor) if origin and origin.tensor in names else None
        carriers = {origin.tensor, *origin.related} if origin else set()
        spoiled = [i for i, t in enumerate(group) if is_faulty(t.pooled) or t.name in carriers]
        figures.mark_above(axes, spoiled, "x", RED, "NaN or infinity", size + 1)
        if marked is not None:
            axes.axvline(marked, color=RED, linewidth=0.9, label="the first of those")
        tidy(axes, f"{title}: range over depth\n")
        figures.name_the_layers(axes, names, marked)
        legend(axes)
    return figure


def _evenly_spaced(tensors: list[Snapshot], most: int) -> list[Snapshot]:
    """Evenly over the depth, and without those that only pass another's values on."""
    distinct = [t for i, t in enumerate(tensors) if not i or t.pooled != tensors[i - 1].pooled]
    picks = np.linspace(0, len(distinct) - 1, min(most, len(distinct))).round().astype(int)
    return [distinct[pick] for pick in picks]


def _panels(count: int, columns: int, new_figure: NewFigure) -> tuple[Any, list[Any]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = new_figure(0.8 + 2.1 * rows)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _noteworthy(
    run: Recording, tensors: list[Snapshot], kinds: tuple[str, ...], most: int
) -> list[Snapshot]:
    """Those that findings name, and then others to fill the picture."""
    names = [finding.tensor for finding in checks.findings(run) if finding.kind in kinds]
    names += [tensor.name for tensor in _evenly_spaced(tensors, most)]
    present = {tensor.name for tensor in tensors}
    chosen = [name for name in dict.fromkeys(names) if name in present][:most]
    return [tensor for tensor in tensors if tensor.name in chosen]


def _channels(run: Recording, tensors: list[Snapshot], most: int, new_figure: NewFigure) -> Any:
    if not (tensors := [tensor for tensor in tensors if tensor.channels]):
        raise ValueError("no tensor has channels; pass channel_axis to watch or Run")
    if len(tensors) > most:
        outputs_if_any, *_ = _by_direction(tensors).values()
        tensors = _noteworthy(run, outputs_if_any, ("outliers", "dead"), most)
    figure, panels = _panels(len(tensors), 2, new_figure)
    for axes, tensor in zip(panels, tensors, strict=True):
        peaks = _loggable(tensor.channels and tensor.channels.absmax)
        outliers, dead = checks.outlier_channels(tensor)[0], checks.dead_channels(tensor)
        axes.plot(peaks, ".", color=BLUE, markersize=2.5 if peaks.size > 200 else 5)
        axes.plot(outliers, peaks[outliers], "o", color=RED, markersize=4)
        for rank, channel in enumerate(outliers[:3]):
            side = {"xytext": (-5, 0), "ha": "right"} if rank % 2 else {"xytext": (5, 0)}
            place = {"textcoords": "offset points", "va": "center", **side}
            axes.annotate(channel, (channel, peaks[channel]), color=RED, fontsize=8, **place)
        axes.plot(dead, [0.03] * dead.size, "|", color=GREY, transform=axes.get_xaxis_transform())
        _log_axis(axes, peaks)
        axes.margins(y=0.12)
        axes.locator_params("x", integer=True)
        tidy(axes, label(tensor.name) + f" ({dead.size:,} dead, in grey)" * bool(dead.size))
    figure.supxlabel("channel", fontsize=9)
    figure.supylabel("largest magnitude", fontsize=9)
    return figure


def _histograms(run: Recording, tensors: list[Snapshot], most: int, new_figure: NewFigure) -> Any:
    if not run.distribution:
        raise ValueError("the run has no histograms; pass distribution=True to watch or Run")
    if len(tensors) > most:
        tensors = _evenly_spaced(tensors, most)
    figure, panels = _panels(len(tensors), 3, new_figure)
    for axes, tensor in zip(panels, tensors, strict=True):
        low, high = tensor.pooled.min, tensor.pooled.max
        if 1 / _LARGEST < high - low < _LARGEST:
            edges = summary.even_edges(low, high, 60)
            counts, _ = run.pooled(tensor.name).histogram(edges)
            axes.stairs(counts, edges, fill=True, color=BLUE)
            axes.set(yscale="log", ylim=(0.5, None))
        else:
            words = f"all from {low:g} to {high:g}" if tensor.pooled.count else "no finite value"
            axes.text(0.5, 0.5, words, ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
        tidy(axes, label(tensor.name))
        axes.title.set_fontsize(8)
    figure.supxlabel("value", fontsize=9)
    figure.supylabel("count", fontsize=9)
    return figure


def _steps(run: Recording, tensors: list[Snapshot], most: int, new_figure: NewFigure) -> Any:
    if not run.step:
        raise ValueError("the run has no steps; call run.step() after each")
    groups = _by_direction(tensors)
    figure = new_figure(3.2 * len(groups))
    panels = figure.subplots(len(groups), squeeze=False, sharex=True).flat
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        if len(group) > most:
            group = _noteworthy(run, group, ("growth", "collapse"), most)
        marker = "." if run.step < 30 else ""
        lines = [
            axes.plot(t.steps["step"], _loggable(t.steps["rms"]), marker=marker)[0] for t in group
        ]
        labels = [f" {label(tensor.name)}" for tensor in group]  # a leading "_" would hide one
        if origin := run.origins.get(group[0].is_gradient):
            lines.append(axes.axvline(origin.step, color=RED, linestyle="--", linewidth=0.9))
            labels.append(" first NaN or infinity")
        _log_axis(axes, np.concatenate([tensor.steps["rms"] for tensor in group]))
        axes.locator_params("x", integer=True)
        tidy(axes, f"{title}: RMS over steps")
        legend(axes, handles=lines, labels=labels)
    axes.set_xlabel("step", fontsize=9)
    return figure


# How to draw each kind, and the most tensors that it shows unless `include` chooses them.
KINDS = {
    "range": (_range, 0),  # it shows them all
    "channels": (_channels, 6),
    "histograms": (_histograms, 9),
    "steps": (_steps, 8),
}


def draw(run: Recording, kind: str, include: Include, new_figure: NewFigure) -> Any:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    if not (tensors := run.snapshots(include)):
        raise ValueError("include selects no name" if run.series else "nothing was recorded")
    plot, most = KINDS[kind]
    return plot(run, tensors, most if include is None else _MOST_CHOSEN, new_figure)
