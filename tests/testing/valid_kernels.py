"""Correct kernels of many shapes. Each reduces the rows of a matrix, in the matrix's own type."""

import ctypes
import functools
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

BLOCK = 64


def by_rows(reduce_rows):
    """As `fn(x, axis)`, for any axes."""

    def kernel(x, axis):
        axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
        moved = np.moveaxis(x, sorted(axes), range(-len(axes), 0))
        kept = moved.shape[: x.ndim - len(axes)]
        rows = moved.reshape(math.prod(kept), math.prod(moved.shape[len(kept) :]))
        return reduce_rows(np.ascontiguousarray(rows)).reshape(kept)

    return kernel


@functools.cache
def _loops(dtype):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "loops.so")
        real = {"float32": "float", "float64": "double"}[dtype.name]
        flags = [f"-DREAL={real}", "-O2", "-ffp-contract=off", "-shared", "-fPIC"]
        subprocess.run(
            ["cc", *flags, Path(__file__).with_name("loops.c"), "-o", library], check=True
        )
        return ctypes.CDLL(str(library))


def _run_loop(name, rows, outputs):
    results, rows = np.empty((len(rows), outputs), rows.dtype), np.ascontiguousarray(rows)
    getattr(_loops(rows.dtype), name)(rows.ctypes, *map(ctypes.c_int64, rows.shape), results.ctypes)
    return results.T


def _padded(rows, multiple):
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % multiple)))


def forward(rows):
    return np.cumsum(rows, -1)[..., -1] if rows.shape[-1] else rows.sum(-1)


def backward(rows):
    return forward(rows[:, ::-1])


def blocked(rows):
    padded = _padded(rows, BLOCK)
    return forward(forward(padded.reshape(len(rows), padded.shape[1] // BLOCK, BLOCK)))


def pairwise(rows):
    while rows.shape[1] > 1:
        rows = _padded(rows, 2)
        rows = rows[:, ::2] + rows[:, 1::2]
    return forward(rows)


def kahan(rows):
    return _run_loop("kahan_sum", rows, 1)[0]


def built_on(add, op, ddof=0):
    """The textbook form of each operation, over one way of adding."""

    def mean(rows):
        return add(rows) / rows.dtype.type(rows.shape[1])

    def var(rows):
        return add((rows - mean(rows)[:, None]) ** 2) / rows.dtype.type(
            max(rows.shape[1] - ddof, 0)
        )

    return {
        "sum": add,
        "mean": mean,
        "sumsq": lambda rows: add(rows * rows),
        "norm": lambda rows: np.sqrt(add(rows * rows)),
        "var": var,
        "std": lambda rows: np.sqrt(var(rows)),
    }[op]


def welford(op, ddof=0):
    def reduce_rows(rows):
        mean, squares = _run_loop("welford", rows, 2)
        var = squares / rows.dtype.type(max(rows.shape[1] - ddof, 0))
        return {"mean": mean if rows.shape[1] else var, "var": var, "std": np.sqrt(var)}[op]

    return reduce_rows


def mean_of_squares(rows):
    n = rows.dtype.type(rows.shape[1])
    return forward(rows * rows) / n - (forward(rows) / n) ** 2


def scaled_norm(rows):
    scale = np.abs(rows).max(1, initial=0)
    return scale * np.sqrt(forward((rows / np.where(scale, scale, 1)[:, None]) ** 2))


# The order that each way of adding may claim.
ORDERS = {forward: "any", backward: "any", blocked: BLOCK, pairwise: "tree", kahan: "tree"}
