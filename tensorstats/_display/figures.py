"""What all the plots share."""

import math
from typing import Any

from tensorstats._display.words import printable, shown
from tensorstats._inputs.optional import require

BLUE, ORANGE, RED, GREY = "#2f6fb0", "#e08a00", "#d1343a", "#8a8f98"
WIDTH = 10  # inches
_LONGEST_LABEL = 44
_MOST_TICKS = 40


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


def label(name: str) -> str:
    """A name, shortened, and escaped: matplotlib reads text between dollar signs as a formula."""
    text = printable(shown(name))
    if len(text) > _LONGEST_LABEL:
        text = "…" + text[1 - _LONGEST_LABEL :]
    return text.replace("$", r"\$")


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
    axes.figure.set_figheight(axes.figure.get_figheight() + longest / 20)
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
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8, **options)
