"""Replays the usual mistakes on the elements of one output, to find one that gives its value.

Among many mistakes one may fit by luck, so each that fits comes with the chance of that.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.plausibility import ordinary_error
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.verdict import rule_for
from tensorstats.testing._causes.narrow import results_in
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, NoAnswerError, Problem
from tensorstats.testing._problems.types import NARROW_TYPES, Array, holds, spacing

Mistakes = Iterator[tuple[str, Problem]]
Chances = dict[str, float]

CLOSE = 1 / 32  # the share of an error that its explanation may leave unexplained
CREDIBLE = 1 / 256  # the greatest chance of luck with which a cause is named
DOUBTFUL = 1 / 16  # a chance that becomes credible once two outputs agree
NARROW_ACCUMULATOR = "a narrow accumulator: if that is meant, pass accumulate='{}'"
_SUSPECTS = 8
_DIVIDED = ("mean", "var", "std")


def _without(row: Problem, cause: str, lost: slice) -> Mistakes:
    """A kernel that skips elements may or may not still count them."""
    where = np.ones(row.length, np.bool) if row.where is None else row.where.copy()
    where[lost] = False
    yield cause, replace(row, where=where)
    if row.base in _DIVIDED:
        x = row.x.copy()
        x[lost] = 0
        yield cause, replace(row, x=x)


def misfits(rule: Rule, actual: float) -> Array:
    """For each element, the share of the error that its loss or doubling leaves unexplained."""
    row, exact = rule.problem, float(rule.exact[0])
    x = row.x.astype(FLOAT64)
    is_linear = row.base in ("sum", "mean", "prod") or row.args.get("ord") == 1
    is_root = row.base in ("norm", "std") and not is_linear
    gap = abs(actual * actual - exact * exact if is_root else actual - exact)
    shares = (np.abs(x) if is_linear else x * x) / (gap * (x.size if row.base in _DIVIDED else 1))
    return np.asarray(np.abs(shares - 1))


def _suspects(rule: Rule, actual: float, shared: int) -> list[int]:
    """The positions whose loss or doubling would come nearest to the error."""
    row, exact, n = rule.problem, float(rule.exact[0]), rule.problem.length
    sizes = np.abs(row.x.astype(FLOAT64))
    if row.base in POSITIONS:
        return [int(exact)]
    if row.base in EXTREMA:
        return np.flatnonzero(sizes == abs(exact))[:_SUSPECTS].tolist()  # type: ignore[no-any-return]
    if n <= _SUSPECTS**2:
        return list(range(n))
    nearest = sorted(np.argpartition(misfits(rule, actual), _SUSPECTS)[:_SUSPECTS])
    return list(dict.fromkeys([shared, *nearest, int(np.argmax(sizes))]))


def _lost_ends(row: Problem) -> Mistakes:
    n = row.length
    counts = {1, 2, 3, *(n % 2**j for j in range(1, 15)), *(2**j for j in range(2, 15))}
    for count in sorted(count for count in counts if 0 < count <= n):
        elements = "element" if count == 1 else f"{count} elements"
        yield from _without(row, f"a lost tail: the last {elements} of {n}", slice(-count, None))
    for bits in (16, 8):
        if n >= 2**bits:
            cause = f"a lost tail: the length, {n}, was cut to {bits} bits"
            yield from _without(row, cause, slice(n % 2**bits, None))
    for bits in range(10, (n - 1).bit_length()):
        cause = f"a lost tail: all past the first {2**bits} elements of {n}"
        yield from _without(row, cause, slice(2**bits, None))
    yield from _without(row, "a lost head: the first element", slice(1))


def _mistakes(row: Problem) -> Mistakes:
    """In order of preference, for those that explain the error equally well."""
    n, x = row.length, row.x
    if row.base in ("var", "std"):
        ddof = row.args.get("ddof", 0)
        for other in sorted({0, 1, ddof - 1, ddof + 1} - {ddof}, key=abs):
            cause = f"a wrong ddof: this is the result for ddof={other}"
            yield cause, replace(row, args=row.args | {"ddof": other})
    if row.base == "mean":
        for count in {n - 1, n + 1, *(-(-n // 2**j) * 2**j for j in range(1, 11))} - {0, n}:
            scaled = x.astype(FLOAT64) * n / count
            yield f"a wrong count: the sum was divided by {count}, not {n}", replace(row, x=scaled)
    for narrow in NARROW_TYPES:
        if not holds(narrow, x.dtype):
            cut = x.astype(narrow).astype(x.dtype)
            yield f"inputs cut to fewer bits: those of {narrow}", replace(row, x=cut)
    yield from _lost_ends(row)


def _slips(row: Problem, suspects: list[int]) -> Mistakes:
    """The mistakes that concern one element."""
    n, x = row.length, row.x
    for i in suspects:
        yield from _without(row, f"a lost element: perhaps index {i} of {n}", slice(i, i + 1))
    if row.where is None and row.base not in EXTREMA + POSITIONS:
        for i in suspects:
            cause = f"an element taken twice: perhaps index {i} of {n}"
            yield cause, replace(row, x=np.append(x, x[i]))


def _gaps(rule: Rule, mistakes: Mistakes, actual: Array) -> dict[str, float]:
    """The mistakes that give `actual` but for rounding, and by how much each misses it."""
    value, allowed = float(actual[0]), 0.0
    gaps: dict[str, float] = {}
    if isinstance(rule, Rounded) and math.isfinite(error := abs(value - rule.exact[0])):
        rounding = ordinary_error(rule, slice(1)) + spacing(np.array([value]), rule.problem.result)
        allowed = min(error * CLOSE, 4 * rounding[0])
    for cause, mistaken in mistakes:
        with contextlib.suppress(NoAnswerError):
            replay = rule_for(mistaken)
            gap = 0 if replay.exact[0] == actual[0] else abs(replay.exact[0] - value) or math.inf
            if gap <= allowed and replay.accepts(actual)[0]:
                gaps[cause] = min(gap, gaps.get(cause, gap))
    return gaps


def _luck(rule: Rule, value: float, gap: float, rivals: int = 1) -> float:
    """The chance that one of so many mistakes of about the right size comes as near as `gap`."""
    resolution = max(gap, float(spacing(np.array(value), rule.problem.result)) / 2)
    return min(float(2 * resolution * max(rivals, 1) / abs(value - rule.exact[0])), 1)


def replayed(rule: Rule, actual: Array, shared: int) -> Chances:
    """The mistakes that explain `actual` about as well as the best of them.

    `shared` is the position that best fits the errors of other outputs too.
    """
    row, value = rule.problem, float(actual[0])
    usual = _gaps(rule, _mistakes(row), actual)
    slips = _gaps(rule, _slips(row, _suspects(rule, value, shared)), actual)
    chances = {cause: gap and _luck(rule, value, gap) for cause, gap in usual.items()}
    if slips:
        is_near = (misfits(rule, value) < 1 / 2) & (row.base not in EXTREMA + POSITIONS)
        rivals = np.unique(np.abs(row.x[is_near].astype(FLOAT64))).size
        for cause, gap in slips.items():  # among many small integers, some one fits exactly
            chances[cause] = _luck(rule, value, gap, rivals) if gap else DOUBTFUL * (rivals > 2)
    gaps = usual | slips
    best = min(gaps.values(), default=0.0)
    if gaps and np.unique(row.x.astype(FLOAT64)).size <= 2:  # mistakes then have few outcomes
        chances = {cause: chance * DOUBTFUL for cause, chance in chances.items()}
    return {cause: chances[cause] for cause in gaps if gaps[cause] <= 4 * best}


def narrowed(rule: Rule, actual: Array) -> Chances:
    """The narrow accumulator that gives `actual`, if there is one."""
    row, value = rule.problem, float(actual[0])
    if not isinstance(rule, Rounded) or row.args.get("ord") == math.inf:
        return {}
    for narrow in (dtype for dtype in NARROW_TYPES if not holds(dtype, row.accumulator)):
        if value in (results := results_in(narrow, row)):
            rivals = np.count_nonzero(np.abs(results - value) < abs(value - rule.exact[0]) / 2)
            return {NARROW_ACCUMULATOR.format(narrow): _luck(rule, value, 0, int(rivals))}
    return {}
