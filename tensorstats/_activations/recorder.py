"""Reduces each batch, and adds it to a recording with all that follows from it."""

from collections.abc import Callable
from functools import partial
from typing import SupportsFloat

from tensorstats import Accumulator, Stats
from tensorstats._activations.capture.outputs import Batch
from tensorstats._activations.capture.relay import Reading
from tensorstats._activations.findings import nonfinite
from tensorstats._activations.store.recording import Note, Recording
from tensorstats._activations.store.series import Series, Totals, Writes


def _no_totals() -> Totals:
    return Totals(Accumulator())


class Entry:
    """A batch on its way into a recording.

    With `blame`, the batch is itself the origin if it holds the first NaN or infinity, and a
    carrier if it holds a later one, but a `loss_scale` above 1 excuses a gradient. A parameter and
    its gradient have a `shard`. Entries of the same elements may share a `reading`. The batch is
    read at once, but without waiting for a GPU.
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
    ) -> None:
        self._recording, self._name, self._module = recording, name, module
        self._batch, self._is_gradient, self._blame = batch, is_gradient, blame
        self._shard, self._loss_scale = shard, loss_scale
        reading = [] if reading is None else reading
        if not reading:
            settings = recording.channel_axis, recording.distribution
            reading.append(Totals.enqueue(batch.parts, *settings))
        self._totals: Callable[[], Totals] = reading[0]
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

    def _plan(self, totals: Totals, stats: Stats) -> Writes:
        recording, name, batch = self._recording, self._name, self._batch
        if self._stats is not None:  # a signal handler came first
            return []
        module, is_gradient = self._module, self._is_gradient
        series = Series(module, is_gradient, batch.shape, batch.dtype, current=totals)
        series.is_parameter, series.shard = self._shard is not None, self._shard
        writes = recording.plan_batch(name, series)
        # It also lets go of the tensor or its totals, since the entry may outlast them.
        done = {"_stats": stats, "_batch": batch.emptied(), "_totals": _no_totals}
        writes.append(partial(vars(self).update, done))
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
