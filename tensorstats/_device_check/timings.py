"""Times calls on resident arrays, beside a shader that only reads them and beside PyTorch."""

import math
import timeit
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import tensorstats as ts
from tensorstats import _tensorstats
from tensorstats._device_check.cases import to_torch

Name = TypeVar("Name", bound=Hashable)

READING, PLAIN_SUM, TORCH = "reading", "a plain sum", "PyTorch"
TOKENS, CHANNELS = 512, 4096
PER_CHANNEL = (0, 1)
# For each size in MiB, the least speed of `stats` on a GPU, as a multiple of a baseline's.
TARGETS = {32: {READING: 0.5, TORCH: 5}, 1024: {READING: 0.8, TORCH: 5}}

_BASELINE_STEPS = (4, 16, 64, 256, 1024)  # a baseline is the best of these loads for each thread


def best_times(
    calls: Mapping[Name, Callable[[], object]], rounds: int, budget: float = math.inf
) -> dict[Name, float]:
    """Each call's least time. They take turns, so that a slow spell of the machine hits them all.

    Each is warmed up first, and is dropped once it has used its budget of seconds.
    """
    timers, times = {}, {}
    for name, call in calls.items():
        call()
        timer = timeit.Timer(call)
        times[name] = [timer.timeit(1)]
        timers[name] = (timer, math.ceil(1e-3 / times[name][0]))
    for _ in range(rounds):
        for name, (timer, repeats) in timers.items():
            if sum(times[name]) * repeats < budget:
                times[name].append(timer.timeit(repeats) / repeats)
    return {name: min(taken) for name, taken in times.items()}


def batches(sample: NDArray[Any], mebibytes: int) -> NDArray[Any]:
    """The sample, repeated to the shape (batch, TOKENS, CHANNELS)."""
    count = mebibytes * 2**20 // (TOKENS * CHANNELS * sample.itemsize)
    return np.resize(sample, (count, TOKENS, CHANNELS))


def five_statistics(torch: Any, x: NDArray[Any], axis: Any, device: Any) -> Callable[[], object]:
    """PyTorch's nearest to `stats`. Like ours, its results end on the host."""
    tensor = to_torch(torch, x, device)
    five = (torch.amin, torch.amax, torch.mean, torch.std, torch.linalg.vector_norm)
    return lambda: torch.stack([function(tensor, dim=axis) for function in five]).cpu()


def time_beside(
    ours: Callable[[], object],
    resident: ts.DeviceArray,
    peers: Mapping[str, Callable[[], object] | None],
    budget: float,
) -> tuple[float, dict[str, float]]:
    """Our seconds, and our speed as a multiple of each peer's. READING and PLAIN_SUM are shaders,
    and come with no call."""
    calls: dict[tuple[str, int], Callable[[], object]] = {("ours", 0): ours}
    for name, call in peers.items():
        shader = partial(_tensorstats.run_baseline, resident._memory, name == PLAIN_SUM)
        for steps in [0] if call else _BASELINE_STEPS:
            calls[name, steps] = call or partial(shader, steps)
    times = best_times(calls, 15, budget / len(calls))
    seconds = times["ours", 0]
    return seconds, {
        peer: min(taken for (name, _), taken in times.items() if name == peer) / seconds
        for peer in peers
    }


def verdict(ratio: float, target: float | None, baseline: str, at_most: bool = False) -> str:
    """Such as "0.93 x reading (0.9)", in Markdown's bold when the target is missed."""
    text = f"{ratio:.2f} x {baseline}"
    if target is None:
        return text
    text += f" ({target:g})"
    return text if (ratio <= target if at_most else ratio >= target) else f"**{text}**"
