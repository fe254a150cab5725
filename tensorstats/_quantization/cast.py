"""Reads the arguments that `cast_report` and `fake_quantize` share."""

from typing import Any

import numpy as np

from tensorstats import _tensorstats, stats
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, choose_name, is_float, limits
from tensorstats._quantization.calibration import Calibration
from tensorstats._quantization.grid import Cast


def _per_channel(name: str, given: object, shape: tuple[int, ...]) -> Reals:
    values, negated = view(given)
    if values.dtype.name not in _tensorstats.DTYPE_NAMES:
        raise TypeError(f"{name} must be a number, or one for each channel, not {given!r}")
    if values.size != 1 and np.squeeze(values).shape != shape:
        cure = f"the channel axis has {shape[0]}" if shape else "no channel_axis"
        raise ValueError(f"{name} has shape {values.shape}, but {cure}")
    return np.full(shape or 1, (-values if negated else values).ravel(), FLOAT64)


def _fitting_scales(operands: Any, axes: tuple[int, ...], dtype: DType, zeros: Reals) -> Reals:
    """The least scales that fit the finite elements in an integer type, from -127 in int8."""
    lowest, highest = map(float, limits(dtype))
    room = np.stack([highest - zeros, max(lowest, -highest) - zeros])
    found = stats(operands, axes)
    ends = np.reshape([found.max, found.min], room.shape)
    scales: Reals = np.fmax(*(ends / np.where(room == 0, np.nan, room)))
    if operands.data.dtype.name != "float64":  # a subnormal scale must not be rounded down
        least = float(np.finfo(FLOAT32).smallest_subnormal)
        scales = np.ceil(scales / least) * least
    return np.where(scales > 0, scales, 1)


def read_cast(
    operands: Any,
    dtype: object,
    scale: object,
    zero_point: object,
    channel_axis: int | None,
    block_size: int | None,
    saturate: bool,
    scale_rounding: str,
) -> Cast:
    """Checks what the extension cannot, and gives each channel a scale and a zero point."""
    axes = _tensorstats.reduced_axes(operands.data.ndim, None, channel_axis)
    if isinstance(dtype, Calibration):
        if scale is not None or np.any(view(zero_point)[0]) or block_size is not None:
            raise ValueError("a Calibration has its own scale and zero point, and no blocks")
        if dtype.channel_axis is not None:
            own = _tensorstats.reduced_axes(operands.data.ndim, None, dtype.channel_axis)
            if channel_axis is not None and own != axes:
                message = f"channel_axis is {channel_axis}, but the Calibration's is "
                raise ValueError(f"{message}{dtype.channel_axis}")
            axes = own
        scale, zero_point, dtype = dtype.scale, dtype.zero_point, dtype.dtype
    name = choose_name(dtype, _tensorstats.CAST_TARGETS + _tensorstats.BLOCK_FORMATS)
    target = name if name in _tensorstats.BLOCK_FORMATS else np.dtype(name)
    if scale is not None and isinstance(target, str):
        raise ValueError(f"each block of {target} takes a scale of its own; pass no scale")
    if scale is not None and block_size is not None:
        raise ValueError("each block takes a scale of its own; pass scale or block_size, not both")
    if not isinstance(scale_rounding, str):
        raise TypeError(f"scale_rounding must be 'floor' or 'up', not {scale_rounding!r}")
    shape = tuple(extent for i, extent in enumerate(operands.data.shape) if i not in axes)
    zeros = _per_channel("zero_point", zero_point, shape)
    if scale is None and block_size is None and not (isinstance(target, str) or is_float(target)):
        scale = _fitting_scales(operands, axes, target, zeros)
    scales = _per_channel("scale", 1 if scale is None else scale, shape)
    return Cast(operands, axes, target, scales, zeros, block_size, saturate, scale_rounding.lower())
