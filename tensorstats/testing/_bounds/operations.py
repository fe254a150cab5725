"""Each operation as a composition of bounded steps. Its signature is in _problems/composite.py."""

import math
from collections.abc import Callable

import numpy as np

from tensorstats.testing._bounds.steps import Bounded, Steps, Terms
from tensorstats.testing._problems.types import Array


def matmul(steps: Steps, a: Array, b: Array) -> Bounded:
    return steps.matmul(a, b)


def vecdot(steps: Steps, a: Array, b: Array) -> Bounded:
    return steps.matmul(a, b.mT, stores=1)


def cumsum(steps: Steps, x: Array) -> Bounded:
    return steps.cumsum(x)


def _exponentials(steps: Steps, x: Array) -> tuple[Terms, Bounded]:
    """Those of a row, and the logarithm of their sum."""
    rises = np.count_nonzero(np.diff(np.sort(x)), -1, keepdims=True)  # one to each higher value
    terms = steps.exponentials(steps.load(x), rises)
    return terms, steps.log_total(terms)


def logsumexp(steps: Steps, x: Array) -> Bounded:
    terms, log = _exponentials(steps, x)
    steps.undefined, steps.natural_size = False, 1.0
    return Bounded(np.where(np.isinf(terms.top), terms.top, terms.top + log.value), log.error)


def log_softmax(steps: Steps, x: Array) -> Bounded:
    terms, log = _exponentials(steps, x)
    steps.natural_size = 1.0
    logs = Bounded(terms.logs.value - log.value, steps.load(x).error + log.error)
    return steps.rounded(logs, 2 * steps.u, stores=1)


def cross_entropy(steps: Steps, logits: Array, target: Array) -> Bounded:
    classes = target.astype(np.intp)
    value, error = (np.take_along_axis(part, classes, -1) for part in log_softmax(steps, logits))
    return Bounded(-value, error)


def softmax(steps: Steps, x: Array) -> Bounded:
    terms, log = _exponentials(steps, x)
    value, error = steps.exp(Bounded(terms.logs.value - log.value, terms.logs.error + log.error))
    return Bounded(value, np.where(x == -np.inf, 0, error + terms.lost * np.exp(log.error)))


def _scale(steps: Steps, mean_square: Bounded, eps: float) -> Bounded:
    return steps.rsqrt(steps.plus(mean_square, steps.rounded(Bounded(eps), stores=1), stores=1))


def rms_norm(steps: Steps, x: Array, weight: Array, eps: float) -> Bounded:
    loaded = steps.load(x)
    mean_square = steps.rounded(steps.mean(steps.times(loaded, loaded, stores=1)), stores=2)
    return steps.scaled(loaded, _scale(steps, mean_square, eps), steps.load(weight), stores=1)


def layer_norm(steps: Steps, x: Array, weight: Array, bias: Array, eps: float) -> Bounded:
    deviations, variance = steps.centred(steps.load(x))
    steps.collapsed, steps.natural_size = bias, np.abs(weight) + np.abs(bias)
    scaled = steps.scaled(deviations, _scale(steps, variance, eps), steps.load(weight), stores=2)
    return steps.plus(scaled, steps.rounded(steps.load(bias)))


def attention(
    steps: Steps, q: Array, k: Array, v: Array, causal: bool, scale: float | None
) -> Bounded:
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    scores = steps.matmul(q * scale, k.mT, stores=3, further=2 * (steps.f + steps.u))
    if causal:
        hidden = ~np.tri(q.shape[-2], k.shape[-2], steps.first_row, np.bool)
        np.copyto(scores.value, -np.inf, where=hidden)
    return steps.weighted_mean(steps.exponentials(scores), v)


COMPOSITIONS: dict[str, Callable[..., Bounded]] = {
    function.__name__: function
    for function in (
        *(matmul, vecdot, cumsum, logsumexp, softmax, log_softmax, cross_entropy),
        *(rms_norm, layer_norm, attention),
    )
}
