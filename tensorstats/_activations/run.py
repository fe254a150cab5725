"""A run: statistics by name and by step."""

from __future__ import annotations

import contextlib
import operator
import threading
from typing import TYPE_CHECKING, Any, Self

from tensorstats._activations.capture.masks import Mask
from tensorstats._activations.findings.finding import Finding, Findings
from tensorstats._activations.findings.nonfinite import Outbreaks
from tensorstats._activations.store.series import Part, Series, Snapshot, Totals, stats_of_row
from tensorstats._checkpoints.include import Include, Selection
from tensorstats._display.words import all_named, listed
from tensorstats._functions.accumulator import Accumulator
from tensorstats._inputs.arguments import selection_of
from tensorstats._inputs.tensors import shape_and_type
from tensorstats._public import public

if TYPE_CHECKING:
    import os
    from collections.abc import Iterator

    from tensorstats._activations.watcher import Watcher
    from tensorstats._functions.stats import Stats

MAX_NAMES = 100_000
MAX_NAME_LENGTH = 1_000
MAX_STEPS = 1_000_000_000
RECENT_CHANNELS = 1 << 20  # summed over names and past steps: about 200 MiB
UNMASKED = "The mask did not match the leading axes, so any padding is counted, in"
POOLED = "The channel axis is missing, too long or of changing length, so it is pooled, in"
MASK_LIKE = "A -inf was taken for a mask in"


class _CurrentMask(threading.local):
    current: Mask | None = None


