"""The likely cause of a failure or of a weakness."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT32, FLOAT64, is_float
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.variance import Variance
from tensorstats.testing._bounds.verdict import Verdict, rule_for
from tensorstats.testing._causes.replay import CLOSE, replayed
from tensorstats.testing._problems.conventions import CHOICES
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, TOTALS, NoAnswerError, Problem
from tensorstats.testing._problems.types import NARROW_TYPES, Array, format_of, holds

_UNKNOWN = "none of the usual mistakes gives this value"
_NARROW_ACCUMULATOR = "a narrow accumulator: if that is meant, pass accumulate='{}'"
_VOTERS = 5  # the most outputs that vote on the cause


def _passes(problem: Problem, actual: Array) -> bool:
    try:
        rule = rule_for(problem)
        return bool((rule.accepts(actual) & ~rule.unspecified).all())
    except NoAnswerError:
        return False


def _not_finite(row: Problem, actual: Array) -> str | None:
    gave_nan = bool(actual[0] != actual[0])
    if row.base in POSITIONS:
        gave_nan = bool(0 <= actual[0] < row.length and np.isnan(row.x[int(actual[0])]))
    if gave_nan:
        return None if row.selected is row.where else "a NaN that was not skipped"
    largest = row.reduce("absmax", initial=0)[0]
    if np.isnan(largest):
        return "a dropped NaN"
    is_lost = np.isinf(largest) and np.isfinite(actual[0]) and row.base not in EXTREMA + POSITIONS
    return "a lost element: an infinity" if is_lost else None


def _wrapped(rule: Rule, actual: Array) -> str | None:
    if rule.must_raise:
        return "a wrapped integer: the result does not fit, so the kernel should have raised"
    if is_float(rule.exact.dtype) or not float(actual[0]).is_integer():
        return None
    value, exact = int(actual[0]), int(rule.exact[0])
    if rule.problem.base in POSITIONS and exact < 2**15:  # any other index is 256 away now and then
        return None
    for bits in (64, 32, 16, 8):
        if (exact - value) % 2**bits == 0 and -(2 ** (bits - 1)) <= value < 2**bits:
            return f"a wrapped integer: the result is right only in its low {bits} bits"
    is_near = abs(exact - value) * 2**22 < abs(exact)
    return "integers taken through a float type" if is_near else None


def _other_rules(row: Problem, actual: Array) -> str | None:
    topics = {"ties": "ties", "signed_zeros": "signed zeros", "overflow": "integer overflow"}
    for name, topic in topics.items():
        for choice in CHOICES[name]:
            changed: dict[str, Any] = {name: choice}
            if _passes(row.with_kernel(conventions=replace(row.conventions, **changed)), actual):
                return f"another rule for {topic}: conventions with {name}={choice!r} allow it"
    if is_float(row.x.dtype):
        sizes = np.abs(np.append(row.x.astype(FLOAT64), rule_for(row).exact))
        denormal = (sizes > 0) & (sizes < format_of(row.x.dtype).smallest_normal)
        if denormal.any() and _passes(row.with_kernel(flush_denormals=True), actual):
            return "denormals flushed to zero: if that is meant, pass flush_denormals=True"
    return None


def _wrong_start(rule: Rule, actual: Array) -> str | None:
    row, value, exact = rule.problem, actual[0].item(), rule.exact[0].item()
    if row.is_empty[0] or (row.base == "prod" and value == 0):
        return f"a wrong start value: {value}"
    if row.base not in EXTREMA:
        return None
    is_beyond = value < exact if row.base == "min" else value > exact
    is_rounding = abs(value - exact) < abs(exact) * CLOSE
    is_element = np.any(np.abs(row.x.astype(FLOAT64)) == abs(value))
    found = is_beyond and not is_rounding and not is_element
    return f"a wrong start value: {value} is not among the elements" if found else None


def _stalled(row: Problem, actual: Array) -> str | None:
    """A narrow total that stops growing would otherwise pass for a lost tail."""
    if row.op != "sum" or not is_float(row.result) or row.where is not None or row.length < 256:
        return None
    for narrow in NARROW_TYPES:
        is_narrow = not holds(narrow, row.accumulator)
        if is_narrow and np.add.accumulate(row.x.astype(narrow))[-1] == actual[0]:
            return _NARROW_ACCUMULATOR.format(narrow)
    return None


def _coarser_arithmetic(problem: Problem, actual: Array) -> str | None:
    if not isinstance(rule_for(problem), Rounded):
        return None
    if _passes(problem, actual):
        return "ordinary rounding: the proven bound allows it, and max_ulp does not"
    if _passes(problem.with_kernel(order="any"), actual):
        return f"a longer chain of additions than order={problem.kernel.order!r} allows"
    if is_float(actual.dtype) and _passes(replace(problem, result=actual.dtype), actual):
        return f"a narrow result type: if that is meant, pass dtype='{actual.dtype}'"
    for narrow in (problem.result, *NARROW_TYPES):
        # A total that was kept in a narrow type is still one of its values.
        fits = problem.base not in TOTALS or np.array_equal(actual.astype(narrow), actual, True)
        if fits and not holds(narrow, problem.accumulator):
            rule = rule_for(problem.with_kernel(accumulate=narrow, order="any"))
            if (rule.accepts(actual) | rule.tolerates(actual) & ~np.isfinite(actual)).all():
                return _NARROW_ACCUMULATOR.format(narrow)
    return None


def _of_one_output(verdict: Verdict, output: int) -> list[str]:
    row, actual = verdict.rule.problem.row(output), verdict.actual[output : output + 1]
    rule = rule_for(row)
    cause = (
        _not_finite(row, actual)
        or _wrapped(rule, actual)
        or _other_rules(row, actual)
        or _wrong_start(rule, actual)
        or _stalled(row, actual)
    )
    if cause:
        return [cause]
    return replayed(row, actual) or [_coarser_arithmetic(row, actual) or _UNKNOWN]


def _of_all_outputs(verdict: Verdict) -> str | None:
    problem, actual, exact = verdict.rule.problem, verdict.actual, verdict.rule.exact
    if actual.size < 3:
        return None
    for axis in range(problem.x.ndim if len(problem.axes) == 1 else 0):
        other = replace(problem, axes=(axis,))
        if other.shape == problem.shape and other.axes != problem.axes and _passes(other, actual):
            return f"a wrong axis: this is the result over axis {axis}"
    offsets = actual.astype(FLOAT64) - exact
    adds = problem.base in ("sum", "sumsq", "arange") and np.ptp(exact) > 0
    wraps = not is_float(problem.result) and offsets[0] % 256 == 0
    if adds and not wraps and np.ptp(offsets) < np.abs(offsets).min() * CLOSE:
        return f"a wrong start value: every output is off by {np.median(offsets):.3g}"
    return None


def _of_range(verdict: Verdict) -> str | None:
    problem, actual = verdict.rule.problem, verdict.actual
    if is_float(problem.result):
        return _coarser_arithmetic(problem, actual)
    is_near = np.array_equal(verdict.rule.exact.astype(FLOAT32), actual.astype(FLOAT32))
    return "integers taken through a float type" if is_near else None


def cause_of_failure(verdict: Verdict, worst: int) -> str:
    if cause := _of_all_outputs(verdict):
        return cause
    if verdict.rule.problem.op == "arange":
        return _of_range(verdict) or _UNKNOWN
    # One output can match a mistake by chance, so the kind that explains the most of them wins.
    voters = dict.fromkeys([worst, *np.flatnonzero(verdict.failed)[: _VOTERS - 1].tolist()])
    causes = [_of_one_output(verdict, output) for output in voters]
    details = Counter(cause for found in causes for cause in found)
    kinds = Counter(kind for found in causes for kind in set(map(kind_of, found)))
    votes = {cause: (kinds[kind_of(cause)], count) for cause, count in details.items()}
    best, *rivals = (cause for cause in votes if votes[cause] == max(votes.values()))
    if best == _UNKNOWN and not verdict.rule.problem.x.flags.c_contiguous:
        return "ignored strides: x is not contiguous, and no other usual mistake fits"
    # To lose an element looks the same as to take its opposite twice.
    doubling = [cause for cause in rivals if kind_of(cause) == "an element taken twice"]
    return f"{best}; or {doubling[0]}" if doubling and kind_of(best) == "a lost element" else best


def kind_of(cause: str) -> str:
    return cause.partition(":")[0]


def cause_of_weakness(verdict: Verdict, output: int) -> str:
    rule, value = verdict.rule, float(verdict.actual[output])
    assert isinstance(rule, Rounded)  # no other rule tolerates anything
    if rule.special[output]:
        return "an infinite element became NaN, as it does in a compensated or running total"
    if not math.isfinite(value) and (rule.plain.posinf | rule.plain.neginf)[output]:
        return "overflow on the way"
    if isinstance(rule, Variance) and (rule.level * rule.format.unit**0.5 > rule.lost)[output]:
        return "cancellation, as when a variance is taken from the mean of squares"
    return "underflow on the way"
