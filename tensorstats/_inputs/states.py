"""Arrays of exact totals, which merge without loss. csrc/core/ops/state.h has their layout."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorstats._inputs.types import DType

MAX_ELEMENTS = 1 << 48  # of one state
COUNTS = ("size", "nan_count", "posinf_count", "neginf_count", "nonzero_count")


@functools.cache
def state_type(dtype: DType) -> DType:
    tally = [*((name, np.int64) for name in COUNTS), ("least", np.uint64), ("greatest", np.uint64)]
    limbs = (_tensorstats.state_bytes(dtype) - 8 * len(tally)) // 4
    return np.dtype([*tally, ("limbs", np.uint32, limbs)], align=True)


@dataclass(frozen=True, slots=True)
class States:
    """`stats` and the reductions take this for x, with `axis=()`, and finish each state."""

    array: NDArray[Any]
    dtype: DType  # of the elements that were added

    @staticmethod
    def zeros(shape: tuple[int, ...], dtype: DType) -> States:
        return States(np.zeros(shape, state_type(dtype)), dtype)

    def widened(self, dtype: DType) -> States:
        """A copy, for its own type or for float64."""
        copy = States.zeros(self.array.shape, dtype)
        _tensorstats.merge_states(copy.array, dtype, self.array, self.dtype)
        return copy

    def merged(self, axes: tuple[int, ...]) -> States:
        """The totals along these axes, which are kept with one element each."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(self.array.shape))
        total = States.zeros(shape, self.dtype)
        parts = np.moveaxis(self.array, axes, range(len(axes))).copy()
        parts = parts.reshape(-1, total.array.size or 1)
        while len(parts) > 1:
            kept = (len(parts) + 1) // 2
            _tensorstats.merge_states(parts, self.dtype, parts[kept:], self.dtype)
            parts = parts[:kept]
        _tensorstats.merge_states(total.array, self.dtype, parts, self.dtype)
        return total

    def finite_counts(self) -> NDArray[np.int64]:
        counts = self.array
        nonfinite = counts["nan_count"] + counts["posinf_count"] + counts["neginf_count"]
        return np.asarray(counts["size"] - nonfinite)
