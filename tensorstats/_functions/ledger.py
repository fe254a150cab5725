"""An accumulator's totals on a device, which updates add to without waiting."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.distribution import Distribution, counting, table_bins
from tensorstats._inputs.states import States

if TYPE_CHECKING:
    from tensorstats._functions.locks import Steps
    from tensorstats._inputs.sources import Source

_BLOCK_BYTES = 1 << 27  # what every device can bind
_MOST_BYTES = 10 * _BLOCK_BYTES  # enough for the distributions of 4,096 channels of float32


class Ledger:
    """For the batches of one type on one device."""

    @staticmethod
    def can_take(source: Source, distribution: bool) -> bool:
        if source.operands.memory is None:
            return False
        table_bytes = 8 * table_bins(source.dtype, bool(source.kept_shape)) * distribution
        return (
            source.operands.data.size > 0
            and source.outputs * _tensorstats.ledger_bytes(source.dtype) <= _BLOCK_BYTES
            and source.outputs * table_bytes <= _MOST_BYTES
        )

    def __init__(self, source: Source, distribution: bool) -> None:
        self.dtype, self.shape, self.outputs = source.dtype, source.kept_shape, source.outputs
        self.visited = 0  # by each output
        self.state_bytes = self.outputs * _tensorstats.ledger_bytes(self.dtype)
        self.bins = table_bins(self.dtype, bool(self.shape))
        device = source.operands.device
        self.states = _tensorstats.allocate(device, self.state_bytes, True)
        self.tables = []  # each ends with a count of the elements that were read
        strip = (_BLOCK_BYTES // 8 - 1) // self.bins
        for first in range(0, self.outputs if distribution else 0, strip):
            outputs = min(strip, self.outputs - first)
            memory = _tensorstats.allocate(device, 8 * (outputs * self.bins + 1), True)
            self.tables.append((first, outputs, memory))

    def plan_update(self, source: Source) -> Steps:
        """If a step after the first fails, `fetch` finds that the counts of elements disagree."""
        return [
            partial(_tensorstats.add_states, source, self.states, False),
            *(counting(source, *table) for table in self.tables),
            partial(setattr, self, "visited", self.visited + source.length),
        ]

    def fetch(self) -> tuple[States, Distribution]:
        records = np.empty(self.state_bytes // 4, np.uint32)
        _tensorstats.download(self.states, records)
        states = States.zeros(self.shape, self.dtype)
        whole = _tensorstats.add_ledger(states.array, self.dtype, records, self.visited)
        distribution = Distribution(self.outputs if self.shape else None)
        distribution.make_room([], self.visited)
        for first, outputs, memory in self.tables:
            table = np.empty(outputs * self.bins + 1, np.uint64)
            _tensorstats.download(memory, table)
            whole &= table[-1] == outputs * self.visited
            distribution.add_table(self.dtype, first, table[:-1].reshape(outputs, -1))
        if not whole:
            raise _tensorstats.DeviceError(
                "the device did only part of an update, so the accumulator's totals are incomplete"
            )
        return states, distribution
