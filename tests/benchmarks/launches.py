"""Counts what the shaders do with a discrete card's sizes of workgroups and batches.

Any Vulkan driver will do, since it is made to pose as such a card, and nothing is timed.
"""

import ctypes
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from tables import print_header, print_row

import tensorstats as ts
from tensorstats._device_check.timings import PER_CHANNEL, batches

sys.path.append(str(Path(__file__).parents[1] / "helpers"))
from activations import MODEL, layer_outputs
from checks import build_faulty_loader, counting

SLOW_ROUNDS = 0.02  # at most
LAYERS = 40  # about so many of each model's


def pose_as_card(folder):
    """The package then finds this loader open already."""
    environment = build_faulty_loader(folder)
    loader = ctypes.CDLL(str(folder / "libvulkan.so.1"))
    real = ctypes.CDLL(environment["REAL_LOADER"])
    ctypes.c_void_p.in_dll(loader, "real_loader").value = real._handle
    ctypes.c_bool.in_dll(loader, "is_discrete").value = True


def beside(value, most, style):
    text = f"{value:{style}} ({most:{style}})"
    return text if value <= most else f"**{text}**"


def print_launches(normal):
    print_header("32 MiB of bfloat16", "Scratch over input (target)", "Dispatches (target)")
    x = batches(normal.astype(ml_dtypes.bfloat16), 32)
    resident = ts.to_device(x, "vulkan")
    for name, axis, channels, most in (
        ("whole", None, None, 0.03),
        ("per channel", PER_CHANNEL, 2, 0.15),
    ):
        accumulator = ts.Accumulator(channels)
        with counting() as of_stats:
            ts.stats(resident, axis)
        with counting() as of_update:
            accumulator.update(resident)
        for call, taken in ("stats", of_stats), ("Accumulator.update", of_update):
            scratch = beside(taken["scratch_bytes"] / x.nbytes, most, ".1%")
            print_row(f"{call}, {name}", scratch, beside(taken["dispatches"], 2, "d"))


def slow_rounds(arrays, dtype, channels):
    """An accumulator reports every such round, where `stats` may only tell that one spilled."""
    with counting() as taken:
        for x in arrays:
            accumulator = ts.Accumulator(channels)
            accumulator.update(ts.to_device(x.astype(dtype), "vulkan"))
            assert np.sum(accumulator.stats().count) == x.size, "infinities are slow too"
    return taken["shader_spills"] / taken["shader_rounds"]


def print_slow_rounds(normal):
    dtypes = (ml_dtypes.bfloat16, np.float16)
    print_header("Rounds of a subgroup that spill (target)", *(dtype.__name__ for dtype in dtypes))
    sources = {"normal": ([batches(normal, 64)], -1)}
    for name, channels in (MODEL, -1), ("microsoft/resnet-50", 1):
        sources[name] = [x.numpy() for x in layer_outputs(name, LAYERS).values()], channels
    for name, (arrays, channels) in sources.items():
        for split, axis in ("whole", None), ("per channel", channels):
            shares = (slow_rounds(arrays, dtype, axis) for dtype in dtypes)
            print_row(f"{name}, {split}", *(beside(share, SLOW_ROUNDS, ".2%") for share in shares))


def main():
    with tempfile.TemporaryDirectory() as folder:
        pose_as_card(Path(folder))
    normal = np.random.default_rng(0).standard_normal(2**22, dtype=np.float32)
    print_launches(normal)
    print_slow_rounds(normal)


if __name__ == "__main__":
    main()
