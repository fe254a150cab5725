"""Times arange beside NumPy, and quantized_mean beside the read limit and TFLite."""

from functools import partial

import numpy as np
import tflite
from samples import sample
from tables import print_header, print_row, verdict
from timing import best_times, readers

import tensorstats as ts

QUANTIZATION = {"scale": 0.05, "zero_point": -3, "out_scale": 0.03, "out_zero_point": 2}
IMAGES = [(7, 7, 1280), (28, 28, 256), (56, 56, 64)]
KERNELS = ("tflite-optimized", "xnnpack")


def run_ranges(rounds):
    print_header("arange of 2^26 elements", "Ratio", "tensorstats, ms", "NumPy, ms")
    for dtype, step in (("float32", 0.1), ("float64", 0.1), ("int32", 3), ("int64", 3)):
        calls = {
            name: partial(library.arange, 7, 7 + 2**26 * step, step, dtype=dtype)
            for name, library in (("ours", ts), ("NumPy", np))
        }
        times = best_times(calls, rounds, budget=2)
        ratio = verdict(times["NumPy"] / times["ours"], 1, "NumPy")
        print_row(dtype, ratio, *(f"{times[name] * 1e3:.0f}" for name in calls))


def run_mean(shape, threads, rounds, baseline, target):
    ts.set_num_threads(threads)
    q = sample("random_bits", np.int8, shape)
    mean = partial(ts.quantized_mean, q, (1, 2), **QUANTIZATION)
    calls = {name: partial(mean, arithmetic=name) for name in ("exact", *KERNELS)}
    theirs = {
        ("TFLite", name): tflite.load_mean(q, (1, 2), name, threads, **QUANTIZATION).invoke
        for name in KERNELS
    }
    limit = readers(q)
    times = best_times(calls | limit, rounds)
    # Apart from the rest, since the interpreter's idle threads spin for a while.
    times |= best_times(theirs, rounds)
    best = min(times[name] for name in (limit if baseline == "L" else theirs))
    print_row(
        f"{shape}, {threads}",
        verdict(best / times["exact"], target, baseline),
        *(f"{times[name] * 1e6:,.1f}" for name in calls | theirs),
    )


def run_means(rounds):
    print_header(
        "quantized_mean: shape, threads",
        "Ratio",
        *(f"{name}, µs" for name in ("exact", *KERNELS, "TFLite's own", "TFLite with XNNPACK")),
    )
    threads = ts.get_num_threads()
    for shape in ((1, 7, 7, 1280), (32, 56, 56, 64)):
        for count in sorted({1, threads}):
            run_mean(shape, count, rounds, "TFLite", 1)
    for image in IMAGES:
        run_mean((2**27 // int(np.prod(image)), *image), threads, rounds, "L", 0.7)
