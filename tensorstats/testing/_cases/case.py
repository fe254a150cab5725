"""`cases`: seeded inputs, each with the means to check a result."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tensorstats._inputs.types import DType
from tensorstats.testing._assertions import assert_problem
from tensorstats.testing._bounds.verdict import is_inconclusive, rule_for
from tensorstats.testing._cases.designs import designed, template_of
from tensorstats.testing._cases.inputs import families
from tensorstats.testing._cases.layout import strided_copy
from tensorstats.testing._cases.ranges import ranges
from tensorstats.testing._cases.values import Values
from tensorstats.testing._problems.arguments import check_names, make_problem
from tensorstats.testing._problems.composite import SIGNATURES
from tensorstats.testing._problems.problem import NoAnswerError, Problem
from tensorstats.testing._problems.types import Axis, as_dtype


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
        assert_problem(self._problem, actual)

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


def _range_cases(dtype: DType, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    if keywords.get("dtype") is not None:
        raise TypeError("dtype contradicts dtypes, which names the types of the ranges")
    typed = keywords | {"dtype": dtype.name}

    def case(name: str, args: dict[str, Any]) -> Case:
        problem = make_problem("arange", None, None, args | typed)
        names = f"arange-{dtype}-{name}", name.partition("-")[0]
        return Case(*names, None, None, args, _keywords=args | typed, _problem=problem)

    if keywords.keys() & {"start", "stop", "step"}:
        yield case("given", {})
        return
    template = make_problem("arange", None, None, typed | {"stop": 0})
    for name, start, stop, step in ranges(template, np.random.default_rng(seed)):
        with contextlib.suppress(ValueError):  # the template passed, so the range does not fit
            yield case(name, {"start": start, "stop": stop, "step": step, "dtype": dtype})


def _reduction_cases(op: str, dtype: DType, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    if keywords.get("where") is not None:
        raise TypeError("where cannot fit the shapes of all the cases; use assert_reduction")
    template = make_problem(op, np.zeros(1, dtype), None, keywords)
    values = Values(template, np.random.default_rng(seed))
    for family in families(values):
        for name, x, axis in family(values):
            problem = replace(make_problem(op, x, axis, keywords), x=strided_copy(x))
            names = f"{op}-{dtype}-{family.__name__}-{name}", family.__name__
            yield Case(*names, x, axis, {}, _keywords=keywords, _problem=problem)


def _composite_cases(op: str, dtype: DType, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    for family, name, make in designed(template_of(op, dtype, keywords), seed):
        x, *others = inputs = make()
        problem = make_problem(op, tuple(map(strided_copy, inputs)), None, keywords)
        names = f"{op}-{dtype}-{family}-{name}", family
        yield Case(*names, x, None, {}, _keywords=keywords, _problem=problem, _others=(*others,))


@np.errstate(all="ignore")
def usability(case: Case) -> Literal["usable", "must raise", "proves nothing"]:
    try:
        rules = [rule_for(part) for part in case._problem.parts()]
        if any(rule.exact.size and is_inconclusive(rule) for rule in rules):
            return "proves nothing"
    except NoAnswerError:
        return "proves nothing"
    return "must raise" if any(rule.must_raise for rule in rules) else "usable"


def candidates(op: str, dtypes: Any, seed: int, keywords: dict[str, Any]) -> Iterator[Case]:
    """All the cases, whatever their `usability`."""
    check_names(op, keywords)
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or operator.index(seed) < 0:
        raise ValueError(f"seed is {seed!r}, not an integer of at least 0")
    given = dtypes if isinstance(dtypes, tuple | list) else [dtypes]
    if not given:
        raise ValueError("dtypes is empty, so nothing would be tested")
    for dtype in dict.fromkeys(as_dtype("dtypes", name) for name in given):
        if op == "arange":
            yield from _range_cases(dtype, seed, keywords)
        elif op in SIGNATURES:
            yield from _composite_cases(op, dtype, seed, keywords)
        else:
            yield from _reduction_cases(op, dtype, seed, keywords)


def cases(op: str, dtypes: Any = ("float32",), *, seed: int = 0, **keywords: Any) -> list[Case]:
    """Inputs that expose the usual faults of a kernel.

    Parameters
    ----------
    op, **keywords
        As for `assert_op`.
    dtypes : type or sequence of types
        The types of the inputs.
    seed : int
        Changes the elements, but not the ids.

    Returns
    -------
    list of Case
        Each has an answer under the conventions, and a bound that means something. For pytest:
        `parametrize("case", cases("sum"), ids=str)`.

    Examples
    --------
    >>> for case in testing.cases("max", "int8"):
    ...     case.check(np.max(case.x, case.axis))
    """
    return [case for case in candidates(op, dtypes, seed, keywords) if usability(case) == "usable"]
