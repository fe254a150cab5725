"""The likely cause for a composed operation: a mistake whose replay gives the kernel's outputs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._bounds.composed import Composed
from tensorstats.testing._bounds.verdict import Verdict, WithinUlps
from tensorstats.testing._problems.composite import RATIONAL, Composite
from tensorstats.testing._problems.kernel import TF32
from tensorstats.testing._problems.types import NARROW_TYPES, Array, format_of, holds, spacing

_UNKNOWN = "none of the usual mistakes gives this value"
_WEAKNESSES = {
    "overflow": "overflow on the way",
    "cancellation": "cancellation, as when a mean is stored or squares are not centred",
    "underflow": "underflow on the way",
}
_UNEXPLAINED = 1 / 16  # the share of the errors that a replay may leave
_WITNESSES = 3  # wrong outputs, among fewer of which some mistake would match by chance
_MOST_NAMED = 3  # mistakes that explain the errors equally well
_BUDGET = 2**25  # elements of all the replays together


class Mistake(NamedTuple):
    """The kernel solved `problem`. Along the last axis, its outputs `ours` are `theirs` there."""

    cause: str
    problem: Composite
    ours: Any = slice(None)
    theirs: Any = slice(None)


def _changed(problem: Composite, **changes: Any) -> Composite:
    """With other inputs or arguments, by name."""
    inputs = (changes.pop(name, x) for name, x in problem.named_inputs.items())
    return replace(problem.with_inputs(*inputs), args=problem.args | changes)


def _taken(problem: Composite, cause: str, terms: Array, zeros: int = 0) -> Iterator[Mistake]:
    """Each sum has these terms, which are in order but for any repeated last, and then zeros."""
    inputs = []
    for x, axes in zip(problem.inputs, problem.signature.inputs.values(), strict=True):
        if "n" not in axes:  # the classes
            if x.dtype.kind in "iu" and not np.isin(x, terms).all():
                return
            inputs.append(np.searchsorted(np.unique(terms), x) if x.dtype.kind in "iu" else x)
            continue
        axis = 1 + axes.index("n")
        padding = [(0, zeros * (other == axis)) for other in range(x.ndim)]
        inputs.append(np.pad(x.take(terms, axis), padding))
    kept = np.unique(terms)
    columns = (kept, slice(kept.size)) if problem.signature.result == "n" else ()
    yield Mistake(cause, problem.with_inputs(*inputs), *columns)


def _lost(problem: Composite, cause: str, lost: slice) -> Iterator[Mistake]:
    kept = np.delete(np.arange(problem.length), lost)
    if problem.op not in RATIONAL:
        yield from _taken(problem, cause, kept)
    if problem.op in (*RATIONAL, "rms_norm", "layer_norm"):  # a mean may still count them
        x = problem.x.copy()
        x[..., lost] = 0
        columns = () if problem.op in RATIONAL else (kept, kept)
        yield Mistake(cause, problem.with_inputs(x, *problem.others), *columns)


def _of_terms(problem: Composite) -> Iterator[Mistake]:
    n, widths = problem.length, [2**j for j in range(1, 17)]
    for count in sorted({1, *(n % width for width in widths), *widths}):
        if 0 < count < n:
            terms = "term" if count == 1 else f"{count} terms"
            yield from _lost(problem, f"a lost tail: the last {terms} of {n}", slice(-count, None))
    for zeros in sorted({-n % width for width in widths[:10]} - {0}) * (problem.op not in RATIONAL):
        cause = f"padding that is counted: {n} terms were filled to {n + zeros} with zeros"
        yield from _taken(problem, cause, np.arange(n), zeros)
    places = {n - 1, n // 2, *range(min(n, 33)), *widths, *(width - 1 for width in widths)}
    for i in sorted(place for place in places if place < n > 1):
        if i < n - 1:  # the last is a tail
            yield from _lost(problem, f"a lost term: index {i} of {n}", slice(i, i + 1))
        if problem.op != "cumsum":
            cause = f"a term taken twice: index {i} of {n}"
            yield from _taken(problem, cause, np.append(np.arange(n), i))


def _of_operands(problem: Composite) -> Iterator[Mistake]:
    multiplies = problem.op in ("matmul", "vecdot", "attention")
    for name, form in {"tf32": TF32, **{str(t): format_of(t) for t in NARROW_TYPES}}.items():
        cure = f"; if that is meant, pass operands={name!r}" * multiplies
        for cut in (np.rint, np.trunc) if form.bits < format_of(problem.x.dtype).bits else ():
            inputs = []
            for x in problem.inputs:
                step = np.maximum(np.ldexp(1.0, np.frexp(x)[1] - form.bits), form.smallest)
                inputs.append(x if x.dtype.kind in "iu" else cut(x / step) * step)
            cause = f"inputs cut to fewer bits: those of {name}{cure}"
            yield Mistake(cause, problem.with_inputs(*inputs))


def _of_scans(problem: Composite) -> Iterator[Mistake]:
    x = problem.x
    shifted = np.pad(x, [(0, 0), (1, 0)])[:, :-1]
    yield Mistake("an exclusive scan: no output has its own term", _changed(problem, x=shifted))
    for width in (2**j for j in range(1, (problem.length - 1).bit_length())):
        restarted = x.astype(FLOAT64)
        totals = np.add.reduceat(restarted, range(0, problem.length, width), -1)
        restarted[:, width::width] -= totals[:, :-1]
        cause = f"a lost carry: the total starts again every {width} terms"
        yield Mistake(cause, _changed(problem, x=restarted))


def _of_exponentials(problem: Composite) -> Iterator[Mistake]:
    if problem.op == "softmax":
        x = problem.x.astype(FLOAT64) * math.log(2)
        yield Mistake("a wrong base: these are powers of 2", _changed(problem, x=x))
    for shift in (-1, 1) if problem.op == "cross_entropy" else ():
        target = (problem.others[0].astype(np.int64) + shift) % problem.length
        yield Mistake(f"a wrong class: the target {shift:+}", _changed(problem, target=target))


def _of_norms(problem: Composite) -> Iterator[Mistake]:
    x, weight = (part.astype(FLOAT64) for part in problem.inputs[:2])
    eps, n = problem.args["eps"], problem.length
    for other in (0, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3):
        yield Mistake(f"a wrong eps: this is the result for {other}", _changed(problem, eps=other))
    centred = x - x.mean(-1, keepdims=True) * (problem.op == "layer_norm")
    total = np.sum(centred * centred, -1, keepdims=True)
    divisors = {
        "a misplaced eps: it was added after the root": np.sqrt(total / n) + eps,
        f"a wrong count: the squares were divided by {n - 1}, not {n}": np.sqrt(
            total / (n - 1) + eps
        ),
        "a wrong count: the squares were not divided by theirs": np.sqrt(total + eps),
    }
    for cause, divisor in divisors.items():
        yield Mistake(cause, _changed(problem, weight=weight * np.sqrt(total / n + eps) / divisor))
    yield Mistake("a lost weight", _changed(problem, weight=np.ones_like(weight)))
    yield Mistake("another kind of weight: 1 + weight", _changed(problem, weight=1 + weight))
    if problem.op == "layer_norm":
        yield Mistake("a lost bias", _changed(problem, bias=np.zeros_like(weight)))


def _of_attention(problem: Composite, queries: int) -> Iterator[Mistake]:
    depth, causal = problem.extents[1]["d"], problem.args["causal"]
    padded = 2 ** (depth - 1).bit_length()
    scales = {"1": 1, f"1/{depth}": 1 / depth, f"1/sqrt({depth})": depth**-0.5}
    for name, scale in (scales | {f"1/sqrt({padded})": padded**-0.5}).items():
        yield Mistake(f"a wrong scale: {name}", _changed(problem, scale=scale))
    cause = f"a wrong mask: this is the result for causal={not causal}"
    yield Mistake(cause, _changed(problem, causal=not causal))
    for shift in (1, -1, problem.length - queries) if causal else ():
        cause = f"a wrong mask: query i sees the keys up to i{shift:+}"
        yield Mistake(cause, replace(problem, first_row=problem.first_row + shift))


def _mistakes(sample: Composite, whole: Composite) -> Iterator[Mistake]:
    """The likeliest first, since the budget may not reach to the last."""
    if sample.op == "cumsum":
        yield from _of_scans(sample)
    elif sample.op == "attention":
        yield from _of_attention(sample, whole.extents[1]["m"])
    elif "eps" in sample.args:
        yield from _of_norms(sample)
    else:
        yield from _of_exponentials(sample)
    yield from _of_operands(sample)
    yield from _of_terms(sample)


def _misfit(mistake: Mistake, actual: Array, exact: Array, failed: Array) -> float:
    """The share of the errors that a replay leaves, or infinity if it cannot give these outputs."""
    rule, ours = Composed(mistake.problem), (..., mistake.ours)
    replay, lo, hi, nan, free = (
        x.reshape(mistake.problem.shape)[..., mistake.theirs]
        for x in (rule.exact, *rule.careful, rule.unspecified)
    )
    actual, exact, failed = actual[ours], exact[ours], failed[ours] & ~free
    if not (
        failed.any() and np.all((lo <= actual) & (actual <= hi) | nan & np.isnan(actual) | free)
    ):
        return math.inf
    # The rounding of the result is no part of what there is to explain.
    left = np.fmax(np.abs(actual - replay) - spacing(replay, mistake.problem.result) / 2, 0)
    share = float(np.mean(np.nan_to_num(left / np.abs(actual - exact))[failed]))
    is_proof = np.count_nonzero(failed) >= _WITNESSES or np.all((actual == replay)[failed])
    return share if is_proof else math.inf


def _of_outputs(sample: Composite, actual: Array, exact: Array, failed: Array) -> str | None:
    """The mistakes that need no bound, since they give these very values."""
    step, tiny = spacing(exact, sample.result), format_of(sample.result).smallest_normal
    if np.isnan(exact[failed]).all():
        return "a dropped NaN"
    if not actual[failed].any() and np.all(np.abs(exact[failed]) < tiny):
        return "denormals flushed to zero: if that is meant, pass flush_denormals=True"
    if np.count_nonzero(failed) < _WITNESSES:
        return None
    if np.array_equal(np.trunc(exact / step) * step, actual):
        return "a truncated result: it was not rounded to the nearest"
    for narrow in NARROW_TYPES if sample.op in RATIONAL else ():
        a, b = sample.x.astype(FLOAT64), sample.inputs[-1].astype(FLOAT64)
        if holds(narrow, sample.accumulator) or actual.size * sample.length > _BUDGET:
            continue
        if sample.op == "matmul":
            a, b = a[:, :, None], b.mT[:, None]
        totals = np.add.accumulate((a if sample.op == "cumsum" else a * b).astype(narrow), -1)
        if np.array_equal(totals if sample.op == "cumsum" else totals[..., -1], actual):
            return f"a narrow accumulator: if that is meant, pass accumulate='{narrow}'"
    return None


def _of_weakness(sample: Composite, actual: Array, weak: Array) -> str:
    rule = Composed(sample)
    if rule.tolerates(actual, ())[weak].all():
        return "an infinity became NaN, as it does in a compensated or shifted total"
    shown = {cause: rule.tolerates(actual, (h,))[weak].mean() for h, cause in _WEAKNESSES.items()}
    return max(shown, key=shown.__getitem__)


def _named(misfits: dict[str, float]) -> str:
    """On inputs with zeros or equal terms, different mistakes give the same outputs."""
    causes = [cause for cause, misfit in misfits.items() if misfit <= 4 * min(misfits.values())]
    if len(causes) <= _MOST_NAMED:
        return "; or ".join(causes) or _UNKNOWN
    kind, *others = {cause.partition(":")[0] for cause in causes}
    return "several different mistakes give this value" if others else f"{kind}: several would fit"


def cause_of_composite(verdict: Verdict, worst: int) -> str:
    whole, is_failure = verdict.rule.problem, verdict.failed.any()
    assert isinstance(whole, Composite)
    off = verdict.failed if is_failure else verdict.weak
    # A replay must also leave the right rows right, so the sample has rows of both kinds.
    wrong = np.flatnonzero(off)
    spread = np.arange(8) / 8
    pairs = zip(spread * off.size, wrong[(spread * wrong.size).astype(np.intp)], strict=True)
    sample, outputs = whole.around([worst, *(int(output) for pair in pairs for output in pair)])
    if not is_float(whole.result):  # float64 holds the integers that a replay can explain
        sample = sample.with_inputs(*(x.astype(FLOAT64) for x in sample.inputs))
        sample = replace(sample, result=FLOAT64).with_kernel(accumulate=None, intermediate=None)
    # The replays have inputs in float64, which must not change what is assumed of the kernel.
    sample = sample.with_kernel(accumulate=sample.accumulator, intermediate=sample.intermediate)
    actual, exact = (x[outputs].astype(FLOAT64) for x in (verdict.actual, verdict.rule.exact))
    off = off[outputs]
    if not is_failure:
        return _of_weakness(sample, actual.ravel(), off.ravel())
    errors = np.abs(actual - exact)
    off |= errors > errors[outputs == worst] / 4  # within the bound or not, these need explaining
    if cause := _of_outputs(sample, actual, exact, off):
        return cause
    given = verdict.actual.dtype
    is_narrow = is_float(given) and not holds(given, sample.result)
    if is_narrow and Composed(replace(sample, result=given)).accepts(actual.ravel()).all():
        return f"a narrow result type: if that is meant, pass dtype='{given}'"
    proven = verdict.rule.proven if isinstance(verdict.rule, WithinUlps) else None
    if proven and not proven.inconclusive[worst] and proven.accepts(verdict.actual).all():
        return "ordinary rounding: the proven bound allows it, and max_ulp does not"
    replays = _BUDGET // max(sum(x.size for x in sample.inputs), 1)
    misfits: dict[str, float] = {}
    for _, mistake in zip(range(replays), _mistakes(sample, whole), strict=False):
        misfit = _misfit(mistake, actual, exact, off)
        if misfit < misfits.get(mistake.cause, _UNEXPLAINED):
            misfits[mistake.cause] = misfit
    return _named(misfits)
