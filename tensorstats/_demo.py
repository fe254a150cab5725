"""What the command line does when it has no file: the same statistics on each device."""

import numpy as np

import tensorstats as ts


def show_devices() -> int:
    """Returns the exit status."""
    ts.show_config()

    tensor = np.random.default_rng(0).standard_normal((8, 512, 768), dtype=np.float32)
    tensor[0, 0, :3] = 0, np.nan, np.inf
    print(f"\nNormal float32 values of shape {tensor.shape}, with a zero, a NaN and an infinity:")
    print(ts.describe(tensor))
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
