"""What all the plots share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorstats._display.words import printable, shown
from tensorstats._inputs.optional import require

BLUE, ORANGE, RED, GREY = "#2f6fb0", "#e08a00", "#d1343a", "#8a8f98"
WIDTH = 10  # inches
LARGEST = 1e150  # matplotlib's own arithmetic overflows near the ends of float64
LEGEND = {"frameon": False, "fontsize": 8}
_LONGEST_LABEL = 44
_MOST_TICKS = 40

NewFigure = Callable[[float], Any]  # of a height in inches


def bare_figure(height: float) -> Any:
    """A figure that pyplot does not know of, so it needs no display and no closing."""
    require("matplotlib", "plotting")
    from matplotlib.figure import Figure

    return Figure((WIDTH, height), layout="constrained")


def pyplot_figure(height: float) -> Any:
    require("matplotlib", "plotting")
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(WIDTH, height), layout="constrained")
    if "inline" in pyplot.get_backend():  # which would show it once more, beside the cell's value
        pyplot.close(figure)
    return figure


def literal(text: str) -> str:
    """Escaped: matplotlib reads text between dollar signs as a formula."""
    return printable(text).replace("$", r"\$")


def label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """A name, shortened and escaped."""
    text = printable(shown(name))
    if len(text) > longest:
        text = "…" + text[1 - longest :]
    return literal(text)


def loggable(values: Any) -> NDArray[np.float64]:
    """With NaN for what a logarithmic axis cannot show."""
    values = np.asarray(values, np.float64)
    return np.where(values > 0, values.clip(1 / LARGEST, LARGEST), np.nan)


def log_axis(axes: Any, values: Any) -> None:
    if np.isfinite(loggable(values)).any():
        axes.set_yscale("log")


def tidy(axes: Any, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=8)
    axes.set_axisbelow(True)
    axes.grid(axis="y", alpha=0.25)


def mark_above(axes: Any, places: Any, marker: str, color: str, words: str, size: int = 4) -> None:
    """Puts markers along the top edge, for values that have no place on the axis."""
    if len(places):
        top = {"transform": axes.get_xaxis_transform(), "clip_on": False, "markersize": size}
        axes.plot(places, [1] * len(places), marker, color=color, label=words, **top)


def name_the_layers(axes: Any, names: list[str], marked: int | None = None) -> None:
    """Labels as many as fit, and always the marked one."""
    stride = math.ceil(len(names) / _MOST_TICKS)
    ticks = range((marked or 0) % stride, len(names), stride)
    prefix = _shared_prefix(names)
    labels = [label(names[tick].removeprefix(prefix)) for tick in ticks]
    longest = max(map(len, labels))
    slanted = {"rotation": 60, "ha": "right", "rotation_mode": "anchor", "fontsize": 7}
    axes.set_xticks(ticks, labels, **(slanted if longest * len(labels) > 90 else {}))
    figure = axes.figure.figure  # the whole, if the axes are in a subfigure
    figure.set_figheight(figure.get_figheight() + longest / 20)
    axes.set_xlim(-1, len(names))
    if marked is not None:
        axes.get_xticklabels()[ticks.index(marked)].set(color=RED, weight="bold")
    if prefix:
        axes.set_xlabel(f"“{label(prefix)}” is left out of the names", fontsize=8, color=GREY)


def _shared_prefix(names: list[str]) -> str:
    """Such as "resnet.encoder.", if it is long and nine names in ten begin with it."""
    middle = names[len(names) // 2]
    for end in range(len(middle), 7, -1):
        prefix = middle[:end]
        if prefix.endswith(".") and sum(n.startswith(prefix) for n in names) >= 0.9 * len(names):
            return prefix
    return ""


def legend(axes: Any, **options: Any) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), **LEGEND, **options)
