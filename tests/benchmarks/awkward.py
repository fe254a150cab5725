"""Times calls that are not bound by reading: tiny, gathered or cached, or with many outputs."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from cases import normal
from tables import print_header, print_row, verdict
from timing import best_times

import tensorstats as ts

OUTPUTS = 2**22


def row(name, ours, theirs, baseline, target, rounds):
    times = best_times({"ours": ours, "theirs": theirs}, rounds)
    ratio = verdict(times["theirs"] / times["ours"], target, baseline)
    print_row(name, ratio, *(f"{seconds * 1e6:,.1f}" for seconds in times.values()))


def sums():
    """Each with its name and axis."""
    large = normal(2**25).reshape(-1, 4096)
    for name, x in (
        ("byte-swapped", large.astype(">f4")),
        ("every other column", large[:, ::2]),
        ("byte-swapped, cached", large[:16].reshape(256, 256).astype(">f4")),
        ("every other column, cached", large[:32].reshape(256, 512)[:, ::2]),
    ):
        yield from ((name, x, axis) for axis in (None, 0))
    for shape in ((64, 64), (256, 256), (1000, 100), (128, 768), (32, 4096), (1024, 1024)):
        yield "cached", normal(np.prod(shape)).reshape(shape), 0


def write_outputs(pool):
    """As many fresh arrays as `Stats` has fields, filled by as many threads as we have."""
    list(pool.map(lambda field: field.fill(1), [np.empty(OUTPUTS) for _ in range(15)]))


def run_awkward(rounds):
    print_header("float32", "Ratio", "tensorstats, µs", "The other, µs")
    x = normal(100)
    row("`stats` of 100", partial(ts.stats, x), partial(np.sum, x), "`np.sum`", 1, 10 * rounds)
    for name, x, axis in sums():
        calls = (partial(xp.sum, x, axis) for xp in (ts, np))
        row(f"`sum`, {x.shape}, {name}, axis {axis}", *calls, "NumPy", 1.5, 3 * rounds)
    with ThreadPoolExecutor(ts.get_num_threads()) as pool:
        for length in (2, 3, 8, 16):
            for shape, axis in (((OUTPUTS, length), 1), ((length, OUTPUTS), 0)):
                ours = partial(ts.stats, normal(OUTPUTS * length).reshape(shape), axis)
                name = f"`stats`, {shape}, axis {axis}"
                row(name, ours, partial(write_outputs, pool), "writing", 0.5, rounds)
