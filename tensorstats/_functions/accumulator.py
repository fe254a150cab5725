"""Statistics of data that arrives in batches."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.distribution import Bins, Distribution
from tensorstats._functions.estimates import estimate_counts, estimate_quantiles
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.histogram import choose_edges
from tensorstats._functions.ledger import Ledger
from tensorstats._functions.locks import Lock, Steps
from tensorstats._functions.quantiles import read_fractions
from tensorstats._functions.stats import Stats, stats
from tensorstats._functions.stored_accumulator import MAX_CHANNELS, Contents, decode, encode
from tensorstats._inputs.optional import require
from tensorstats._inputs.sources import Source, is_lazy, open_source
from tensorstats._inputs.states import MAX_ELEMENTS, States
from tensorstats._inputs.types import FLOAT64, DType

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device


class Accumulator:
    """Exact statistics of any number of batches, in bounded memory.

    With a `channel_axis`, each index along it has totals of its own. `distribution=True` also keeps
    the counts that `quantile`, `histogram` and most methods of `calibrate` need. Batches may differ
    in shape, type and device. No result depends on their sizes or order, or on how accumulators
    were merged. Threads may share an accumulator.
    """

    def __init__(self, channel_axis: int | None = None, distribution: bool = False) -> None:
        self._channel_axis = None if channel_axis is None else operator.index(channel_axis)
        if not -64 <= (self._channel_axis or 0) < 64:
            raise ValueError(f"channel_axis must be an axis of an array, not {channel_axis}")
        self._keeps_distribution = bool(distribution)
        self._lock = Lock()
        self._shape: tuple[int, ...] | None = None  # of the totals, once a batch has fixed it
        self._length = 0  # no channel has had more elements
        self._states: States | None = None
        self._distribution = Distribution(None if channel_axis is None else 0)
        self._ledgers: dict[tuple[int, DType], Ledger] = {}

    @property
    def channel_axis(self) -> int | None:
        """The axis whose indices have totals of their own, or None."""
        return self._channel_axis

    @property
    def distribution(self) -> bool:
        """Whether `quantile` and `histogram` can answer."""
        return self._keeps_distribution

    def update(self, x: object, where: object = None, device: str | Device | None = None) -> None:
        """Adds a batch. If that fails, nothing has changed.

        The totals of a `DeviceArray` stay on its device until they are read, and the call does not
        wait for them. A Dask array is computed chunk by chunk.
        """
        if is_lazy(x):
            from tensorstats._inputs.dask import accumulate

            self.merge(accumulate(self._empty(), x, where, device))
            return
        source = open_source(x, where, device)
        if self._channel_axis is not None:
            source = source.by_channel(self._channel_axis)
            if source.outputs > MAX_CHANNELS:
                raise ValueError(f"x has {source.outputs} channels; the limit is {MAX_CHANNELS}")
        if Ledger.can_take(source, self._keeps_distribution):
            self._update_on_device(source)
        elif not self._keeps_distribution:
            self._absorb(source.states(), None, source.length)
        elif Distribution.can_count_in_place(source):
            self._count_in_place(source)
        else:
            self._absorb(source.states(), Distribution.of(source), source.length)

    def _count_in_place(self, source: Source) -> None:
        states = source.states()

        def plan() -> Steps:
            distribution, admit = self._plan_admission(source.kept_shape, source.length)
            counts = distribution.plan_count(source, self._length + source.length)
            return [*counts, *self._plan_states(states), *admit]

        self._lock.change(plan)

    def _update_on_device(self, source: Source) -> None:
        def plan() -> Steps:
            _, admit = self._plan_admission(source.kept_shape, source.length)
            key = source.operands.device, source.dtype
            ledger = self._ledgers.get(key) or Ledger(source, self._keeps_distribution)
            keep = partial(operator.setitem, self._ledgers, key, ledger)
            return [*ledger.plan_update(source), keep, *admit]

        self._lock.change(plan)

    def _plan_admission(self, shape: tuple[int, ...], length: int) -> tuple[Distribution, Steps]:
        """Checks that more totals fit. Returns the distribution for them, and the bookkeeping."""
        distribution = self._distribution
        if self._shape is None:
            distribution = Distribution(shape[0] if shape else None)
        elif shape != self._shape:
            raise ValueError(
                f"the accumulator has {self._shape[0]} channels along axis {self._channel_axis}, "
                f"and cannot take {shape[0]}"
            )
        if self._length + length > MAX_ELEMENTS:
            raise OverflowError("an accumulator takes at most 2**48 elements for each channel")
        changes = {"_shape": shape, "_length": self._length + length, "_distribution": distribution}
        return distribution, [partial(vars(self).update, changes)]

    def _plan_states(self, more: States) -> Steps:
        mine = self._states or States.zeros(more.array.shape, more.dtype)
        if mine.dtype != more.dtype and mine.dtype != FLOAT64:
            mine = mine.widened(FLOAT64)  # its limbs reach past those of every other type
        return [
            partial(_tensorstats.merge_states, mine.array, mine.dtype, more.array, more.dtype),
            partial(setattr, self, "_states", mine),
        ]

    def _plan_fetch(self) -> Steps:
        for key, ledger in self._ledgers.items():  # the first, unless a signal's handler took it
            states, counted = ledger.fetch()
            counts = self._distribution.plan_merge(counted, self._length)
            return [*counts, *self._plan_states(states), partial(self._ledgers.pop, key)]
        return []

    def _fetched(self) -> States:
        """The states, with what the devices held. The caller holds the lock."""
        while self._ledgers:
            self._lock.change(self._plan_fetch)
        return self._states or States.zeros(() if self._channel_axis is None else (0,), FLOAT64)

    def _absorb(self, states: States, counted: Distribution | None, length: int) -> None:
        def plan() -> Steps:
            distribution, admit = self._plan_admission(states.array.shape, length)
            counts = distribution.plan_merge(counted, self._length + length) if counted else []
            return [*counts, *self._plan_states(states), *admit]

        self._lock.change(plan)

    def _empty(self) -> Accumulator:
        return Accumulator(self._channel_axis, self._keeps_distribution)

    def merge(self, other: Accumulator) -> None:
        """Adds all that another accumulator has seen. That one stays as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not a {type(other).__name__}")
        for setting in ("channel_axis", "distribution"):
            mine, theirs = getattr(self, setting), getattr(other, setting)
            if mine != theirs:
                raise ValueError(
                    f"an accumulator with {setting}={mine} cannot merge one with {setting}={theirs}"
                )
        first, second = sorted((self, other), key=id)  # in one order, so that none can deadlock
        with first._lock.held(), second._lock.held():
            states = other._fetched()
            if other._shape is not None:
                self._absorb(states.widened(states.dtype), other._distribution, other._length)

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
        if self._channel_axis is None:
            return self + self._empty()
        total = Accumulator(None, self._keeps_distribution)
        with self._lock.held():
            states = self._fetched()
            if states.array.size:
                counted = self._distribution.pooled() if self.distribution else None
                merged = States(states.merged((0,)).array.reshape(()), states.dtype)
                total._absorb(merged, counted, int(states.array["size"].sum(dtype=FLOAT64)))
        return total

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
        with self._lock.held():
            return stats(self._fetched(), (), ddof=ddof)

    def _bins(self, purpose: str) -> Iterator[Bins]:
        """The caller holds the lock."""
        if not self._keeps_distribution:
            raise ValueError(
                f"{purpose} needs an Accumulator made with distribution=True; "
                "of a Run's, only the pooled one has that"
            )
        dtype = self._fetched().dtype
        return self._distribution.bins(dtype)

    @in_default_float_mode
    def quantile(self, q: object) -> Any:
        """Quantiles of the finite elements, as float64, with the channels on the last axis.

        Each is within 1% of the `method="lower"` value. It is that value if all the batches had one
        type of 8 or 16 bits and there is no channel axis.
        """
        fractions = read_fractions(q)
        with self._lock.held():
            return estimate_quantiles(self._bins("quantile"), self.stats(), fractions)

    @in_default_float_mode
    def histogram(
        self, bins: object = 10, range: object = None
    ) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """(counts, edges) as from `tensorstats.histogram`, with a row of counts for each channel.

        An element within 1% of an edge may be counted on its other side, except where `quantile` is
        exact.
        """
        with self._lock.held():
            blocks, found, dtype = self._bins("histogram"), self.stats(), self._fetched().dtype
            ends = [np.nanmin(found.min), np.nanmax(found.max)] if np.any(found.count) else []
            dtype = FLOAT64 if dtype.itemsize == 8 else dtype  # the extrema were rounded to that
            edges = choose_edges(bins, range, dtype, lambda: ends)
            return estimate_counts(blocks, found, edges), edges

    def to_bytes(self) -> bytes:
        """The stored form, which every later release can read. Pickling uses it."""
        with self._lock.held():
            self._fetched()
            counted = self._distribution if self._keeps_distribution else None
            return encode(Contents(self._channel_axis, self._states, counted))

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Accumulator:
        """Reads what `to_bytes` wrote. Cut, altered or newer bytes are a `ValueError`."""
        channel_axis, states, counted = decode(data)
        accumulator = cls(channel_axis, counted is not None)
        if states:
            accumulator._shape, accumulator._states = states.array.shape, states
            accumulator._length = int(states.array["size"].max(initial=0))
            accumulator._distribution = counted or accumulator._distribution
        return accumulator

    def __reduce__(self) -> tuple[Any, ...]:
        return Accumulator.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Accumulator(channel_axis={self._channel_axis}, distribution={self.distribution})"
