"""`python -m tensorstats`: lists the devices, and computes the same statistics on each."""

import argparse
import sys

import numpy as np

import tensorstats as ts


def main() -> int:
    argparse.ArgumentParser(
        prog="python -m tensorstats",
        description="List the devices, and print the statistics of a generated tensor on each.",
    ).parse_args()
    ts.show_config()

    tensor = np.random.default_rng(0).standard_normal((8, 512, 768), dtype=np.float32)
    tensor[0, 0, :3] = 0, np.nan, np.inf
    print(f"\nNormal float32 values of shape {tensor.shape}, with a zero, a NaN and an infinity:")
    results = []
    devices = ts.devices()
    for device in devices:
        print(f"\n{device}")
        try:
            results.append(ts.stats(tensor, device=device))
            print(f"  {results[-1]}")
        except ts.DeviceError as error:
            print(f"  failed: {error}")

    agree = all(result == results[0] for result in results)
    if len(results) > 1:
        print("\nThe results are identical." if agree else "\nThe results DIFFER, which is a bug.")
    return 0 if agree and len(results) == len(devices) else 1


if __name__ == "__main__":
    sys.exit(main())
