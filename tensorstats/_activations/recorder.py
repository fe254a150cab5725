"""Reduces each batch, and adds it to a recording with all that follows from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, SupportsFloat

from tensorstats import Accumulator, Stats
from tensorstats._activations.capture.layout import Layout, span_along
from tensorstats._activations.capture.outputs import Batch
from tensorstats._activations.capture.relay import Reading
from tensorstats._activations.findings import nonfinite
from tensorstats._activations.store.peaks import Peak, Profile, first_peak
from tensorstats._activations.store.recording import Note, Recording
from tensorstats._activations.store.series import Series, Totals, Writes


def _no_totals() -> Totals:
    return Totals(Accumulator())


def _first_peak(batch: Batch, reading: Reading, stats: Stats) -> Any:
    """The first entry that needs it leaves it in the reading, after the totals and the profile."""
    if not reading[2:]:
        found = first_peak(batch.parts, stats, reading[1]())
        reading.append(lambda: found)
    return reading[2]()


class Entry:
    """A batch on its way into a recording.

    With `blame`, the batch is itself the origin if it holds the first NaN or infinity, and a
    carrier if it holds a later one, but a `loss_scale` above 1 excuses a gradient. A parameter and
    its gradient have a `shard`. Entries of the same elements may share a `reading`. The batch is
    read at once, but without waiting for a GPU. Outputs and their gradients have their pass's
    `layout`.
    """

    def __init__(
        self,
        recording: Recording,
        name: str,
        module: str,
        batch: Batch,
        *,
        is_gradient: bool,
        blame: bool,
        shard: str | None = None,
        loss_scale: SupportsFloat | None = None,
        reading: Reading | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._recording, self._name, self._module = recording, name, module
        self._batch, self._is_gradient, self._blame = batch, is_gradient, blame
        self._shard, self._loss_scale = shard, loss_scale
        reading = [] if reading is None else reading
        if not reading:
            settings = recording.channel_axis, recording.distribution
            axis, shape = recording.position_axis, batch.shape
            span = layout.span_of(shape, batch.dtype) if layout else span_along(axis, shape)
            reading += [Totals.enqueue(batch.parts, *settings), Profile.enqueue(batch, span)]
        self._totals: Callable[[], Totals] = reading[0]
        self._reading, self._layout = reading, layout
        self._stats: Stats | None = None  # once it is recorded

    def let_go(self) -> None:
        """Of the elements, which their owner may then change before `record`."""
        self._batch = self._batch.emptied()

    def record(self) -> Stats:
        """Adds the batch, once only, and returns its own statistics. A failure changes nothing."""
        while self._stats is None:
            totals = self._totals()
            self._recording.try_change(partial(self._plan, totals, totals.pooled.stats()))
        return self._stats

    def _locate(
        self, series: Series, earlier: Series | None, reading: Reading, stats: Stats
    ) -> None:
        """Gives the batch's series the name's peak and positions. Only a new peak is looked for."""
        count = earlier.batch_count if earlier else 0
        number = self._layout.batch if self._layout else count
        series.batch_count = None if count is None else count + 1
        if profile := reading[1]():
            series.positions = profile.after(earlier.positions if earlier else None, number)
        series.peak = peak = earlier.peak if earlier else None
        if stats.count and not (peak and stats.absmax <= abs(peak.value)):
            value, index = _first_peak(self._batch, reading, stats)
            position = profile.position_of_peak(index) if profile else None
            series.peak = Peak(value, index, self._recording.step, number, position)

    def _plan(self, totals: Totals, stats: Stats) -> Writes:
        recording, name, batch = self._recording, self._name, self._batch
        reading = self._reading
        if self._stats is not None:  # a signal handler came first
            return []
        module, is_gradient = self._module, self._is_gradient
        series = Series(module, is_gradient, batch.shape, batch.dtype, current=totals)
        series.is_parameter, series.shard = self._shard is not None, self._shard
        self._locate(series, before := recording.series.get(name), reading, stats)
        writes = recording.plan_batch(name, series)
        if (profile := reading[1]()) and profile.lacks_start(before.positions if before else None):
            writes.append(partial(recording.notes.setdefault, Note("resumed", name)))
        # It also lets go of the tensor or its totals, since the entry may outlast them.
        done = {"_stats": stats, "_batch": batch.emptied(), "_totals": _no_totals}
        writes.append(partial(vars(self).update, done, _reading=[]))
        if note := batch.mask_note:
            writes.append(partial(recording.notes.setdefault, Note(note[0], name, note[1])))
        if stats.count < stats.size and float(self._loss_scale or 1) > 1:
            return [*writes, partial(recording.notes.setdefault, Note("overflow", name))]
        if not self._blame:
            return writes
        if earlier := recording.origins.get(is_gradient):
            is_weight = series.is_parameter and not is_gradient
            if is_weight and not nonfinite.is_in_parameter(recording, earlier):
                return writes  # it was there before the pass, and so carries nothing of it
            return writes + nonfinite.plan_follow(recording, name, is_gradient, stats)
        origin = nonfinite.origin_in(name, module, is_gradient, series.is_parameter, batch, stats)
        return writes + nonfinite.plan_origin(recording, origin, is_gradient) if origin else writes
