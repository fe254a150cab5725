"""The heat map of position against depth."""

import math
from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np

from tensorstats._activations.findings.checks import holds_sentinel
from tensorstats._activations.store.peaks import Positions
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._activations.views.blocks import sections
from tensorstats._display.figures import RED, NewFigure, label, literal, loggable
from tensorstats._display.words import counted

_MOST_PANELS, _MOST_LABELS, _MOST_ROW_LABELS = 2, 64, 36
_MOST_CELLS = 400  # along each side
_LONGEST_TOKEN = 16
_DECADES = 5  # below the largest value, the colours end


def _sequences(tensors: list[Snapshot]) -> list[dict[str, Positions]]:
    """Names of the same batch and length belong together, but a decoder's not to an encoder's."""
    groups: dict[object, dict[str, Positions]] = defaultdict(dict)
    is_decoder = False
    for tensor in tensors:
        is_decoder |= "decoder" in tensor.module.split(".")
        if (found := tensor.positions) and tensor.is_float and not holds_sentinel(tensor):
            groups[found.batch, found.peaks.size, is_decoder][tensor.name] = found
    largest = sorted(groups, key=lambda key: -len(groups[key]))[:_MOST_PANELS]
    return [group for key, group in groups.items() if key in largest]


def can_draw(tensors: list[Snapshot]) -> bool:
    return bool(_sequences(tensors))


def _name_the_rows(axes: Any, names: list[str]) -> None:
    """Each, if they fit, and else the first row of each block."""
    words = names if len(names) <= _MOST_ROW_LABELS else list(sections(names).values())
    ticks = [-math.inf]
    for row, word in enumerate(words):
        is_next = row == 0 or word != words[row - 1]
        is_thin = len(names) > _MOST_ROW_LABELS and row and words[row + 1 : row + 2] != [word]
        if is_next and not is_thin and row - ticks[-1] >= len(names) / _MOST_ROW_LABELS:
            ticks.append(row)
    axes.set_yticks(ticks[1:], [label(words[int(row)]) for row in ticks[1:]])


def _name_the_columns(axes: Any, labels: list[str], peaks: Any) -> None:
    """As many as fit, and always the one with the largest value."""
    stride = math.ceil(len(peaks) / _MOST_LABELS)
    ticks = range(int(np.nan_to_num(peaks).argmax()) % stride, len(peaks), stride)
    words = [f"{literal(labels[tick][:_LONGEST_TOKEN])}  {tick}" for tick in ticks]
    axes.set_xticks(ticks, words, rotation=90)


def _heat_map(axes: Any, group: dict[str, Positions], labels: list[str] | None, top: float) -> Any:
    matplotlib = import_module("matplotlib")
    table = np.array([found.peaks for found in group.values()])
    # A cell holds the largest of its values, since a lone one would vanish between pixels.
    height, width = (math.ceil(length / _MOST_CELLS) for length in table.shape)
    cells = np.fmax.reduceat(table, range(0, table.shape[1], width), axis=1)
    cells = np.fmax.reduceat(cells, range(0, len(table), height))
    finite = loggable(np.where(cells < np.inf, cells, np.nan))
    low = max(np.nanmin(finite, initial=top / 10), top / 10**_DECADES)
    image = axes.imshow(
        np.where(cells == np.inf, 2 * top, cells.clip(low, top)),
        cmap=matplotlib.colormaps["viridis"].with_extremes(over=RED, bad="white"),
        norm=matplotlib.colors.LogNorm(low, top * 1.001),
        extent=(-0.5, cells.shape[1] * width - 0.5, len(cells) * height - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    axes.locator_params("x", integer=True, min_n_ticks=1)
    if labels:
        _name_the_columns(axes, labels, np.fmax.reduce(table))
    _name_the_rows(axes, list(group))
    axes.tick_params(labelsize=8)
    words = "largest magnitude" + "; red is NaN or infinity" * bool((cells == np.inf).any())
    bar = axes.figure.colorbar(image, ax=axes, pad=0.01, aspect=40)
    bar.set_label(words, fontsize=8)
    bar.ax.tick_params(which="both", labelsize=8)


def draw(
    run: Recording, tensors: list[Snapshot], new_figure: NewFigure, labels: Iterable[object] | None
) -> Any:
    if run.position_axis is None:
        raise ValueError("the run has no positions; pass position_axis to watch or Run")
    tensors = [t for t in tensors if not (t.is_gradient or t.is_parameter)] or tensors
    if not (groups := _sequences(tensors)):
        raise ValueError(f"no floating tensor has the sequence along axis {run.position_axis}")
    if isinstance(labels, str):
        raise TypeError("labels must hold one for each position, such as a list of tokens")
    words = None if labels is None else list(map(str, labels))
    firsts = [next(iter(group.values())) for group in groups]
    lengths = [first.peaks.size for first in firsts]
    # The last token that `generate` returns never went through the model.
    fits = [i for i, n in enumerate(lengths) if words and len(words) - n in (0, 1)]
    if words is not None and not fits:
        found = " or ".join(f"{length:,}" for length in lengths)
        raise ValueError(f"there are {counted(len(words), 'label')} for {found} positions")
    heights = [1.6 + min(0.16 * len(group), 4.4) for group in groups]
    figure = new_figure(sum(heights))
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights).flat
    for i, (axes, group) in enumerate(zip(panels, groups, strict=True)):
        peaks = np.concatenate([found.peaks for found in group.values()])
        top = np.nan_to_num(np.fmax.reduce(loggable(peaks[peaks < np.inf]), initial=np.nan), nan=1)
        _heat_map(axes, group, words if fits == [i] else None, top)
        batch = f" as of batch {firsts[i].batch:,}" if firsts[i].batch is not None else ""
        title = f"{counted(len(group), 'tensor')} by position{batch}, over all examples"
        axes.set_title(title, loc="left", fontsize=10)
    left_out = len(tensors) - sum(map(len, groups))
    rest = f" ({counted(left_out, 'tensor')} of another layout not shown)" * bool(left_out)
    rest += "\nNo labels, as they fit both panels: choose one with include." * (len(fits) > 1)
    axes.set_xlabel(f"position{rest}", fontsize=9)
    return figure
