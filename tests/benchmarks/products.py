"""Times matmul and cumsum beside NumPy, on normal data and on data that is full of ties."""

from functools import partial

import ml_dtypes
import numpy as np
from samples import sample
from tables import print_header, print_row, verdict
from threadpoolctl import threadpool_limits
from timing import best_times

import tensorstats as ts

SIDE, ELEMENTS = 1024, 2**24
SCANS = [((-1,), 0), ((4096, -1), 0), ((4096, -1), 1), ((-1, 4), 0), ((-1, 4), 1), ((-1, 64), 1)]


def kinds_of_data(dtype, shape, seed):
    normal = sample("ordinary", "f8", shape, seed)
    special = normal.copy()
    special.flat[::2001], special.flat[1000::2001] = np.nan, np.inf
    kinds = {
        "normal": normal,
        "zeros": np.zeros(shape),
        "constants": np.full(shape, 0.1),
        "small integers": (2 * normal).round(),
        "NaN and infinity": special,
    }
    return {name: x.astype(dtype) for name, x in kinds.items()}


def print_times(work, ours, theirs, target, rounds):
    times = best_times(ours | {"NumPy": theirs}, rounds, budget=2)
    slowest = max(ours, key=times.get)
    print_row(
        work,
        verdict(times["NumPy"] / times["normal"], target, "NumPy"),
        *(f"{times[name] * 1e3:.0f}" for name in ("normal", "NumPy")),
        f"{verdict(times['normal'] / times[slowest], 1 / 3, 'normal')}, {slowest}",
    )


def run_products(rounds):
    columns = ("Ratio", "tensorstats, ms", "NumPy, ms", "Slowest data")
    print_header("matmul of 1,024 cubed, beside NumPy's of float64", *columns)
    doubles = sample("ordinary", "f8", (SIDE, SIDE))
    for dtype in map(np.dtype, ("f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, "f8")):
        a, b = (kinds_of_data(dtype, (SIDE, SIDE), seed) for seed in (0, 1))
        ours = {name: partial(ts.matmul, a[name], b[name]) for name in a}
        with threadpool_limits(ts.get_num_threads(), "blas"):
            theirs = partial(np.matmul, doubles, doubles.copy())
            print_times(dtype.name, ours, theirs, 1 / 3, rounds)
    print_header("cumsum of 2^24 elements", *columns)
    for dtype, scans in (("float32", SCANS), ("float64", SCANS[:2])):
        kinds = kinds_of_data(dtype, ELEMENTS, 0)
        for shape, axis in scans:
            ours = {name: partial(ts.cumsum, x.reshape(shape), axis) for name, x in kinds.items()}
            x = kinds["normal"].reshape(shape)
            print_times(f"{dtype} {x.shape}, axis {axis}", ours, partial(x.cumsum, axis), 1, rounds)
