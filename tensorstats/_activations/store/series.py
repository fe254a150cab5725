"""What a run keeps about one name."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorstats._functions.accumulator import Accumulator
from tensorstats._functions.stats import Stats

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import NDArray

MAX_CHANNELS = 1 << 19  # twice the largest vocabularies
COUNT_COLUMNS = 7  # of a row of history: the step, then the six counts that begin a Stats
COLUMNS = ("step", *Stats.__annotations__)


class Part(NamedTuple):
    """A dense piece of a tensor. Only a nested tensor has several."""

    x: Any
    where: Any = None


class Totals(NamedTuple):
    """Some batches, pooled and, where they have the same channels, channel by channel."""

    pooled: Accumulator
    channels: Accumulator | None = None
    width: int = 0
    """How many channels there are."""

    @classmethod
    def of(cls, parts: Sequence[Part], channel_axis: int | None, distribution: bool) -> Totals:
        widths = {_width(np.shape(part.x), channel_axis) for part in parts}
        width = widths.pop() if len(widths) == 1 else 0
        if not width:
            return cls(_accumulate(parts, Accumulator(distribution=distribution)))
        channels = _accumulate(parts, Accumulator(channel_axis))
        if distribution:  # which would take gigabytes if it were kept for each channel
            return cls(_accumulate(parts, Accumulator(distribution=True)), channels, width)
        return cls(channels.pooled(), channels, width)

    def absorb(self, other: Totals) -> Totals:
        """Adds to these accumulators, and returns the totals to use from then on."""
        self.pooled.merge(other.pooled)
        if self.channels is None or other.channels is None or self.width != other.width:
            return Totals(self.pooled)
        self.channels.merge(other.channels)
        return self

    def copy(self) -> Totals:
        channels = self.channels and self.channels + Accumulator(self.channels.channel_axis)
        return Totals(self.pooled.pooled(), channels, self.width)


def _width(shape: tuple[int, ...], axis: int | None) -> int:
    has_channels = axis is not None and -len(shape) <= axis < len(shape)
    return shape[axis] if axis is not None and has_channels and shape[axis] <= MAX_CHANNELS else 0


def _accumulate(parts: Iterable[Part], accumulator: Accumulator) -> Accumulator:
    for part in parts:
        accumulator.update(part.x, part.where)
    return accumulator


@dataclass(eq=False)
class Series:
    module: str
    is_gradient: bool
    shape: tuple[int, ...]
    """Of the latest batch, as is the type."""
    dtype: str
    past: Totals | None = None
    current: Totals | None = None
    """The step that is under way."""
    history: array[float] = field(default_factory=lambda: array("d"))
    """Pooled statistics of each past step that had a batch, as rows of COLUMNS."""
    recent: dict[int, Totals] = field(default_factory=dict)
    """The latest past steps, if they have channels."""

    def add(self, batch: Totals) -> None:
        self.current = self.current.absorb(batch) if self.current else batch

    def end_step(self, step: int) -> None:
        if ended := self.current:
            self.history.extend(_row(step, ended))
            if ended.channels is not None:
                self.recent[step] = ended._replace(pooled=Accumulator())
            self.past, self.current = self.past.absorb(ended) if self.past else ended.copy(), None

    def total(self) -> Totals:
        """Only to be read."""
        if self.past and self.current:
            return self.past.copy().absorb(self.current)
        return self.past or self.current or Totals(Accumulator())

    def steps(self, current_step: int) -> NDArray[np.float64]:
        """The history, and the step that is under way."""
        rows = self.history + array("d", _row(current_step, self.current) if self.current else [])
        return np.array(rows).reshape(-1, len(COLUMNS))


def _row(step: int, totals: Totals) -> list[float]:
    return [step, *totals.pooled.stats().to_dict().values()]


def stats_of_row(row: NDArray[np.float64]) -> Stats:
    return Stats(*map(int, row[1:COUNT_COLUMNS]), *row[COUNT_COLUMNS:].tolist())


class Snapshot(NamedTuple):
    """A series at one moment, in plain numbers: what findings, tables and plots read."""

    name: str
    module: str
    is_gradient: bool
    shape: tuple[int, ...]
    dtype: str
    pooled: Stats
    channels: Stats | None
    steps: dict[str, NDArray[np.float64]]

    @classmethod
    def of(cls, name: str, series: Series, current_step: int) -> Snapshot:
        total = series.total()
        return cls(
            name,
            series.module,
            series.is_gradient,
            series.shape,
            series.dtype,
            total.pooled.stats(),
            None if total.channels is None else total.channels.stats(),
            dict(zip(COLUMNS, series.steps(current_step).T, strict=True)),
        )

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype
