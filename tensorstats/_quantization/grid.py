"""The values that a quantized type can hold, and the scale that lays them over a range."""

from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, is_float, limits

_EPSILON = 2.0**-23  # also the scale of a range that holds only 0


class Cast(NamedTuple):
    """A request to the extension. csrc/python/error_metrics.c reads the fields by position."""

    operands: Any
    reduced_axes: tuple[int, ...]
    dtype: DType | str
    scales: Reals
    zero_points: Reals
    block_size: int | None = None
    saturate: bool = True
    scale_rounding: str = "floor"


def _as_float32(values: Reals) -> Reals:
    """Rounded to float32's digits, in which runtimes keep scales, but not held to its range."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(fractions.astype(FLOAT32).astype(FLOAT64), exponents))


class Grid:
    """The levels of a type of up to 8 bits. No scale is below `least_scale`."""

    def __init__(self, dtype: DType, symmetric: bool, least_scale: float) -> None:
        self.dtype, self.symmetric = dtype, symmetric or is_float(dtype)
        self.least_scale = least_scale
        self.lowest, self.highest = limits(dtype)
        if is_float(dtype):
            with np.errstate(invalid="ignore"):  # some patterns are signalling NaNs
                values = np.arange(256, dtype=np.uint8).view(dtype).astype(FLOAT64)
        else:
            values = np.arange(self.highest - self.lowest + 1.0)
        self.magnitudes = values[np.isfinite(values) & ~np.signbit(values)]  # from 0 up

    def fit(self, low: Reals, high: Reals, least_scale: float = 0) -> tuple[Reals, Reals]:
        """Scales and zero points for ranges that hold 0, with the roundings of `torch.ao`."""
        with np.errstate(under="ignore"):
            low, high = _as_float32(low / 4), _as_float32(high / 4)  # quarters cannot overflow
            span = 2 * np.maximum(-low, high) if self.symmetric else _as_float32(high - low)
            scales = _as_float32(span / ((self.highest - self.lowest) / 4))
            scales = np.where(span == 0, _EPSILON, scales).clip(max(least_scale, self.least_scale))
            if self.symmetric:
                middle = (self.highest + 1) / 2 if self.lowest == 0 else 0
                return scales, np.full_like(scales, middle)
            zeros = self.lowest - np.rint(_as_float32(low / scales * 4))
        return scales, zeros.clip(self.lowest, self.highest)

    def fit_as_torch(self, low: Reals, high: Reals) -> tuple[Reals, Reals]:
        """As `fit`, but like `torch.ao` it gives no integer scale below float32's epsilon."""
        return self.fit(low, high, 0 if is_float(self.dtype) else _EPSILON)
