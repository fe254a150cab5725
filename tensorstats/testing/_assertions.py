"""`interval` and `assert_reduction`."""

from __future__ import annotations

import numbers
import warnings
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.verdict import (
    describe,
    intervals,
    is_inconclusive,
    judge,
    rule_for,
)
from tensorstats.testing._causes.explanation import explain
from tensorstats.testing._problems.pose import pose
from tensorstats.testing._problems.problem import POSITIONS, Problem
from tensorstats.testing._problems.types import Axis


class InconclusiveWarning(UserWarning):
    """A result passed, but so would one that is badly wrong."""


class WeaknessWarning(UserWarning):
    """A result is one that a plain kernel could give, but it is far from the truth."""


def interval(op: str, x: object, axis: Axis = None, **keywords: Any) -> tuple[Any, Any]:
    """The least and the greatest result that the kernel could give, in the shape of the result.

    They are float64, or 64-bit integers for an integer result, and both NaN where only NaN is
    right. For `minmax` they have a first axis of two. The keywords are `assert_reduction`'s.
    """
    problem = pose(op, x, axis, keywords)
    if problem.base in POSITIONS:
        raise ValueError(f"the right answers of {op} form no interval; use assert_reduction")
    if any(rule_for(part).must_raise for part in problem.parts()):
        raise OverflowError(f"{describe(problem)} does not fit {problem.result}")
    lo, hi, _ = intervals(problem)
    return lo[()], hi[()]


def _why_inconclusive(rule: Rule) -> str:
    problem = rule.problem
    if not isinstance(rule, Rounded) or rule.unruled.any():
        return "its conventions allow any result here; conventions= with a rule would narrow that"
    output = int(np.argmax(rule.vague))
    lo, hi = rule.sound.lo[output], rule.sound.hi[output]
    changes: dict[str, dict[str, Any]] = {
        "order='tree'": {"order": "tree"},
        "accumulate='float64'": {"accumulate": FLOAT64},
        "flush_denormals=False": {"flush_denormals": False},
    }
    cures = [
        name
        for name, change in changes.items()
        if not is_inconclusive(rule_for(problem.with_kernel(**change)))
    ]
    cure = " or ".join([*cures, "max_ulp="]) + ("" if cures else ", but no order= or accumulate=,")
    return (
        f"it allows {lo:.4g} to {hi:.4g} where the exact result is {rule.exact[output]:.4g}. "
        f"If true of the kernel, {cure} would narrow that"
    )


def assert_problem(problem: Problem, actual: object, max_ulp: float | None = None) -> None:
    """Its warnings point at the caller's caller."""
    __tracebackhide__ = True  # pytest then shows the user's line, not these
    verdict = judge(problem, actual, max_ulp)
    if verdict.failed.any():
        raise AssertionError(explain(verdict).text)
    if verdict.weak.any():
        warnings.warn(explain(verdict).text, WeaknessWarning, stacklevel=3)
    with np.errstate(all="ignore"):
        if is_inconclusive(verdict.rule):
            reason = _why_inconclusive(verdict.rule)
            message = f"the check of {describe(problem)} is too wide to mean much: {reason}"
            warnings.warn(message, InconclusiveWarning, stacklevel=3)


def assert_reduction(
    actual: object,
    op: str,
    x: object,
    axis: Axis = None,
    *,
    max_ulp: float | None = None,
    **keywords: Any,
) -> None:
    """Raises an AssertionError that explains itself if no such kernel could give `actual`.

    `op` names a reduction of tensorstats, or "arange" with `x=None`. The keywords are its
    arguments, such as `ddof` or `keepdims`, and these four, which describe the kernel:

    accumulate: the type that it adds in; by default the input's, and at least float32.
    order: "any", "tree", or the length of the blocks that it adds first.
    flush_denormals: whether it may take denormals for zero.
    conventions: a `Conventions`, or "numpy", "torch", "jax" or "onnx".

    `max_ulp` replaces the proven bound by a distance from the correctly rounded result.
    """
    __tracebackhide__ = True
    problem = pose(op, x, axis, keywords)
    if max_ulp is not None:
        if not (isinstance(max_ulp, numbers.Real) and max_ulp >= 0):
            raise ValueError(f"max_ulp is {max_ulp!r}, not a number of at least 0")
        if problem.kernel.accumulate is not None or problem.kernel.order != "any":
            raise ValueError("max_ulp replaces the bound that accumulate and order would give")
    assert_problem(problem, actual, max_ulp)
