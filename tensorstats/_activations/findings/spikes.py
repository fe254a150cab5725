"""Finds the steps at which a tensor leaps from its own recent course."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensorstats._activations.findings.finding import Finding
from tensorstats._activations.store.series import Snapshot
from tensorstats._display.words import all_named, listed, named, number

COURSE = 20  # the recorded steps that a step is held against
SHORTEST_COURSE = 8
LEAP = 3  # times the highest RMS among them
SPREADS = 6  # standard deviations of their logarithms, above the mean
MOST_SHOWN = 5


class _Leap(NamedTuple):
    tensor: Snapshot
    rms: float
    usual: float


def _leaps(tensor: Snapshot) -> Iterator[tuple[int, _Leap]]:
    """A zero, as of an idle expert's gradient, is no part of a course."""
    rms = tensor.steps["rms"]
    positions = np.flatnonzero(np.isfinite(rms) & (rms > 0))
    if len(positions) <= SHORTEST_COURSE:
        return
    logs = np.log(rms[positions])
    highest = sliding_window_view(np.append(np.full(COURSE, -np.inf), logs[:-1]), COURSE).max(1)
    for i in np.flatnonzero((logs - highest)[SHORTEST_COURSE:] >= np.log(LEAP)) + SHORTEST_COURSE:
        course = logs[max(i - COURSE, 0) : i]
        if logs[i] >= course.mean() + SPREADS * course.std(ddof=1):
            stats = tensor.steps.stats(positions[i])
            if not (stats.nan_count or stats.posinf_count):  # which is another finding, or a note
                step = int(tensor.steps.rows["step"][positions[i]])
                yield step, _Leap(tensor, stats.rms, float(np.exp(np.median(course))))


def _finding(step: int, leaps: list[_Leap]) -> Finding:
    """Tensors are in the order of their first values, and the backward pass follows the forward."""
    first, *others = sorted(
        leaps, key=lambda leap: (leap.tensor.is_parameter, leap.tensor.is_gradient)
    )
    tensor, related = first.tensor, tuple(leap.tensor.name for leap in others)
    message = (
        f"At step {step:,}, {named(tensor.name)} leaps to an RMS of {number(first.rms)}, from "
        f"about {number(first.usual)} in the steps before."
    )
    if related:
        order = (
            "It is the first in the backward pass" if tensor.is_gradient else "It is the earliest"
        )
        order = "" if tensor.is_parameter else f" {order} to do so."
        message += f"{order} Also in {all_named(related, 2)}."
    # Among thousands of parameters and steps, one gradient will now and then leap by chance.
    severity = "info" if tensor.is_parameter and not related else "warning"
    return Finding(
        "spike", severity, tensor.module, tensor.name, message, step, None, related=related
    )


def findings(tensors: list[Snapshot]) -> list[Finding]:
    """One for a step, and the highest leap first."""
    by_step = defaultdict(list)
    for tensor in tensors:
        if tensor.is_gradient or not tensor.is_parameter:  # weights may start at zero
            for step, leap in _leaps(tensor):
                by_step[step].append(leap)
    steps = sorted(by_step, key=lambda step: -max(each.rms / each.usual for each in by_step[step]))
    found = [_finding(step, by_step[step]) for step in steps[: MOST_SHOWN + 1]]
    if rest := [f"step {step:,}" for step in sorted(steps[MOST_SHOWN:])]:
        message = f"There are milder spikes at {listed(rest, 5)}."
        found[-1] = replace(found[-1], severity="info", message=message)
    return found