@public
class Run:
    """Statistics of named tensors over batches and steps. It keeps none of the tensors.

    `watch` makes one that a PyTorch model feeds, and `record` feeds one from any framework.
    `channel_axis` keeps statistics for each channel. `distribution=True` keeps a histogram for each
    name, for plots and for `calibrate`.
    """

    def __init__(self, *, channel_axis: int | None = None, distribution: bool = False) -> None:
        Accumulator(channel_axis)  # checks it
        self._channel_axis = None if channel_axis is None else operator.index(channel_axis)
        self._distribution = bool(distribution)
        self._series: dict[str, Series] = {}
        self._step = 0
        self._outbreaks = Outbreaks()
        self._notes: dict[str, dict[str, None]] = {}  # names, by the words that introduce them
        self._watcher: Watcher | None = None
        self._mask, self._lock = _CurrentMask(), threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        self._close(warn=kind is None)

    def close(self) -> None:
        """Removes the hooks, as the end of a `with` block does. The statistics stay."""
        self._close(warn=True)

    def _close(self, warn: bool) -> None:
        if watcher := self._watcher:
            watcher.close()
            self._notes, self._watcher = self._all_notes(), None
            if warn:
                watcher.warn_of_blind_spots()

    @contextlib.contextmanager
    def masked(self, mask: object) -> Iterator[None]:
        """Leaves out the padding, where `mask` is 0, of each tensor whose leading axes match it.

        It holds for this thread. `unmasked` lists the tensors that did not match.
        """
        outer, self._mask.current = self._mask.current, None if mask is None else Mask(mask)
        try:
            yield
        finally:
            self._mask.current = outer

    def record(self, name: str, x: object, where: object = None) -> None:
        """Adds a tensor of any framework to the statistics of `name`."""
        if not isinstance(name, str):
            raise TypeError(f"the name must be a str, not {type(name).__name__}")
        if type(x).__module__.startswith("jax") and type(x).__name__.endswith("Tracer"):
            raise TypeError(
                "x is being traced by JAX and has no values yet; "
                "use jax.debug.callback(functools.partial(run.record, name), x)"
            )
        shape, dtype = shape_and_type(x)
        unpadded = self._mask.current.where(shape) if self._mask.current else None
        if unpadded is not None:
            given = selection_of(where, shape)
            where = unpadded if given is None else given & unpadded
        parts = [Part(x, where)]
        module = name.removesuffix(":grad")
        stats = self._add(name, module, module != name, parts, shape, dtype)
        if self._mask.current and unpadded is None:
            self._note(UNMASKED, name)
        self._outbreaks.blame_first(name, self._series[name], parts, stats, self._step)

    def step(self) -> None:
        """Ends a training step. What was recorded before the first call is step 0."""
        with self._lock:
            if self._step == MAX_STEPS:
                raise ValueError(f"a run has at most {MAX_STEPS:,} steps")
            for series in self._series.values():
                series.end_step(self._step)
            self._step += 1
            self._outbreaks.end_pass()
            self._forget_old_channels()

    def _forget_old_channels(self) -> None:
        recents = [series.recent for series in self._series.values() if series.recent]
        per_step = sum(next(reversed(recent.values())).width + 64 for recent in recents)
        for recent in recents:
            while len(recent) > max(RECENT_CHANNELS // per_step, 1):
                del recent[next(iter(recent))]

    def _add(
        self,
        name: str,
        module: str,
        is_gradient: bool,
        parts: list[Part],
        shape: tuple[int, ...],
        dtype: str,
    ) -> Stats:
        """Returns the batch's own statistics. A failure changes nothing."""
        batch = Totals.of(parts, self._channel_axis, self._distribution)
        stats = batch.pooled.stats()
        with self._lock:
            if name not in self._series:
                if len(name) > MAX_NAME_LENGTH or len(self._series) == MAX_NAMES:
                    raise ValueError(
                        f"a run has at most {MAX_NAMES:,} names of {MAX_NAME_LENGTH:,} characters"
                    )
                self._series[name] = Series(module, is_gradient, shape, dtype)
            series = self._series[name]
            series.shape, series.dtype = shape, dtype
            series.add(batch)
            self._outbreaks.follow(name, is_gradient, stats)
        return stats

    def _note(self, words: str, name: str) -> None:
        with self._lock:
            self._notes.setdefault(words, {})[name] = None

    def names(self) -> list[str]:
        """The recorded names, in the order in which they first had a value."""
        return list(self._series)

    def unmasked(self) -> list[str]:
        """The names that were recorded under `masked` with leading axes unlike the mask's."""
        return list(self._notes.get(UNMASKED, ()))

    def _find(self, name: str) -> Series:
        if name not in self._series:
            import difflib

            nearest = difflib.get_close_matches(str(name), self._series)
            hint = f"; the nearest are {listed(list(map(repr, nearest)))}" if nearest else ""
            raise KeyError(f"nothing was recorded as {name!r}{hint}")
        return self._series[name]

    def _step_count(self) -> int:
        return self._step + any(series.current for series in self._series.values())

    def stats(self, name: str, step: int | None = None, *, pooled: bool = False) -> Stats:
        """Over all that was recorded, or over one step; -1 is the last.

        With a channel axis the fields are arrays, unless `pooled` is true.
        """
        with self._lock:
            series = self._find(name)
            if step is not None:
                return self._stats_of_step(series, operator.index(step), pooled)
            total = series.total()
            return (total.pooled if pooled or total.channels is None else total.channels).stats()

    def _stats_of_step(self, series: Series, step: int, pooled: bool) -> Stats:
        count = self._step_count()
        if not -count <= step < count:
            raise IndexError(f"there is no step {step}: the run has {count:,}, counted from 0")
        step %= count
        rows = series.steps(self._step)
        if not (rows := rows[rows[:, 0] == step]).size:
            return Accumulator().stats()
        totals = series.current if step == self._step else series.recent.get(step)
        if not pooled and totals and totals.channels is not None:
            return totals.channels.stats()
        if not pooled and series.recent and step < min(series.recent):
            raise ValueError(
                f"channels are kept only from step {min(series.recent):,} on; pass pooled=True"
            )
        return stats_of_row(rows[0])

    def accumulator(self, name: str, *, pooled: bool = False) -> Accumulator:
        """A copy of all that was recorded, for `calibrate`. The pooled one has the distribution."""
        with self._lock:
            total = self._find(name).total().copy()
        return total.pooled if pooled or total.channels is None else total.channels

    def _snapshots(self, include: Include = None) -> list[Snapshot]:
        selects = Selection(include)
        with self._lock:
            chosen = [item for item in self._series.items() if selects(item[0])]
            return [Snapshot.of(name, series, self._step) for name, series in chosen]

    def first_nonfinite(self) -> Finding | None:
        """Where the first NaN or infinity was made, or None. A -inf that is a mask is none."""
        return next(iter(self._outbreaks.findings(self._step)), None)

    def findings(self) -> list[Finding]:
        """What looks wrong, in plain words, worst first."""
        from tensorstats._activations.findings.checks import check

        return Findings([*self._outbreaks.findings(self._step), *check(self._snapshots())])

    def _all_notes(self) -> dict[str, dict[str, None]]:
        with self._lock:
            silent = self._watcher.notes() if self._watcher else {}
            return self._notes | {words: dict.fromkeys(names) for words, names in silent.items()}

    def notes(self) -> list[str]:
        """What the run could not see, or had to assume."""
        with self._lock:
            notes = {words: list(names) for words, names in self._all_notes().items()}
            for name, series in self._series.items():
                total = series.total()
                if self._channel_axis is not None and total.channels is None and series.shape:
                    notes.setdefault(POOLED, []).append(name)
                if not self._outbreaks.origins and total.pooled.stats().neginf_count:
                    notes.setdefault(MASK_LIKE, []).append(name)
        return [f"{words} {all_named(names, 8)}." for words, names in notes.items()]

    def plot(self, kind: str = "range", include: Include = None) -> Any:
        """A matplotlib `Figure`: "range" over depth, "channels", "histograms" or "steps"."""
        from tensorstats._activations.views import plots
        from tensorstats._display import figures

        return plots.draw(self, kind, include, figures.pyplot_figure)

    def to_dataframe(self, by: str = "name") -> Any:
        """A `pandas.DataFrame` with a row for each "name", or each "step" or "channel" of it."""
        from tensorstats._activations.views import tables

        return tables.data_frame(self._snapshots(), by)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the findings, plots and table as one page, which loads nothing else."""
        from tensorstats._activations.views import report

        report.write(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run in a versioned format with no pickle. The file is whole or unchanged."""
        from tensorstats._activations.store import storage

        with self._lock:
            storage.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads what `save` wrote. More can then be recorded."""
        from tensorstats._activations.store import storage

        return storage.load(cls, path)

    def __repr__(self) -> str:
        from tensorstats._activations.views import tables

        return tables.text(self)

    def _repr_html_(self) -> str:
        from tensorstats._activations.views import tables

        return tables.html(self)


@public
def watch(
    model: Any,
    *,
    include: Include = None,
    channel_axis: int | None = None,
    gradients: bool = False,
    distribution: bool = False,
) -> Run:
    """Records the outputs of a `torch.nn.Module`'s modules, until the `with` block ends.

    `include` is a name, a shell pattern, a compiled regular expression, a module class, a function
    of the name, or a list of those. `gradients` also records each output's gradient, as
    `name:grad`. The other arguments are those of `Run`.
    """
    from tensorstats._activations.watcher import Watcher

    run = Run(channel_axis=channel_axis, distribution=distribution)
    run._watcher = Watcher(run, model, include, gradients)
    return run
