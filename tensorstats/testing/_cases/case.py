"""`cases`: seeded inputs, each with the means to check a result."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tensorstats._inputs.types import DType
from tensorstats.testing._assertions import assert_problem
from tensorstats.testing._bounds.verdict import is_inconclusive, rule_for
from tensorstats.testing._cases.inputs import families
from tensorstats.testing._cases.layout import fresh
from tensorstats.testing._cases.ranges import ranges
from tensorstats.testing._cases.values import Values
from tensorstats.testing._problems.pose import check_names, pose
from tensorstats.testing._problems.problem import NoAnswerError, Problem
from tensorstats.testing._problems.types import Axis, as_dtype


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """An input `x` to reduce over `axis`. For arange those are None, and `args` holds the range.

    `id` is readable, unique and the same for every seed. `family` is the kind of input.
    """

    id: str
    family: str
    x: Any
    axis: Axis
    args: dict[str, Any]
    _keywords: dict[str, Any] = field(kw_only=True)
    _problem: Problem = field(kw_only=True)  # on a copy of x, which a kernel may overwrite

    def __repr__(self) -> str:
        return self.id

    def check(self, actual: object) -> None:
        """`assert_reduction` for this input."""
        __tracebackhide__ = True
        assert_problem(self._problem, actual)


def call(fn: Callable[..., Any], case: Case) -> Any:
    if not case.args:
        return fn(case.x, case.axis)
    return fn(case.args["start"], case.args["stop"], case.args["step"], dtype=case.args["dtype"])


def _range_cases(dtype: DType, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    if keywords.get("dtype") is not None:
        raise TypeError("dtype contradicts dtypes, which names the types of the ranges")
    typed = keywords | {"dtype": dtype.name}
    if keywords.keys() & {"start", "stop", "step"}:
        problem = pose("arange", None, None, typed)
        yield Case(
            f"arange-{dtype}-given", "given", None, None, {}, _keywords=typed, _problem=problem
        )
        return
    template = pose("arange", None, None, typed | {"stop": 0})
    for name, start, stop, step in ranges(template, np.random.default_rng(seed)):
        args = {"start": start, "stop": stop, "step": step, "dtype": dtype}
        complete = args | typed
        try:
            problem = pose("arange", None, None, complete)
        except ValueError:  # the template passed, so this range does not fit the type
            continue
        family = name.partition("-")[0]
        yield Case(
            f"arange-{dtype}-{name}", family, None, None, args, _keywords=complete, _problem=problem
        )


def _reduction_cases(op: str, dtype: DType, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    if keywords.get("where") is not None:
        raise TypeError("where cannot fit the shapes of all the cases; use assert_reduction")
    template = pose(op, np.zeros(1, dtype), None, keywords)
    values = Values(template, np.random.default_rng(seed))
    for family in families(values):
        for name, x, axis in family(values):
            problem = pose(op, x, axis, keywords)
            yield Case(
                f"{op}-{dtype}-{family.__name__}-{name}",
                family.__name__,
                x,
                axis,
                {},
                _keywords=keywords,
                _problem=replace(problem, x=fresh(x)),
            )


@np.errstate(all="ignore")
def fitness(case: Case) -> Literal["usable", "must raise", "proves nothing"]:
    try:
        rules = [rule_for(part) for part in case._problem.parts()]
        if any(rule.exact.size and is_inconclusive(rule) for rule in rules):
            return "proves nothing"
    except NoAnswerError:
        return "proves nothing"
    return "must raise" if any(rule.must_raise for rule in rules) else "usable"


def candidates(op: str, dtypes: Any, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    check_names(op, keywords)
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or operator.index(seed) < 0:
        raise ValueError(f"seed is {seed!r}, not an integer of at least 0")
    given = dtypes if isinstance(dtypes, tuple | list) else [dtypes]
    if not given:
        raise ValueError("dtypes is empty, so nothing would be tested")
    for dtype in dict.fromkeys(as_dtype("dtypes", name) for name in given):
        if op == "arange":
            yield from _range_cases(dtype, seed, keywords)
        else:
            yield from _reduction_cases(op, dtype, seed, keywords)


def cases(op: str, dtypes: Any = ("float32",), *, seed: int = 0, **keywords: Any) -> list[Case]:
    """Inputs that expose the usual faults of a kernel for `op`, in each of the types.

    The keywords are `assert_reduction`'s. Each case has an answer under the conventions, and
    a bound that means something. For pytest: `parametrize("case", cases("sum"), ids=str)`.
    """
    return [case for case in candidates(op, dtypes, seed, keywords) if fitness(case) == "usable"]
