"""The values that a quantized type can hold, and the scale that lays them over a range."""

import numpy as np

from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, Reals, is_float, limits


def _as_float32(values: Reals) -> Reals:
    """Rounded to float32's digits, in which runtimes keep scales, but not held to its range."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(fractions.astype(FLOAT32).astype(FLOAT64), exponents))


class Grid:
    """The levels of an 8-bit type."""

    def __init__(self, dtype: DType, symmetric: bool) -> None:
        self.dtype, self.symmetric = dtype, symmetric or is_float(dtype)
        self.lowest, self.highest = limits(dtype)
        values = np.arange(256.0)
        if is_float(dtype):
            with np.errstate(invalid="ignore"):  # some patterns are signalling NaNs
                values = values.astype(np.uint8).view(dtype).astype(FLOAT64)
        self.magnitudes = values[np.isfinite(values) & ~np.signbit(values)]  # from 0 up

    def fit(self, low: Reals, high: Reals, least_scale: float = 0) -> tuple[Reals, Reals]:
        """Scales and zero points for ranges that hold 0, with the roundings of `torch.ao`."""
        with np.errstate(under="ignore"):
            low, high = _as_float32(low / 4), _as_float32(high / 4)  # quarters cannot overflow
            span = 2 * np.maximum(-low, high) if self.symmetric else _as_float32(high - low)
            scales = _as_float32(span / ((self.highest - self.lowest) / 4))
            scales = np.maximum(scales, least_scale)
            scales = np.where(scales >= np.finfo(FLOAT64).tiny, scales, 1)
            if self.symmetric:
                return scales, np.full_like(scales, 128 if self.lowest == 0 else 0)
            zeros = self.lowest - np.rint(_as_float32(low / scales * 4))
        return scales, zeros.clip(self.lowest, self.highest)

    def fit_as_torch(self, low: Reals, high: Reals) -> tuple[Reals, Reals]:
        """As `fit`, but like `torch.ao` it gives no integer scale below float32's epsilon."""
        return self.fit(low, high, 0 if is_float(self.dtype) else float(np.finfo(FLOAT32).eps))
