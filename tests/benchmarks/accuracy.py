"""Errors in units in the last place of each result's own type, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import reference
import torch
from contenders import FIVE

import tensorstats as ts

SAMPLED_OUTPUTS = 8
CHUNK = 2**16


def root(value):
    """To about 200 bits."""
    scale = Fraction(2) ** (200 - reference.binade(value) // 2) if value else 1
    return math.isqrt(math.floor(value * scale**2)) / Fraction(scale)


def true_values(values, op):
    """Over the finite ones."""
    if op == "argmax":
        return {op: Fraction(int(np.argmax(values)))}
    n, total, squares, low, high = 0, 0, 0, math.inf, -math.inf
    for start in range(0, len(values), CHUNK):
        chunk = values[start : start + CHUNK].astype(np.float64)
        chunk = chunk[np.isfinite(chunk)]
        n, low, high = n + len(chunk), min(low, chunk.min()), max(high, chunk.max())
        total += reference.power_sum(chunk, 1) if op in ("sum", "var", "stats") else 0
        squares += reference.power_sum(chunk, 2) if op in ("var", "stats") else 0
    variance = (squares - total**2 / Fraction(n)) / n
    truths = {"min": low, "max": high, "absmax": max(-low, high), "sum": total, "var": variance}
    if op == "stats":
        truths |= {"mean": total / n, "std": root(variance), "norm": root(squares)}
    return {name: Fraction(truths[name]) for name in (FIVE if op == "stats" else [op])}


def sampled_truths(op, x, axis, where):
    """For a few evenly spaced outputs, by their flat index."""
    reduced = list(range(x.ndim)) if axis is None else np.atleast_1d(axis).tolist()
    order = [a for a in range(x.ndim) if a not in reduced] + reduced
    kept_shape = [x.shape[a] for a in order[: x.ndim - len(reduced)]]
    truths = {}
    for flat in np.unique(np.linspace(0, math.prod(kept_shape) - 1, SAMPLED_OUTPUTS).astype(int)):
        index = np.unravel_index(flat, kept_shape) if kept_shape else ()
        values = x.transpose(order)[index]
        if where is not None:
            values = values[np.broadcast_to(where, x.shape).transpose(order)[index]]
        truths[flat] = true_values(values.ravel(), op)
    return truths


def error(value, truth):
    if isinstance(value, torch.Tensor):
        dtype, value = np.dtype(str(value.dtype).removeprefix("torch.")), value.item()
    else:
        dtype, value = value.dtype, float(value)
    if not math.isfinite(value):
        return math.inf
    exponent = reference.binade(abs(truth)) if truth else -(2**20)
    unit = reference.spacing(exponent, dtype) if reference.is_float(dtype) else 1
    return float(min(abs(Fraction(value) - truth) / unit, 10**300))


def worst_error(op, result, truths):
    if isinstance(result, ts.Stats):
        results = result.to_dict()
    else:
        results = dict(zip(FIVE, result, strict=True)) if op == "stats" else {op: result}
    flat = {
        name: (value if isinstance(value, torch.Tensor) else np.asarray(value)).reshape(-1)
        for name, value in results.items()
    }
    return max(
        error(flat[name][index], truth)
        for index, by_name in truths.items()
        for name, truth in by_name.items()
    )
