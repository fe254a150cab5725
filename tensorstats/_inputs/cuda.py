"""Borrows other frameworks' CUDA tensors, so that they are read where they lie."""

import contextlib
import sys
from typing import Any

from tensorstats import _tensorstats
from tensorstats._inputs.device_array import DeviceArray, wrap
from tensorstats._inputs.devices import CUDA
from tensorstats._inputs.tensors import (
    check_storage,
    dtype_name,
    export,
    is_on_accelerator,
    is_torch,
    stand_in,
)

FIRST_DEVICE = CUDA * _tensorstats.MAX_DEVICES
_DLPACK_CUDA_DEVICES = (2, 13)  # also managed memory
_DEFAULT_STREAM, _NO_STREAM = 1, -1  # as DLPack numbers them; CUDA agrees on the first


def is_cuda(device: int) -> bool:
    return device // _tensorstats.MAX_DEVICES == CUDA


def home_of(x: Any) -> int | None:
    """The CUDA device that holds x, if it can read it there."""
    if isinstance(x, DeviceArray):
        return x._device if is_cuda(x._device) else None
    if (is_torch(x) and not x.is_cuda) or not is_on_accelerator(x):
        return None
    kind, index = x.__dlpack_device__()
    if kind not in _DLPACK_CUDA_DEVICES or not 0 <= index < _tensorstats.MAX_DEVICES:
        return None
    dtype = getattr(x, "dtype", None)  # some types are widened first, which only the host does
    is_native = getattr(dtype, "name", dtype_name(dtype)) in (None, *_tensorstats.WIDENED_NAMES)
    return FIRST_DEVICE + int(index) if is_native else None


def _stream_of(x: Any) -> int | None:
    """The stream on which its owner works now. JAX does not say."""
    if is_torch(x):
        return sys.modules["torch"].cuda.current_stream(x.device).cuda_stream or _DEFAULT_STREAM
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        return x.__cuda_array_interface__.get("stream")  # type: ignore[no-any-return]
    return None


def borrow(x: Any, device: int) -> Any:
    """A tensor on this CUDA device becomes an array for one call. Anything else stays as it is."""
    if isinstance(x, DeviceArray) or home_of(x) != device:
        return x
    stream = _stream_of(x)
    if is_torch(x):
        check_storage(x)
        # Unlike __dlpack__, this takes a tensor on any device. DLPack has no flag for negation.
        capsule = sys.modules["torch"].utils.dlpack.to_dlpack(x.resolve_neg())
    else:  # an owner that does not name its stream has the default one wait for the tensor
        capsule = export(x, stream=_NO_STREAM if stream else _DEFAULT_STREAM)
    lent = _tensorstats.borrow(capsule, device, stream or _DEFAULT_STREAM, bool(stream))
    return wrap(device, lent[0], stand_in(*lent[1:]))
