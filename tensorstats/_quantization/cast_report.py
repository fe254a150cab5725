"""What a cast to a narrower type would do. csrc/kernels/error_metrics.c measures it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from tensorstats import Stats, _tensorstats, stats
from tensorstats._functions.comparison import decibels
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import view
from tensorstats._inputs.types import FLOAT64, DType, Reals, choose_type, is_float, limits
from tensorstats._public import public


@public
@dataclass(frozen=True, eq=False)
class CastReport:
    """What `cast_report` returns. Every figure is over the selected finite elements.

    Examples
    --------
    >>> report = ts.cast_report([1e-9, 1.0, 1e5], "float16")
    >>> report.overflow_count, report.flushed_count
    (1, 1)
    """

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


def _per_channel(name: str, given: object, shape: tuple[int, ...]) -> Reals:
    values, negated = view(given)
    if values.dtype.name not in _tensorstats.DTYPE_NAMES:
        raise TypeError(f"{name} must be a number, or one for each channel, not {given!r}")
    if values.size != 1 and np.squeeze(values).shape != shape:
        cure = f"the channel axis has {shape[0]}" if shape else "no channel_axis"
        raise ValueError(f"{name} has shape {values.shape}, but {cure}")
    return np.full(shape or 1, (-values if negated else values).ravel(), FLOAT64)


def _fitting_scales(found: Stats, dtype: DType, zero_points: Reals) -> Reals:
    """The least scales that fit the finite elements in an integer type, from -127 in int8."""
    lowest, highest = map(float, limits(dtype))
    room = np.stack([highest - zero_points, max(lowest, -highest) - zero_points])
    needed = np.reshape([found.max, found.min], room.shape) / np.where(room == 0, np.nan, room)
    scales = np.fmax(*needed)
    return np.where(scales > 0, scales, 1)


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

    Parameters
    ----------
    x, where
        As for `sum`.
    dtype : type
        A float type narrower than float64, or an integer type of 8 or 16 bits.
    scale, zero_point : numbers, or one for each channel
        With no scale, a float type takes x as it is, and an integer type takes the scale that just
        fits x, or each channel.
    channel_axis : int, optional
    block_size : int, optional
        Each run of so many elements along the last axis takes the scale that just fits it.
    saturate : bool
        If false, an overflow makes the SQNR minus infinity.

    Returns
    -------
    CastReport

    Examples
    --------
    >>> ts.cast_report([[1.0, 2.0], [1.0, 2.4]], "int8", scale=1, channel_axis=0).worst_channel
    1
    """
    target = choose_type(dtype, _tensorstats.CAST_TARGETS)
    operands = _tensorstats.check_input(x, where, "cpu")
    axes = _tensorstats.reduced_axes(operands.data.ndim, None, channel_axis)
    shape = tuple(extent for i, extent in enumerate(operands.data.shape) if i not in axes)
    zero_points = _per_channel("zero_point", zero_point, shape)
    if scale is not None and block_size is not None:
        raise ValueError("each block takes a scale of its own; pass scale or block_size, not both")
    if scale is None and not is_float(target) and block_size is None:
        scale = _fitting_scales(stats(operands, axes), target, zero_points)
    scales = _per_channel("scale", 1 if scale is None else scale, shape)

    found = _tensorstats.measure_cast(operands, axes, target, scales, zero_points, block_size)
    if not saturate:
        found["noise"][found["overflowed"] > 0] = np.inf
    signal, noise, overflowed, flushed, subnormal = (
        _tensorstats.sum(found[name])
        for name in ("signal", "noise", "overflowed", "flushed", "subnormal")
    )
    by_channel = decibels(found["signal"], found["noise"])
    worst = int(by_channel.argmin()) if shape and found.size else None
    return CastReport(
        overflow_count=int(overflowed),
        flushed_count=int(flushed),
        subnormal_count=int(subnormal),
        sqnr_db=float(decibels(signal, noise)),
        worst_channel=worst,
        worst_channel_sqnr_db=None if worst is None else float(by_channel[worst]),
    )
