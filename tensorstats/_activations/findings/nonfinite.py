"""Tells a NaN or an infinity that is a fault from a mask, and keeps the first fault."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tensorstats._activations.findings.finding import Finding
from tensorstats._display.words import all_named, listed, named, number
from tensorstats._inputs.device_array import mask_of
from tensorstats._inputs.tensors import view

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tensorstats._activations.store.series import Part, Series
    from tensorstats._functions.stats import Stats

_SEARCH_ELEMENTS = 1 << 16


def is_faulty(stats: Stats) -> bool:
    """A -inf alone may be a mask, but these never are."""
    return bool(stats.nan_count or stats.posinf_count)


def is_additive_mask(stats: Stats) -> bool:
    return bool(stats.neginf_count and stats.size - stats.neginf_count == stats.zero_count > 0)


def first_index(parts: Sequence[Part], stats: Stats) -> tuple[int, ...] | None:
    """Of the first NaN or +inf if there is one, else of the first -inf."""
    for position, part in enumerate(parts):
        stored, negated = view(part.x)
        selected = np.broadcast_to(
            True if part.where is None else view(part.where)[0], stored.shape
        )
        if (hidden := mask_of(part.x)) is not None:
            selected = selected & ~hidden
        for start in range(0, stored.size, _SEARCH_ELEMENTS):  # a mask's is near the start
            piece = slice(start, start + _SEARCH_ELEMENTS)
            with np.errstate(invalid="ignore"):
                values = -stored.flat[piece] if negated else stored.flat[piece]
                bad = ~np.isfinite(values) & (np.isneginf(values) != is_faulty(stats))
            if (bad := bad & selected.flat[piece]).any():
                index = tuple(map(int, np.unravel_index(start + bad.argmax(), stored.shape)))
                return index if len(parts) == 1 else (position, *index[1:])
    return None


def contents(stats: Stats, dtype: str, index: tuple[int, ...] | None) -> str:
    """Such as "3 NaN and 1 +inf among 512 float16 values, the first at [0, 7]"."""
    counts = {"NaN": stats.nan_count, "+inf": stats.posinf_count, "-inf": stats.neginf_count}
    found = listed([f"{number(count)} {kind}" for kind, count in counts.items() if count])
    if stats.size == 1:
        return f"a {dtype} {found.removeprefix('1 ')}"
    position = f", the first at {list(index)}" if index else ""
    return f"{found} among {number(stats.size)} {dtype} values{position}"


class Outbreaks:
    """The first fault in outputs and the first in gradients, and what carried each in its pass.

    They are kept apart because loss scaling makes gradients overflow now and then on purpose.
    """

    def __init__(self) -> None:
        self.origins: dict[bool, Finding] = {}  # in order of time, by whether it is in a gradient
        self._seen_since: dict[bool, set[str]] = {}  # while the origin's pass lasts

    def origin(self, is_gradient: bool = False) -> Finding | None:
        return self.origins.get(is_gradient)

    def begin(self, finding: Finding | None, step: int, is_gradient: bool = False) -> None:
        if finding and is_gradient not in self.origins:
            self.origins[is_gradient] = replace(finding, step=step)
            self._seen_since[is_gradient] = {finding.tensor} if finding.where == "output" else set()

    def blame_first(
        self, name: str, series: Series, parts: Sequence[Part], stats: Stats, step: int
    ) -> None:
        """For a tensor whose inputs are unknown."""
        cannot_be_mask = stats.neginf_count and (series.is_gradient or not stats.count)
        if series.is_gradient in self.origins or not (is_faulty(stats) or cannot_be_mask):
            return
        index = first_index(parts, stats)
        message = (
            f"The first NaN or infinity {'in a gradient ' * series.is_gradient}is in "
            f"{named(name)}: {contents(stats, series.dtype, index)}."
        )
        if series.is_gradient:
            message += " It came from the backward pass of whatever uses that output."
        finding = Finding("nonfinite", "error", series.module, name, message, step, index)
        self.begin(finding, step, series.is_gradient)

    def follow(self, name: str, is_gradient: bool, stats: Stats) -> None:
        if (seen := self._seen_since.get(is_gradient)) is None:
            return
        if name in seen:  # which is how `record` shows that a new pass has begun
            self._seen_since.pop(is_gradient, None)
        elif stats.count < stats.size and not is_additive_mask(stats):
            origin = self.origins[is_gradient]
            self.origins[is_gradient] = replace(origin, related=(*origin.related, name))
        seen.add(name)

    def end_pass(self) -> None:
        self._seen_since.clear()

    def findings(self, steps: int) -> list[Finding]:
        findings = []
        for origin in list(self.origins.values()):
            message = origin.message + f" That was in step {origin.step:,}." * bool(steps)
            if origin.related:
                message += f" It was then carried by {all_named(origin.related, 2)}."
            findings.append(replace(origin, message=message))
        return findings
