"""The less common forms of x, where, initial and out. The extension calls these functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from tensorstats._inputs.device_array import DeviceArray, is_on, mask_of, to_device
from tensorstats._inputs.devices import CPU_INDEX
from tensorstats._inputs.pages import Pages, describe, needs_pages
from tensorstats._inputs.states import States
from tensorstats._inputs.tensors import stand_in, view

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Deciding overlap exactly can take exponential time. Past this effort, arrays count as overlapping.
_OVERLAP_EFFORT = 100_000


class Operands(NamedTuple):
    """csrc/python/inputs.c reads these by position.

    Masks on the host have the shape of the data. For elements that are elsewhere there is a
    stand-in, with their memory on the device, their pages or their totals.
    """

    data: NDArray[Any]
    negated: bool
    where: NDArray[np.bool] | None
    hidden_by_x: NDArray[np.bool] | None
    hidden_by_where: NDArray[np.bool] | None
    device: int
    memory: object = None
    where_memory: object = None
    pages: Pages | None = None
    states: NDArray[np.void] | None = None


def _hidden(x: object, shape: tuple[int, ...]) -> NDArray[np.bool] | None:
    mask = mask_of(x)
    return None if mask is None else np.broadcast_to(mask, shape)


def _selection(mask: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.bool]:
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


def _host_data(x: object) -> tuple[NDArray[Any], bool]:
    data, negated = view(x)
    if data.dtype == object and not isinstance(x, np.ndarray):
        raise TypeError(
            f"x is a {type(x).__name__}, which NumPy reads as the unsupported type object; "
            "pass floats, or integers of at most 64 bits"
        )
    return data, negated


def _paged(x: Any, where: Any, device: int) -> Operands:
    """x and its masks share their pages, so that all are read in one order."""
    hiding = tuple(mask for mask in map(mask_of, (x, where)) if mask is not None)
    if not needs_pages(x):
        data, negated = _host_data(x)
        x = x if negated else data
    if where is not None:
        where = where if needs_pages(where) else view(where)[0]
        _selection(describe(where), tuple(x.shape))
    pages = Pages(x, where, hiding)
    flags = stand_in(pages.stand_in.shape, np.dtype(np.bool)) if pages.masked else None
    return Operands(pages.stand_in, False, flags, None, None, device, pages=pages)


def unpack(x: object, where: object, device: int | None = None) -> Operands:
    if type(x) is np.ndarray and where is None and device is None:  # only a shortcut
        return Operands(x, False, None, None, None, CPU_INDEX)
    if isinstance(x, Operands):
        return x
    if isinstance(x, States):
        data = stand_in(x.array.shape, x.dtype)
        return Operands(data, False, None, None, None, CPU_INDEX, states=x.array)
    if device is None:
        device = x._index if isinstance(x, DeviceArray) else CPU_INDEX
    where = None if where is True else where
    if is_on(x, device):
        data, negated, memory = x._stand_in, False, x._memory
        where = to_device(where, x.device) if needs_pages(where) else where
    elif needs_pages(x) or needs_pages(where):
        return _paged(x, where, device)
    else:
        (data, negated), memory = _host_data(x), None
    hidden = _hidden(x, data.shape)
    if is_on(where, device) and hidden is None:
        _selection(where._stand_in, data.shape)
        flags = stand_in((1,) * (data.ndim - where.ndim) + where.shape, np.dtype(np.bool))
        return Operands(data, negated, flags, None, None, device, memory, where._memory)
    selection = None if where is None else _selection(view(where)[0], data.shape)
    return Operands(data, negated, selection, hidden, _hidden(where, data.shape), device, memory)


def selection_of(where: object, shape: tuple[int, ...]) -> NDArray[np.bool] | None:
    """What `where` selects in this shape, also if it has a mask of its own."""
    if where is None:
        return None
    selection, hidden = _selection(view(where)[0], shape), _hidden(where, shape)
    return selection if hidden is None else selection & ~hidden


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
    out: object, count: int, shape: tuple[int, ...], inputs: tuple[object, ...] | NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    """`out` as a tuple of `count` arrays that results can safely be written to."""
    arrays = out if isinstance(out, tuple) else (out,)
    if len(arrays) != count:
        raise TypeError(f"out must be {'one array' if count == 1 else 'a pair of arrays'}")
    sources = inputs if isinstance(inputs, tuple) else (inputs,)
    for array in arrays:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(array).__name__}")
        if mask_of(array) is not None:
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
