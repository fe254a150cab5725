"""The likely cause of a failure or of a weakness."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT32, FLOAT64, is_float
from tensorstats.testing._bounds.plausibility import implausible
from tensorstats.testing._bounds.rounding import Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.simulation import is_too_long
from tensorstats.testing._bounds.variance import Variance
from tensorstats.testing._bounds.verdict import Verdict, rule_for
from tensorstats.testing._causes import replay
from tensorstats.testing._causes.narrow import ranges_in
from tensorstats.testing._problems.conventions import CHOICES
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, NoAnswerError, Problem
from tensorstats.testing._problems.types import NARROW_TYPES, Array, as_if_dense, format_of

_UNKNOWN = "none of the usual mistakes gives this value"
_VOTERS = 6  # the most outputs that vote on the cause
_VOTING_ELEMENTS = 2**21  # and the most elements in all, unless one output has more
# The magnitudes that extrema are wrongly started from: 0, 1 and the limits of types.
_STARTS = {0, 1, math.inf}
_STARTS |= {2**bits - less for bits in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 1)}
for _format in map(format_of, (*NARROW_TYPES, FLOAT64)):
    _STARTS |= {_format.largest, _format.smallest_normal}


def _passes(problem: Problem, actual: Array) -> bool:
    try:
        rule = rule_for(problem)
        return bool((rule.accepts(actual) & ~rule.unspecified).all())
    except NoAnswerError:
        return False


def _is_rounding(problem: Problem, actual: Array) -> bool:
    """Whether such a kernel might well give this. A wide bound alone would let anything pass."""
    rule = rule_for(problem)
    if isinstance(rule, Rounded) and is_too_long(problem):
        return False
    return _passes(problem, actual) and implausible(rule, actual) is None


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
    for form in map(format_of, (FLOAT32, FLOAT64)):
        is_held = value % 2 ** max(abs(value).bit_length() - form.bits, 0) == 0
        if is_held and abs(exact - value) <= 4 * form.unit * abs(exact):
            return "integers taken through a float type"
    return None


def _other_rules(row: Problem, actual: Array) -> str | None:
    if _passes(row, actual):  # it is implausible, or beyond max_ulp
        return None
    topics = {"ties": "ties", "signed_zeros": "signed zeros", "overflow": "integer overflow"}
    for name, topic in () if isinstance(rule_for(row), Rounded) else topics.items():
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


def _wrong_start(rule: Rule, actual: Array) -> replay.Chances:
    row, value, exact = rule.problem, actual[0].item(), rule.exact[0].item()
    if row.is_empty[0] or (row.base == "prod" and value == 0):
        return {f"a wrong start value: {value}": 0}
    is_beyond = value < exact if row.base == "min" else value > exact
    if row.base not in EXTREMA or not is_beyond or abs(value) in np.abs(row.x.astype(FLOAT64)):
        return {}
    cause = f"a wrong start value: {value} is not among the elements"
    return {cause: 0 if abs(value) in _STARTS else replay.DOUBTFUL}


def _coarser_arithmetic(problem: Problem, actual: Array) -> str | None:
    if not isinstance(rule_for(problem), Rounded):
        return None
    if _is_rounding(problem, actual):
        return "ordinary rounding: the proven bound allows it, and max_ulp does not"
    if _is_rounding(problem.with_kernel(order="any"), actual):
        return f"a longer chain of additions than order={problem.kernel.order!r} allows"
    if is_float(actual.dtype) and _is_rounding(replace(problem, result=actual.dtype), actual):
        return f"a narrow result type: if that is meant, pass dtype='{actual.dtype}'"
    return None


def _of_one_output(rule: Rule, actual: Array, shared: int) -> replay.Chances:
    row = rule.problem
    if cause := _not_finite(row, actual) or _wrapped(rule, actual) or _other_rules(row, actual):
        return {cause: 0}
    if chances := _wrong_start(rule, actual):
        return chances
    if actual.dtype != row.result and (cause := _coarser_arithmetic(row, actual)):
        return {cause: 0}
    chances = replay.narrowed(rule, actual)
    if min(chances.values(), default=1) > replay.CREDIBLE:  # a stalled total is no lost tail
        chances |= replay.replayed(rule, actual, shared)
    if min(chances.values(), default=1) > replay.CREDIBLE:
        chances |= {cause: 0} if (cause := _coarser_arithmetic(row, actual)) else {}
    return chances


def _credible(ballots: list[replay.Chances]) -> list[list[str]]:
    """Each output's causes, less those that may be luck. Agreement makes luck less likely."""
    chances: dict[str, list[float]] = defaultdict(list)
    for ballot in ballots:
        for cause, chance in ballot.items():
            chances[cause].append(chance)

    def is_credible(cause: str) -> bool:
        has_majority = 2 * len(chances[cause]) > len(ballots)
        return (math.prod if has_majority else min)(chances[cause]) <= replay.CREDIBLE

    return [list(filter(is_credible, ballot)) or [_UNKNOWN] for ballot in ballots]


