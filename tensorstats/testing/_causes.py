"""Guesses at why one output is wrong, by replaying the usual mistakes on its elements."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorstats.testing._conventions import CHOICES
from tensorstats.testing._problem import EXTREMA, POSITIONS, NoAnswerError, Problem
from tensorstats.testing._rounding import Rounded
from tensorstats.testing._rule import Rule
from tensorstats.testing._types import (
    FLOAT32,
    FLOAT64,
    Array,
    format_of,
    holds,
    is_float,
    limits_of,
    spacing,
)
from tensorstats.testing._verdict import Verdict, rule_for

Guess = tuple[str, Problem]

_NARROW = [np.dtype(name) for name in ("float32", "float16", "bfloat16")]
_CLOSE = 1 / 32  # a replayed mistake must leave no more than this share of the error unexplained
_MOST_REPLAYED = 64  # elements whose loss is tried one by one


def _with_kernel(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, kernel=replace(problem.kernel, **changes))


def _passes(problem: Problem, actual: Array) -> bool:
    try:
        rule = rule_for(problem)
        return bool((rule.accepts(actual) & ~rule.unruled).all())
    except NoAnswerError:
        return False


def _plural(count: int) -> str:
    return "element" if count == 1 else f"{count} elements"


def _without(row: Problem, cause: str, lost: slice) -> Iterator[Guess]:
    """A kernel that skips elements may or may not still count them."""
    where = np.ones(row.length, np.bool) if row.where is None else row.where.copy()
    where[lost] = False
    yield cause, replace(row, where=where)
    if row.base in ("mean", "var", "std"):
        x = row.x.copy()
        x[lost] = 0
        yield cause, replace(row, x=x)


def _suspects(row: Problem, exact: float, actual: float) -> list[int]:
    """The positions whose loss or doubling would come nearest to the error."""
    x, n = row.x.astype(FLOAT64), row.length
    if row.base in EXTREMA + POSITIONS:
        return (
            [int(exact)]
            if row.base in POSITIONS
            else np.flatnonzero(np.abs(x) == abs(exact))[:1].tolist()
        )
    if n <= _MOST_REPLAYED:
        return list(range(n))
    gap = abs(actual**2 - exact**2) if row.base in ("norm", "std") else abs(actual - exact)
    gap *= n if row.base in ("mean", "var", "std") else 1
    sizes = np.abs(x) if row.base in ("sum", "mean") or row.args.get("ord") == 1 else x * x
    nearest = np.argpartition(np.abs(sizes - gap), 8)[:8]
    return [0, n - 1, *sorted(nearest.tolist()), int(np.argmax(np.abs(x)))]


def _mistakes(row: Problem, exact: float, actual: float) -> Iterator[Guess]:
    """In order of preference, for those that explain the error equally well."""
    n, x = row.length, row.x
    if row.base in ("var", "std"):
        ddof = row.args.get("ddof", 0)
        for other in sorted({0, 1, ddof - 1, ddof + 1} - {ddof}, key=abs):
            yield (
                f"a wrong ddof: this is the result for ddof={other}",
                replace(row, args=row.args | {"ddof": other}),
            )
    tails = {1, 2, 3, *(n % 2**j for j in range(1, 13)), *(2**j for j in range(2, 11))}
    for count in sorted(tails):
        if 0 < count <= n:
            yield from _without(
                row, f"a lost tail: the last {_plural(count)} of {n}", slice(-count, None)
            )
    for bits in (8, 15, 16):
        if n >= 2**bits:
            cause = f"a lost tail: the length, {n}, was cut to {bits} bits"
            yield from _without(row, cause, slice(n % 2**bits, None))
    yield from _without(row, "a lost head: the first element", slice(1))
    for i in _suspects(row, exact, actual) if n else ():
        yield from _without(row, f"a lost element, such as number {i} of {n}", slice(i, i + 1))
        if row.where is None and row.base not in EXTREMA + POSITIONS:
            yield (
                f"an element taken twice, such as number {i} of {n}",
                replace(row, x=np.append(x, x[i])),
            )
    for narrow in _NARROW:
        if not holds(narrow, x.dtype):
            cut = x.astype(narrow).astype(x.dtype)
            yield f"inputs cut to fewer bits, as in {narrow}", replace(row, x=cut)


def _replayed(row: Problem, exact: float, actual: Array) -> str | None:
    value = float(actual[0])
    best, allowed = None, 0.0
    if isinstance(rule_for(row), Rounded) and math.isfinite(value - exact):
        half_unit = float(spacing(np.array(value), row.result)) / 2
        allowed = abs(value - exact) * _CLOSE + half_unit * (abs(value - exact) > 8 * half_unit)
    for cause, mistaken in _mistakes(row, exact, value):
        try:
            replayed = rule_for(mistaken).exact
        except NoAnswerError:
            continue
        gap = 0 if replayed[0] == actual[0] else abs(float(replayed[0]) - value) or math.inf
        if gap <= allowed and replayed[0] != exact:
            best, allowed = cause, gap / 4 if gap else -1
    return best


def _other_conventions(row: Problem, actual: Array) -> str | None:
    topics = {
        "ties": "another rule for ties",
        "signed_zeros": "the other zero",
        "overflow": "another rule for integer overflow",
    }
    for name, topic in topics.items():
        for choice in CHOICES[name]:
            conventions = replace(row.conventions, **{name: choice})  # type: ignore[arg-type]
            if _passes(_with_kernel(row, conventions=conventions), actual):
                return f"{topic}; it would pass under conventions with {name}={choice!r}"
    if _passes(_with_kernel(row, flush_denormals=True), actual):
        return "denormals flushed to zero; if that is meant, pass flush_denormals=True"
    return None


def _wrong_start(verdict: Verdict, row: Problem, actual: Array) -> str | None:
    value, base = actual[0], row.base
    if base in EXTREMA:
        exact, elements = rule_for(row).exact[0], np.abs(row.x) if base == "absmax" else row.x
        is_beyond = value < exact if base == "min" else value > exact
        ends = (0, *limits_of(row.x.dtype))
        if is_float(row.x.dtype):
            form = format_of(row.x.dtype)
            ends += (form.largest, -form.largest, form.smallest_normal)
        is_start = value in ends or abs(float(value) - float(exact)) > abs(float(exact)) / 64
        found = is_beyond and is_start and not np.any(elements == value)
        return f"a wrong start value: {value} is not among the elements" if found else None
    if row.is_empty[0] or (base == "prod" and not verdict.actual.any()):
        return f"a wrong start value: {value}"
    if base in ("sum", "sumsq") and verdict.actual.size > 2:
        offsets = verdict.actual.astype(FLOAT64) - verdict.rule.exact
        if np.ptp(offsets) < np.abs(offsets).min() * _CLOSE and np.ptp(verdict.rule.exact) > 0:
            return f"a wrong start value: every output is off by {np.median(offsets):.3g}"
    return None


def _wrong_axis(verdict: Verdict) -> str | None:
    problem = verdict.rule.problem
    for axis in range(problem.x.ndim if len(problem.axes) == 1 and verdict.actual.size > 1 else 0):
        other = replace(problem, axes=(axis,))
        if (
            other.shape == problem.shape
            and other.axes != problem.axes
            and _passes(other, verdict.actual)
        ):
            return f"a wrong axis: this is the result over axis {axis}"
    return None


def _wrapped(rule: Rule, actual: Array) -> str | None:
    if rule.must_raise:
        return "a wrapped integer: the result does not fit, so the kernel should have raised"
    if is_float(rule.exact.dtype) or is_float(actual.dtype) or rule.problem.base in POSITIONS:
        return None
    difference = int(rule.exact[0]) - int(actual[0])
    bits = next((bits for bits in (32, 16, 8) if difference % 2**bits == 0), None)
    is_wrap = bits and -(2 ** (bits - 1)) <= int(actual[0]) < 2**bits
    return (
        f"a wrapped integer: the result is right only in its low {bits} bits" if is_wrap else None
    )


def _coarser_arithmetic(row: Problem, actual: Array) -> str | None:
    if not isinstance(rule_for(row), Rounded):
        return None
    if _passes(row, actual):
        return "ordinary rounding: the proven bound allows it, and max_ulp does not"
    if _passes(_with_kernel(row, order="any"), actual):
        return f"a longer chain of additions than order={row.kernel.order!r} allows"
    if is_float(actual.dtype) and _passes(replace(row, result=actual.dtype), actual):
        return f"a narrow result type; if that is meant, pass dtype='{actual.dtype}'"
    for narrow in _NARROW:
        coarse = _with_kernel(row, accumulate=narrow, order="any")
        # A total that was kept in a narrow type is still one of its values.
        fits = row.base not in ("sum", "sumsq", "prod") or actual.astype(narrow)[0] == actual[0]
        if fits and not holds(narrow, row.accumulator):
            rule = rule_for(coarse)
            if rule.accepts(actual)[0] or rule.tolerates(actual)[0]:
                return f"a narrow accumulator; if that is meant, pass accumulate='{narrow}'"
    return None


def _range_cause(verdict: Verdict) -> str | None:
    problem = verdict.rule.problem
    offsets = verdict.actual.astype(FLOAT64) - verdict.rule.exact
    if np.ptp(offsets) <= np.abs(offsets).min() * _CLOSE:
        return f"a wrong start value: every element is off by {offsets[0]:.3g}"
    if not is_float(problem.result):
        through_floats = verdict.rule.exact.astype(FLOAT32) == verdict.actual.astype(FLOAT32)
        return "integers taken through a float type" if through_floats.all() else None
    return _coarser_arithmetic(problem, verdict.actual) if verdict.actual.size else None


def cause_of_failure(verdict: Verdict, output: int) -> str:
    unknown = "none of the usual mistakes gives this value"
    problem, actual = verdict.rule.problem, verdict.actual[output : output + 1]
    if problem.op == "arange":
        return _range_cause(verdict) or unknown
    row = problem.row(output)
    rule = rule_for(row)
    has_nan = np.isnan(row.reduce("absmax", initial=0)[0])
    if (
        has_nan
        and actual[0] == actual[0]
        and (row.base not in POSITIONS or not _is_nan_at(row, actual))
    ):
        return "a dropped NaN"
    if row.selected is not row.where and (actual[0] != actual[0] or _is_nan_at(row, actual)):
        return "a NaN that was not skipped"
    return (
        _wrapped(rule, actual)
        or _other_conventions(row, actual)
        or _wrong_axis(verdict)
        or _wrong_start(verdict, row, actual)
        or _replayed(row, float(rule.exact[0]), actual)
        or _coarser_arithmetic(row, actual)
        or unknown
    )


def _is_nan_at(row: Problem, index: Array) -> bool:
    is_index = row.base in POSITIONS and 0 <= index[0] < row.length
    return bool(is_index and np.isnan(row.x[int(index[0])]))


def cause_of_weakness(verdict: Verdict, output: int) -> str:
    rule, value = verdict.rule, float(verdict.actual[output])
    assert isinstance(rule, Rounded)  # no other rule tolerates anything
    if rule.special[output]:
        return "an infinite element became NaN, as it does in a compensated or running total"
    if not math.isfinite(value) and (rule.plain.posinf | rule.plain.neginf)[output]:
        return "overflow on the way"
    is_spread = rule.problem.base in ("var", "std")
    if is_spread and rule.condition[output] ** 2 * rule.format.unit * rule.terms > _CLOSE**2:
        return "cancellation, as when a variance is taken from the mean of squares"
    return "underflow on the way"
