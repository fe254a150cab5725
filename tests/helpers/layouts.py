"""Hypothesis strategies for arrays in any layout, with axes and masks."""

import numpy as np
from hypothesis import strategies as st
from reference import DTYPES
from samples import SAMPLES, sample


def misaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def byte_swapped(x):
    unsigned = x.view(f"u{x.itemsize}")
    return unsigned.byteswap().view(x.dtype.newbyteorder())


@st.composite
def views(draw, dtype, kind, shape):
    """An array of this shape with any axis order, steps and broadcast axes."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3, 0])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) if steps[axis] else 1 for axis in order]
    base = sample(kind, dtype, stored, draw(st.integers(0, 99)))
    base = draw(st.sampled_from([np.asarray, np.asarray, misaligned, byte_swapped]))(base)
    stepped = base.transpose(np.argsort(order))[(*(slice(None, None, s or 1) for s in steps), ...)]
    return np.broadcast_to(stepped, shape)


def shapes(extents, most_elements, least_axes=0):
    """An empty array counts by its other axes, since its mask and results may have only those."""
    lists = st.lists(st.sampled_from(extents), min_size=least_axes, max_size=4)
    return lists.filter(lambda shape: np.maximum(shape, 1).prod() <= most_elements)


@st.composite
def calls(draw, extents, most_elements, dtypes=DTYPES):
    shape = draw(shapes(extents, most_elements))
    x = draw(views(draw(st.sampled_from(dtypes)), draw(st.sampled_from(list(SAMPLES))), shape))
    axes = [a - draw(st.sampled_from([0, x.ndim])) for a in range(x.ndim) if draw(st.booleans())]
    axis = draw(st.sampled_from([None, tuple(axes), tuple(axes[::-1]), *axes[:1]]))
    mask_shape = [draw(st.sampled_from([n, 1])) for n in shape][draw(st.integers(0, 1)) :]
    where = draw(st.none() | views(np.dtype(bool), "ordinary", mask_shape))
    return x, axis, {"where": where, "keepdims": draw(st.booleans())}
