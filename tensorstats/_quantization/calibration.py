"""Chooses the scale and zero point of a quantization."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensorstats import Accumulator, Device, _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import is_lazy
from tensorstats._inputs.types import TYPES, DType, Reals, choose_type, limits
from tensorstats._public import public
from tensorstats._quantization import clipping
from tensorstats._quantization.clipping import Bins
from tensorstats._quantization.grid import Grid
from tensorstats._quantization.sentinels import is_sentinel
from tensorstats._tensorstats import CAST_TARGETS

_METHODS = ("minmax", "percentile", "mse", "entropy")
_TARGETS = tuple(
    dtype.name for dtype in TYPES if dtype.itemsize == 1 and dtype.name in CAST_TARGETS
)


@public
@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` returns. A value v is stored as `v / scale + zero_point`, rounded.

    The two are Python numbers, or arrays with an element for each index of `channel_axis`.

    Examples
    --------
    >>> calibration = ts.calibrate([-64.0, 63.5])
    >>> calibration.scale, calibration.zero_point, calibration.dtype
    (0.5, 0, dtype('int8'))
    """

    scale: Any
    zero_point: Any
    dtype: DType
    channel_axis: int | None


def _warn_of_sentinel(least: float, greatest: float, dtype: DType) -> None:
    if is_sentinel(least, greatest) or least == limits(dtype)[0] < -32768:
        warnings.warn(
            f"the least value, {least:.6g}, looks like a mask sentinel, which would set the scale; "
            "leave the masked elements out with where=",
            stacklevel=4,
        )


def _as_accumulator(
    x: object, channel_axis: int | None, distribution: bool, where: object, device: Any
) -> Accumulator:
    if not isinstance(x, Accumulator):
        accumulator = Accumulator(channel_axis, distribution)
        accumulator.update(x, where, device)
        return accumulator
    if channel_axis not in (None, x.channel_axis):
        message = f"channel_axis is {channel_axis}, but the accumulator's is {x.channel_axis}"
        raise ValueError(message)
    if where is not None or device is not None:
        raise ValueError("with an accumulator, where and device belong in its update()")
    return x


def _read_bins(accumulator: Accumulator, channels: int) -> Iterator[Bins]:
    """The accumulator's distribution, a few channels at a time."""
    first = 0
    while first < channels:
        values, reaches, counts = accumulator._core.bins(first)
        yield Bins(slice(first, first + len(counts)), values, reaches, counts)
        first += len(counts)


def _least_error(
    x: object, where: object, channel_axis: int | None, grid: Grid, scales: Reals, zeros: Reals
) -> tuple[Reals, Reals]:
    """Of [candidate, channel] quantizations, those that really lose the least of x."""
    operands = _tensorstats.check_input(x, where, "cpu")
    axes = _tensorstats.reduced_axes(operands.data.ndim, None, channel_axis)
    noises = [
        _tensorstats.measure_cast(operands, axes, grid.dtype, scale, zero, None)["noise"].ravel()
        for scale, zero in zip(scales, zeros, strict=True)
    ]
    best = np.argmin(noises, axis=0), np.arange(scales.shape[1])
    return scales[best], zeros[best]


@public
@in_default_float_mode
def calibrate(
    x: object,
    dtype: DTypeLike = "int8",
    *,
    method: str = "minmax",
    symmetric: bool = False,
    channel_axis: int | None = None,
    percentile: float = 99.99,
    where: object = None,
    device: str | Device | None = None,
) -> Calibration:
    """Chooses a scale and a zero point for the finite elements.

    Parameters
    ----------
    x : array, tensor or Accumulator
        For any method but "minmax", an accumulator needs `distribution=True`.
    dtype : int8, uint8 or a float8 type
    method : "minmax", "percentile", "mse" or "entropy"
        "minmax" keeps the whole range, as `torch.ao`'s observers do. "mse" seeks the least squared
        error, and "entropy" the least Kullback-Leibler divergence.
    symmetric : bool
        Whether the range is centred on zero. For float8 it always is.
    channel_axis : int, optional
        Each index along this axis gets a scale of its own.
    percentile : float
        The percentage of the elements that the method of that name keeps in range.
    where, device
        As for `sum`.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> ts.calibrate([[255.0, 1.0], [0.0, 510.0]], "uint8", channel_axis=0).scale
    array([1., 2.])
    """
    grid = Grid(choose_type(dtype, _TARGETS), bool(symmetric))
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    if not 1 < percentile <= 100:
        raise ValueError(f"percentile is in percent, above 1 and at most 100, not {percentile!r}")
    accumulator = _as_accumulator(x, channel_axis, method != "minmax", where, device)
    if method != "minmax" and not accumulator.distribution:
        raise ValueError(
            f"the {method} method needs an Accumulator made with distribution=True; "
            "of a Run's, only the pooled one has that"
        )
    with accumulator._core:
        found = accumulator.stats()
        if not np.any(found.count):
            raise ValueError("there is nothing to calibrate: no finite element has been seen")
        least, greatest = np.atleast_1d(found.min, found.max)
        _warn_of_sentinel(np.nanmin(least), np.nanmax(greatest), accumulator._core.shape()[1])
        ends = np.stack([np.fmin(least, 0), np.fmax(greatest, 0)])
        scales, zeros = grid.fit_as_torch(*ends)
        blocks = _read_bins(accumulator, len(least))
        if method == "mse":
            options = [clipping.mse_candidates(b, ends[:, b.channels], grid) for b in blocks]
            scales, zeros = np.concatenate(options, axis=-1)
        elif method != "minmax":
            for bins in blocks:
                own = ends[:, bins.channels]
                if method == "entropy":
                    own[:] = clipping.entropy_ranges(bins, own, grid)
                else:
                    own[:] = clipping.percentile_ranges(bins, own, grid.symmetric, percentile / 100)
            scales, zeros = grid.fit(*ends)
    if method == "mse" and (accumulator is x or is_lazy(x)):
        scales, zeros = scales[0], zeros[0]
    elif method == "mse":
        scales, zeros = _least_error(x, where, channel_axis, grid, scales, zeros)
    if accumulator.channel_axis is None:
        return Calibration(scales.item(), int(zeros.item()), grid.dtype, None)
    return Calibration(scales, zeros.astype(np.int32), grid.dtype, accumulator.channel_axis)
