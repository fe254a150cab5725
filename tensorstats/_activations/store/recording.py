"""All that a run holds. Each change to it is whole or absent, wherever Ctrl-C may land."""

import operator
import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

from tensorstats import Accumulator, Stats
from tensorstats._activations.store import history
from tensorstats._activations.store.series import Series, Snapshot, Writes, add
from tensorstats._checkpoints.include import Include, Selection

MAX_NAMES = 100_000
MAX_NAME_LENGTH = 1_000
MAX_STEPS = 1_000_000_000
RECENT_CHANNELS = 1 << 20  # summed over names and past steps: about 200 MiB
_OVERHEAD_IN_CHANNELS = 64  # what an accumulator takes besides its channels
_PATIENCE = 0.25  # seconds, in case a new thread of the child holds the lock
_OF_THE_LATEST_BATCH = ("shape", "dtype", "batch_count", "peak", "positions")

# Saved runs hold these codes, so they never change. docs/formats.md explains them.
NoteCode = Literal[
    "unmasked",
    "assumed",
    "skipped",
    "scripted",
    "compiled",
    "uncalled",
    "no_gradient",
    "evaluation",
    "overflow",
    "rounded",
    "interrupted",
    "resumed",
]


class Note(NamedTuple):
    """Something that the run could not see of one name."""

    code: NoteCode
    name: str
    detail: str = ""


def group_notes(notes: Iterable[Note]) -> dict[tuple[str, str], list[str]]:
    """The names, by code and detail."""
    groups: dict[tuple[str, str], list[str]] = {}
    for code, name, detail in notes:
        groups.setdefault((code, detail), []).append(name)
    return groups


class Origin(NamedTuple):
    """Where the first NaN or infinity arose. The fields are those of a `Finding`."""

    name: str
    tensor: str
    message: str
    where: str
    step: int
    index: tuple[int, ...] | None  # type: ignore[assignment]
    related: tuple[str, ...] = ()


def _checked_position_axis(axis: int | None, channel_axis: int | None) -> int | None:
    try:
        axis = Accumulator(axis).channel_axis
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("channel_axis", "position_axis")) from None
    if axis is not None and axis == channel_axis:
        raise ValueError(f"position_axis and channel_axis must differ, but both are {axis}")
    return axis


class Recording:
    def __init__(
        self, channel_axis: int | None, distribution: bool, position_axis: int | None = None
    ) -> None:
        self.channel_axis = Accumulator(channel_axis).channel_axis  # which checks it
        self.distribution = bool(distribution)
        self.position_axis = _checked_position_axis(position_axis, self.channel_axis)
        self.step = 0
        self.series: dict[str, Series] = {}
        self.notes: dict[Note, None] = {}
        # By whether it is in a gradient, and in order of time. The two are kept apart because loss
        # scaling makes gradients overflow now and then on purpose.
        self.origins: dict[bool, Origin] = {}
        # While an origin's pass lasts, the names that were recorded since. It is not saved.
        self.since_origin: dict[bool, set[str]] = {}
        self._lock, self._process = threading.RLock(), os.getpid()
        self.has_batches = False  # in the step under way
        self.changes = 0  # how many were made

    @property
    def lock(self) -> threading.RLock:
        """A fork leaves the other threads behind, and one of them would hold it for ever."""
        if self._process != os.getpid():
            if not self._lock.acquire(timeout=_PATIENCE):
                raise RuntimeError("another thread was using this run when the process forked")
            self._lock.release()
            self._process = os.getpid()
        return self._lock

    def try_change(self, plan: Callable[[], Writes]) -> bool:
        """Makes all the writes that `plan` returns, or none. `plan` itself must change nothing.

        Python runs signal handlers only between bytecodes, and no bytecode runs between the writes.
        The result is false if a handler changed the run during `plan`, which is then out of date.
        """
        with self.lock:
            changes = self.changes
            writes: Writes = [*plan(), partial(setattr, self, "changes", changes + 1)]
            results: Iterable[object] = map(operator.call, writes)
            return self.changes == changes and bool(list(results))

    def change(self, plan: Callable[[], Writes]) -> None:
        while not self.try_change(plan):
            pass

    def plan_batch(self, name: str, batch: Series) -> Writes:
        """Adds a series of one batch."""
        begins = partial(setattr, self, "has_batches", True)
        if (series := self.series.get(name)) is None:
            if len(name) > MAX_NAME_LENGTH or len(self.series) == MAX_NAMES:
                raise ValueError(
                    f"a run has at most {MAX_NAMES:,} names of {MAX_NAME_LENGTH:,} characters"
                )
            return [partial(operator.setitem, self.series, name, batch), begins]
        totals = add(series.current, batch.current)
        latest = {key: getattr(batch, key) for key in _OF_THE_LATEST_BATCH}
        return [partial(vars(series).update, latest, current=totals), begins]

    def _plan_end_of_step(self, following: int | None) -> Writes:
        if (following := following or self.step + 1) > MAX_STEPS:
            raise ValueError(f"a run has at most {MAX_STEPS:,} steps")
        writes = [w for series in self.series.values() for w in series.plan_end_of_step(self.step)]
        ends = {"step": following, "has_batches": False}
        return [*writes, self.since_origin.clear, partial(vars(self).update, ends)]

    def end_step(self, following: int | None = None) -> None:
        with self.lock:
            has_batches = self.has_batches
            self.change(partial(self._plan_end_of_step, following))
            if not has_batches:
                return
            # The step is now whole. The rest only frees memory, and may be cut short at no harm.
            for series in list(self.series.values()):
                self.change(series.plan_merge)  # one by one, to keep the peak low
            kept = [series for series in self.series.values() if series.recent]
            per_step = sum(series.recent_channel_count + _OVERHEAD_IN_CHANNELS for series in kept)
            for series in kept:
                while len(series.recent) > max(RECENT_CHANNELS // per_step, 1):
                    del series.recent[next(iter(series.recent))]

    def step_count(self) -> int:
        """With the step under way, if it has a batch."""
        return self.step + self.has_batches

    def step_from_start(self, step: int) -> int:
        count = self.step_count()
        if not -count <= step < count:
            raise IndexError(f"there is no step {step}: the run has {count:,}, counted from 0")
        return step % count

    def stats_of_step(self, series: Series, step: int, pooled: bool) -> Stats:
        """`step` counts from the start."""
        if step == self.step and (now := series.current):
            return (now.channels if now.channels and not pooled else now.pooled).stats()
        if not (row := series.row_of(step)):
            return Accumulator().stats()
        if not pooled and (channels := series.recent.get(step)):
            return channels.stats()
        if not pooled and step < (first := next(iter(series.recent), 0)):
            raise ValueError(f"channels are kept only from step {first:,} on; pass pooled=True")
        return history.stats_of(row)

    def snapshots(self, include: Include = None) -> list[Snapshot]:
        selects = Selection(include)
        with self.lock:
            chosen = [item for item in self.series.items() if selects(item[0])]
            return [Snapshot.of(name, series, self.step) for name, series in chosen]

    def pooled(self, name: str) -> Accumulator:
        with self.lock:
            return self.series[name].total().pooled
