"""The range of each tensor over the model's depth."""

import re
from collections import defaultdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from tensorstats._activations.findings import checks
from tensorstats._activations.findings.nonfinite import is_faulty
from tensorstats._activations.store.recording import Origin, Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._activations.views.blocks import Member, stacks
from tensorstats._display import figures
from tensorstats._display.figures import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    NewFigure,
    label,
    legend,
    log_axis,
    loggable,
    tidy,
)
from tensorstats._inputs.types import limits

_LIMIT_COLOURS = {"float16": RED, "float8_e4m3fn": GREY}
# Red and grey are kept for faults and limits.
_ROLE_COLOURS = ("C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9")
_ROLE_STYLES = tuple(product((("o", "-"), ("^", "--")), _ROLE_COLOURS))
_MOST_STACKS, _MOST_ROWS, _MOST_TICKS = 4, 40, 16


def _range_of(tensors: list[Snapshot]) -> Any:
    """A row of peaks and a row of RMS. A mask's stand-in for -inf is no part of the range."""
    pairs = [(t.pooled.absmax, t.pooled.rms) for t in tensors]
    are_masks = [checks.holds_sentinel(tensor) for tensor in tensors]
    return np.where(are_masks, np.nan, loggable(pairs).T)


def _draw_limits(line: Any, peaks: Any) -> None:
    for name, colour in _LIMIT_COLOURS.items():
        if (peaks > (limit := limits(np.dtype(name))[1]) / 30).any():
            line(limit, color=colour, linestyle=":", linewidth=1.1, label=f"{name} limit")


def _spoiled(tensors: list[Snapshot], origin: Origin | None) -> list[int]:
    carriers = {origin.tensor, *origin.related} if origin else set()
    return [i for i, t in enumerate(tensors) if is_faulty(t.pooled) or t.name in carriers]


def _in_turn(axes: Any, title: str, tensors: list[Snapshot], origin: Origin | None) -> None:
    peaks, rms = _range_of(tensors)
    axes.vlines(range(len(tensors)), rms, peaks, color=BLUE, alpha=0.25)
    size = 4 if len(tensors) < 120 else 2
    axes.plot(peaks, "o", color=BLUE, markersize=size, label="largest magnitude")
    axes.plot(rms, "o", color=ORANGE, markersize=size, label="RMS")
    axes.margins(y=0.1)
    log_axis(axes, peaks)
    _draw_limits(axes.axhline, peaks)
    names = [tensor.name for tensor in tensors]
    marked = names.index(origin.tensor) if origin and origin.tensor in names else None
    figures.mark_above(axes, _spoiled(tensors, origin), "x", RED, "NaN or infinity", size + 1)
    if marked is not None:
        axes.axvline(marked, color=RED, linewidth=0.9, label="the first of those")
    tidy(axes, f"{title}: range over depth\n")
    figures.name_the_layers(axes, names, marked)
    legend(axes)


def _in_rows(axes: Any, title: str, tensors: list[Snapshot], origin: Origin | None) -> None:
    (peaks, rms), rows = _range_of(tensors), range(len(tensors))
    axes.hlines(rows, rms, peaks, color=BLUE, alpha=0.25)
    axes.plot(peaks, rows, "o", color=BLUE, markersize=4, label="largest magnitude")
    axes.plot(rms, rows, "o", color=ORANGE, markersize=4, label="RMS")
    if np.isfinite(peaks).any():
        axes.set_xscale("log")
    _draw_limits(axes.axvline, peaks)
    if spoiled := _spoiled(tensors, origin):
        edge = {"transform": axes.get_yaxis_transform(), "clip_on": False, "markersize": 5}
        axes.plot([1] * len(spoiled), spoiled, "x", color=RED, label="NaN or infinity", **edge)
    tidy(axes, f"{title} outside the blocks")
    axes.set_yticks(rows, [label(tensor.name) for tensor in tensors])
    axes.set_ylim(len(tensors) - 0.5, -0.5)
    for tensor, text in zip(tensors, axes.get_yticklabels(), strict=True):
        if origin and tensor.name == origin.tensor:
            text.set(color=RED, weight="bold")
    legend(axes)


def _lines(
    tensors: list[Snapshot], members: dict[str, Member], blocks: list[Any]
) -> dict[str, Any]:
    """Peaks and RMS by role, largest first. Of roles with the same values, the shortest stays."""
    column = {block: i for i, block in enumerate(blocks)}
    lines: dict[str, Any] = defaultdict(lambda: np.full((2, len(blocks)), np.nan))
    for tensor, pair in zip(tensors, _range_of(tensors).T, strict=True):
        block, _, role = members[tensor.name]
        lines[role][:, column[block]] = pair
    shortest = sorted(lines, key=lambda role: ("drop" in role, len(role)))
    distinct = {lines[role].tobytes(): role for role in reversed(shortest)}
    roles = (role for role in distinct.values() if np.isfinite(lines[role]).any())
    return {role: lines[role] for role in sorted(roles, key=lambda r: -np.nanmax(lines[r]))}


def _role_label(role: str) -> str:
    return " " + label(role if role[:1] not in "#[:" else f"(block){role}")  # "_" would hide it


def _by_role(
    panel: Any,
    title: str,
    tensors: list[Snapshot],
    members: dict[str, Member],
    origin: Origin | None,
) -> None:
    blocks = sorted({member.block for member in members.values()})
    lines = _lines(tensors, members, blocks)
    pair = panel.subplots(1, 2, sharex=True, sharey=True)
    spoiled = sorted(
        {blocks.index(members[tensors[i].name].block) for i in _spoiled(tensors, origin)}
    )
    for row, (axes, measure) in enumerate(zip(pair, ("largest magnitude", "RMS"), strict=True)):
        for rank, (role, values) in enumerate(lines.items()):
            if rank < len(_ROLE_STYLES):
                (marker, dashes), colour = _ROLE_STYLES[rank]
                style: dict[str, Any] = {"marker": marker, "linestyle": dashes, "color": colour}
                style["label"] = _role_label(role)
            else:
                style = {"marker": ".", "color": GREY, "alpha": 0.35, "zorder": 1}
                style["label"] = f" {len(lines) - rank:,} smaller" * (rank == len(_ROLE_STYLES))
            axes.plot(values[row], linewidth=1.1, markersize=3, **style)
        peaks = np.array([values[0] for values in lines.values()])
        log_axis(axes, peaks)
        _draw_limits(axes.axhline, peaks)
        figures.mark_above(axes, spoiled, "x", RED, "NaN or infinity", 5)
        if origin and (first := members.get(origin.tensor)):
            words = f"first in{_role_label(first.role)}"
            axes.axvline(blocks.index(first.block), color=RED, linewidth=0.9, label=words)
        tidy(axes, measure)
        ticks = range(0, len(blocks), -(-len(blocks) * len(blocks[0]) // _MOST_TICKS))
        axes.set_xticks(ticks, [".".join(map(str, blocks[tick])) for tick in ticks])
        axes.set_xlim(-0.5, len(blocks) - 0.5)
    panel.suptitle(title, x=0.01, ha="left", fontsize=10)
    panel.legend(*axes.get_legend_handles_labels(), loc="outside right center", **figures.LEGEND)


def draw(run: Recording, tensors: list[Snapshot], new_figure: NewFigure) -> Any:
    """A panel for each stack of blocks, and one for the other tensors."""
    are_tokens = all(t.is_input and not t.is_float for t in tensors)  # drawn if there is no more
    groups = {
        "Outputs": [t for t in tensors if not (t.is_gradient or t.is_parameter or t.is_input)],
        "Inputs": [t for t in tensors if t.is_input and (t.is_float or are_tokens)],
        "Gradients": [t for t in reversed(tensors) if t.is_gradient and not t.is_parameter],
        "Parameters": [t for t in tensors if t.is_parameter and not t.is_gradient],
        "Parameters' gradients": [t for t in tensors if t.is_parameter and t.is_gradient],
    }
    panels: list[tuple[float, Any]] = []
    for title, group in groups.items():
        panels += _panels(title, group, run.origins.get(group[0].is_gradient)) if group else []
    heights = [height for height, _ in panels]
    figure = new_figure(sum(heights))
    places = figure.subfigures(len(panels), squeeze=False, height_ratios=heights).flat
    for place, (_, fill) in zip(places, panels, strict=True):
        fill(place)
    return figure


def _panels(title: str, tensors: list[Snapshot], origin: Origin | None) -> list[tuple[float, Any]]:
    """The height of each in inches, and a function that fills it."""
    found = stacks([tensor.name for tensor in tensors])
    largest = sorted(found, key=lambda stem: -len(found[stem]))[:_MOST_STACKS]
    panels: list[tuple[float, Any]] = []
    for members in (found[stem] for stem in found if stem in largest):
        inside = [tensor for tensor in tensors if tensor.name in members]
        tensors = [tensor for tensor in tensors if tensor.name not in members]
        pattern = re.sub(r"(?<![^.])\d+(?![^.])", "*", members[inside[0].name].module)
        words = f"{title} of {label(pattern)}, by block; a role that repeats another is left out"
        panels.append(
            (3.8, partial(_by_role, title=words, tensors=inside, members=members, origin=origin))
        )
    if panels and 0 < len(tensors) <= _MOST_ROWS:
        height = max(0.8 + 0.16 * len(tensors), 1.4)
        panels.append((height, lambda panel: _in_rows(panel.subplots(), title, tensors, origin)))
    elif tensors:
        panels.append((3.4, lambda panel: _in_turn(panel.subplots(), title, tensors, origin)))
    return panels
