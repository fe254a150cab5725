"""Ranges: their arguments, their length and where they go. The back ends compute the elements."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.device_array import DeviceArray, allocate
from tensorstats._inputs.tensors import dtype_name, view
from tensorstats._inputs.types import check_unscaled

if TYPE_CHECKING:
    from typing import SupportsFloat, SupportsIndex, TypeAlias

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device

    class _Types(TypedDict, total=False):
        dtype: Any
        scale: SupportsFloat | None
        zero_point: SupportsIndex

    Number: TypeAlias = int | float | np.floating[Any]
    Term: TypeAlias = tuple[int, int, bool]  # a magnitude, its exponent, and whether it is negative

_TERM_BITS = 64


class Arange(NamedTuple):
    """csrc/python/operations.c reads the fields by position."""

    dtype: np.dtype[Any]
    length: int
    start: Term
    step: Term
    scale: object
    zero_point: object


def _number(name: str, value: Any) -> Number:
    """NumPy's own floats keep their type, since NumPy takes a range's length in it."""
    number = value
    if not isinstance(value, int | float):
        data, negated = view(value)
        if data.ndim != 0 or data.dtype.name not in _tensorstats.DTYPE_NAMES:
            raise TypeError(f"{name} must be one integer or float, not {value!r}")
        number = data[()] if issubclass(data.dtype.type, np.floating) else data.item()
        number = -number if negated else number
    if isinstance(number, int) and abs(number) > sys.float_info.max:
        raise ValueError(f"{name} is beyond the range of every type")
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    return number  # type: ignore[no-any-return]


def _term(name: str, number: Number) -> Term:
    numerator, denominator = number.as_integer_ratio()
    magnitude, exponent = abs(numerator), max(numerator.bit_length() - _TERM_BITS, 0)
    if magnitude % 2**exponent:
        raise ValueError(
            f"{name} is {number}, which fits no integer type and has more than {_TERM_BITS} "
            "significant bits; pass a float"
        )
    return magnitude >> exponent, exponent + 1 - denominator.bit_length(), numerator < 0


def _length(start: Number, stop: Number, step: Number) -> int:
    """NumPy's, if there is a float among the three and its arithmetic stays finite. Else exact."""
    if not all(isinstance(number, int) for number in (start, stop, step)):
        with np.errstate(all="ignore"):
            span = stop - start
            steps = span / step
        if math.isfinite(steps) and steps != 0:
            return max(math.ceil(steps), 0)
        if span == 0:
            return 0
    (a, b), (c, d), (e, f) = (number.as_integer_ratio() for number in (start, stop, step))
    return max(-((a * d - c * b) * f // (b * d * e)), 0)


def _describe(
    start: object, stop: object, step: object, dtype: Any, scale: object, zero_point: object
) -> Arange:
    if start is None and stop is None:
        raise TypeError("a range needs a stop")
    if start is None or stop is None:
        start, stop = 0, start if stop is None else stop
    given = {"start": start, "stop": stop, "step": 1 if step is None else step}
    numbers = {name: _number(name, value) for name, value in given.items()}
    if numbers["step"] == 0:
        raise ValueError("step must not be zero")
    if dtype is None:
        all_integers = all(isinstance(number, int) for number in numbers.values())
        dtype = np.int8 if scale is not None else np.int64 if all_integers else np.float64
    dtype = np.dtype(dtype_name(check_unscaled(dtype)))  # type: ignore[call-overload]
    if dtype == np.bool:
        raise TypeError("dtype must be an integer or float type, not bool")
    for name, number in numbers.items():
        if dtype.kind in "iu" and scale is None and number != int(number):
            raise ValueError(f"{name} is {number}, a fraction, but dtype is {dtype}")
    length = _length(*numbers.values())
    if length > sys.maxsize:
        raise ValueError("step is too small for start and stop: no array has 2**63 elements")
    first = _term("start", numbers["start"] if length > 0 else 0)
    stride = _term("step", numbers["step"] if length > 1 else 0)
    request = Arange(dtype, length, first, stride, scale, zero_point)
    for name, index in (("start", 0), ("stop", length - 1)):
        if not _tensorstats.arange_fits(request, index):
            quantized = "" if scale is None else f" at scale {scale} and zero_point {zero_point}"
            raise ValueError(
                f"{name} is {numbers[name]}, which puts element {index} outside {dtype}{quantized}"
            )
    return request


def arange_length(
    start: object = None,
    stop: object = None,
    step: object = 1,
    *,
    dtype: Any = None,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex = 0,
) -> int:
    """The length of `arange` with these arguments, after all its checks. Nothing is allocated.

    Parameters
    ----------
    start, stop, step, dtype, scale, zero_point
        As for `arange`.

    Returns
    -------
    int

    Examples
    --------
    >>> ts.arange_length(0, 10**12, 3)
    333333333334
    """
    return _describe(start, stop, step, dtype, scale, zero_point).length


def _check_out(out: Any, request: Arange, device_id: int) -> None:
    if not isinstance(out, DeviceArray):
        _tensorstats.check_arange_out(out, request.length)
    elif out.shape != (request.length,):
        raise ValueError(f"out has shape {out.shape}, but the range has {request.length} elements")
    elif out._device != device_id:
        raise ValueError(f"out is on {out.device}, so device must be that one or None")
    if out.dtype.name != request.dtype.name:
        raise TypeError(f"out has type {out.dtype}, but dtype is {request.dtype}")


def _on_cpu(request: Arange, out: Any) -> NDArray[Any]:
    """In `out` itself, if that is dense and in native byte order."""
    dtype = request.dtype.newbyteorder("=")
    is_new = out is None or not out.flags.c_contiguous or not out.dtype.isnative
    if is_new:
        needed = request.length * dtype.itemsize
        if needed > _tensorstats.PHYSICAL_MEMORY:
            raise MemoryError(f"the range needs {needed:,} bytes, more than this machine has")
        out = np.empty(request.length, dtype)
    _tensorstats.arange(request, out, is_new)
    return out  # type: ignore[no-any-return]


@overload
def arange(
    start: object = None,
    stop: object = None,
    step: object = 1,
    *,
    out: NDArray[Any] | None = None,
    **types: Unpack[_Types],
) -> NDArray[Any]: ...
@overload
def arange(
    start: object = None,
    stop: object = None,
    step: object = 1,
    *,
    out: NDArray[Any] | DeviceArray | None = None,
    device: str | Device | None = None,
    **types: Unpack[_Types],
) -> NDArray[Any] | DeviceArray: ...
def arange(
    start: object = None,
    stop: object = None,
    step: object = 1,
    *,
    dtype: Any = None,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex = 0,
    out: NDArray[Any] | DeviceArray | None = None,
    device: str | Device | None = None,
) -> NDArray[Any] | DeviceArray:
    """Evenly spaced values, as in NumPy, but element i is `start + i*step`, exact, rounded once.

    Parameters
    ----------
    start, stop, step : numbers
        With only one of start and stop, the range is from 0 to that.
    dtype : type, optional
        By default that of `out`, or int8 with a scale, or else int64 or float64.
    scale, zero_point : float and int, optional
        Stores a value v in int8 or uint8 as `v/scale + zero_point`, with ties to even.
    out : numpy.ndarray or DeviceArray, optional
        Takes the result, and is returned.
    device : str or Device, optional
        By default that of `out`, or the CPU.

    Returns
    -------
    numpy.ndarray, or DeviceArray on a Vulkan device

    Examples
    --------
    >>> ts.arange(0, 1, 0.25, dtype=np.float16)
    array([0.  , 0.25, 0.5 , 0.75], dtype=float16)
    """
    if dtype is None and isinstance(out, np.ndarray | DeviceArray):
        dtype = out.dtype
    request = _describe(start, stop, step, dtype, scale, zero_point)
    home = out._device if isinstance(out, DeviceArray) else _tensorstats.CPU_DEVICE
    device_id = home if device is None else _tensorstats.device_id(device)
    if out is not None:
        _check_out(out, request, device_id)
    result: NDArray[Any] | DeviceArray
    if device_id == _tensorstats.CPU_DEVICE:
        result = _on_cpu(request, out)
    else:
        shape = (request.length,)
        result = out if isinstance(out, DeviceArray) else allocate(device_id, shape, request.dtype)
        _tensorstats.arange(request, result._memory, result is not out)
    if isinstance(out, np.ndarray) and result is not out:
        out[...] = np.asarray(result)
    elif out is None and isinstance(result, np.ndarray) and not request.dtype.isnative:
        result = result.byteswap(inplace=True).view(request.dtype)
    return result if out is None else out
