"""Where a name's largest magnitude was, and the largest at each position of its latest batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorstats import Accumulator, Stats, nanargmax, nanargmin, stats
from tensorstats._activations.capture.layout import Span
from tensorstats._activations.capture.outputs import Batch, Part
from tensorstats._inputs.arguments import selection_of
from tensorstats._inputs.tensors import is_lazy, shape_and_type, view
from tensorstats._public import public

MAX_POSITIONS = 1 << 20


@public
@dataclass(frozen=True)
class Peak:
    """The finite element of the largest magnitude. What is not known of it is None.

    Examples
    --------
    >>> run = ts.Run(position_axis=0)
    >>> run.record("hidden", [[1.0, 2.0], [-9.0, 3.0]])
    >>> run.peak("hidden")
    Peak(value=-9.0, index=(1, 0), step=0, batch=0, position=1)
    """

    value: float
    """With its sign, or NaN if no element was finite."""
    index: tuple[int, ...] | None = None
    """Within its own tensor."""
    step: int | None = None
    batch: int | None = None
    """Counts the recorded forward passes from 0, or with `Run.record` the name's batches."""
    position: int | None = None
    """Along `position_axis`, from the start of the sequence."""


def signed_peak(found: Stats) -> float:
    """Of a value and its negative, the positive one."""
    return float(found.max if found.max >= -found.min else found.min)


def higher(a: Peak | None, b: Peak | None) -> Peak | None:
    """Of equals the earlier one, whichever comes first here."""

    def rank(peak: Peak) -> tuple[object, ...]:
        when = (-1 if each is None else each for each in (peak.step, peak.batch, peak.position))
        return -abs(peak.value), *when, peak.index or (), -peak.value

    return min(filter(None, (a, b)), key=rank, default=None)


def _index_of(value: float, parts: list[Part], found: Stats) -> tuple[int, ...] | None:
    """The first. It reads the elements again, which for Dask would be to compute them again."""
    for number, (x, where) in enumerate(parts):
        if is_lazy(x) or (len(parts) > 1 and value not in ((own := stats(x)).min, own.max)):
            continue
        is_greatest, shape = value == found.max, shape_and_type(x)[0]
        if found.posinf_count if is_greatest else found.neginf_count:
            selected = selection_of(where, shape)
            where = np.isfinite(view(x)[0]) & (True if selected is None else selected)
        flat = (nanargmax if is_greatest else nanargmin)(x, where=where)
        index = tuple(map(int, np.unravel_index(flat, shape)))
        return index if len(parts) == 1 else (number, *index[1:])
    return None


def first_peak(
    parts: list[Part], found: Stats, profile: Profile | None
) -> tuple[float, tuple[int, ...] | None]:
    """The value and its index. Where the elements are gone, the first position gives the sign."""
    values = {float(each) for each in (found.max, found.min) if abs(each) == found.absmax}
    places = {at: value for value in values if (at := _index_of(value, parts, found)) is not None}
    if places:
        return places[min(places)], min(places)
    if profile and profile.by_position.max[np.nanargmax(profile.by_position.absmax)] != found.max:
        return float(found.min), None
    return signed_peak(found), None


class Positions(NamedTuple):
    """The sequence that was recorded last."""

    batch: int | None
    peaks: NDArray[np.float64]
    """NaN for padding and for what was not seen, and +inf where there was a NaN or a +inf."""
    sequence: int | None = None
    """As its `Span` had it. It is not saved."""


def joined(a: Positions | None, b: Positions | None) -> Positions | None:
    """As if the examples of both had been one batch."""
    if not (a and b):
        return None
    table = np.full((2, max(a.peaks.size, b.peaks.size)), math.nan)
    table[0, : a.peaks.size], table[1, : b.peaks.size] = a.peaks, b.peaks
    batch = None if a.batch is None or b.batch is None else max(a.batch, b.batch)
    return Positions(batch, np.fmax(*table))


class Profile(NamedTuple):
    """The statistics at each position of one batch."""

    span: Span
    by_position: Stats

    @classmethod
    def enqueue(cls, batch: Batch, span: Span | None) -> Callable[[], Profile | None]:
        """Reads the batch. Only the function that it returns may wait for a GPU."""
        if not span or len(batch.parts) > 1 or not 0 < batch.shape[span.axis] <= MAX_POSITIONS:
            return lambda: None
        accumulator = Accumulator(span.axis)
        accumulator.update(*batch.parts[0])
        return cache(lambda: cls(span, accumulator.stats()))

    def position_of_peak(self, index: tuple[int, ...] | None) -> int:
        within: Any = index[self.span.axis] if index else np.nanargmax(self.by_position.absmax)
        return int(self.span.cached) + self.span.skipped + int(within)

    def lacks_start(self, earlier: Positions | None) -> bool:
        """Whether it goes on from a cache that `earlier` is not known to have filled."""
        is_same = (
            earlier and earlier.sequence is not None and earlier.sequence == self.span.sequence
        )
        return bool(int(self.span.cached)) and not is_same

    def after(self, earlier: Positions | None, batch: int | None) -> Positions:
        """The sequence so far, if `earlier` is its beginning."""
        found, cached = self.by_position, int(self.span.cached)
        known = earlier.peaks[:cached] if earlier and not self.lacks_start(earlier) else np.zeros(0)
        unseen = np.full(cached + self.span.skipped - known.size, math.nan)
        new = np.where(found.nan_count + found.posinf_count, math.inf, found.absmax)
        return Positions(batch, np.concatenate([known, unseen, new]), self.span.sequence)
