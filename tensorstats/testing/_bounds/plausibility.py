"""Finds errors that the proven bound allows, but that are far beyond those of simulated kernels."""

import math
from typing import NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.composed import Composed
from tensorstats.testing._bounds.rounding import CHUNK, Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.simulation import Trial, is_simulated, simulation
from tensorstats.testing._problems.types import Array, format_of

_MARGIN = 3  # how many times the worst error of the trials is still plausible
_TRIALS = 66
_FEW_TRIALS = 15  # which do for an error of three times the margin
_SUSPECTS = 8  # the most outputs that are simulated
_LAST_ROUNDINGS = 4  # in the result type, which are allowed besides


class Implausible(NamedTuple):
    output: int
    plausible: float  # the greatest error that would have been


def _last_error(rule: Rule, exact: Array) -> Array:
    form = format_of(rule.problem.result)
    unit = max(form.unit, format_of(rule.problem.accumulator).unit)
    least = form.smallest_normal if rule.problem.kernel.flush_denormals else form.smallest
    if isinstance(rule, Composed):  # a fast exp gives 0 in place of a denormal
        least = max(least, format_of(rule.problem.accumulator).smallest_normal)
    return np.abs(exact) * (_LAST_ROUNDINGS * unit) + least


def ordinary_error(rule: Rounded, part: slice) -> Array:
    """What the kernel's longest chain of additions loses as a rule, if its errors are random."""
    return rule.natural_size(part) * (math.sqrt(rule.depth) * rule.format.unit)


def _suspects(rule: Rounded | Composed, actual: Array) -> list[int]:
    """The outputs whose errors stand out most, worst first."""
    scores: dict[int, float] = {}
    for first in range(0, actual.size, 4 * CHUNK):
        part = slice(first, first + 4 * CHUNK)
        exact = rule.exact[part]
        errors = np.abs(actual[part].astype(FLOAT64) - exact) - _last_error(rule, exact)
        if isinstance(rule, Rounded):
            score = errors / ordinary_error(rule, part) - 1 / 2
        else:
            score = errors / (rule.careful.hi[part] - rule.careful.lo[part])
        is_finite = (errors < np.inf) & (np.abs(exact) <= format_of(rule.problem.result).largest)
        off = np.flatnonzero((score > 0) & is_finite & ~rule.unspecified[part])
        for i in off[np.argpartition(-score[off], min(_SUSPECTS, off.size - 1))[:_SUSPECTS]]:
            scores[first + int(i)] = score[i]
    return sorted(scores, key=scores.__getitem__, reverse=True)[:_SUSPECTS]


def _worst_trial(rule: Rule, output: int, error: float) -> float:
    """The greatest error of the trials. They end once it is clear how `error` compares."""
    run, worst = simulation(rule.problem, output), 0.0
    for number in range(_TRIALS):
        trial = Trial(rule.problem, number)
        lost = abs(run(trial) - rule.exact[output]) / trial.magnified
        worst = max(worst, lost) if lost == lost else math.inf  # NaN: it overflowed
        if error <= _MARGIN * worst or (number >= _FEW_TRIALS and error > _MARGIN**2 * worst):
            break
    return worst


@np.errstate(all="ignore")
def implausible(rule: Rule, actual: Array) -> Implausible | None:
    """An output whose error rounding is very unlikely to have made, if there is one."""
    if not isinstance(rule, Rounded | Composed) or not is_simulated(rule.problem):
        return None
    for output in _suspects(rule, actual):
        last = float(_last_error(rule, rule.exact[output]))
        error = abs(float(actual[output]) - rule.exact[output]) - last
        worst = _worst_trial(rule, output, error)
        if error > _MARGIN * worst:
            return Implausible(output, _MARGIN * worst + last)
        if error < worst:  # so ordinary that the lesser suspects are too
            break
    return None
