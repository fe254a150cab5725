"""Times assert_reduction beside NumPy's float64 reference, check, and assert_op at full size."""

import sys
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from cases import MIB, normal
from tables import print_header, print_row, verdict
from timing import best_times

from tensorstats import testing

# The faster way to get a float64 reference: a cast on the fly where NumPy has one.
REFERENCES = {
    **{
        op: partial(getattr(np, op), dtype=np.float64)
        for op in ("sum", "mean", "var", "std", "prod", "nansum")
    },
    "norm": lambda x, axis: np.linalg.norm(x.astype(np.float64, copy=False), axis=axis),
    "max": lambda x, axis: np.max(x.astype(np.float64, copy=False), axis),
    "argmax": lambda x, axis: np.argmax(x.astype(np.float64, copy=False), axis),
}
LAYOUTS = [
    ("float32", (-1, 1024), 1),
    ("float32", (-1, 1024), 0),
    ("float32", (-1, 16), 1),
    ("float16", (-1,), None),
    ("float64", (-1,), None),
]
CHECK_SECONDS = 10
ASSERT_SECONDS, ASSERT_BYTES = 60, 2e9
FULL_SIZE = {"matmul": [(4096, 4096)] * 2, "attention": [(1, 32, 2048, 128)] * 3}


def kernel(op):
    return (
        (lambda x, axis: np.linalg.vector_norm(x, axis=axis)) if op == "norm" else getattr(np, op)
    )


def run_assertion(op, dtype, shape, axis, options):
    x = normal(options.mebibytes * MIB // np.dtype(dtype).itemsize).astype(dtype).reshape(shape)
    if op == "prod":
        x = 1 + x / 2**14
    if op == "nansum":
        x[::1000] = np.nan
    reference = partial(REFERENCES[op], x, axis)
    actual = reference() if op == "argmax" else reference().astype(dtype)
    ours = partial(testing.assert_reduction, actual, op, x, axis, order="tree")
    times = best_times({"ours": ours, "NumPy": reference}, options.rounds, budget=1)
    print_row(
        f"{op}, {dtype}" + ("" if axis is None else f", {x.shape} over {axis}"),
        verdict(times["NumPy"] / times["ours"], 1, "NumPy"),
        *(f"{seconds * 1e3:.0f}" for seconds in times.values()),
    )


def check_seconds(fn, op, dtype):
    """The CPU time of `check`, less that of the kernel."""
    inside = []

    def timed(*inputs):
        start = time.process_time()
        result = fn(*inputs)
        inside.append(time.process_time() - start)
        return result

    start = time.process_time()
    assert testing.check(timed, op, dtype).ok
    return time.process_time() - start - sum(inside)


def run_operations():
    """Each once, by the CPU time of all threads."""
    sys.path.append(str(Path(__file__).parents[1] / "testing"))
    from framework_ops import TORCH, torch_kernel  # late, since it loads three frameworks

    warnings.simplefilter("ignore", testing.InconclusiveWarning)
    print_header("assert_op", "CPU seconds", "Share of the limit", "GB", "Share of the limit")
    for op, shapes in FULL_SIZE.items():
        rng = np.random.default_rng(0)
        tracemalloc.start()
        inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        actual, start = torch_kernel(op)(*inputs), time.process_time()
        testing.assert_op(actual, op, *inputs)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(
            f"{op}, {shapes[0]}",
            f"{seconds:.1f}",
            verdict(seconds / ASSERT_SECONDS, 1, f"{ASSERT_SECONDS} s", at_most=True),
            f"{peak / 1e9:.2f}",
            verdict(peak / ASSERT_BYTES, 1, "2 GB", at_most=True),
        )
    print_header("check", "float32, CPU seconds", "bfloat16", "Share of the limit")
    for op in TORCH:
        times = [check_seconds(torch_kernel(op), op, dtype) for dtype in ("float32", "bfloat16")]
        share = verdict(max(times) / CHECK_SECONDS, 1, f"{CHECK_SECONDS} s", at_most=True)
        print_row(op, *(f"{seconds:.1f}" for seconds in times), share)


def run_oracle(options):
    warnings.simplefilter("ignore", testing.InconclusiveWarning)  # of 2**26 factors
    print_header("assert_reduction", "Ratio", "tensorstats, ms", "NumPy in float64, ms")
    for op in REFERENCES:
        run_assertion(op, "float32", (-1,), None, options)
    for layout in LAYOUTS:
        run_assertion("sum", *layout, options)
    calls = {
        f"{op}, {dtype}": partial(testing.check, kernel(op), op, dtype)
        for op in REFERENCES
        for dtype in ("float16", "float32", "float64")
    }
    times = best_times(calls, rounds=0)
    print_header(
        f"check of {len(times)} pairs of operation and type", "Seconds", "Share of the limit"
    )
    for name in (min(times, key=times.get), max(times, key=times.get)):
        share = verdict(times[name] / CHECK_SECONDS, 1, f"{CHECK_SECONDS} s", at_most=True)
        print_row(name, f"{times[name]:.2f}", share)
