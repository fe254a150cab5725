"""The mean and the variance of each row, by two passes or by Welford's and Chan's updates."""

import math

import numpy as np

from tensorstats.testing._bounds.steps.machine import Bounded, Machine, greatest, total


def _mean_error(machine: Machine, n: int, terms: float) -> float:
    """Of a mean of some of n terms, plain or running, as a share of their mean magnitude."""
    roundings = 2 if n <= 2**machine.accumulator.bits else 4  # the counts are rounded too
    merges = (math.log2(max(terms, 1)) + 1) * (roundings * machine.u + machine.f)
    return float(np.expm1(machine.additions(n, terms + 1) + merges))


def mean(machine: Machine, x: Bounded) -> Bounded:
    n, magnitude = x.value.shape[-1], total(x.reach)
    machine.may_overflow(magnitude, stores=1)
    error = total(np.broadcast_to(x.error, x.value.shape)) + magnitude * _mean_error(machine, n, n)
    return Bounded(total(x.value) / n, error / n + 2 * n * machine.tiny)


def centred(machine: Machine, x: Bounded) -> tuple[Bounded, Bounded]:
    """The deviations from the mean, and the variance."""
    n, centre, reach = x.value.shape[-1], mean(machine, x), x.reach
    deviations, level = x.value - centre.value, np.sqrt(total(reach * reach) / n)
    variance = total(deviations * deviations) / n
    machine.undefined = machine.undefined | np.isinf(reach).any(-1, keepdims=True)
    machine.may_overflow((2 * n * level) ** 2)  # the sum may be squared before it is divided
    machine.may_overflow(n * level**2, stores=1)

    parts = [n / 2**j for j in range(max(math.ceil(math.log2(n)), 1))]
    means = math.sqrt(2) * math.hypot(*(_mean_error(machine, n, part) for part in parts))
    moved = greatest(np.broadcast_to(x.error, reach.shape)) + 2 * n * len(parts) * machine.tiny
    drift = level * means + moved
    spread = 2 * drift * np.sqrt(variance) + drift**2 + 4 * machine.tiny_stored
    roundings = 2 * machine.additions(n) + 12 * machine.u + 2 * machine.f
    apart = 3 * machine.u  # of x and the mean, which may be scaled before they are subtracted
    if "cancellation" in machine.hazards:
        spread += centre.reach * level * np.expm1(1.5 * roundings + 8 * machine.v)
        apart += 2 * machine.v
    error = x.error + centre.error + np.expm1(apart) * (reach + centre.reach)
    return (
        machine.rounded(Bounded(deviations, error), stores=1),
        machine.rounded(Bounded(variance, spread), roundings, stores=5),
    )
