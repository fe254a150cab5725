"""The mean of quantized integers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from tensorstats import _tensorstats

if TYPE_CHECKING:
    from typing import SupportsFloat, SupportsIndex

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
) -> Any:
    """The mean of int8 or uint8 elements that stand for `(q - zero_point) * scale`, in q's type.

    The result is quantized as q is, unless `out_scale` or `out_zero_point` is given. By default it
    is the exact mean, rounded once with ties away from zero, and saturated. The other arithmetics
    reproduce TFLite's int8 kernels; "tflite-optimized" depends on the interpreter's thread count.
    """
    out_scale = scale if out_scale is None else out_scale
    out_zero_point = zero_point if out_zero_point is None else out_zero_point
    numbers = scale, zero_point, out_scale, out_zero_point, tflite_threads
    return _tensorstats.quantized_mean(q, axis, keepdims, device, arithmetic, *numbers)
