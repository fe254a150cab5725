"""Plain NumPy views of arrays, buffers and other frameworks' tensors, without importing those."""

from __future__ import annotations

import operator
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DLPACK_CPU = 1
_DLPACK_HOST_DEVICES = (_DLPACK_CPU, 3, 11)  # also the pinned memory of CUDA and of ROCm
_PAIRS = "float4_e2m1fn_x2"
_TORCH_TYPES = {*_tensorstats.DTYPE_NAMES, _PAIRS}
_AS_BYTES = ("int4", "uint4", _PAIRS)  # PyTorch can do little more with these than view them


@cache
def _torch_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def dtype_name(dtype: object) -> object:
    """NumPy's name for a PyTorch dtype. Anything else is returned as it is."""
    of_torch = (torch := sys.modules.get("torch")) and isinstance(dtype, torch.dtype)
    return _torch_name(dtype) if of_torch else dtype


def unpack_float4(pairs: NDArray[np.uint8]) -> NDArray[Any]:
    """A copy with a last axis twice as long. The low half of a byte comes first."""
    halves = np.empty((*pairs.shape, 2), np.uint8)
    np.bitwise_and(pairs, 15, out=halves[..., 0])
    np.right_shift(pairs, 4, out=halves[..., 1])
    return halves.view("float4_e2m1fn").reshape(_unpacked_shape(pairs.shape))


def _unpacked_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-1], 2 * shape[-1]) if shape else (2,)


def export(tensor: Any, **options: object) -> object:
    """A DLPack capsule of the tensor's own memory."""
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        return tensor.__dlpack__(**options)


def _from_dlpack(tensor: Any) -> NDArray[Any]:
    if tensor.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        capsule = tensor.__dlpack__(max_version=(1, 0), dl_device=(_DLPACK_CPU, 0))
    else:
        capsule = export(tensor)
    return _tensorstats.array_from_capsule(capsule)


def is_torch(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_lazy(x: object) -> bool:
    """Whether it is a Dask array."""
    return isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))


def mask_of(x: object) -> NDArray[np.bool] | None:
    # Nothing is a masked array until numpy.ma has been imported, which takes a while.
    if "numpy.ma" not in sys.modules or not isinstance(x, np.ma.MaskedArray):
        return None
    return x.mask if isinstance(x.mask, np.ndarray) else None


def _check_torch(tensor: Any) -> None:
    # Checked here since DLPack would pass off such types as uint2 for their 8-bit containers.
    if dtype_name(tensor.dtype) not in _TORCH_TYPES:
        raise TypeError(f"the tensor has the unsupported type {tensor.dtype}")
    layout = _torch_name(tensor.layout)
    kind = "nested" if tensor.is_nested else "meta" if tensor.is_meta else layout
    if kind != "strided":
        raise TypeError(f"a {kind} tensor has no plain block of elements; pass a dense one")


def check_storage(tensor: Any) -> None:
    """Sharded training frees a parameter's storage and leaves its views behind."""
    steps = tensor.stride()
    last = sum(map(operator.mul, tensor.shape, steps)) - sum(steps)
    end = (tensor.storage_offset() + last + 1) * tensor.element_size()
    if tensor.numel() and end > tensor.untyped_storage().nbytes():
        raise BufferError("the tensor has no data in memory: its storage was freed or shrunk")


def _from_torch(tensor: Any) -> tuple[NDArray[Any], bool]:
    _check_torch(tensor)
    name = _torch_name(tensor.dtype)
    # PyTorch 2.9 exports no float8.
    if name in _AS_BYTES or (name.startswith("float8") and not tensor.is_neg()):
        data = _from_torch(tensor.detach().view(sys.modules["torch"].uint8))[0]
        return unpack_float4(data) if name == _PAIRS else data.view(name), False
    tensor = tensor.detach().cpu()
    array = _tensorstats.array_from_capsule(tensor.__dlpack__())
    check_storage(tensor)
    # DLPack exports the stored elements and drops the flag that says they are negated.
    return array, tensor.is_neg()


def is_on_accelerator(x: Any) -> bool:
    if is_torch(x):
        _check_torch(x)
        return not x.is_cpu and dtype_name(x.dtype) not in _AS_BYTES  # those are copied whole
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack_device__"):
        return False
    try:
        return x.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    except (BufferError, RuntimeError, TypeError):  # view() knows what to do with these
        return False


def stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The shape and type of elements that are elsewhere, in the memory of one."""
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), strides=(0,) * len(shape))


def shape_and_type(x: Any) -> tuple[tuple[int, ...], str]:
    """Without copying a tensor that is on a device."""
    dtype = getattr(x, "dtype", None)
    name = str(getattr(dtype, "name", dtype_name(dtype)))
    if name == _PAIRS:
        return _unpacked_shape(tuple(x.shape)), "float4_e2m1fn"
    is_nested = is_torch(x) and x.is_nested  # it has no shape, and `view` says so
    if name in _tensorstats.DTYPE_NAMES and not is_nested and hasattr(x, "shape"):
        return tuple(x.shape), name
    array = view(x)[0]
    return array.shape, array.dtype.name


def view(x: Any) -> tuple[NDArray[Any], bool]:
    """An array of the stored elements, and whether x stands for their negatives."""
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x), False
    if is_torch(x):
        return _from_torch(x)
    if hasattr(x, "__dlpack__") and hasattr(x, "__dlpack_device__"):
        try:
            return _from_dlpack(x), False
        except (BufferError, RuntimeError, TypeError):
            # JAX cannot export an array that is on several devices, but can join it.
            if not hasattr(x, "__array__"):
                raise
    return np.asarray(memoryview(x) if isinstance(x, bytes) else x), False
