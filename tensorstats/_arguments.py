"""The less common forms of x, where, initial and out. The extension calls these functions."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from tensorstats._tensors import view

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Deciding overlap exactly can take exponential time. Past this effort, arrays count as overlapping.
_OVERLAP_EFFORT = 100_000


class Operands(NamedTuple):
    """csrc/python/inputs.c reads these by position. The masks have the shape of the data."""

    data: NDArray[Any]
    negated: bool
    where: NDArray[np.bool] | None
    hidden_by_x: NDArray[np.bool] | None
    hidden_by_where: NDArray[np.bool] | None


def _hidden(x: object, shape: tuple[int, ...]) -> NDArray[np.bool] | None:
    # Nothing is a masked array until numpy.ma has been imported, which takes a while.
    if "numpy.ma" not in sys.modules or not isinstance(x, np.ma.MaskedArray):
        return None
    return None if x.mask is np.ma.nomask else np.broadcast_to(x.mask, shape)


def _selection(where: object, shape: tuple[int, ...]) -> NDArray[np.bool]:
    mask, _ = view(where)
    if mask.size == 0:  # an empty list has no type of its own
        mask = mask.astype(np.bool)
    if mask.dtype != np.bool:
        raise TypeError(f"where must be boolean, not {mask.dtype}; pass `where=mask != 0`")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(
            f"where has shape {mask.shape}, which does not broadcast to the shape of x, {shape}"
        ) from None


def unpack(x: object, where: object) -> Operands:
    data, negated = view(x)
    if data.dtype == object and not isinstance(x, np.ndarray):
        raise TypeError(
            f"x is a {type(x).__name__}, which NumPy reads as the unsupported type object; "
            "pass floats, or integers of at most 64 bits"
        )
    selection = None if where is None or where is True else _selection(where, data.shape)
    return Operands(data, negated, selection, _hidden(x, data.shape), _hidden(where, data.shape))


def as_number(initial: object) -> NDArray[Any]:
    """A 0-d array in native byte order."""
    value, negated = view(initial)
    if value.ndim != 0:
        raise TypeError(f"initial must be one number, not of shape {value.shape}")
    if isinstance(initial, int) and value.dtype == object:
        return np.asarray(float(initial))  # only a float type can hold it
    return np.asarray(-value if negated else value, value.dtype.newbyteorder("="))


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]


def _may_overlap_itself(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for step, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and step < reach:
            return array.size > 0
        reach += step * (extent - 1)
    return False


def check_out(
    out: object, count: int, shape: tuple[int, ...], inputs: Operands | NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    """`out` as a tuple of `count` arrays that results can safely be written to."""
    arrays = out if isinstance(out, tuple) else (out,)
    if len(arrays) != count:
        raise TypeError(f"out must be {'one array' if count == 1 else 'a pair of arrays'}")
    sources = inputs if isinstance(inputs, tuple) else (inputs,)
    for array in arrays:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(array).__name__}")
        if _hidden(array, array.shape) is not None:
            raise TypeError("out is a masked array, whose mask would hide results; pass out.data")
        if array.shape != shape:
            raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
        if not array.flags.writeable:
            raise ValueError("out is read-only")
        if _may_overlap_itself(array):
            raise ValueError(f"out overlaps itself: its strides are {array.strides}")
        if any(isinstance(source, np.ndarray) and _overlap(array, source) for source in sources):
            raise ValueError("out overlaps x or its mask, and inputs are never changed")
    if count == 2 and _overlap(*arrays):
        raise ValueError("the two arrays of out overlap")
    return arrays


def raise_axis_error(axis: int, ndim: int) -> NoReturn:
    raise np.exceptions.AxisError(axis, ndim)
