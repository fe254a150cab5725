"""What runs in each device's own process. It announces each step, since a driver may crash."""

import importlib.util
import signal
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

import tensorstats as ts
from tensorstats._device_check import timings
from tensorstats._device_check.cases import all_cases, run_case

Kind: TypeAlias = Literal["step", "case", "fault", "timing", "note"]
Events: TypeAlias = Iterator[tuple[Kind, Any]]

_MOST_FAULTS = 20
_SECONDS_FOR_TIMINGS = 30


class Timing(NamedTuple):
    work: str
    nbytes: int
    seconds: float
    ratios: dict[str, float]
    targets: dict[str, float]


def _torch_beside(device: ts.Device) -> tuple[Any, str]:
    """PyTorch, if it has an accelerator, and its name for the one most like this device."""
    if device.kind != "software" and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.accelerator.is_available():
            name = torch.accelerator.current_accelerator().type
            return torch, device.name if device.name.startswith(name) else name
    return None, ""


def _comparisons(device: ts.Device, torch: Any, last_start: float) -> Events:
    faults = 0
    for case in all_cases():
        if time.time() > last_start or faults == _MOST_FAULTS:
            return
        yield "step", str(case)
        try:
            difference = run_case(case, device.name, torch)
        except Exception as error:  # the other cases may still tell something
            difference = f"{type(error).__name__}: {error}"
        yield "case", case
        if difference:
            faults += 1
            yield "fault", f"{case}: {difference}"


def _timings(device: ts.Device, torch: Any, torch_device: str) -> Events:
    normal = np.random.default_rng(0).standard_normal(2**21, np.float32)
    for mebibytes, targets in ({32: {}} if device.kind == "software" else timings.TARGETS).items():
        for dtype in ("float32", "bfloat16"):
            work = f"stats of {mebibytes:,} MiB of {dtype}"
            yield "step", work
            x = timings.batches(normal.astype(dtype), mebibytes)
            try:
                resident = ts.to_device(x, device)
            except ts.DeviceError as error:  # a small card lacks the memory
                yield "note", f"The {work} were not timed: {error}"
                continue
            for axis, title in ((None, work), (timings.PER_CHANNEL, f"{work}, per channel")):
                ours = partial(ts.stats, resident, axis)
                if ours() != ts.stats(x, axis):
                    yield "fault", f"{title}: they differ from the CPU's"
                peers: dict[str, Any] = {timings.READING: None}
                if torch:
                    peers[timings.TORCH] = timings.five_statistics(torch, x, axis, torch_device)
                seconds, ratios = timings.time_beside(ours, resident, peers, budget=1)
                yield "timing", Timing(title, x.nbytes, seconds, ratios, targets)
            del resident, ours, peers  # before the next array needs the memory


def _events(device: ts.Device, deadline: float) -> Events:
    yield "step", "opening the device"
    ts.to_device(0, device)
    torch, torch_device = _torch_beside(device)
    shares_memory = torch_device == device.name
    if torch:
        use = "is timed, and its tensors are read in place" if shares_memory else "is timed"
        yield "note", f"PyTorch {torch.__version__} on {torch_device} {use}."
    elif device.kind != "software":
        yield "note", "PyTorch is absent or has no accelerator, so it has no part in this."
    last_start = deadline - min(_SECONDS_FOR_TIMINGS, (deadline - time.time()) / 2)
    yield from _comparisons(device, torch if shares_memory else None, last_start)
    yield from _timings(device, torch, torch_device)


def examine(device: ts.Device, deadline: float, parent: Connection) -> None:
    """Sends its events to the parent. The deadline is by `time.time`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    try:
        for event in _events(device, deadline):
            parent.send(event)
    except ts.DeviceError as error:
        parent.send(("fault", str(error)))
