"""The pictures of a run."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorstats._activations.findings import checks
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._activations.views import depth, positions
from tensorstats._checkpoints import summary
from tensorstats._checkpoints.include import Include
from tensorstats._display.figures import (
    BLUE,
    GREY,
    LARGEST,
    RED,
    NewFigure,
    label,
    legend,
    log_axis,
    loggable,
    tidy,
)

_MOST_CHOSEN = 24


def _by_direction(tensors: list[Snapshot]) -> dict[str, list[Snapshot]]:
    groups = {
        "Outputs": [tensor for tensor in tensors if not tensor.is_gradient],
        "Gradients": [tensor for tensor in reversed(tensors) if tensor.is_gradient],
    }
    return {title: group for title, group in groups.items() if group}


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
        peaks = loggable(tensor.channels and tensor.channels.absmax)
        outliers, dead = checks.outlier_channels(tensor)[0], checks.dead_channels(tensor)
        axes.plot(peaks, ".", color=BLUE, markersize=2.5 if peaks.size > 200 else 5)
        axes.plot(outliers, peaks[outliers], "o", color=RED, markersize=4)
        for rank, channel in enumerate(outliers[:3]):
            side = {"xytext": (-5, 0), "ha": "right"} if rank % 2 else {"xytext": (5, 0)}
            place = {"textcoords": "offset points", "va": "center", **side}
            axes.annotate(channel, (channel, peaks[channel]), color=RED, fontsize=8, **place)
        axes.plot(dead, [0.03] * dead.size, "|", color=GREY, transform=axes.get_xaxis_transform())
        log_axis(axes, peaks)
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
        if 1 / LARGEST < high - low < LARGEST:
            edges = summary.even_edges(low, high, 60)
            counts, _ = run.pooled(tensor.name).histogram(edges)
            axes.stairs(counts, edges, fill=True, color=BLUE)
            axes.set(yscale="log", ylim=(0.5, None))
        else:
            words = f"all from {low:g} to {high:g}" if tensor.pooled.count else "no finite value"
            axes.text(0.5, 0.5, words, ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
        tidy(axes, label(tensor.name, 36))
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
            axes.plot(t.steps["step"], loggable(t.steps["rms"]), marker=marker)[0] for t in group
        ]
        labels = [f" {label(tensor.name)}" for tensor in group]  # a leading "_" would hide one
        if origin := run.origins.get(group[0].is_gradient):
            lines.append(axes.axvline(origin.step, color=RED, linestyle="--", linewidth=0.9))
            labels.append(" first NaN or infinity")
        log_axis(axes, np.concatenate([tensor.steps["rms"] for tensor in group]))
        axes.locator_params("x", integer=True)
        tidy(axes, f"{title}: RMS over steps")
        legend(axes, handles=lines, labels=labels)
    axes.set_xlabel("step", fontsize=9)
    return figure


# How to draw the kinds that show a few tensors, and how many unless `include` chooses them.
_OF_A_FEW = {
    "channels": (_channels, 6),
    "histograms": (_histograms, 9),
    "steps": (_steps, 8),
}
KINDS = ("range", "positions", *_OF_A_FEW)


def draw(
    run: Recording,
    kind: str,
    include: Include,
    new_figure: NewFigure,
    labels: Iterable[object] | None = None,
) -> Any:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    if not (tensors := run.snapshots(include)):
        raise ValueError("include selects no name" if run.series else "nothing was recorded")
    if kind == "positions":
        return positions.draw(run, tensors, new_figure, labels)
    if labels is not None:
        raise ValueError(f"labels are for the kind 'positions', not {kind!r}")
    if kind == "range":
        return depth.draw(run, tensors, new_figure)
    plot, most = _OF_A_FEW[kind]
    return plot(run, tensors, most if include is None else _MOST_CHOSEN, new_figure)
