"""Times matmul and cumsum beside NumPy, on normal data and on data that is full of ties."""

from functools import partial

import ml_dtypes
import numpy as np
from samples import sample
from tables import print_header, print_row, verdict
from threadpoolctl import threadpool_limits
from timing import best_times

import tensorstats as ts

SIDE, ELEMENTS, THIRD = 1024, 2**24, 0.334
COLUMNS = ("Ratio", "tensorstats, ms", "NumPy, ms", "Slowest data")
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
        "many binades": sample("long_tailed", "f8", shape, seed),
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
        f"{verdict(times['normal'] / times[slowest], THIRD, 'normal')}, {slowest}",
    )


def run_matmul(rounds):
    print_header("matmul of 1,024 cubed, beside NumPy's of float64", *COLUMNS)
    doubles = sample("ordinary", "f8", (SIDE, SIDE))
    for dtype in map(np.dtype, ("f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, "f8")):
        a, b = (kinds_of_data(dtype, (SIDE, SIDE), seed) for seed in (0, 1))
        ours = {name: partial(ts.matmul, a[name], b[name]) for name in a}
        with threadpool_limits(ts.get_num_threads(), "blas"):
            theirs = partial(np.matmul, doubles, doubles.copy())
            print_times(dtype.name, ours, theirs, None if dtype == "f8" else THIRD, rounds)
    basis = np.linalg.qr(doubles)[0]
    for q in (basis.astype("f4"), basis):
        time = best_times({"ours": partial(ts.matmul, q.T, q)}, rounds, budget=2)["ours"]
        print_row(f"{q.dtype}, QᵀQ of an orthogonal Q", "", f"{time * 1e3:.0f}", "", "")


def run_cumsum(rounds):
    print_header("cumsum of 2^24 elements", *COLUMNS)
    for dtype, scans in (("float32", SCANS), ("float64", SCANS[:2])):
        kinds = kinds_of_data(dtype, ELEMENTS, 0)
        for shape, axis in scans:
            ours = {name: partial(ts.cumsum, x.reshape(shape), axis) for name, x in kinds.items()}
            x = kinds["normal"].reshape(shape)
            work, target = f"{dtype} {x.shape}, axis {axis}", 1 if dtype == "float32" else None
            print_times(work, ours, partial(x.cumsum, axis), target, rounds)
