"""Reduces each batch, and adds it to a recording with all that follows from it."""

from functools import partial

from tensorstats import Stats
from tensorstats._activations.capture.outputs import Batch
from tensorstats._activations.findings import nonfinite
from tensorstats._activations.store.recording import Note, Recording
from tensorstats._activations.store.series import Series, Totals, Writes


def record(
    recording: Recording, name: str, module: str, batch: Batch, *, is_gradient: bool, blame: bool
) -> Stats:
    """Returns the batch's own statistics. A failure changes nothing.

    With `blame`, the batch is itself the origin if it holds the first NaN or infinity.
    """

    def plan() -> Writes:
        series = Series(module, is_gradient, batch.shape, batch.dtype, current=totals)
        writes = recording.plan_batch(name, series)
        if batch.misses_mask:
            writes.append(partial(recording.notes.setdefault, Note("unmasked", name)))
        if is_gradient in recording.origins:
            return writes + nonfinite.plan_follow(recording, name, is_gradient, stats)
        origin = blame and nonfinite.origin_in(name, module, is_gradient, batch, stats)
        return writes + nonfinite.plan_origin(recording, origin, is_gradient) if origin else writes

    while True:
        totals = Totals.of(batch.parts, recording.channel_axis, recording.distribution)
        stats = totals.pooled.stats()
        if recording.try_change(plan):
            return stats
