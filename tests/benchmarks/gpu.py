"""Times reductions of arrays on a Vulkan device, and prints Markdown tables.

It needs only an installed tensorstats. If PyTorch is installed and has CUDA, that is timed too.
"""

import argparse
import importlib.util
import math
from functools import partial

import ml_dtypes
import numpy as np
from tables import print_header, print_row, verdict
from timing import best_times

import tensorstats as ts
from tensorstats import _tensorstats

BASELINE_STEPS = (16, 64, 256, 1024)  # a baseline is the best of these loads per thread
BUDGET = 3  # seconds for each call in each row
READ, PLAIN_SUM = "a shader that reads", "a plain sum shader"


def cuda_calls(op, x, axis):
    """PyTorch's way to do the same work. `stats` stands for min, max, mean, std and norm."""
    if not importlib.util.find_spec("torch"):
        return {}
    import torch

    if not torch.cuda.is_available():
        return {}
    tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name)).cuda()
    five = (torch.amin, torch.amax, torch.mean, torch.std, torch.linalg.vector_norm)
    functions = five if op == "stats" else (partial(torch.sum, dim=axis),)
    return {"CUDA": lambda: torch.stack([function(tensor) for function in functions]).cpu()}


def run_row(device, op, data, x, axis, targets, other=None):
    """`other` is an array on the device, whose time is the baseline "normal data"."""
    resident = ts.to_device(x, device)
    ours = partial(getattr(ts, op), resident, axis)
    if not np.all(ours() == getattr(ts, op)(x, axis)):
        raise SystemExit(f"{op} of {data} differs from the CPU's, which is a bug")
    baselines = {
        (name, steps): partial(_tensorstats.run_baseline, resident._memory, name != READ, steps)
        for name in (READ, PLAIN_SUM)
        for steps in BASELINE_STEPS
    }
    calls = {"ours": ours, **baselines, **cuda_calls(op, x, axis)}
    if other is not None:
        calls["normal data"] = partial(getattr(ts, op), other)
    times = best_times(calls, 15, BUDGET)
    for name in (READ, PLAIN_SUM):
        times[name] = min(times[name, steps] for steps in BASELINE_STEPS)
    print_row(
        f"{op}, {data}" + ("" if axis is None else f", axis {axis}"),
        ", ".join(verdict(times[by] / times["ours"], least, by) for by, least in targets.items()),
        *(
            f"{x.nbytes / times[name] / 1e9:.3g}" if name in times else ""
            for name in ("ours", READ, PLAIN_SUM, "CUDA")
        ),
    )


def run_small_call(device, is_hardware):
    x = np.ones(1000, np.float32)
    ours = partial(ts.sum, ts.to_device(x, device))
    times = best_times({"tensorstats": ours, **cuda_calls("sum", x, None)}, 50)
    report = ", ".join(f"{name} {seconds * 1e6:.0f} µs" for name, seconds in times.items())
    print(f"\nsum of 1,000 resident elements: {report}" + (" (target 100)" if is_hardware else ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--mebibytes", type=int, help="default: 1024, or 128 in software")
    options = parser.parse_args()
    name = ts.to_device(0, options.device).device
    device = next(device for device in ts.devices() if device.name == name)
    is_hardware = device.kind != "software"
    side = math.isqrt((options.mebibytes or (1024 if is_hardware else 128)) * 2**18) // 128 * 128
    x = np.random.default_rng(0).standard_normal((side, side), dtype=np.float32)

    def on_hardware(target):
        return {READ: target} if is_hardware else {}

    print(f"tensorstats {ts.__version__} on {device}; arrays of shape {x.shape}")
    print("Speeds are in GB/s." + ("" if is_hardware else " These are not GPU figures."))
    print_header("Work", "Ratio (target)", "tensorstats", "Reading", "Plain sum", "PyTorch CUDA")
    row = partial(run_row, device)
    row("sum", "float32", x, None, on_hardware(0.8))
    row("stats", "float32", x, None, on_hardware(0.6) or {PLAIN_SUM: round(1 / 3, 3)})
    row("stats", "bfloat16", x.astype(ml_dtypes.bfloat16), None, on_hardware(0.5))
    for axis in (0, 1):
        row("sum", "float32", x, axis, on_hardware(0.5))
    heavy_tails = np.exp(3 * x)
    row(
        "stats",
        "exp(3 * normal)",
        heavy_tails,
        None,
        {"normal data": 0.25},
        ts.to_device(x, device),
    )
    run_small_call(device, is_hardware)


if __name__ == "__main__":
    main()
