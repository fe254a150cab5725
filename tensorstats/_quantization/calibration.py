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
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, choose_name, limits
from tensorstats._public import public
from tensorstats._quantization import clipping
from tensorstats._quantization.clipping import Bins
from tensorstats._quantization.grid import Cast, Grid
from tensorstats._quantization.sentinels import is_sentinel

_METHODS = ("minmax", "percentile", "mse", "entropy")
_TARGETS = tuple(name for name in _tensorstats.CAST_TARGETS if np.dtype(name).itemsize == 1)
_COSTLY_DB = 6  # one bit


@public
@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` returns. A value v is stored as `v / scale`, rounded, plus `zero_point`.

    The two are Python numbers, or arrays with an element for each index of `channel_axis`: of
    int32, and of float32 unless a scale lies outside its range. `cast_report` and `fake_quantize`
    take a calibration in place of a type.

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


def _warn_of_clipping(method: str, costs: Reals, has_channels: bool) -> None:
    channel = int(costs[0].argmax())
    decibels, share = costs[:, channel]
    if decibels > _COSTLY_DB:
        place = f" of channel {channel}" if has_channels else ""
        warnings.warn(
            f"the {method} method clips {100 * share:.2g}% of the elements{place}, which leaves "
            f"about {decibels:.0f} dB less SQNR than minmax; method='mse' weighs that loss",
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
    operands: Any, channel_axis: int | None, grid: Grid, scales: Reals, zeros: Reals
) -> tuple[Reals, Reals]:
    """Of [candidate, channel] quantizations, those that really lose the least of the elements."""
    axes = _tensorstats.reduced_axes(operands.data.ndim, None, channel_axis)
    casts = (Cast(operands, axes, grid.dtype, *pair) for pair in zip(scales, zeros, strict=True))
    ratios = [_tensorstats.measure_cast(cast)[0]["sqnr_db"].ravel() for cast in casts]
    best = np.argmax(ratios, axis=0), np.arange(scales.shape[1])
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
    dtype : type
        An integer or float type of 4 to 8 bits.
    method : "minmax", "percentile", "mse" or "entropy"
        "minmax" keeps the whole range, as `torch.ao`'s observers do. "mse" seeks the least squared
        error, and "entropy" the least Kullback-Leibler divergence. Clipping that costs over 6 dB
        gives a warning.
    symmetric : bool
        Whether the range is centred on zero. For a float type it always is.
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
    array([1., 2.], dtype=float32)
    """
    target = np.dtype(choose_name(dtype, _TARGETS))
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
        source = accumulator._core.shape()[1]
        _warn_of_sentinel(np.nanmin(least), np.nanmax(greatest), source)
        least_scale = np.finfo(FLOAT64 if source == FLOAT64 else FLOAT32).smallest_normal
        grid = Grid(target, bool(symmetric), float(least_scale))
        ends = np.stack([np.fmin(least, 0), np.fmax(greatest, 0)])
        scales, zeros = grid.fit_as_torch(*ends)
        blocks = _read_bins(accumulator, len(least))
        if method == "mse":
            options = [clipping.mse_candidates(b, ends[:, b.channels], grid) for b in blocks]
            scales, zeros = np.concatenate(options, axis=-1)
        elif method != "minmax":
            costs = np.empty_like(ends)
            for bins in blocks:
                own = ends[:, bins.channels]
                if method == "entropy":
                    kept = clipping.entropy_ranges(bins, own, grid)
                else:
                    kept = clipping.percentile_ranges(bins, own, grid.symmetric, percentile / 100)
                costs[:, bins.channels] = clipping.clipping_costs(bins, own, kept, grid)
                own[:] = kept
            _warn_of_clipping(method, costs, accumulator.channel_axis is not None)
            scales, zeros = grid.fit(*ends)
    if method == "mse" and (accumulator is x or is_lazy(x)):
        scales, zeros = scales[0], zeros[0]
    elif method == "mse":
        operands = _tensorstats.check_input(x, where, device)
        scales, zeros = _least_error(operands, channel_axis, grid, scales, zeros)
    if accumulator.channel_axis is None:
        return Calibration(scales.item(), int(zeros.item()), grid.dtype, None)
    if np.all((scales >= np.finfo(FLOAT32).smallest_normal) & (scales <= np.finfo(FLOAT32).max)):
        scales = scales.astype(FLOAT32)
    return Calibration(scales, zeros.astype(np.int32), grid.dtype, accumulator.channel_axis)
