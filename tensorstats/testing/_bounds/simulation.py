"""Simulated kernels, which show how much rounding really loses on the inputs of one output.

A proven bound lets every rounding err as far as it can, and all the same way. A trial rounds as a
real kernel does, so that errors cancel on varied data and add up on constants.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.kernel import TREE_LEAF
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array, Format, format_of

_STRIDES = (1, -1, 2, 8, 1, -1, 4, 32, 1, -1, 16, 256)  # between the terms that follow each other
_METHODS = ("two passes", "Welford", "mean of squares")  # for a variance
_UNSHIFTED = 6  # trials
_LONGEST = 2**22  # terms of one output; a trial takes about 80 bytes for each
_FINEST = 2.0**-36  # the least unit roundoff that float64 can simulate well
_EXPONENT = np.uint64(0x7FF << 52)


def _running_means(x: Array) -> Any:
    return x.cumsum() / np.arange(1, x.size + 1)


class Trial:
    """Arithmetic on float64 with the errors of the kernel, `magnified` if those are too small.

    Each trial adds in another order. The first few round on the types' own grids, with which ramps
    and decimal fractions may resonate. The others shift the grids, and so are independent.
    """

    def __init__(self, problem: Problem, number: int) -> None:
        self.problem, self.kernel = problem, problem.kernel
        self.format = format_of(problem.accumulator)
        self.unit = self.format.unit
        self._is_shifted = number >= _UNSHIFTED
        self.magnified = max(_FINEST / self.unit * self._is_shifted, 1)
        self._stride, self._phase = _STRIDES[number % len(_STRIDES)], number * math.pi % 1
        self._method = _METHODS[number % len(_METHODS)]
        self._cut: Any = np.trunc if self.kernel.rounding == "truncate" else np.rint

    def _grid(self, values: Any, unit: float, form: Format) -> Any:
        """The spacing, at each value, of a type with this unit roundoff and the range of `form`."""
        self._phase = (self._phase + 1) * math.e % 1
        shift = 1 + self._phase * self._is_shifted
        least = form.smallest_normal if self.kernel.flush_denormals else form.smallest
        power = (np.multiply(values, shift, dtype=FLOAT64).view(np.uint64) & _EXPONENT).view(
            FLOAT64
        )
        return np.maximum(power * (2 * unit), least) * (self.magnified / shift)

    def _onto(self, values: Any, unit: float, form: Format, cut: Any = np.rint) -> Any:
        grid = self._grid(values, unit, form)
        return cut(values / grid) * grid

    def rounded(self, values: Any) -> Any:
        return self._onto(values, self.unit, self.format, self._cut)

    def stored(self, values: Any) -> Any:
        """After a stay in the intermediate type."""
        assert isinstance(self.problem, Composite)
        form = format_of(self.problem.intermediate)
        return self._onto(values, max(form.unit, self.unit), form)

    def function(self, values: Any) -> Any:
        """The results of an exp, a log, a root or a division."""
        unit = 2 * max(self.kernel.function_ulp, 0.5) * self.unit
        return self._onto(values, unit, self.format)

    def times(self, a: Array, b: Array) -> Any:
        """The products that a multiplier gives."""
        form = self.kernel.operand_format
        if form is not None and form.bits < format_of(self.problem.x.dtype).bits:
            a, b = (self._onto(x, form.unit, form, np.trunc) for x in (a, b))
        return self.rounded(a * b)

    def ordered(self, terms: Array) -> Array:
        step = self._stride
        return terms[::-1] if step < 0 else np.concatenate([terms[i::step] for i in range(step)])

    def slips(self, terms: Array, totals: Array) -> Any:
        """The error of each addition in a chain, which rounds its term to the total's grid."""
        grid = self._grid(totals, self.unit, self.format)
        return self._cut(terms / grid) * grid - terms

    def total(self, terms: Array) -> Any:
        """Along the last axis, in the longest chains that the kernel's order allows."""
        n, order = terms.shape[-1], self.kernel.order
        block = n if order == "any" else TREE_LEAF if order == "tree" else int(order)
        if block < n:
            padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -n % block)])
            terms = self._chain(padded.reshape(*terms.shape[:-1], -1, block))
        return self.total(terms) if order == "tree" and block < n else self._chain(terms)

    def _chain(self, terms: Array) -> Any:
        if not self._is_shifted and self.kernel.rounding == "nearest":
            totals = np.add.accumulate(terms.astype(self.problem.accumulator), -1)
            return totals[..., -1].astype(FLOAT64)
        return terms.sum(-1) + self.slips(terms, terms.cumsum(-1)).sum(-1)

    def means(self, x: Array) -> Any:
        """The mean as each element meets it, with the errors of a sum and of a running mean."""
        running = _running_means(x[: self.kernel.depth(x.size) + 1])
        counts = np.arange(1, running.size + 1)
        drift = (self.slips(np.diff(running, prepend=0), running) * counts).cumsum() / counts
        mean = self.rounded(self.total(x) / x.size)
        return mean + np.repeat(drift, -(-x.size // running.size))[: x.size]

    def squares(self, x: Array) -> Any:
        return self.total(self.rounded(self.rounded(x) ** 2))

    def squared_deviations(self, x: Array) -> Any:
        """Their sum, by this trial's method."""
        if self._method == "mean of squares":
            return self.squares(x) - self.rounded(self.total(x) ** 2 / x.size)
        deviations = x - self.means(x)
        if self._method == "Welford":  # from the mean of the elements before
            before = np.arange(x.size)
            deviations -= np.roll(_running_means(x), 1) - x.mean()
            deviations *= np.sqrt(before / (before + 1))
        return self.squares(deviations)

    def exponentials(self, x: Array, top: float) -> Any:
        """Of x - top. An online kernel rescales the terms before each rise of the maximum."""
        factors = np.exp(-np.minimum(np.diff(np.maximum.accumulate(x)), 8))
        slips = np.where(factors < 1, self.function(factors) / factors - 1, 0)
        rescaled = 1 + np.append(slips[::-1].cumsum()[::-1], 0)
        exponents = self.stored(self.rounded(x) - self.rounded(top))
        return self.stored(self.function(np.exp(exponents))) * rescaled


# Each of these gives one output, from the elements that it depends on.


def _sum(trial: Trial, x: Array) -> Any:
    return trial.total(trial.rounded(trial.ordered(x)))


def _mean(trial: Trial, x: Array) -> Any:
    return trial.means(trial.rounded(trial.ordered(x)))[-1]


def _sumsq(trial: Trial, x: Array) -> Any:
    return trial.squares(trial.ordered(x))


def _norm(trial: Trial, x: Array) -> Any:
    is_linear = trial.problem.args.get("ord") == 1
    return _sum(trial, np.abs(x)) if is_linear else np.sqrt(_sumsq(trial, x))


def _var(trial: Trial, x: Array) -> Any:
    x = trial.rounded(trial.ordered(x))
    return trial.squared_deviations(x) / (x.size - trial.problem.args.get("ddof", 0))


def _std(trial: Trial, x: Array) -> Any:
    return np.sqrt(_var(trial, x))


def _prod(trial: Trial, x: Array) -> Any:
    """The errors of a chain and of a tree, which are large on different data."""
    x = trial.ordered(x)
    running = x.cumprod()
    chain = (trial.slips(np.diff(running, prepend=0), running) / running).sum()
    while x.size > 1:
        x = np.append(trial.rounded(x[:-1:2] * x[1::2]), x[x.size // 2 * 2 :])
    return x[0] * (1 + chain)


def _matmul(trial: Trial, column: int, a: Array, b: Array) -> Any:
    return trial.total(trial.ordered(trial.times(a, b[:, column])))


def _vecdot(trial: Trial, _: int, a: Array, b: Array) -> Any:
    return trial.total(trial.ordered(trial.stored(trial.times(a, b[0]))))


def _cumsum(trial: Trial, column: int, x: Array) -> Any:
    return _sum(trial, x[: column + 1])


def _logsumexp(trial: Trial, _: int, x: Array) -> Any:
    terms = trial.exponentials(trial.ordered(x[x > -np.inf]), x.max())
    total = trial.function(trial.stored(trial.total(terms)))  # as a fast logarithm errs near 1
    return trial.rounded(x.max() + trial.stored(trial.function(np.log(total))))


def _log_softmax(trial: Trial, column: int, x: Array) -> Any:
    exponent = trial.stored(trial.rounded(x[column]) - x.max())
    return exponent - (_logsumexp(trial, 0, x) - x.max())


def _softmax(trial: Trial, column: int, x: Array) -> Any:
    return trial.stored(trial.function(np.exp(_log_softmax(trial, column, x))))


def _cross_entropy(trial: Trial, _: int, logits: Array, target: Array) -> Any:
    return -_log_softmax(trial, int(target.item()), logits)


def _scale(trial: Trial, mean_square: Any) -> Any:
    root = trial.function(np.sqrt(trial.stored(mean_square) + trial.problem.args["eps"]))
    return trial.stored(trial.function(1 / root))


def _rms_norm(trial: Trial, column: int, x: Array, weight: Array) -> Any:
    scale = _scale(trial, _sum(trial, trial.stored(x * x)) / x.size)
    return trial.stored(x[column] * scale) * weight[0, column]


def _layer_norm(trial: Trial, column: int, x: Array, weight: Array, bias: Array) -> Any:
    variance = trial.stored(trial.squared_deviations(trial.ordered(x)) / x.size)
    mean, scale = _mean(trial, x), _scale(trial, variance)
    normal = trial.stored(trial.rounded(x[column] * scale) - trial.rounded(mean * scale))
    return trial.stored(normal * weight[0, column]) + trial.rounded(bias[0, column])


def _attention(trial: Trial, column: int, q: Array, k: Array, v: Array) -> Any:
    scale = trial.problem.args["scale"]
    q = trial.stored(q * trial.function(q.size**-0.5 if scale is None else scale))
    scores = trial.stored(trial.total(trial.times(q, trial.stored(trial.ordered(k)))))
    terms = trial.exponentials(scores, scores.max())
    # Split keys are merged by their logsumexp, whose rounding then scales a whole part.
    log = scores.max() + np.log(terms.sum())
    parts = [part * np.exp(trial.rounded(log) - log) for part in np.array_split(terms, 2)]
    weights = trial.stored(np.concatenate(parts))
    weighted = trial.total(trial.times(weights, trial.ordered(v[:, column])))
    return trial.stored(trial.function(weighted / trial.total(terms)))


_SIMULATIONS: dict[str, Callable[..., Any]] = {
    function.__name__.removeprefix("_"): function
    for function in (
        *(_sum, _mean, _sumsq, _norm, _var, _std, _prod, _matmul, _vecdot, _cumsum, _logsumexp),
        *(_log_softmax, _softmax, _cross_entropy, _rms_norm, _layer_norm, _attention),
    )
}


def is_too_long(problem: Problem) -> bool:
    depth = problem.extents[1].get("d", 1) if isinstance(problem, Composite) else 1
    return problem.length * depth > _LONGEST


def is_simulated(problem: Problem) -> bool:
    rounds = problem.base in _SIMULATIONS and problem.args.get("ord") != math.inf
    return rounds and problem.length > 0 and not is_too_long(problem)


def simulation(problem: Problem, output: int) -> Callable[[Trial], float]:
    """What a trial gives for one output."""
    operands: list[Any]
    if isinstance(problem, Composite):
        lengths, axes = problem.extents[1], problem.signature.result
        columns = lengths[axes[-1]] if axes else 1
        item, row, column = np.unravel_index(
            output, (math.prod(problem.extents[0]), lengths.get("m", 1), columns)
        )
        first, *others = (x[0] for x in problem.batch(np.array([item])))
        seen = problem.first_row + row + 1 if problem.args.get("causal") else None
        operands = [int(column), first[row].astype(FLOAT64), *(x[:seen] for x in others)]
    else:
        alone = problem.row(output)
        operands = [
            (alone.x if alone.selected is None else alone.x[alone.selected]).astype(FLOAT64)
        ]
    return lambda trial: float(_SIMULATIONS[problem.base](trial, *operands))
