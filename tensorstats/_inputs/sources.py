"""An input with its masks and axes, ready for passes that are not plain reductions."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

from tensorstats import _tensorstats
from tensorstats._inputs.arguments import Operands, unpack
from tensorstats._inputs.devices import CPU_INDEX, device_index
from tensorstats._inputs.states import States

if TYPE_CHECKING:
    from tensorstats._inputs.types import DType

_ALL_AXES = (1 << 64) - 1


class Source(NamedTuple):
    """csrc/python/sources.c reads these by position."""

    operands: Operands
    reduced_axes: int = _ALL_AXES  # a bit for each
    kept_shape: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operands.data.shape

    @property
    def dtype(self) -> DType:
        dtype = self.operands.data.dtype
        return dtype if dtype.isnative else dtype.newbyteorder()

    @property
    def outputs(self) -> int:
        return math.prod(self.kept_shape)

    @property
    def length(self) -> int:
        """The elements of each output, whether or not they are selected."""
        return self.operands.data.size // (self.outputs or 1)

    @property
    def on_cpu(self) -> bool:
        return self.operands.device == CPU_INDEX

    def over(self, axis: Any) -> Source:
        """The same elements, reduced over these axes."""
        if axis is None:
            return Source(self.operands)
        if not isinstance(axis, tuple | list) and not hasattr(axis, "__index__"):
            raise TypeError(f"axis must be None, an int or a tuple of ints, not {axis!r}")
        axes = normalize_axis_tuple(axis, len(self.shape) or 1, "axis")
        kept = tuple(extent for i, extent in enumerate(self.shape) if i not in axes)
        return Source(self.operands, sum(1 << i for i in axes), kept)

    def by_channel(self, channel_axis: int | None) -> Source:
        """The same elements, reduced over all other axes."""
        if channel_axis is None:
            return self.over(None)
        if not hasattr(channel_axis, "__index__"):
            raise TypeError(f"channel_axis must be None or one int, not {channel_axis!r}")
        (axis,) = normalize_axis_tuple(channel_axis, len(self.shape), "channel_axis")
        return Source(self.operands, _ALL_AXES ^ 1 << axis, (self.shape[axis],))

    def states(self, of_magnitudes: bool = False) -> States:
        """The exact totals of each output."""
        states = States.zeros(self.kept_shape, self.dtype)
        _tensorstats.add_states(self, states.array, of_magnitudes)
        return states


def is_lazy(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))


def open_source(x: object, where: object = None, device: object = None) -> Source:
    """With all axes reduced."""
    if is_lazy(x):
        raise TypeError(
            "x is a Dask array, which only stats, the reductions and Accumulator.update read in "
            "chunks; pass x.compute(), or use an Accumulator with distribution=True"
        )
    operands = unpack(x, where, None if device is None else device_index(device))
    _tensorstats.check_type(operands.data)
    return Source(operands)
