"""Statistics of data that arrives in batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.histogram import choose_edges
from tensorstats._functions.quantiles import read_fractions
from tensorstats._functions.stats import Stats, stats
from tensorstats._inputs.optional import require
from tensorstats._inputs.tensors import is_lazy
from tensorstats._inputs.types import FLOAT64

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device


class Accumulator:
    """Exact statistics of any number of batches, in bounded memory.

    Batches may differ in shape, type and device. No result depends on their sizes or order, or on
    how accumulators were merged. Threads may share an accumulator.

    Parameters
    ----------
    channel_axis : int, optional
        Each index along this axis has totals of its own.
    distribution : bool
        Also keeps the counts that `quantile`, `histogram` and most methods of `calibrate` need.

    Examples
    --------
    >>> accumulator = ts.Accumulator(channel_axis=-1)
    >>> for batch in ([[1, 10], [2, 20]], [[6, 60]]):
    ...     accumulator.update(batch)
    >>> accumulator.stats().mean
    array([ 3., 30.])
    """

    def __init__(self, channel_axis: int | None = None, distribution: bool = False) -> None:
        self._core = _tensorstats.Accumulator(channel_axis, distribution)

    @property
    def channel_axis(self) -> int | None:
        """The axis whose indices have totals of their own, or None."""
        return self._core.options()[0]

    @property
    def distribution(self) -> bool:
        """Whether `quantile` and `histogram` can answer."""
        return self._core.options()[1]

    def update(self, x: object, where: object = None, device: str | Device | None = None) -> None:
        """Adds a batch, with `where` and `device` as for `sum`. If that fails, nothing has changed.

        The totals of a `DeviceArray` stay on its device until they are read, and the call does not
        wait for them. A Dask array is computed chunk by chunk.
        """
        if is_lazy(x):
            from tensorstats._inputs.dask import accumulate

            self._core.merge(accumulate(self._core.options(), x, where, device))
        else:
            self._core.update(x, where, device)

    @classmethod
    def _around(cls, core: _tensorstats.Accumulator) -> Accumulator:
        accumulator = cls(*core.options())
        accumulator._core = core
        return accumulator

    def _empty(self) -> Accumulator:
        return Accumulator(*self._core.options())

    def merge(self, other: Accumulator) -> None:
        """Adds all that another accumulator has seen. That one stays as it is."""
        self._core.merge(other._core if isinstance(other, Accumulator) else other)

    def __add__(self, other: Accumulator) -> Accumulator:
        if not isinstance(other, Accumulator):
            return NotImplemented
        total = self._empty()
        total.merge(self)
        total.merge(other)
        return total

    def __radd__(self, start: int) -> Accumulator:
        """The built-in `sum` starts from 0."""
        return self + self._empty() if isinstance(start, int) and start == 0 else NotImplemented

    def pooled(self) -> Accumulator:
        """A new accumulator without a channel axis, of all the channels together."""
        return Accumulator._around(self._core.pooled())

    def across_ranks(self, group: Any = None) -> Accumulator:
        """A new accumulator that merges this one from every rank of a `torch.distributed` group.

        Every rank must call it, and all get the same bits.
        """
        distributed = require("torch", "Accumulator.across_ranks").distributed
        mine, total = self.to_bytes(), None
        for rank in range(distributed.get_world_size(group)):  # in turn, to bound the memory
            message = [mine]
            distributed.broadcast_object_list(message, group=group, group_src=rank)
            theirs = Accumulator.from_bytes(message[0])
            total = total or theirs._empty()  # so that every rank fails alike on unlike ones
            total.merge(theirs)
        return total or self._empty()

    def stats(self, *, ddof: float = 0) -> Stats:
        """What `tensorstats.stats` gives for all the batches joined, bit for bit."""
        with self._core:
            return stats(self._core, ddof=ddof)

    @in_default_float_mode
    def quantile(self, q: object) -> NDArray[np.float64]:
        """Quantiles of the finite elements, as float64, with the channels on the last axis.

        Each is within 1% of the `method="lower"` value. It is that value if all the batches had one
        type of 8 or 16 bits and there is no channel axis.
        """
        fractions = read_fractions(q)
        with self._core:
            found = self._core.quantiles(self._core.shape()[0], fractions)
        shape = fractions.shape if self.channel_axis is None else (*fractions.shape, found.shape[1])
        return found.reshape(shape)[()]

    @in_default_float_mode
    def histogram(
        self, bins: object = 10, range: object = None
    ) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """(counts, edges) as from `tensorstats.histogram`, with a row of counts for each channel.

        An element within 1% of an edge may be counted on its other side, except where `quantile` is
        exact.
        """
        with self._core:
            found, (channels, dtype) = self.stats(), self._core.shape()
            ends = [np.nanmin(found.min), np.nanmax(found.max)] if np.any(found.count) else []
            dtype = FLOAT64 if dtype.itemsize == 8 else dtype  # the extrema were rounded to that
            edges, bounds, covered = choose_edges(bins, range, dtype, lambda: ends)
            if dtype == FLOAT64:
                bounds[:, 0], bounds[:, 1] = bounds[:, 0].astype(FLOAT64), 0
            counts = np.zeros((channels, len(edges) - 1), np.int64)
            counts[:, covered] = self._core.histogram(channels, bounds)
        return counts[0] if self.channel_axis is None else counts, edges

    def to_bytes(self) -> bytes:
        """The stored form, which every later release can read. Pickling uses it."""
        return self._core.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Accumulator:
        """Reads what `to_bytes` wrote. Cut, altered or newer bytes are a `ValueError`."""
        return cls._around(_tensorstats.Accumulator.from_bytes(memoryview(data).cast("B")))

    def __reduce__(self) -> tuple[Any, ...]:
        return Accumulator.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Accumulator(channel_axis={self.channel_axis}, distribution={self.distribution})"