def _ignores_strides(problem: Problem, actual: Array) -> bool:
    """Whether this is the result for the elements that follow the first one in memory."""
    x = problem.x
    reach = sum(stride * (n - 1) for stride, n in zip(x.strides, x.shape, strict=True))
    if x.flags.c_contiguous or min(x.strides) < 0 or reach < x.nbytes - x.itemsize:
        return False
    dense = as_if_dense(x, x.size).reshape(x.shape)
    return _is_rounding(replace(problem, x=dense), actual)


def _of_all_outputs(verdict: Verdict) -> str | None:
    problem, actual, exact = verdict.rule.problem, verdict.actual, verdict.rule.exact
    if _ignores_strides(problem, actual) and not _is_rounding(problem, actual):
        return "ignored strides: this is the result if x is read as contiguous"
    if actual.size < 3:
        return None
    for axis in range(problem.x.ndim if len(problem.axes) == 1 else 0):
        other = replace(problem, axes=(axis,))
        is_other = other.shape == problem.shape and other.axes != problem.axes
        if is_other and _is_rounding(other, actual):
            return f"a wrong axis: this is the result over axis {axis}"
    offsets = actual.astype(FLOAT64) - exact
    adds = problem.base in ("sum", "sumsq", "arange") and np.ptp(exact) > 0
    wraps = not is_float(problem.result) and offsets[0] % 256 == 0
    if adds and not wraps and np.ptp(offsets) < np.abs(offsets).min() * replay.CLOSE:
        return f"a wrong start value: every output is off by {np.median(offsets):.3g}"
    return None


def _of_range(verdict: Verdict) -> str | None:
    problem, actual = verdict.rule.problem, verdict.actual
    if is_float(problem.result):
        if cause := _coarser_arithmetic(problem, actual):
            return cause
        for narrow in NARROW_TYPES:
            replays = ranges_in(narrow, problem, verdict.rule.exact)
            if any(np.array_equal(each.astype(actual.dtype), actual) for each in replays):
                return replay.NARROW_ACCUMULATOR.format(narrow)
        return None
    is_near = np.array_equal(verdict.rule.exact.astype(FLOAT32), actual.astype(FLOAT32))
    return "integers taken through a float type" if is_near else None


def cause_of_failure(verdict: Verdict, worst: int) -> str:
    if cause := _of_all_outputs(verdict):
        return cause
    if verdict.rule.problem.op == "arange":
        return _of_range(verdict) or _UNKNOWN
    # One output can match a mistake by chance, so the kind that explains the most of them wins.
    problem = verdict.rule.problem
    count = min(_VOTERS, _VOTING_ELEMENTS // max(problem.length, 1) or 1)
    outputs = list(dict.fromkeys([worst, *np.flatnonzero(verdict.failed)[:count].tolist()]))[:count]
    voters = [(rule_for(problem.row(i)), verdict.actual[i : i + 1]) for i in outputs]
    misfits = sum(replay.misfits(rule, float(actual[0])) for rule, actual in voters)
    shared = int(np.argmin(misfits)) if problem.length else 0
    causes = _credible([_of_one_output(*voter, shared) for voter in voters])
    details = Counter(cause for found in causes for cause in found)
    kinds = Counter(kind for found in causes for kind in set(map(kind_of, found)))
    votes = {cause: (kinds[kind_of(cause)], count) for cause, count in details.items()}
    best, *rivals = (cause for cause in votes if votes[cause] == max(votes.values()))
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
