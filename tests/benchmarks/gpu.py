"""Times reductions of arrays on a Vulkan device, and prints Markdown tables.

It has more rows than `python -m tensorstats --check-devices`, which also times PyTorch.
"""

import argparse
from functools import partial

import ml_dtypes
import numpy as np
from tables import print_header, print_row, verdict

import tensorstats as ts
from tensorstats._device_check.timings import (
    CHANNELS,
    PER_CHANNEL,
    PLAIN_SUM,
    READING,
    TARGETS,
    TOKENS,
    batches,
    best_times,
    time_beside,
)

BUDGET = 10  # seconds for each row
PER_TOKEN = 2
AXIS_NAMES = {None: "", PER_CHANNEL: ", per channel", PER_TOKEN: ", per token"}


def run_row(resident, x, op, axis=None, targets=None, note="", **arguments):
    """`targets` maps a baseline to the least ratio of its time to ours."""
    function = partial(getattr(ts, op), **({} if axis is None else {"axis": axis}))
    moved = {
        name: ts.to_device(value, resident.device) if name == "where" else value
        for name, value in arguments.items()
    }
    ours = partial(function, resident, **moved)
    np.testing.assert_equal(ours(), function(x, **arguments), "the device differs from the CPU")
    seconds, ratios = time_beside(ours, resident, {READING: None, PLAIN_SUM: None}, BUDGET)
    print_row(
        f"{op}, {x.dtype}{AXIS_NAMES[axis]}{note}",
        f"{seconds * 1e6:,.0f}",
        f"{x.nbytes / seconds / 1e9:,.4g}",
        *(verdict(ratio, (targets or {}).get(name), name) for name, ratio in ratios.items()),
    )


def run_table(device, mebibytes, targets):
    print_header(f"{mebibytes} MiB", "µs", "GB/s", "Against reading", "Against a plain sum")
    normal = np.random.default_rng(0).standard_normal(2**22, dtype=np.float32)

    def rows_of(sample, dtype):
        x = batches(sample.astype(dtype), mebibytes)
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
    seconds = best_times({"ours": ours}, 50)["ours"]
    print(f"\nsum of 1,000 resident elements: {seconds * 1e6:.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--mebibytes", type=int, help="one size, a multiple of 16")
    options = parser.parse_args()
    name = ts.to_device(0, options.device).device
    device = next(device for device in ts.devices() if device.name == name)
    print(f"tensorstats {ts.__version__} on {device}; shapes (batch, {TOKENS}, {CHANNELS})")
    tables = TARGETS
    if device.kind == "software":
        print("These are not GPU figures.")
        tables = {32: {PLAIN_SUM: 0.33}}
    for mebibytes in [options.mebibytes] if options.mebibytes else tables:
        run_table(device, mebibytes, tables.get(mebibytes, {}))
    run_small_call(device)


if __name__ == "__main__":
    main()
