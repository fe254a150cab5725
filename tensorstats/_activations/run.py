"""`Run` and `watch`."""

from __future__ import annotations

import contextlib
import difflib
import math
import operator
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from tensorstats import Accumulator, Stats
from tensorstats._activations.capture.masks import CurrentMask, Fit, Mask
from tensorstats._activations.capture.outputs import Batch, Part
from tensorstats._activations.findings import checks, nonfinite
from tensorstats._activations.findings.finding import Finding
from tensorstats._activations.recorder import Entry
from tensorstats._activations.store import file_format
from tensorstats._activations.store.merging import plan_merge
from tensorstats._activations.store.peaks import Peak
from tensorstats._activations.store.recording import Note, Recording
from tensorstats._activations.store.series import Series
from tensorstats._activations.training import Training, check_options
from tensorstats._activations.views import notes, plots, report, tables
from tensorstats._activations.watcher import Watcher
from tensorstats._checkpoints.include import Include
from tensorstats._display.figures import pyplot_figure
from tensorstats._display.words import listed, unshown
from tensorstats._inputs.arguments import selection_of
from tensorstats._inputs.optional import require
from tensorstats._inputs.tensors import shape_and_type
from tensorstats._public import public

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@public
class Run:
    """Statistics of named tensors over batches and steps. It keeps none of the tensors.

    `watch` makes one that a PyTorch model feeds, and `record` feeds one from any framework. A
    `record` or a `step` that fails or is interrupted is either whole or absent.

    Parameters
    ----------
    channel_axis : int, optional
        Also keeps statistics for each index of this axis.
    distribution : bool
        Also keeps a histogram for each name, for plots and for `calibrate`.
    position_axis : int, optional
        The axis of the sequence. Peaks and findings then name a position, and `plot` has a map.

    Examples
    --------
    >>> run = ts.Run()
    >>> for loss in (4.0, 2.0):
    ...     run.record("loss", loss)
    ...     run.step()
    >>> run.stats("loss").mean, run.stats("loss", step=-1).mean
    (3.0, 2.0)
    """

    def __init__(
        self,
        *,
        channel_axis: int | None = None,
        distribution: bool = False,
        position_axis: int | None = None,
    ) -> None:
        self._contents = Recording(channel_axis, distribution, position_axis)
        self._padding = CurrentMask()
        self._watcher: Watcher | None = None
        self._training: Training | None = None
        self._pauses: list[object] = []

    @property
    def _recording(self) -> Recording:
        """With all that the hooks have left for later."""
        if watcher := self._watcher:
            watcher.backlog.catch_up()
        return self._contents

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        self._close(warn=kind is None)

    def close(self) -> None:
        """Removes the hooks, as the end of a `with` block does. The statistics stay."""
        self._close(warn=True)

    def _close(self, warn: bool) -> None:
        if watcher := self._watcher:
            try:
                if training := self._training:
                    self._training = None
                    training.close()
            finally:
                watcher.close()
            with self._recording.lock:
                self._recording.notes, self._watcher = self._all_notes(), None
            if warn:
                watcher.warn_of_silent_modules()

    @contextlib.contextmanager
    def masked(self, mask: object) -> Iterator[None]:
        """Leaves out the padding, where `mask` is 0, of each tensor whose leading axes match it.

        It holds for this thread. `unmasked` lists the tensors that it was not applied to, and
        `notes` says why.
        """
        outer = self._padding.mask
        try:
            self._padding.mask = None if mask is None else Mask.of(mask)
            yield
        finally:
            self._padding.mask = outer

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is recorded in this `with` block, from any thread. Steps are still counted."""
        self._pauses.append(pause := object())
        try:
            if self._training:
                self._training.set_paused(True)
            yield
        finally:
            self._pauses.remove(pause)
            if self._training:
                self._training.set_paused(bool(self._pauses))

    def record(self, name: str, x: object, where: object = None) -> None:
        """Adds the elements of `x` that the boolean `where` selects to the statistics of `name`."""
        if not isinstance(name, str):
            raise TypeError(f"the name must be a str, not {type(name).__name__}")
        if type(x).__module__.startswith("jax") and type(x).__name__.endswith("Tracer"):
            raise TypeError(
                "x is being traced by JAX and has no values yet; "
                "use jax.debug.callback(functools.partial(run.record, name), x)"
            )
        if self._pauses or (self._training and self._training.skips_step):
            return
        (shape, dtype), mask = shape_and_type(x), self._padding.mask
        unpadded, note = mask.fit(shape) if mask else Fit()
        if unpadded is not None:
            given = selection_of(where, shape)
            where = unpadded if given is None else given & unpadded
        batch = Batch([Part(x, where)], shape, dtype, note)
        module = name.removesuffix(":grad")
        Entry(self._recording, name, module, batch, is_gradient=module != name, blame=True).record()

    def step(self) -> None:
        """Ends a training step. What was recorded before the first call is step 0."""
        (self._training or self._recording).end_step()

    def trainer_callback(self) -> Any:
        """A callback for `transformers.Trainer`, whose steps become the run's.

        Evaluation is left out, and the `Trainer`'s optimizer and scaler are followed.
        """
        require("transformers", "Run.trainer_callback")
        from tensorstats._activations.trainer_callback import RunCallback

        if watcher := self._watcher:
            watcher.skips_evaluation = True
        return RunCallback(lambda: self._training, self.step)

    def names(self) -> list[str]:
        """The recorded names, in the order in which they first had a value."""
        return list(self._recording.series)

    def unmasked(self) -> list[str]:
        """The names that were recorded under `masked` with their padding, if they have any."""
        notes = list(self._recording.notes)
        return list({note.name: None for note in notes if note.code == "unmasked"})

    def _find(self, name: str) -> Series:
        if name not in self._recording.series and (name := unshown(name)) not in self.names():
            nearest = difflib.get_close_matches(str(name), self.names())
            hint = f"; the nearest are {listed(list(map(repr, nearest)))}" if nearest else ""
            raise KeyError(f"nothing was recorded as {name!r}{hint}")
        return self._recording.series[name]

    def _total(self, name: str, pooled: bool) -> Accumulator:
        with self._recording.lock:
            total = self._find(name).total()
        return total.channels if total.channels and not pooled else total.pooled

    def stats(self, name: str, step: int | None = None, *, pooled: bool = False) -> Stats:
        """Over all that was recorded as `name`, or over one `step`, where -1 is the last.

        With a channel axis the fields are arrays, unless `pooled` is true.
        """
        if step is None:
            return self._total(name, pooled).stats()
        with self._recording.lock:
            series, step = self._find(name), self._recording.step_from_start(operator.index(step))
            return self._recording.stats_of_step(series, step, pooled)

    def peak(self, name: str) -> Peak:
        """The finite element of the largest magnitude in all that was recorded as `name`."""
        return self._find(name).peak or Peak(math.nan)

    def scalars(self, step: int = -1) -> dict[str, float]:
        """One step's statistics for a logger, such as {"blocks.0/rms": 0.7}. -1 is the last.

        A step in which nothing was recorded has none.
        """
        with (recording := self._recording).lock:
            step = recording.step_from_start(operator.index(step))
            series = list(recording.series.items())
            found = {name: recording.stats_of_step(each, step, True) for name, each in series}
        return tables.scalars(found)

    def accumulator(self, name: str, *, pooled: bool = False) -> Accumulator:
        """A copy of the totals of `name`, for `calibrate`. The `pooled` one has the histogram."""
        total = self._total(name, pooled)
        return total + Accumulator(total.channel_axis, total.distribution)

    def first_nonfinite(self) -> Finding | None:
        """Where the first NaN or infinity was made, or None. A -inf that is a mask is none."""
        return next(iter(nonfinite.findings(self._recording)), None)

    def findings(self) -> list[Finding]:
        """What looks wrong, in plain words, worst first."""
        return checks.findings(self._recording)

    def _all_notes(self) -> dict[Note, None]:
        return self._recording.notes | dict.fromkeys(self._watcher.notes() if self._watcher else ())

    def notes(self) -> list[str]:
        """What the run could not see, or had to assume."""
        with self._recording.lock:
            return notes.sentences(self._recording, self._all_notes())

    def plot(
        self,
        kind: str = "range",
        include: Include = None,
        *,
        labels: Iterable[object] | None = None,
    ) -> Figure:
        """A figure of one `kind`: "range", "positions", "channels", "histograms" or "steps".

        `include` selects names, as for `watch`. `labels` name the positions, as tokens do.
        """
        figure: Figure = plots.draw(self._recording, kind, include, pyplot_figure, labels)
        return figure

    def to_dataframe(self, by: str = "name") -> DataFrame:
        """A row for each "name", or for each "step" or "channel" of it, as `by` says."""
        return tables.data_frame(self._recording.snapshots(), by)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the findings, plots and table to `path` as one page, which loads nothing else."""
        report.write(self._recording, self.notes(), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run in a versioned format with no pickle. `path` is whole or unchanged."""
        with self._recording.lock:
            file_format.save(self._recording, self._all_notes(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads what `save` wrote to `path`, in any release so far. More can then be recorded."""
        return cls._around(file_format.load(path))

    @classmethod
    def _around(cls, recording: Recording) -> Self:
        run = cls(channel_axis=recording.channel_axis, distribution=recording.distribution)
        run._contents = recording
        return run

    def _to_bytes(self) -> bytes:
        with self._recording.lock:
            return b"".join(file_format.encode(self._recording, self._all_notes()))

    @classmethod
    def _from_bytes(cls, data: bytes) -> Self:
        return cls._around(file_format.decode(memoryview(data)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what `save` writes, and so no hooks."""
        return self._from_bytes, (self._to_bytes(),)

    def merge(self, other: Run) -> None:
        """Adds another process's run of the same steps, which stays as it is.

        Parameters and their gradients count once where the processes hold replicas.
        """
        if not isinstance(other, Run):
            raise TypeError(f"only a Run can be merged into a Run, not {type(other).__name__}")
        if other is self:
            raise ValueError("a run cannot be merged into itself: each value would count twice")
        recording, data = self._recording, memoryview(other._to_bytes())
        recording.change(lambda: plan_merge(recording, file_format.decode(data)))

    def __repr__(self) -> str:
        return tables.text(self._recording, self.notes())

    def _repr_html_(self) -> str:
        return tables.html(self._recording, self.notes())


@public
def watch(
    model: Any,
    *,
    include: Include = None,
    channel_axis: int | None = None,
    gradients: bool = False,
    distribution: bool = False,
    inputs: bool = False,
    parameters: bool = False,
    optimizer: Any = None,
    scaler: Any = None,
    every: int = 1,
    position_axis: int | None = None,
) -> Run:
    """Records the outputs of a PyTorch model's modules, until the `with` block ends.

    Parameters
    ----------
    model : torch.nn.Module
    include : optional
        The modules to record: a name, a shell pattern, a compiled regular expression, a module
        class, a function of the name, or a list of those. By default all.
    channel_axis : int, optional
        Also keeps statistics for each index of this axis.
    gradients : bool
        Also records each output's gradient, as `name:grad`.
    distribution : bool
        Also keeps a histogram for each name, for plots and for `calibrate`.
    inputs : bool
        Also records what each module receives, as `name:in`.
    parameters : bool
        Also records each parameter once in a step, and its gradient as `name:grad`.
    optimizer : torch.optim.Optimizer, optional
        Each of its steps ends a step of the run, and evaluation is left out.
    scaler : torch.amp.GradScaler, optional
        Gradients are recorded without its scale, and an overflow that it causes is no error.
    every : int
        Records only steps 0, `every`, 2 * `every`, and so on. In between there are no hooks.
    position_axis : int, optional
        The axis of the sequence, 1 for most transformers. Peaks and findings then name a position,
        and `plot` has a map. Each tensor is read a second time.

    Returns
    -------
    Run

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.ReLU())
    >>> with ts.watch(model) as run:
    ...     y = model(torch.tensor([-1.0, 3.0]))
    >>> run.names(), run.stats("0").mean
    (['0', ''], 1.5)
    """
    run = Run(channel_axis=channel_axis, distribution=distribution, position_axis=position_axis)
    check_options(optimizer, scaler, every)
    run._watcher = watcher = Watcher(run._contents, run._padding, model, include, gradients)
    watcher.wants_inputs = inputs
    run._training = training = Training(run._contents, watcher, parameters, every)
    training.follow(optimizer, scaler, ends_steps=optimizer is not None)
    training.set_paused(False)
    return run
