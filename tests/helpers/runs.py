"""A run that uses every part of the stored form. tests/fixtures/run_v*.tsrun hold it."""

import numpy as np

import tensorstats as ts


def sample_run(name="hidden", position_axis=None):
    run = ts.Run(channel_axis=-1, distribution=True, position_axis=position_axis)
    x = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4) / 8
    for step in range(3):
        if step:
            run.step()
        with run.masked([[1, 1, 0], [1, 0, 0]]):
            run.record(name, x * 2**step)
            run.record(f"{name}:grad", x.astype(np.float16))
            run.record("ragged", np.arange(step + 1, dtype=np.int8))
        run.record("logits", [0.5, np.nan if step == 1 else 2])
        run.record("loss", np.nan if step == 1 else 1.0)
    return run
