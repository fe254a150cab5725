"""`interval` and `assert_reduction`."""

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
from tensorstats.testing._problems.arguments import make_problem
from tensorstats.testing._problems.problem import POSITIONS, Problem
from tensorstats.testing._problems.types import Array, Axis


class InconclusiveWarning(UserWarning):
    """A result passed, but so would one that is badly wrong.

    Examples
    --------
    >>> x = np.float32([0.1, -0.1] * 50_000)
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     testing.assert_reduction(ts.sum(x), "sum", x)
    >>> caught[0].category.__name__
    'InconclusiveWarning'
    """


class WeaknessWarning(UserWarning):
    """A result is one that a plain kernel could give, but it is far from the truth.

    Examples
    --------
    >>> x = np.float32([3e38, 3e38])  # their sum overflows, but their mean does not
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     testing.assert_reduction(np.float32("inf"), "mean", x)
    >>> caught[0].category.__name__
    'WeaknessWarning'
    """


def interval(op: str, x: object, axis: Axis = None, **keywords: Any) -> tuple[Array, Array]:
    """The least and the greatest result that the kernel could give.

    Parameters
    ----------
    op, x, axis, **keywords
        As for `assert_reduction`, but `op` is no arg reduction.

    Returns
    -------
    lo, hi : NumPy scalars or arrays in the shape of the result
        They are float64, or 64-bit integers for an integer result, and both NaN where only NaN is
        right. For `minmax` they have a first axis of two.

    Examples
    --------
    >>> testing.interval("sum", np.float32([1, 2, 3]))  # these add exactly in any order
    (np.float64(6.0), np.float64(6.0))
    """
    problem = make_problem(op, x, axis, keywords)
    if problem.base in POSITIONS:
        raise ValueError(f"the right answers of {op} form no interval; use assert_reduction")
    if any(rule_for(part).must_raise for part in problem.parts()):
        raise OverflowError(f"{describe(problem)} does not fit {problem.result}")
    lo, hi, _ = intervals(problem)
    return lo[()], hi[()]


def _why_inconclusive(rule: Rule) -> str:
    problem = rule.problem
    if not isinstance(rule, Rounded) or rule.unspecified.any():
        return "its conventions allow any result here; conventions= with a rule would narrow that"
    output = int(np.argmax(rule.inconclusive))
    lo, hi = rule.careful.lo[output], rule.careful.hi[output]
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
    """Raises or warns as `assert_reduction` does. A warning names the line that called that."""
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

    Parameters
    ----------
    actual : array, tensor or number
        The kernel's result. For "minmax", a pair.
    op : str
        The name of a reduction of tensorstats, or "arange".
    x, axis
        The kernel's input, and the axes that it reduced. For "arange" both are None.
    max_ulp : float, optional
        Replaces the proven bound by a distance from the correctly rounded result.
    **keywords
        The operation's arguments, such as `ddof` or `keepdims`, and these four, about the kernel:
    accumulate : type, optional
        The type that it adds in. By default the input's, and at least float32.
    order : "any", "tree" or int
        The order of its additions. An int is the length of the blocks that it adds first.
    flush_denormals : bool
        Whether it may take denormals for zero.
    conventions : Conventions, or "numpy", "torch", "jax" or "onnx"

    Examples
    --------
    >>> x = np.float32([0.5, 1.25, 3.1])
    >>> testing.assert_reduction(x.sum(), "sum", x)
    >>> testing.assert_reduction(x[:2].sum(), "sum", x)
    Traceback (most recent call last):
    AssertionError: sum of float32[3] is wrong
    ...
    """
    __tracebackhide__ = True
    problem = make_problem(op, x, axis, keywords)
    if max_ulp is not None:
        if not (isinstance(max_ulp, numbers.Real) and max_ulp >= 0):
            raise ValueError(f"max_ulp is {max_ulp!r}, not a number of at least 0")
        if problem.kernel.accumulate is not None or problem.kernel.order != "any":
            raise ValueError("max_ulp replaces the bound that accumulate and order would give")
    assert_problem(problem, actual, max_ulp)
