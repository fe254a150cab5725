"""Times vecdot against the read limit, against normal data and against NumPy."""

from functools import partial

import numpy as np
from cases import MIB, normal
from tables import print_header, print_row, verdict
from timing import best_times, readers

import tensorstats as ts

READ_TARGET, DATA_TARGET = 0.7, 3


def operands(dtype, mebibytes):
    """Two halves of one array, so that the read limit is of the same bytes."""
    values = np.resize(normal(2**24 - 1), mebibytes * MIB // np.dtype(dtype).itemsize)
    return (values if np.dtype(dtype).kind != "i" else 20 * values).astype(dtype).reshape(2, -1)


def layouts(pair):
    """Each with its name, its two operands and its keywords, and the array whose bytes it reads."""
    yield "one vector", *pair, {}, pair
    for length in (4096, 128, 16, 3):
        rows = pair.reshape(-1)[: pair.size // (2 * length) * 2 * length].reshape(2, -1, length)
        yield f"rows of {length}", *rows, {}, rows
    yield "4,096 columns", *pair.reshape(2, -1, 4096), {"axis": 0}, pair
    matrix = pair.reshape(-1, 4096)
    yield "matrix by vector", matrix, matrix[0].copy(), {}, pair
    yield "vector by matrix", matrix[:, 0].copy(), matrix, {"axis": 0}, pair


def hard_data(pair):
    """Each is written to `pair` in turn."""
    rng = np.random.default_rng(0)
    pair[:, 1::2] = pair[:, ::2]
    pair[0, ::2] *= -1
    yield "normal values that cancel", None
    for name, value in (("zeros", 0), ("ones", 1), ("0.1", 0.1)):
        pair[:] = value
        yield name, DATA_TARGET
    pair[0, pair.shape[1] // 2 :] *= -1
    yield "0.1, and then -0.1", DATA_TARGET
    pair[:] = rng.integers(-3, 4, pair.shape, np.int8)
    yield "small integers", DATA_TARGET


def run_layouts(dtypes, mebibytes, rounds):
    print_header("`vecdot`", "Ratio", "L", "tensorstats", "NumPy")
    for dtype in dtypes:
        for name, a, b, keywords, read in layouts(operands(dtype, mebibytes)):
            limit, calls = readers(read), {"ours": partial(ts.vecdot, a, b, **keywords)}
            times = best_times(calls | limit, rounds)
            times["L"] = min(times[way] for way in limit)
            if dtype in ("float32", "float64"):
                times |= best_times({"NumPy": partial(np.vecdot, a, b, **keywords)}, 1)
            ratio = times["L"] / times["ours"]
            print_row(
                f"{dtype}, {name}",
                verdict(ratio, READ_TARGET, "L") if dtype == "float32" else f"{ratio:.2f}x L",
                *(
                    f"{read.nbytes / times[by] / 1e9:.3g}" if by in times else ""
                    for by in ("L", "ours", "NumPy")
                ),
            )


def run_hard_data(dtypes, mebibytes, rounds):
    print_header("`vecdot`", "One vector", "Rows of 1,024", "Rows of 16")
    for dtype in dtypes:
        usual, pair = (operands(dtype, mebibytes) for _ in range(2))
        for name, target in hard_data(pair):
            cells = []
            for shape in ((2, -1), (2, -1, 1024), (2, -1, 16)):
                calls = {
                    "usual": partial(ts.vecdot, *usual.reshape(shape)),
                    "hard": partial(ts.vecdot, *pair.reshape(shape)),
                }
                times = best_times(calls, rounds)
                cost, baseline = times["hard"] / times["usual"], "the time of normal data"
                cells.append(
                    verdict(cost, target, baseline, True) if target else f"{cost:.2f}x {baseline}"
                )
            print_row(f"{dtype}, {name}", *cells)


def run_dots(mebibytes, rounds):
    run_layouts(("float32", "bfloat16", "float16", "float64", "int8"), mebibytes, rounds)
    run_hard_data(("float32", "bfloat16", "float64"), mebibytes // 2, rounds)
