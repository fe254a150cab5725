"""The mean of quantized integers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from tensorstats import _tensorstats

if TYPE_CHECKING:
    from typing import SupportsFloat, SupportsIndex

    from numpy.typing import NDArray

    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis


def quantized_mean(
    q: object,
    axis: _Axis = None,
    *,
    scale: SupportsFloat,
    zero_point: SupportsIndex,
    out_scale: SupportsFloat | None = None,
    out_zero_point: SupportsIndex | None = None,
    keepdims: bool = False,
    arithmetic: Literal["exact", "tflite-optimized", "tflite-reference", "xnnpack"] = "exact",
    tflite_threads: int = 1,
    device: str | Device | None = None,
) -> NDArray[Any]:
    """The mean of quantized integers, quantized again.

    Parameters
    ----------
    q : array or tensor of int8 or uint8
    axis, keepdims, device
        As for `sum`.
    scale, zero_point : float and int
        An element stands for `(q - zero_point) * scale`.
    out_scale, out_zero_point : float and int, optional
        The same for the result. By default those of q.
    arithmetic : "exact", "tflite-optimized", "tflite-reference" or "xnnpack"
        "exact" rounds the exact mean once, with ties away from zero, and saturates. The others
        reproduce TFLite's int8 kernels.
    tflite_threads : int
        The interpreter's thread count, on which "tflite-optimized" depends.

    Returns
    -------
    NumPy scalar or numpy.ndarray
        Of the type of q.

    Examples
    --------
    >>> ts.quantized_mean(np.int8([1, 2]), scale=0.5, zero_point=0)
    np.int8(2)
    """
    out_scale = scale if out_scale is None else out_scale
    out_zero_point = zero_point if out_zero_point is None else out_zero_point
    return _tensorstats.quantized_mean(
        q,
        axis,
        keepdims,
        device,
        arithmetic,
        scale,
        zero_point,
        out_scale,
        out_zero_point,
        tflite_threads,
    )
