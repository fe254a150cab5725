"""Dot products in exact fractions. Nothing here is shared with the package."""

import math
from fractions import Fraction

import numpy as np
from reference import numbers, store


def scaled_integers(x):
    """Integers n and e for each element n * 2**e, in x's shape. What is not finite counts as 0."""
    if x.dtype.kind in "biu":
        return numbers(x).reshape(x.shape), np.zeros(x.shape, int)
    fractions, exponents = np.frexp(np.nan_to_num(as_doubles(x), posinf=0, neginf=0))
    return np.ldexp(fractions, 53).astype(np.int64).astype(object), exponents - 53


def as_doubles(x):
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return x.astype(np.float64)


def vecdot(a, b, dtype, axis=-1, where=None, overflow="raise"):
    """`where` has the result's axes, and the summed one at `axis`."""
    a, b = np.broadcast_arrays(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1))
    whole = np.moveaxis(a, -1, axis).shape
    where = np.moveaxis(np.broadcast_to(True if where is None else where, whole), axis, -1)
    (m, e), (n, f) = scaled_integers(a), scaled_integers(b)
    least = int((e + f).min(initial=0))
    totals = np.where(where, (m * n) << (e + f - least).astype(object), 0).sum(-1, keepdims=True)
    x, y = as_doubles(a), as_doubles(b)
    with np.errstate(all="ignore"):
        specials = np.where(where & ~(np.isfinite(x) & np.isfinite(y)), x * y, 0).sum(-1)
    dtype = np.dtype(dtype)
    results = [
        store(
            Fraction(total, 2**-least) if math.isfinite(special) else special,
            dtype,
            overflow=overflow,
        )
        for total, special in zip(totals.ravel().tolist(), specials.ravel().tolist(), strict=True)
    ]
    return np.array(results, dtype).reshape(a.shape[:-1])
