"""Arrays that stay on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeGuard, overload

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.pages import Pages, needs_pages
from tensorstats._inputs.tensors import mask_of, stand_in, view
from tensorstats._inputs.types import widened

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike, NDArray

    from tensorstats._inputs.devices import Device


class DeviceArray:
    """Elements in C order in the memory of a GPU. `to_device` makes one.

    Reductions read it there, and `np.asarray` copies it to the host. The memory is freed with the
    last array that uses it.

    Examples
    --------
    >>> resident = ts.to_device(np.float32([1, 2, 3, 4]))
    >>> resident.reshape(2, 2)
    DeviceArray(shape=(2, 2), dtype=float32, device='vulkan:0')
    """

    __slots__ = ("__weakref__", "_device", "_memory", "_stand_in")
    _device: int
    _memory: object
    _stand_in: NDArray[Any]

    def __init__(self, *_: object) -> None:
        raise TypeError("a DeviceArray is made by tensorstats.to_device(x, 'vulkan')")

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._stand_in.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The elements' type, in native byte order."""
        return self._stand_in.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._stand_in.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._stand_in.size

    @property
    def nbytes(self) -> int:
        """The bytes that they take on the device."""
        return self.size * widened(self.dtype).itemsize

    @property
    def device(self) -> str:
        """The device's name, such as "vulkan:0"."""
        return _tensorstats.device_name(self._device)

    def reshape(self, *shape: SupportsIndex | Sequence[SupportsIndex]) -> DeviceArray:
        """The same memory in another shape, given as to NumPy's `reshape`."""
        reshaped = self._stand_in.reshape(*shape)  # type: ignore[arg-type]
        return wrap(self._device, self._memory, reshaped)

    def __len__(self) -> int:
        return len(self._stand_in)

    def __bool__(self) -> bool:
        return bool(np.asarray(self) if self.size == 1 else self._stand_in)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach the host without a copy")
        array = np.empty(self.shape, widened(self.dtype))
        _tensorstats.download(self._memory, array)
        return np.asarray(array.astype(self.dtype, copy=False), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (np.asarray(self), self.device)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def wrap(device_id: int, memory: object, described: NDArray[Any]) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array._device, array._memory, array._stand_in = device_id, memory, described
    return array


def allocate(device_id: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    """Its elements are not set."""
    described = stand_in(shape, dtype.newbyteorder("="))
    nbytes = described.size * widened(described.dtype).itemsize
    return wrap(device_id, _tensorstats.allocate(device_id, nbytes), described)


def is_on(x: object, device_id: int) -> TypeGuard[DeviceArray]:
    return isinstance(x, DeviceArray) and x._device == device_id


@overload
def to_device(x: object, device: Literal["cpu"]) -> NDArray[Any]: ...
@overload
def to_device(x: object, device: str | Device = "vulkan") -> DeviceArray: ...
def to_device(x: object, device: str | Device = "vulkan") -> DeviceArray | NDArray[Any]:
    """Copies an array or tensor to a device, unless it is already there.

    Parameters
    ----------
    x : array or tensor
    device : str or Device
        "vulkan", "vulkan:N", "cuda", "cuda:N" or "cpu".

    Returns
    -------
    DeviceArray, or numpy.ndarray for "cpu"

    Examples
    --------
    >>> ts.sum(ts.to_device(np.float32([1, 2])))  # runs on the device
    np.float32(3.0)
    """
    device_id = _tensorstats.device_id(device)
    if is_on(x, device_id):
        return x
    if mask_of(x) is not None:
        raise TypeError("x is a masked array; move x.data, and pass where=~x.mask to reductions")
    pages = Pages(x) if device_id != _tensorstats.CPU_DEVICE and needs_pages(x) else None
    data, negated = (pages.stand_in, False) if pages else view(x)
    _tensorstats.check_input(data)
    if device_id == _tensorstats.CPU_DEVICE:
        return -data if negated else data
    array = allocate(device_id, data.shape, data.dtype)
    for first, part, _ in pages or [(0, data, None)]:
        _tensorstats.upload(array._memory, first * widened(array.dtype).itemsize, part, negated)
    return array
