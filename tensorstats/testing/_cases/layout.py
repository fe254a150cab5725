"""An array's strides, kept through copying and described for other programs."""

import numpy as np

from tensorstats.testing._problems.types import Array, as_if_dense


def laid_out(values: Array, strides: tuple[int, ...]) -> tuple[Array, Array, int]:
    """A copy with these strides, the vector that it is a view of, and its offset in bytes."""
    reaches = [stride * (n - 1) for stride, n in zip(strides, values.shape, strict=True)]
    offset = -sum(min(reach, 0) for reach in reaches)
    memory = np.zeros(sum(map(abs, reaches)) // values.itemsize + 1, values.dtype)
    if values.strides == strides and not offset:  # with the gaps, which a faulty kernel may read
        memory[:] = as_if_dense(values, memory.size)
    copy: Array = np.ndarray(values.shape, values.dtype, memory, offset, strides)
    copy[...] = values
    return copy, memory, offset


def strided_copy(x: Array) -> Array:
    """A copy with the same strides."""
    return x.copy() if x.flags.c_contiguous else laid_out(x, x.strides)[0]
