"""Chooses the rule for a problem, and sorts a kernel's outputs by it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorstats._inputs.types import is_float
from tensorstats.testing._bounds import discrete, sums
from tensorstats.testing._bounds.composed import Composed
from tensorstats.testing._bounds.plausibility import Implausible, implausible
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Interval, Rule
from tensorstats.testing._bounds.variance import Variance
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, Problem
from tensorstats.testing._problems.types import Array, as_array, ulps_away

_ROUNDED: dict[str, type[Rounded]] = {
    "sum": sums.Sum,
    "mean": sums.Mean,
    "sumsq": sums.PowerSum,
    "prod": sums.Product,
    "var": Variance,
    "std": Variance,
    "arange": sums.Range,
}
_NORMS: dict[float, type[Rounded]] = {
    1: sums.PowerSum,
    2: sums.Norm,
    math.inf: sums.LargestMagnitude,
}


class ShapeError(AssertionError, ValueError):
    """Either the kernel or the call that describes it is wrong, so this is both kinds of error."""


class WithinUlps(Rule):
    """The caller's own limit, counted from the correctly rounded result."""

    def __init__(self, proven: Rule, max_ulp: float) -> None:
        super().__init__(proven.problem)
        self.proven, self.steps = proven, int(min(max_ulp, 2**63))

    @cached_property
    def exact(self) -> Array:
        return self.proven.exact

    @cached_property
    def unspecified(self) -> Array:
        return self.proven.unspecified

    @cached_property
    def _nearest(self) -> tuple[Array, Array, Array]:
        if isinstance(self.proven, Composed):
            return self.proven.nearest()
        nearest = self.problem.exact(self.problem.result)
        return nearest, nearest, self.unspecified

    @property
    def unjudged(self) -> Array:
        return self._nearest[2]

    @cached_property
    def careful(self) -> Interval:
        below, above, _ = self._nearest
        return Interval(
            ulps_away(below, -self.steps), ulps_away(above, self.steps), np.isnan(below)
        )

    @property
    def condition(self) -> Array:
        return self.proven.condition


def rule_for(problem: Problem, max_ulp: float | None = None) -> Rule:
    op = problem.base
    if op in EXTREMA:
        return discrete.Extremum(problem)
    if op in POSITIONS:
        return discrete.Position(problem)
    if op == "count_nonzero":
        return discrete.Count(problem)
    if not is_float(problem.result):
        return (discrete.IntegerRange if op == "arange" else discrete.IntegerTotal)(problem)
    if isinstance(problem, Composite):
        proven: Rule = Composed(problem)
    else:
        proven = (_NORMS[problem.args.get("ord", 2)] if op == "norm" else _ROUNDED[op])(problem)
    return proven if max_ulp is None else WithinUlps(proven, max_ulp)


@np.errstate(all="ignore")
def intervals(problem: Problem) -> Interval:
    """In the shape of the result. That of `minmax` has a first axis of two."""
    parts = [rule_for(part).interval() for part in problem.parts()]
    return Interval(*(shaped(problem, list(field)) for field in zip(*parts, strict=True)))


@np.errstate(all="ignore")
def exported(problem: Problem) -> dict[str, Array]:
    """`intervals` by name, and for a composed operation where an infinity is no failure either."""
    if not isinstance(rule := rule_for(problem.parts()[0]), Composed):
        return intervals(problem)._asdict()
    arrays = rule.interval()._asdict() | {"inf": rule.may_be_infinite}
    return {name: array.reshape(problem.shape) for name, array in arrays.items()}


def cannot_fail(problem: Problem) -> bool:
    """Whether its intervals mean nothing, so that only a weakness can be found."""
    return isinstance(rule := rule_for(problem.parts()[0]), Composed) and rule.cannot_fail


def shaped(problem: Problem, parts: list[Array]) -> Array:
    return np.stack(parts).reshape((2,) * (problem.op == "minmax") + problem.shape)


def is_inconclusive(rule: Rule) -> bool:
    return 2 * int(np.count_nonzero(rule.inconclusive)) > rule.exact.size


@dataclass(frozen=True, eq=False)
class Verdict:
    """A kernel's outputs, and which of them are failures and which weaknesses."""

    rule: Rule
    actual: Array
    failed: Array
    weak: Array

    @cached_property
    def implausible(self) -> Implausible | None:
        return implausible(self.rule, self.actual)


def _answers(problem: Problem, actual: object) -> list[Array]:
    given = [actual]
    if problem.op == "minmax":
        is_pair = isinstance(actual, tuple | list) or np.ndim(actual) > 0  # type: ignore[arg-type]
        given = list(actual) if is_pair else given  # type: ignore[call-overload]
        if len(given) != 2:
            raise ShapeError("actual must be a pair for minmax: the minimum and the maximum")
    answers = [as_array("actual", part) for part in given]
    for answer in answers:
        if answer.shape != problem.shape:
            task = "the range" if problem.op == "arange" else describe(problem)
            raise ShapeError(
                f"actual has shape {answer.shape}, but {task} has shape {problem.shape}"
            )
    return answers


def describe(problem: Problem) -> str:
    """Such as "sum of float32[2, 3] over axis 1"."""
    if problem.op == "arange":
        given = [name for name in ("start", "stop", "step") if name in problem.args]
        ends = (f"{name}={problem.args[name]}" for name in given)
        return f"arange({', '.join(ends)}) of {problem.result}"
    if isinstance(problem, Composite):
        return f"{problem.op} of " + ", ".join(f"{x.dtype}{list(x.shape)}" for x in problem.inputs)
    x, axes = problem.x, problem.axes
    over = "" if len(axes) == x.ndim else f" over axis {axes[0] if len(axes) == 1 else axes}"
    return f"{problem.op} of {x.dtype}{list(x.shape)}{over}"


@np.errstate(all="ignore")
def judge(problem: Problem, actual: object, max_ulp: float | None = None) -> Verdict:
    """Holds a kernel's result to the rule. For `minmax`, the verdict is on its worse half."""
    verdicts = []
    for part, answer in zip(problem.parts(), _answers(problem, actual), strict=True):
        values = np.ravel(answer)
        rule = rule_for(part.answered_by(values), max_ulp)
        off = ~rule.accepts(values)
        weak = off & rule.tolerates(values) if off.any() else off
        failed = off & ~weak
        # The bound on cancellation is a worst case too, and in long rows it excuses anything.
        cancels = isinstance(rule, Variance) and weak.any() and rule.only_cancels[weak].all()
        if cancels and not failed.any() and implausible(rule, values):
            weak = failed
        verdicts.append(Verdict(rule, values, failed, weak))
    return max(verdicts, key=lambda verdict: bool(verdict.failed.any()))
