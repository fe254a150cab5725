"""The values that a narrower format would hold. csrc/kernels/quantize.c computes them."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.tensors import mask_of
from tensorstats._public import public
from tensorstats._quantization.calibration import Calibration
from tensorstats._quantization.cast import read_cast


@public
@in_default_float_mode
def fake_quantize(
    x: object,
    dtype: DTypeLike | Calibration,
    *,
    scale: object = None,
    zero_point: object = 0,
    channel_axis: int | None = None,
    block_size: int | None = None,
    saturate: bool = True,
    scale_rounding: str = "floor",
) -> NDArray[np.float32]:
    """Quantizes x and dequantizes it again, on the CPU. NaNs and infinities pass through.

    Parameters
    ----------
    x : array or tensor
        Masked elements set no scale, and stay masked.
    dtype : type, Calibration or block format
        A float type narrower than float64, an integer type of up to 16 bits, or one of "mxfp4",
        "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2", "mxint8", "nvfp4" and "nf4". A
        `Calibration` brings its scale, zero point and channel axis.
    scale, zero_point : numbers, or one for each channel
        `x / scale` is rounded, and then the zero point is added. With no scale, a float type takes
        x as it is, and an integer type takes the scale that just fits x, or each channel.
    channel_axis : int, optional
    block_size : int, optional
        Each run of so many elements along the last axis takes the scale that just fits it. For a
        block format, it replaces the format's own size.
    saturate : bool
        If false, an overflow gives infinity, or NaN in a type that has only that.
    scale_rounding : "floor" or "up"
        How an MX format chooses its power of two. With "up" no element saturates.

    Returns
    -------
    numpy.ndarray of float32

    Examples
    --------
    >>> ts.fake_quantize([0.3, 1.2, -2.6, 5.2], "mxfp4")
    array([ 0.5,  1. , -3. ,  6. ], dtype=float32)
    """
    operands = _tensorstats.check_input(x, None, "cpu")
    options = scale, zero_point, channel_axis, block_size, saturate, scale_rounding
    y = _tensorstats.fake_quantize(read_cast(operands, dtype, *options))
    return y if (mask := mask_of(x)) is None else np.ma.array(y, mask=mask.copy())
