"""Times reductions of arrays on a Vulkan device, and prints Markdown tables.

It needs only an installed tensorstats. If PyTorch is installed and has CUDA, that is timed too.
"""

import argparse
import importlib.util
from functools import partial

import ml_dtypes
import numpy as np
from tables import print_header, print_row, verdict
from timing import best_times

import tensorstats as ts
from tensorstats import _tensorstats

BASELINE_STEPS = (4, 16, 64, 256, 1024)  # a baseline is the best of these loads per thread
BUDGET = 2  # seconds for each call in each row
READ, PLAIN_SUM, TORCH = "reading", "a plain sum", "PyTorch"
TOKENS, CHANNELS = 512, 4096
PER_CHANNEL, PER_TOKEN = (0, 1), 2
AXIS_NAMES = {None: "", PER_CHANNEL: ", per channel", PER_TOKEN: ", per token"}


def torch_call(op, x, axis):
    """PyTorch's way to do the same work. `stats` stands for min, max, mean, std and norm."""
    if not importlib.util.find_spec("torch"):
        return {}
    import torch

    five = (torch.amin, torch.amax, torch.mean, torch.std, torch.linalg.vector_norm)
    functions = {"stats": five, "sum": [torch.sum], "argmax": [torch.argmax]}.get(op)
    if not (functions and torch.cuda.is_available()):
        return {}
    tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name)).cuda()
    return {TORCH: lambda: torch.stack([f(tensor, dim=axis) for f in functions]).cpu()}


def run_row(resident, x, op, axis=None, targets=(), note="", **arguments):
    """`targets` maps a baseline to the least ratio of its time to ours."""
    function = partial(getattr(ts, op), **({} if axis is None else {"axis": axis}))
    moved = {
        name: ts.to_device(value, resident.device) if name == "where" else value
        for name, value in arguments.items()
    }
    ours = partial(function, resident, **moved)
    np.testing.assert_equal(ours(), function(x, **arguments), "the device differs from the CPU")
    baselines = {
        (name, steps): partial(_tensorstats.run_baseline, resident._memory, name != READ, steps)
        for name in {READ, *targets} - {TORCH}
        for steps in BASELINE_STEPS
    }
    calls = {"ours": ours, **baselines, **({} if arguments else torch_call(op, x, axis))}
    times = best_times(calls, 15, BUDGET)
    for name, _ in baselines:
        times[name] = min(times[name, steps] for steps in BASELINE_STEPS)
    ratios = {
        name: times[name] / times["ours"] for name in (READ, PLAIN_SUM, TORCH) if name in times
    }
    print_row(
        f"{op}, {x.dtype}{AXIS_NAMES[axis]}{note}",
        f"{times['ours'] * 1e6:,.0f}",
        f"{x.nbytes / times['ours'] / 1e9:,.4g}",
        ", ".join(
            verdict(ratio, targets[name], name) if name in targets else f"{ratio:.2f} x {name}"
            for name, ratio in ratios.items()
        ),
    )


def batches(sample, dtype, mebibytes):
    """Of shape (batch, TOKENS, CHANNELS)."""
    count = mebibytes * 2**20 // (TOKENS * CHANNELS * np.dtype(dtype).itemsize)
    return np.resize(sample.astype(dtype), (count, TOKENS, CHANNELS))


def run_table(device, mebibytes, targets):
    print_header(f"{mebibytes} MiB", "µs", "GB/s", "Ratio (target)")
    normal = np.random.default_rng(0).standard_normal(2**22, dtype=np.float32)

    def rows_of(sample, dtype):
        x = batches(sample, dtype, mebibytes)
        return partial(run_row, ts.to_device(x, device), x), len(x)

    for dtype in (np.float32, ml_dtypes.bfloat16):
        row, count = rows_of(normal, dtype)
        padding = np.broadcast_to(np.arange(TOKENS)[:, None] < 400, (count, TOKENS, 1))
        row("stats", None, targets)
        row("stats", PER_CHANNEL, targets)
        row("stats", PER_TOKEN)
        row("stats", PER_CHANNEL, note=", masked", where=padding)
        row("sum")
        row("argmax")
        row("histogram", bins=64, range=(-4, 4))
    for dtype in (np.float16, np.float64):
        rows_of(normal, dtype)[0]("stats")
    rows_of(np.exp(3 * normal), np.float32)[0]("stats", note=", exp(3 * normal)")


def run_small_call(device):
    x = np.ones(1000, np.float32)
    ours = partial(ts.sum, ts.to_device(x, device))
    times = best_times({"tensorstats": ours, **torch_call("sum", x, None)}, 50)
    report = ", ".join(f"{name} {seconds * 1e6:.0f} µs" for name, seconds in times.items())
    print(f"\nsum of 1,000 resident elements: {report}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--mebibytes", type=int, help="one size, a multiple of 16")
    options = parser.parse_args()
    name = ts.to_device(0, options.device).device
    device = next(device for device in ts.devices() if device.name == name)
    print(f"tensorstats {ts.__version__} on {device}; shapes (batch, {TOKENS}, {CHANNELS})")
    tables = {1024: {READ: 0.8, TORCH: 5}, 32: {READ: 0.5, TORCH: 5}}
    if device.kind == "software":
        print("These are not GPU figures.")
        tables = {32: {PLAIN_SUM: 0.33}}
    for mebibytes in [options.mebibytes] if options.mebibytes else tables:
        run_table(device, mebibytes, tables.get(mebibytes, {}))
    run_small_call(device)


if __name__ == "__main__":
    main()
