"""What a cast to a narrower type would do. csrc/kernels/error_metrics.c measures it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.comparison import decibels, gain_for
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.stats import stats
from tensorstats._inputs.sources import Source, open_source
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import (
    FLOAT8_TYPES,
    FLOAT64,
    DType,
    Reals,
    choose_type,
    is_float,
    limits,
)
from tensorstats._public import public

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_TARGETS = ("float32", "float16", "bfloat16", *FLOAT8_TYPES, "int8", "uint8", "int16", "uint16")


@public
@dataclass(frozen=True, eq=False)
class CastReport:
    """What `cast_report` returns. Every figure is over the selected finite elements."""

    overflow_count: int
    """The elements that round to a value outside the type."""
    flushed_count: int
    """Those that were not zero, and became zero."""
    subnormal_count: int
    """Those that became subnormal, and so have fewer digits."""
    sqnr_db: float
    """The ratio of the elements' power to that of their errors, in decibels."""
    worst_channel: int | None
    """The channel with the lowest such ratio; None without a channel axis."""
    worst_channel_sqnr_db: float | None
    """That ratio."""


def measure_cast(
    source: Source, dtype: DType, scales: Reals, zero_points: Reals, block_size: int = 0
) -> Reals:
    """Five rows with a column for each output, as CastFindings has them in C."""
    findings = np.zeros((source.outputs, _tensorstats.deviation_parts(source.length), 5))
    if source.operands.data.size:
        row_length = source.shape[-1] if source.shape else 1
        _tensorstats.measure_cast(
            source, dtype, scales, zero_points, block_size, row_length, gain_for(source), findings
        )
    return np.asarray(_tensorstats.sum(findings, 1).T)


def _per_output(name: str, given: object, source: Source) -> Reals:
    values, negated = view(given)
    if values.dtype.name not in _tensorstats.DTYPE_NAMES:
        raise TypeError(f"{name} must be a number, or one for each channel, not {given!r}")
    if values.size != 1 and np.squeeze(values).shape != source.kept_shape:
        cure = f"the channel axis has {source.outputs}" if source.kept_shape else "no channel_axis"
        raise ValueError(f"{name} has shape {values.shape}, but {cure}")
    return np.full(source.outputs, (-values if negated else values).ravel(), FLOAT64)


def _fitting_scales(source: Source, dtype: DType, zero_points: Reals) -> Reals:
    """The least that keep the finite elements in an integer type, less its lone lowest value."""
    found, (lowest, highest) = stats(source.states(), ()), limits(dtype)
    room = np.stack([highest - zero_points, np.maximum(lowest, -highest) - zero_points])
    needed = np.reshape([found.max, found.min], room.shape) / np.where(room == 0, np.nan, room)
    scales = np.fmax(*needed)
    return np.where(scales > 0, scales, 1)


def _read_block_size(block_size: int, source: Source) -> int:
    size = operator.index(block_size)
    if not 1 <= size <= _tensorstats.MAX_CAST_BLOCK:
        raise ValueError(f"block_size must be 1 to {_tensorstats.MAX_CAST_BLOCK}, not {size}")
    if source.shape and not source.reduced_axes >> (len(source.shape) - 1) & 1:
        raise ValueError("blocks lie along the last axis, so channel_axis must be another one")
    return size


@public
@in_default_float_mode
def cast_report(
    x: object,
    dtype: DTypeLike,
    *,
    scale: object = None,
    zero_point: object = 0,
    channel_axis: int | None = None,
    block_size: int | None = None,
    saturate: bool = True,
    where: object = None,
) -> CastReport:
    """What x would lose if `x / scale + zero_point` were rounded to `dtype`. Runs on the CPU.

    `scale` and `zero_point` are numbers, or have one for each index of `channel_axis`. With no
    scale, a float type takes x as it is, and an integer type takes the scale that just fits x, or
    each channel. With `block_size`, each run of so many elements along the last axis takes the
    scale that just fits it. Without `saturate`, an overflow makes the SQNR minus infinity.
    """
    target = choose_type(dtype, _TARGETS)
    source = open_source(x, where, "cpu").by_channel(channel_axis)
    zero_points = _per_output("zero_point", zero_point, source)
    lowest, highest = (0, 0) if is_float(target) or block_size else limits(target)
    if not np.all(zero_points == np.round(zero_points).clip(lowest, highest)):
        allowed = f"whole, from {lowest} to {highest}" if highest else "0 for floats and for blocks"
        raise ValueError(f"zero_point must be {allowed}, not {zero_point!r}")
    block = 0 if block_size is None else _read_block_size(block_size, source)
    if scale is not None and block:
        raise ValueError("each block takes a scale of its own; pass scale or block_size, not both")
    if scale is None and not is_float(target) and not block:
        scale = _fitting_scales(source, target, zero_points)
    scales = _per_output("scale", 1 if scale is None else scale, source)
    if not np.all(np.isfinite(scales) & (scales > 0)):
        raise ValueError(f"scale must be finite and above 0, not {scale!r}")

    findings = measure_cast(source, target, scales, zero_points, block)
    if not saturate:
        findings[1, findings[2] > 0] = np.inf
    signal, noise, overflowed, flushed, subnormal = _tensorstats.sum(findings, 1)
    by_channel = decibels(findings[0], findings[1])
    worst = int(by_channel.argmin()) if source.kept_shape and source.outputs else None
    return CastReport(
        overflow_count=int(overflowed),
        flushed_count=int(flushed),
        subnormal_count=int(subnormal),
        sqnr_db=float(decibels(signal, noise)),
        worst_channel=worst,
        worst_channel_sqnr_db=None if worst is None else float(by_channel[worst]),
    )
