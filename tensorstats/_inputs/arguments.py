"""The adapter. The extension calls it for any x or where that is not a plain NumPy array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs import cuda
from tensorstats._inputs.device_array import DeviceArray, is_on, to_device
from tensorstats._inputs.devices import uses_cuda
from tensorstats._inputs.pages import Pages, describe, needs_pages, page_at
from tensorstats._inputs.tensors import is_lazy, is_torch, mask_of, stand_in, view

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray


class Operands(NamedTuple):
    """NumPy views of x and its masks. csrc/python/inputs.c reads the fields by position.

    For elements that are not on the host, an array is a stand-in with their shape and type, and
    their device memory or their pages come with it.
    """

    data: NDArray[Any]
    negated: bool
    device: int
    where: NDArray[Any] | None = None
    hidden_by_x: NDArray[np.bool] | None = None
    hidden_by_where: NDArray[np.bool] | None = None
    memory: object = None
    where_memory: object = None
    pages: Pages | None = None


def _host_data(x: object) -> tuple[NDArray[Any], bool]:
    data, negated = view(x)
    if data.dtype == object and not isinstance(x, np.ndarray):
        raise TypeError(
            f"NumPy reads this {type(x).__name__} as the unsupported type object; "
            "pass floats, or integers of at most 64 bits"
        )
    return data, negated


def _flags(where: object) -> NDArray[Any]:
    flags = view(where)[0]
    return flags if flags.size else flags.astype(np.bool)  # an empty list has no type of its own


def _paged(x: Any, where: Any, device: int) -> Operands:
    """x and its masks share their pages, so that all are read in one order."""
    hidden = mask_of(x), mask_of(where)
    if not needs_pages(x):
        data, negated = _host_data(x)
        x = x if negated else data
    if where is not None and not needs_pages(where):
        where = _flags(where)
    pages = Pages(x, where, tuple(mask for mask in hidden if mask is not None))
    flags = None if where is None else describe(where)
    return Operands(pages.stand_in, False, device, flags, *hidden, pages=pages)


def choose_device(x: object, named: int | None) -> int:
    """Where the work on x runs. Without an index, "cuda" means the tensor's own device."""
    if named is not None:
        return (cuda.home_of(x) or cuda.FIRST_DEVICE) if named == _tensorstats.ANY_CUDA else named
    if isinstance(x, DeviceArray):
        return x._device
    return home if (home := cuda.home_of(x)) and uses_cuda() else _tensorstats.CPU_DEVICE


def unpack(
    x: Any, where: object, device: int | None = None, may_page: bool = True
) -> Operands | Callable[..., Any]:
    """For a Dask array, the result is a function that takes the whole call of a reduction."""
    if isinstance(x, Operands):
        return x
    if where is None and device is None and is_torch(x) and x.is_cpu:  # as in nearly every hook
        return Operands(*view(x), _tensorstats.CPU_DEVICE)
    if is_lazy(x):
        from tensorstats._inputs.dask import reduce

        return reduce
    device, where = choose_device(x, device), None if where is True else where
    if cuda.is_cuda(device):
        x = cuda.borrow(x, device)
        where = cuda.borrow(where, device) if is_on(x, device) else where
    if is_on(x, device):
        data, negated, memory = x._stand_in, False, x._memory
        where = to_device(where, x.device) if needs_pages(where) else where
    elif may_page and (needs_pages(x) or needs_pages(where)):
        return _paged(x, where, device)
    else:
        (data, negated), memory = _host_data(x), None
    hidden = mask_of(x)
    if is_on(where, device) and hidden is None:
        return Operands(data, negated, device, where._stand_in, None, None, memory, where._memory)
    flags = None if where is None else _flags(where)
    return Operands(data, negated, device, flags, hidden, mask_of(where), memory)


def selection_of(where: object, shape: tuple[int, ...]) -> NDArray[np.bool] | None:
    """What `where` selects in this shape, also if it has a mask of its own."""
    if where is None:
        return None
    flags, hidden = _flags(where), mask_of(where)
    _tensorstats.check_input(stand_in(shape, np.dtype(np.bool)), flags)
    return np.broadcast_to(flags if hidden is None else flags & ~hidden, shape)


_tensorstats.register_adapter(unpack, page_at)
