"""Replays the usual mistakes on the elements of one output, to find one that gives its value."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.verdict import rule_for
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, NoAnswerError, Problem
from tensorstats.testing._problems.types import NARROW_TYPES, Array, holds, spacing

Mistakes = Iterator[tuple[str, Problem]]

CLOSE = 1 / 32  # the share of an error that its explanation may leave unexplained
_CLEAR_ULPS = 16  # among smaller errors, some mistake would match by chance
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


def _suspects(row: Problem, exact: float, actual: float) -> list[int]:
    """The positions whose loss or doubling would come nearest to the error."""
    x, n = row.x.astype(FLOAT64), row.length
    if row.base in POSITIONS:
        return [int(exact)]
    if row.base in EXTREMA:
        return np.flatnonzero(np.abs(x) == abs(exact))[:_SUSPECTS].tolist()  # type: ignore[no-any-return]
    if n <= _SUSPECTS**2:
        return list(range(n))
    is_linear = row.base in ("sum", "mean", "prod") or row.args.get("ord") == 1
    is_root = row.base in ("norm", "std") and not is_linear
    gap = abs(actual * actual - exact * exact if is_root else actual - exact)
    misfit = np.abs((np.abs(x) if is_linear else x * x) - gap * (n if row.base in _DIVIDED else 1))
    nearest = sorted(np.argpartition(misfit, _SUSPECTS)[:_SUSPECTS])
    return [n - 1, *nearest, int(np.argmax(np.abs(x)))]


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
    yield from _without(row, "a lost head: the first element", slice(1))


def _mistakes(row: Problem, exact: float, actual: float) -> Mistakes:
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
    suspects = _suspects(row, exact, actual)
    for i in suspects:
        yield from _without(row, f"a lost element: perhaps index {i} of {n}", slice(i, i + 1))
    if row.where is None and row.base not in EXTREMA + POSITIONS:
        for i in suspects:
            cause = f"an element taken twice: perhaps index {i} of {n}"
            yield cause, replace(row, x=np.append(x, x[i]))


def replayed(row: Problem, actual: Array) -> list[str]:
    """The mistakes that explain `actual` about as well as the best of them."""
    rule, value = rule_for(row), float(actual[0])
    exact, allowed, gaps = float(rule.exact[0]), 0.0, {}
    if isinstance(rule, Rounded) and math.isfinite(error := abs(value - exact)):
        is_clear = error > _CLEAR_ULPS * spacing(rule.exact, row.result)[0]
        allowed = error * CLOSE * is_clear
    for cause, mistaken in _mistakes(row, exact, value):
        with contextlib.suppress(NoAnswerError):
            replay = rule_for(mistaken)
            gap = 0 if replay.exact[0] == actual[0] else abs(replay.exact[0] - value) or math.inf
            if gap <= allowed and replay.accepts(actual)[0]:
                gaps[cause] = gap
    return [cause for cause, gap in gaps.items() if gap <= 4 * min(gaps.values())]
