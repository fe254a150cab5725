"""`interval`, `assert_reduction` and `assert_op`."""

import numbers
import warnings
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT32, FLOAT64
from tensorstats.testing._bounds.composed import Composed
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
from tensorstats.testing._problems.arguments import check_names, make_problem
from tensorstats.testing._problems.composite import SIGNATURES, Composite
from tensorstats.testing._problems.kernel import STEP_KEYWORDS, Kernel
from tensorstats.testing._problems.problem import POSITIONS, Problem
from tensorstats.testing._problems.types import Array, Axis


class ImplausibleWarning(UserWarning):
    """A result is within the proven bound, but rounding would hardly ever put it so far off.

    Examples
    --------
    >>> x = np.random.default_rng(0).standard_normal(4096, np.float32)
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     testing.assert_reduction(x.var(ddof=1), "var", x)
    >>> caught[0].category.__name__
    'ImplausibleWarning'
    """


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
        As for `assert_reduction`, but `op` is no arg reduction. For the other operations of
        `assert_op`, `x` is the input or the tuple of them.

    Returns
    -------
    lo, hi : NumPy scalars or arrays in the shape of the result
        They are float64, or 64-bit integers for an integer result, and both NaN where only NaN is
        right. For `minmax` they have a first axis of two. For those other operations they leave
        out an infinity that only overflow on the way gives.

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


def _why_too_wide(rule: Composed) -> str:
    """The cures are tried on a few rows, since the whole may take many seconds."""
    output = int(np.argmax(rule.inconclusive))
    if rule.unspecified[output]:
        return "most of its rows have no answer"
    sample, _ = rule.problem.around([output])
    changes: dict[str, dict[str, Any]] = {
        "order='tree'": {"order": "tree"},
        "intermediate='float32'": {"intermediate": FLOAT32},
    }
    changes[" with ".join(changes)] = {"order": "tree", "intermediate": FLOAT32}
    cures = [
        name
        for name, change in changes.items()
        if not is_inconclusive(rule_for(sample.with_kernel(**change)))
    ]
    return (
        f"it allows {rule.careful.lo[output]:.4g} to {rule.careful.hi[output]:.4g} where the exact "
        f"result is {rule.exact[output]:.4g}. The inputs of testing.check show more"
        + (f", and if true of the kernel, {cures[0]} would narrow that" if cures else "")
    )


def _why_inconclusive(rule: Rule) -> str:
    problem = rule.problem
    if isinstance(rule, Composed):
        return _why_too_wide(rule)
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


def _doubt(rule: Rule) -> str | None:
    """Why a pass means little, if it does."""
    is_composite = isinstance(rule.problem, Composite)
    if is_inconclusive(rule) and (isinstance(rule, Composed) or not is_composite):
        return f"is too wide to mean much: {_why_inconclusive(rule)}"
    if not (is_composite and rule.unjudged.any()):
        return None
    output = int(np.argmax(rule.unjudged))
    index = tuple(map(int, np.unravel_index(output, rule.problem.shape)))
    lo, hi = rule.careful.lo[output], rule.careful.hi[output]
    why = "has no one answer" if rule.unspecified[output] else f"may be {lo:.4g} to {hi:.4g}"
    count = f"{np.count_nonzero(rule.unjudged)} of {rule.unjudged.size} outputs"
    return f"did not judge {count}: that at {index} {why}"


def _check_max_ulp(max_ulp: float | None, problem: Problem) -> None:
    if max_ulp is None:
        return
    if not (isinstance(max_ulp, numbers.Real) and max_ulp >= 0):
        raise ValueError(f"max_ulp is {max_ulp!r}, not a number of at least 0")
    if problem.kernel.accumulate is not None or problem.kernel.order != "any":
        raise ValueError("max_ulp replaces the bound that accumulate and order would give")
    for name in STEP_KEYWORDS:
        if getattr(problem.kernel, name) is not None and getattr(problem.kernel, name) != getattr(
            Kernel, name
        ):
            raise ValueError(f"max_ulp replaces the bound that {name} would give")


def assert_problem(
    problem: Problem, actual: object, max_ulp: float | None = None, *, is_case: bool = False
) -> None:
    """Raises or warns as `assert_reduction` does. A warning names the line that called that.

    The bound of a case was found to mean something when it was made.
    """
    __tracebackhide__ = True  # pytest then shows the user's line, not these
    verdict = judge(problem, actual, max_ulp)
    if verdict.failed.any():
        raise AssertionError(explain(verdict).text)
    if verdict.weak.any():
        warnings.warn(explain(verdict).text, WeaknessWarning, stacklevel=3)
    elif verdict.implausible:
        warnings.warn(explain(verdict).text, ImplausibleWarning, stacklevel=3)
    with np.errstate(all="ignore"):
        if not is_case and (reason := _doubt(verdict.rule)):
            warnings.warn(f"the check of {describe(problem)} {reason}", InconclusiveWarning, 3)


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
    _check_max_ulp(max_ulp, problem)
    assert_problem(problem, actual, max_ulp)


def assert_op(
    actual: object, op: str, *inputs: Any, max_ulp: float | None = None, **keywords: Any
) -> None:
    """As `assert_reduction`, for products, scans, softmax, norms and attention too.

    Parameters
    ----------
    actual : array, tensor or number
        The kernel's result. It has the first input's type, unless `dtype` names another.
    op, *inputs
        "matmul" or "vecdot", with a and b; "cumsum", "logsumexp", "softmax" or "log_softmax", with
        x; "rms_norm", with x and weight; "layer_norm", with a bias too; "cross_entropy", with
        logits and target; or "attention", with q, k and v. These work along the last axis.
        Or a reduction, with x and perhaps `axis`; or "arange", with none.
    max_ulp : float, optional
        Replaces the proven bound by a distance from the correctly rounded result.
    **keywords
        `eps=1e-5` for the norms, `causal=False` and `scale=None` for attention, the keywords of
        `assert_reduction` about the kernel, and these four, which reductions do not take:
    operands : type or "tf32", optional
        The type to which its multiplier cuts the factors of a dot product.
    rounding : "nearest" or "truncate"
        How its accumulator rounds. Tensor cores truncate.
    intermediate : type, optional
        The type in which it may hold values such as probabilities. By default the input's.
    function_ulp : float
        The error of its exp, log, roots and division, in the accumulator's last place. Default 4.

    Examples
    --------
    >>> x = np.float32([[0.5, 1.25, 3.1], [0.1, -0.2, 0.4]])
    >>> testing.assert_op(x @ x.T, "matmul", x, x.T)
    >>> testing.assert_op(np.zeros_like(x), "softmax", x)
    Traceback (most recent call last):
    AssertionError: softmax of float32[2, 3] is wrong in 6 of 6 outputs
    ...
    """
    __tracebackhide__ = True
    if isinstance(op, str) and op in SIGNATURES:
        problem = make_problem(op, inputs, None, keywords)
    else:
        given = (*inputs, keywords.pop("axis")) if "axis" in keywords else inputs
        check_names(op, keywords)
        if len(given) > 2:
            raise TypeError(f"{op} takes one input and one axis, but got {len(given)} in all")
        x, axis, *_ = *given, None, None
        problem = make_problem(op, x, axis, keywords)
    _check_max_ulp(max_ulp, problem)
    assert_problem(problem, actual, max_ulp)
