"""Exponentials of a row, and what they weigh. They are kept as logarithms, since a mask is huge."""

import math
from typing import Any, NamedTuple

import numpy as np

from tensorstats.testing._bounds.steps.machine import Bounded, Machine, greatest, total
from tensorstats.testing._problems.types import Array

_NEGLIGIBLE = -100  # the logarithm of a term, beside one of 1
_SLACK = 1 / 16  # by which a logsumexp that was scaled, as for exp2, may lie below the maximum
_HIGHEST = 709  # argument of exp in float64


class Terms(NamedTuple):
    """Exponentials, over the largest of their row, which is exp(`top`)."""

    logs: Bounded
    top: Array
    lost: Any  # what underflow may add to each term, or take from it


def terms(machine: Machine, x: Bounded, rises: Any = np.inf) -> Terms:
    """At once or online, where a term is rescaled whenever the running maximum rises."""
    top = greatest(x.value, initial=-np.inf)
    machine.undefined = machine.undefined | np.isinf(top)
    machine.may_overflow(top * math.log2(math.e))
    logs = x.value - top
    higher = greatest(logs + x.error) if np.any(x.error) else 0.0  # the kernel's maximum may be
    slope = 6 * machine.u + machine.v
    calls = np.minimum(machine.kernel.depth(logs.shape[-1]), rises) + 1
    error = logs * -slope
    error += x.error * (1 + slope)
    error += (
        calls * (machine.f + machine.u) + machine.v + 2 * machine.u * np.abs(top) + slope * higher
    )
    np.copyto(error, 0, where=np.isinf(logs))
    lost = 2 * machine.accumulator.smallest_normal + machine.tiny_stored  # fast exps flush or clamp
    if "underflow" in machine.hazards:  # the maximum need not have been subtracted
        smallest = min(machine.accumulator.smallest, machine.intermediate.smallest)
        vanishes = top < math.log(smallest) - 1
        machine.broken = machine.broken | vanishes
        lost = lost * np.exp(np.clip(-top, 0, _HIGHEST) * ~vanishes)
    return Terms(Bounded(logs, error), top, lost)


def _may_overflow(machine: Machine, sums: Array, top: Array) -> None:
    """Whether or not the maximum was subtracted."""
    if "overflow" in machine.hazards:
        machine.may_reach(2 * sums * np.exp(np.maximum(top, 0)), stores=1)


def log_total(machine: Machine, terms: Terms) -> Bounded:
    """The logarithm of the terms' sum, with the errors of adding `top` or subtracting it."""
    (logs, errors), n = terms.logs, terms.logs.value.shape[-1]
    highest, true = logs + errors, total(np.exp(logs))
    most = total(np.exp(highest)) + n * terms.lost
    least = np.maximum(total(np.exp(logs - errors)) - n * terms.lost, 0)
    _may_overflow(machine, most, terms.top)
    # An addition errs by no more than its smaller term, so the negligible ones do not count.
    added = np.count_nonzero(highest > _NEGLIGIBLE, -1, keepdims=True)
    value, error = np.log(true), np.log(np.maximum(most / true, true / least))
    error += machine.additions(n, added) + 2 * machine.u + machine.v
    error += np.expm1(machine.f + machine.v) * (value + error) + machine.f
    shifting = 3 * machine.u + machine.v * ("cancellation" in machine.hazards)
    return Bounded(value, error + np.expm1(shifting) * (np.abs(terms.top) + value + error))


def greatest_share(machine: Machine, terms: Terms) -> Array:
    """Of a term in a total that includes it. That is 1 but for the last steps and underflow."""
    error: Any = _SLACK + 4 * (machine.f + machine.u + machine.v)
    if "cancellation" in machine.hazards and not machine.stores_inputs:
        error += machine.v * np.abs(terms.top)  # a stored logsumexp may lie below the maximum
    return np.asarray(np.exp(error) * (1 + 2 * np.minimum(terms.lost, 1)))


def _excess(logs: Array, errors: Array, weights: Array) -> Array:
    """How far each weight may be off. Only ratios matter, so a peak passes its error on."""
    if (peaked := total(weights) < 1.5).any():
        peak = np.argmax(logs, -1, keepdims=True)
        own = np.take_along_axis(errors, peak, -1)
        errors += own * peaked
        np.put_along_axis(errors, peak, own * ~peaked, -1)
    errors += logs
    return np.asarray(np.subtract(np.exp(errors, out=errors), weights, out=errors))


def weighted_mean(machine: Machine, terms: Terms, values: Array) -> Bounded:
    """Of the rows of `values`, with the terms as their weights."""
    (logs, errors), n, sizes = terms.logs, values.shape[-2], np.abs(values)
    weights, largest = np.exp(logs), greatest(sizes, -2)
    divisor = total(weights)
    mean, machine.collapsed = weights @ values / divisor, 0.0
    merging = (machine.f + 2 * machine.u) * math.log(n)  # of parts, by their logsumexp
    excess = _excess(logs, errors + merging, weights)
    moved = total(excess)
    _may_overflow(machine, (largest + 1) * (divisor + moved), terms.top)
    evenness = np.sqrt(np.vecdot(weights, weights))[..., None] / divisor
    machine.natural_size = evenness * np.sqrt(total(sizes * sizes, -2) / n)

    cut, lost = machine.cut(values, -2, is_factor=True, as_given=False)
    roundings = 3 * (machine.v + machine.additions(n)) + 4 * machine.u + 2 * machine.f
    roundings += merging + 3 * machine.u * np.abs(terms.top)  # the divisor may be a logsumexp
    share, floor = np.expm1(2 * np.max(cut) + roundings), 2 * (lost + n * machine.tiny_stored)
    excess += weights * (share / (1 + share))
    error = (excess @ sizes * (1 + share) + moved * np.abs(mean)) / np.maximum(divisor - moved, 0)
    error += 4 * n * (terms.lost + np.max(lost)) * largest  # of the weights that underflow
    # Whatever its weights, a mean lies among its values.
    return Bounded(mean, np.fmin(error, largest * (1 + share) + np.abs(mean)) + floor)
