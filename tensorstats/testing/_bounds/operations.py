"""Each operation as a composition of bounded steps. Its signature is in _problems/composite.py."""

import math
from collections.abc import Callable

import numpy as np

from tensorstats.testing._bounds.steps import exponentials, moments, products
from tensorstats.testing._bounds.steps.machine import Bounded, Machine
from tensorstats.testing._problems.types import Array


def vecdot(machine: Machine, a: Array, b: Array) -> Bounded:
    return products.matmul(machine, a, b.mT, stores=1)


def _exponentials(machine: Machine, x: Array) -> tuple[exponentials.Terms, Bounded]:
    """Those of a row, and the logarithm of their sum."""
    rises = np.count_nonzero(np.diff(np.sort(x)), -1, keepdims=True)  # one to each higher value
    terms = exponentials.terms(machine, machine.load(x), rises)
    return terms, exponentials.log_total(machine, terms)


def logsumexp(machine: Machine, x: Array) -> Bounded:
    terms, log = _exponentials(machine, x)
    machine.undefined, machine.natural_size = False, 1.0
    return Bounded(np.where(np.isinf(terms.top), terms.top, terms.top + log.value), log.error)


def log_softmax(machine: Machine, x: Array) -> Bounded:
    terms, log = _exponentials(machine, x)
    machine.natural_size = 1.0
    logs = Bounded(terms.logs.value - log.value, machine.load(x).error + log.error)
    return machine.rounded(logs, 2 * machine.u, stores=1)


def cross_entropy(machine: Machine, logits: Array, target: Array) -> Bounded:
    classes = target.astype(np.intp)
    value, error = (np.take_along_axis(part, classes, -1) for part in log_softmax(machine, logits))
    return Bounded(-value, error)


def softmax(machine: Machine, x: Array) -> Bounded:
    terms, log = _exponentials(machine, x)
    value, error = machine.exp(Bounded(terms.logs.value - log.value, terms.logs.error + log.error))
    machine.collapsed, machine.limits = 0.0, (0.0, exponentials.greatest_share(machine, terms))
    machine.broken = machine.broken | (error > 1).any(-1, keepdims=True)  # the total may vanish
    return Bounded(value, np.where(x == -np.inf, 0, error + terms.lost * np.exp(log.error)))


def _scale(machine: Machine, mean_square: Bounded, eps: float) -> Bounded:
    stored_eps = machine.rounded(Bounded(eps), stores=1)
    return machine.rsqrt(machine.plus(mean_square, stored_eps, stores=1))


def rms_norm(machine: Machine, x: Array, weight: Array, eps: float) -> Bounded:
    loaded, machine.collapsed = machine.load(x), 0.0
    mean_square = moments.mean(machine, machine.times(loaded, loaded, stores=1))
    scale = _scale(machine, machine.rounded(mean_square, stores=2), eps)
    return machine.scaled(loaded, scale, machine.load(weight), stores=1)


def layer_norm(machine: Machine, x: Array, weight: Array, bias: Array, eps: float) -> Bounded:
    deviations, variance = moments.centred(machine, machine.load(x))
    machine.collapsed, machine.natural_size = bias, np.abs(weight) + np.abs(bias)
    scale = _scale(machine, variance, eps)
    scaled = machine.scaled(deviations, scale, machine.load(weight), stores=2)
    return machine.plus(scaled, machine.rounded(machine.load(bias)))


def attention(
    machine: Machine, q: Array, k: Array, v: Array, causal: bool, scale: float | None
) -> Bounded:
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    scaling = 2 * (machine.f + machine.u)  # q and k may each take the root of the scale
    scores = products.matmul(machine, q * scale, k.mT, stores=3, scaling=scaling)
    if causal:
        hidden = ~np.tri(q.shape[-2], k.shape[-2], machine.first_row, np.bool)
        np.copyto(scores.value, -np.inf, where=hidden)
    return exponentials.weighted_mean(machine, exponentials.terms(machine, scores), v)


COMPOSITIONS: dict[str, Callable[..., Bounded]] = {
    function.__name__: function
    for function in (
        *(products.matmul, vecdot, products.cumsum, logsumexp, softmax, log_softmax),
        *(cross_entropy, rms_norm, layer_norm, attention),
    )
}
