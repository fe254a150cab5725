"""What a run keeps about one name."""

from __future__ import annotations

import operator
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tensorstats import Accumulator, Stats
from tensorstats._activations.capture.outputs import Part
from tensorstats._activations.store.history import ROW, Steps, row
from tensorstats._activations.store.peaks import Peak, Positions
from tensorstats._inputs.types import is_float

MAX_CHANNELS = 1 << 19  # twice the largest vocabularies

# Assignments that belong together. Each is a call of a C function, so it runs no bytecode.
Writes = list[Callable[[], object]]


class Totals(NamedTuple):
    """Some batches, pooled and, where they have the same channels, channel by channel.

    Totals never change, so several names may share them. New ones take their place.
    """

    pooled: Accumulator
    channels: Accumulator | None = None
    channel_count: int = 0

    @classmethod
    def enqueue(
        cls, parts: Sequence[Part], channel_axis: int | None, distribution: bool
    ) -> Callable[[], Totals]:
        """Reads the parts. Only the function that it returns may wait for a GPU."""
        counts = {channel_count(np.shape(part.x), channel_axis) for part in parts}
        count = counts.pop() if len(counts) == 1 else 0
        if not count:
            return partial(cls, _accumulate(parts, Accumulator(distribution=distribution)))
        channels = _accumulate(parts, Accumulator(channel_axis))
        if distribution:  # which would take gigabytes if it were kept for each channel
            return partial(cls, _accumulate(parts, Accumulator(distribution=True)), channels, count)
        return cache(lambda: cls(channels.pooled(), channels, count))

    def plus(self, other: Totals) -> Totals:
        if self.channels and other.channels and self.channel_count == other.channel_count:
            channels = self.channels + other.channels
            return Totals(self.pooled + other.pooled, channels, self.channel_count)
        return Totals(self.pooled + other.pooled)


def channel_count(shape: tuple[int, ...], axis: int | None) -> int:
    """0 if the axis is missing or too long."""
    if axis is None or not -len(shape) <= axis < len(shape) or shape[axis] > MAX_CHANNELS:
        return 0
    return shape[axis]


def _accumulate(parts: Iterable[Part], accumulator: Accumulator) -> Accumulator:
    for part in parts:
        accumulator.update(part.x, part.where)
    return accumulator


def add(a: Totals | None, b: Totals | None) -> Totals | None:
    return a.plus(b) if a and b else a or b


@dataclass(eq=False)
class Series:
    module: str
    is_gradient: bool
    shape: tuple[int, ...]
    """Of the latest batch, as is the type."""
    dtype: str
    is_parameter: bool = False
    """Or a parameter's gradient."""
    shard: str | None = None
    """Which part of the tensor this process holds, if others may hold the same. "" is all."""
    sources: tuple[str, ...] = ()
    """Such parts that have been merged into it, so that each counts once."""
    past: Totals | None = None
    """The steps that have ended, but for `unmerged`."""
    unmerged: Totals | None = None
    """The step that has just ended, until `plan_merge` moves it into `past`."""
    current: Totals | None = None
    """The step that is under way."""
    history: array[int] = field(default_factory=lambda: array("B"))
    """A row for each past step that had a batch."""
    recent: dict[int, Accumulator] = field(default_factory=dict)
    """The channels of the latest past steps."""
    recent_channel_count: int = 0
    """Of the last of those."""
    batch_count: int | None = 1
    """None if an older file did not tell."""
    peak: Peak | None = None
    positions: Positions | None = None

    def plan_end_of_step(self, step: int) -> Writes:
        if not (ended := self.current):
            return []
        writes: Writes = [
            partial(self.history.frombytes, row(step, ended.pooled)),
            partial(vars(self).update, past=self.ended(), unmerged=ended, current=None),
        ]
        if ended.channels:
            writes.append(partial(operator.setitem, self.recent, step, ended.channels))
            writes.append(partial(setattr, self, "recent_channel_count", ended.channel_count))
        return writes

    def plan_merge(self) -> Writes:
        return [partial(vars(self).update, past=self.ended(), unmerged=None)]

    def ended(self) -> Totals | None:
        return add(self.past, self.unmerged)

    def total(self) -> Totals:
        return add(self.ended(), self.current) or Totals(Accumulator())

    def steps(self, current_step: int) -> Steps:
        """The history, and the step that is under way."""
        last = row(current_step, self.current.pooled) if self.current else b""
        return Steps(self.history.tobytes() + last)

    def row_of(self, step: int) -> bytes | None:
        """Of a past step."""
        starts = range(0, len(self.history), ROW.itemsize)

        def step_at(start: int) -> int:
            return int.from_bytes(self.history[start : start + 4], "little")

        is_last = starts and step_at(starts[-1]) <= step  # as a training loop asks at each step
        start = starts[-1] if is_last else bisect_left(starts, step, key=step_at) * ROW.itemsize
        is_found = start in starts and step_at(start) == step
        return self.history[start : start + ROW.itemsize].tobytes() if is_found else None


class Snapshot(NamedTuple):
    """A series at one moment, in plain numbers: what findings, tables and plots read."""

    name: str
    module: str
    is_gradient: bool
    shape: tuple[int, ...]
    dtype: str
    pooled: Stats
    channels: Stats | None
    steps: Steps
    is_parameter: bool
    peak: Peak | None
    positions: Positions | None

    @classmethod
    def of(cls, name: str, series: Series, current_step: int) -> Snapshot:
        total = series.total()
        channels = total.channels.stats() if total.channels else None
        steps = series.steps(current_step)
        kind = series.module, series.is_gradient, series.shape, series.dtype
        rest = series.is_parameter, series.peak, series.positions
        return cls(name, *kind, total.pooled.stats(), channels, steps, *rest)

    @property
    def is_float(self) -> bool:
        return is_float(np.dtype(self.dtype))

    @property
    def is_input(self) -> bool:
        return re.search(r":in(\[|$)", self.name) is not None
