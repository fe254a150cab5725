"""What a cast to a narrower type would do. csrc/kernels/error_metrics.c measures it."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from tensorstats import Device, _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._public import public
from tensorstats._quantization.calibration import Calibration
from tensorstats._quantization.cast import read_cast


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


@public
@in_default_float_mode
def cast_report(
    x: object,
    dtype: DTypeLike | Calibration,
    *,
    scale: object = None,
    zero_point: object = 0,
    channel_axis: int | None = None,
    block_size: int | None = None,
    saturate: bool = True,
    scale_rounding: str = "floor",
    where: object = None,
    device: str | Device | None = None,
) -> CastReport:
    """What x would lose in a narrower format: the errors of the values of `fake_quantize`.

    Parameters
    ----------
    x, where, device
        As for `sum`.
    dtype, scale, zero_point, channel_axis, block_size, scale_rounding
        As for `fake_quantize`.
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
    operands = _tensorstats.check_input(x, where, device)
    options = scale, zero_point, channel_axis, block_size, saturate, scale_rounding
    each, whole = _tensorstats.measure_cast(read_cast(operands, dtype, *options))
    worst = int(each["sqnr_db"].argmin()) if each.ndim and each.size else None
    return CastReport(
        overflow_count=int(whole["overflowed"]),
        flushed_count=int(whole["flushed"]),
        subnormal_count=int(whole["subnormal"]),
        sqnr_db=float(whole["sqnr_db"]),
        worst_channel=worst,
        worst_channel_sqnr_db=None if worst is None else float(each["sqnr_db"][worst]),
    )
