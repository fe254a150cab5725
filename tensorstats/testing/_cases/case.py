"""One test input, with the means to check a result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorstats.testing._assertions import assert_problem
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.verdict import is_inconclusive, rule_for
from tensorstats.testing._cases.layout import strided_copy
from tensorstats.testing._cases.selection import Converter, converted
from tensorstats.testing._problems.arguments import make_problem
from tensorstats.testing._problems.composite import SIGNATURES
from tensorstats.testing._problems.problem import NoAnswerError, Problem
from tensorstats.testing._problems.types import Array, Axis

Usability: TypeAlias = Literal["usable", "must raise", "proves nothing"]

_LONG = 2**17  # elements of one output, beyond which a wide bound has to do


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """An input `x` to reduce over `axis`. For arange those are None, and `args` holds the range.

    For the other operations of `assert_op`, the kernel takes `inputs`, of which `x` is the first.
    `id` is readable, unique and the same for every seed. `family` is the kind of input.

    Examples
    --------
    >>> case = testing.cases("sum")[0]
    >>> case.id, case.family
    ('sum-float32-probes-n1', 'probes')
    >>> case.check(np.sum(case.x, case.axis))
    """

    id: str
    family: str
    x: Any
    axis: Axis
    args: dict[str, Any]
    _keywords: dict[str, Any] = field(kw_only=True)
    _problem: Problem = field(kw_only=True)  # on a copy of x, which a kernel may overwrite
    _others: tuple[Any, ...] = field(kw_only=True, default=())

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The arrays that the kernel takes."""
        return () if self.x is None else (self.x, *self._others)

    def __repr__(self) -> str:
        return self.id

    def check(self, actual: object) -> None:
        """`assert_op` for these inputs."""
        __tracebackhide__ = True
        assert_problem(self._problem, actual, is_case=True)

    def __getstate__(self) -> dict[str, Any]:
        """In plain data, so that a pickle names no private class."""
        problem = self._problem
        x = problem.inputs if problem.op in SIGNATURES else problem.x
        return vars(self) | {"_problem": (problem.op, x)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_problem"], tuple):  # release 0.1.0 stored the Problem itself
            op, x = state["_problem"]
            x = None if op == "arange" else x
            vars(self)["_problem"] = make_problem(op, x, self.axis, self._keywords)


def call(fn: Callable[..., Any], case: Case) -> Any:
    """Runs a kernel on a case."""
    if case._problem.op in SIGNATURES:
        return fn(*case.inputs)
    if not case.args:
        return fn(case.x, case.axis)
    return fn(case.args["start"], case.args["stop"], case.args["step"], dtype=case.args["dtype"])


def with_inputs(case: Case, inputs: tuple[Array, ...], as_: Converter) -> Case:
    problem = case._problem.with_inputs(*map(strided_copy, inputs))
    x, *others = (converted(each, as_) for each in inputs)
    return replace(case, x=x, _others=tuple(others), _problem=problem)


def _shows_a_loss(rule: Rule) -> bool:
    """However wide its bound, a long row fails if the kernel loses all that counts in it."""
    if not isinstance(rule, Rounded) or rule.problem.length <= _LONG:
        return False
    return bool(np.mean((rule.careful.lo > 0) | (rule.careful.hi < 0)) > 1 / 2)


@np.errstate(all="ignore")
def usability(case: Case) -> Usability:
    try:
        rules = [rule_for(part) for part in case._problem.parts()]
        if any(r.exact.size and is_inconclusive(r) and not _shows_a_loss(r) for r in rules):
            return "proves nothing"
    except NoAnswerError:
        return "proves nothing"
    return "must raise" if any(rule.must_raise for rule in rules) else "usable"
