"""Examines each device in a process of its own, and prints a report in Markdown."""

import contextlib
import multiprocessing
import platform
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import tensorstats as ts
from tensorstats import _tensorstats
from tensorstats._device_check.cases import LAYOUTS, OPERATIONS, all_cases
from tensorstats._device_check.examine import Kind, Timing, examine
from tensorstats._device_check.timings import verdict
from tensorstats._display.words import counted, listed, printable
from tensorstats._inputs.devices import devices_of
from tensorstats._inputs.types import TYPES

SECONDS = 170  # for all the devices together
PASSED, INCOMPLETE, FAILED = 0, 2, 1


def _chosen_devices() -> tuple[list[ts.Device], list[ts.Device]]:
    """Those to examine, and the rest: twins of these, and software drivers beside a GPU."""
    found = []
    for backend in range(1, len(_tensorstats.BACKENDS)):
        with contextlib.suppress(ts.DeviceError):  # show_config gives the cause
            found += devices_of(backend)
    models: dict[tuple[str, str], ts.Device] = {}
    for device in [device for device in found if device.kind != "software"] or found:
        models.setdefault((device.name.partition(":")[0], device.description), device)
    return list(models.values()), [device for device in found if device not in models.values()]


def _listen(
    device: ts.Device, seconds: float, show: Callable[[str], None]
) -> tuple[dict[Kind, list[Any]], bool]:
    """The events of each kind, and whether the time ran out before they ended."""
    events: dict[Kind, list[Any]] = defaultdict(list)
    events["step"].append("starting Python")
    context, deadline = multiprocessing.get_context("spawn"), time.time() + seconds
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=examine, args=(device, deadline, sender))
    process.start()
    sender.close()
    try:
        with receiver, contextlib.suppress(EOFError):
            while (left := deadline - time.time()) > 0 and receiver.poll(left):
                kind, value = receiver.recv()
                events[kind].append(value)
                show(f"the time allowed: {device.name}, {events['step'][-1]}")
        process.join(max(deadline - time.time(), 0))
        if process.exitcode:
            ending = f"the process ended with status {process.exitcode}"
            events["fault"].append(f"{events['step'][-1]}: {ending}")
        return events, process.exitcode is None
    finally:
        process.kill()


def _timing_row(timing: Timing) -> str:
    ratios = (
        verdict(ratio, timing.targets.get(peer), peer) for peer, ratio in timing.ratios.items()
    )
    speed = timing.nbytes / timing.seconds / 1e9
    return f"| {timing.work} | {timing.seconds * 1e6:,.0f} | {speed:,.4g} | {', '.join(ratios)} |"


def _section(device: ts.Device, events: dict[Kind, list[Any]], late: bool) -> tuple[int, list[str]]:
    """The device's status, and its part of the report."""
    cases, faults = events["case"], events["fault"]
    every = [*OPERATIONS, *(dtype.name for dtype in TYPES), *LAYOUTS]
    untried = sorted(set(every).difference(*cases), key=every.index)
    status = FAILED if faults else INCOMPLETE if late or untried else PASSED
    verdicts = {PASSED: "Passed", INCOMPLETE: "Incomplete", FAILED: "FAILED"}
    summary = [
        f"**{verdicts[status]}**, with {counted(len(faults), 'fault')}.",
        f"{len(cases):,} of the {len(list(all_cases())):,} combinations of operation, type and "
        "layout were compared with the CPU, bit for bit.",
        f"None had {listed(untried, 8)}."
        if untried
        else "Every operation, every type and every layout was among them.",
    ]
    if late:
        summary.append(f"The time ran out during this step: {events['step'][-1]}.")
    if device.kind == "software":
        summary.append("This driver runs on the CPU, so its times are not a GPU's.")
    lines = ["", f"## {device}", "", *summary, *events["note"]]
    if faults:
        lines += ["", "```", *faults, "```"]
    if events["timing"]:
        header = ["| Work | Microseconds | GB/s | Speed (target) |", "|---|---|---|---|"]
        lines += ["", *header, *map(_timing_row, events["timing"])]
    return status, lines


def check_devices(show: Callable[[str, float], None], clear: Callable[[], None]) -> int:
    """Returns the exit status. `show` gets the step under way, and the share of the time used."""
    began = time.time()
    print(f"# tensorstats device check\n\n```\n{'system':<17}{platform.platform()}")
    ts.show_config()
    print("```", flush=True)
    devices, others = _chosen_devices()
    if others:
        names = ", ".join(device.name for device in others)
        print(f"\nLeft out, as twins of another device or as software beside a GPU: {names}.")
    if not devices:
        print("\n**Nothing was checked**: there is no device but the CPU.")
        return INCOMPLETE
    statuses = set()
    for position, device in enumerate(devices):
        seconds = (began + SECONDS - time.time()) / (len(devices) - position)
        try:
            heard = _listen(
                device, seconds, lambda step: show(step, (time.time() - began) / SECONDS)
            )
        finally:
            clear()
        status, lines = _section(device, *heard)
        statuses.add(status)
        print(*map(printable, lines), sep="\n", flush=True)
    return FAILED if FAILED in statuses else max(statuses)
