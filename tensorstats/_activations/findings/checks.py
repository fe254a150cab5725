"""Rules that turn a run's statistics into findings. docs/activations.md lists the thresholds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorstats import Stats
from tensorstats._activations.findings import cures, nonfinite, spikes
from tensorstats._activations.findings.finding import SEVERITIES, Finding, Findings
from tensorstats._activations.store.peaks import Peak
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._display.words import all_named, counted, listed, named, number
from tensorstats._inputs.types import limits
from tensorstats._quantization.sentinels import is_sentinel

OUTLIER_RATIO = 8  # over the upper quartile of the channels' peaks
SEVERE_OUTLIER_RATIO = 32  # over their median: a shared int8 scale leaves it four levels a side
FEWEST_CHANNELS = 8
FEWEST_PEAK_SAMPLES = 8
DEAD_SHARE = 0.05  # a healthy ReLU layer may have a few
FEWEST_SAMPLES = 32
RARE_SHARE, RARE_COUNTS = 0.05, (3, 256)  # a unit that fires in fewer samples is rare
DEAD_PER_RARE = 5  # with fewer, the silent units are just the tail of the rare ones
TREND_RATIO = 50
NEAR_LIMIT = 0.5
MOST_OF_A_KIND = 5  # the other rules have fewer keys than this
_PLURALS = {
    "range": "risks of overflow",
    "outliers": "outlier channels",
    "dead": "cases of dead units",
}
_FLOAT16_KEYS = ("float16", "float16 gradient")


class _Ranked(NamedTuple):
    """A finding that may be shown. Of those with the same key, only the highest score is."""

    key: object
    score: float
    finding: Finding


def _finding(kind: str, tensor: Snapshot, message: str, **fields: Any) -> Finding:
    """A warning, unless the fields say otherwise."""
    warning = Finding(kind, "warning", tensor.module, tensor.name, message, None, None)
    return replace(warning, **fields)


def _at_peak(kind: str, tensor: Snapshot, message: str, **fields: Any) -> Finding:
    """A finding that says where the largest magnitude is."""
    _, index, step, batch, position = astuple(tensor.peak or Peak(math.nan))
    places = [f"at position {position}"] * (position is not None)
    places += [f"at index {list(index)}"] if index else []
    places += [f"in batch {batch:,}"] if batch else []
    places += [f"in step {step:,}"] if step else []
    message += f" The peak is {', '.join(places)}." * bool(places)
    return _finding(kind, tensor, message, index=index, step=step, position=position, **fields)


def _rounded(ratio: float) -> str:
    return number(round(ratio)) if ratio < 1e6 else f"{ratio:.0e}"


def _limit(dtype: str) -> float:
    return float(limits(np.dtype(dtype))[1])


def holds_sentinel(tensor: Snapshot) -> bool:
    return tensor.is_float and is_sentinel(tensor.pooled.min, tensor.pooled.max)


def _near_limits(tensor: Snapshot) -> Iterator[_Ranked]:
    peak = tensor.pooled.absmax
    is_narrow = _limit(tensor.dtype) <= _limit("float16")
    for dtype in dict.fromkeys([tensor.dtype] * is_narrow + ["float16", "float8_e4m3fn"]):
        if (share := peak / _limit(dtype)) >= NEAR_LIMIT:
            relation = "beyond" if share > 1 else f"{share:.0%} of"
            message = (
                f"{named(tensor.name)} reaches {number(peak)}, {relation} {dtype}'s limit of "
                f"{_limit(dtype):,.0f}"
            )
            if dtype == tensor.dtype:
                severity, message = "warning", f"{message}."
            elif dtype == "float16":
                severity, message = "warning", f"{message}, so float16 is not safe for it."
            else:
                severity, message = "info", f"{message}, so float8 would need a scale."
            finding = _at_peak("range", tensor, message, severity=severity)
            key = _FLOAT16_KEYS[tensor.is_gradient] if dtype == "float16" else (dtype, severity)
            yield _Ranked(key, share, finding)
            return


def outlier_channels(tensor: Snapshot) -> tuple[NDArray[np.intp], float]:
    """The outliers, largest first, and the median peak of the channels that are not all zero."""
    peaks = np.nan_to_num(tensor.channels.absmax) if tensor.channels else np.zeros(0)
    live = peaks[peaks > 0]
    is_probability = tensor.pooled.min >= 0 and tensor.pooled.max <= 1
    if live.size < FEWEST_CHANNELS or is_probability:
        return np.zeros(0, np.intp), math.nan
    outliers = np.flatnonzero(peaks / OUTLIER_RATIO > np.quantile(live, 0.75, method="lower"))
    return outliers[np.argsort(-peaks[outliers], kind="stable")], float(np.median(live))


def _channel_words(channels: NDArray[np.intp]) -> str:
    return f"channel{'s' * (len(channels) > 1)} {listed(list(map(str, channels)), 5)}"


def _outliers(tensors: list[Snapshot]) -> Iterator[_Ranked]:
    """A residual stream repeats its outliers in many tensors, and those make one finding."""
    found = []
    for tensor in tensors:
        outliers, median = outlier_channels(tensor)
        if outliers.size and tensor.channels:
            ratio = tensor.pooled.absmax / median
            found.append((ratio, tensor.channels.size.size, outliers, tensor))
    first_with: dict[tuple[int, int], str] = {}
    for ratio, width, outliers, tensor in sorted(found, key=lambda each: -each[0]):
        key = first_with.get((width, outliers[0]), tensor.name)
        first_with = {(width, channel): key for channel in outliers} | first_with
        message = (
            f"{named(tensor.name)} has the outlier {_channel_words(outliers)}, reaching "
            f"{number(tensor.pooled.absmax)}, or {_rounded(ratio)} times the median "
            "channel's peak."
        )
        # A sparse tensor, or a few samples, leaves the median channel far below its true peak.
        size = tensor.pooled.size
        is_sure = tensor.pooled.zero_count <= size / 2 and size >= FEWEST_PEAK_SAMPLES * width
        severity = "warning" if is_sure and ratio >= SEVERE_OUTLIER_RATIO else "info"
        fields = {"severity": severity, "channels": tuple(outliers.tolist())}
        yield _Ranked(key, ratio, _at_peak("outliers", tensor, message, **fields))


def dead_channels(tensor: Snapshot) -> NDArray[np.intp]:
    if tensor.channels is None:
        return np.zeros(0, np.intp)
    size = tensor.channels.size
    return np.flatnonzero((tensor.channels.zero_count == size) & (size >= FEWEST_SAMPLES))


def _is_sparse(channels: Stats, dead_count: int) -> bool:
    """Whether so many units fire rarely that more samples would wake the silent ones too."""
    fired = channels.size - channels.zero_count
    is_rare = (fired > 0) & (fired <= np.clip(RARE_SHARE * channels.size, *RARE_COUNTS))
    return bool(is_rare.sum() * DEAD_PER_RARE > dead_count)


def _are_pruned(dead: tuple[int, ...], tensor: Snapshot, before: Snapshot) -> bool:
    """Whether most were constant a layer earlier, as weight decay leaves spare feature maps."""
    if before.channels is None or before.shape != tensor.shape or len(tensor.shape) < 4:
        return False
    is_constant = (before.channels.std < 1e-4 * before.pooled.std) & (before.channels.absmax > 0)
    return bool(is_constant[list(dead)].mean() > 0.5)


def _dead(tensors: list[Snapshot]) -> Iterator[_Ranked]:
    are_pruned: dict[tuple[int, ...], bool] = {}  # judged where those channels are first dead
    for before, tensor in pairwise(tensors[:1] + tensors):
        dead, pooled = dead_channels(tensor), tensor.pooled
        is_all_zero = pooled.zero_count == pooled.size
        # An additive mask is zero or -inf, and a side output, as T5's position bias, may be zero.
        if pooled.neginf_count or (is_all_zero and tensor.name.endswith("]")):
            continue
        if tensor.channels and (share := dead.size / tensor.channels.size.size) >= DEAD_SHARE:
            key = tuple(dead.tolist())
            is_harmless = are_pruned.setdefault(key, _are_pruned(key, tensor, before))
            message = (
                f"{named(tensor.name)} has {counted(dead.size, 'dead unit')} of "
                f"{tensor.channels.size.size:,}, zero in all {tensor.channels.size[dead].max():,} "
                f"samples: {_channel_words(dead)}."
            ) + " Most were constant already, as weight decay leaves spare ones." * is_harmless
            fields = {"channels": key, "severity": "info" if is_harmless else "warning"}
            if not _is_sparse(tensor.channels, dead.size):
                yield _Ranked(key, share, _finding("dead", tensor, message, **fields))
        elif is_all_zero and pooled.size >= FEWEST_SAMPLES:
            message = f"{named(tensor.name)} is dead: all of its {pooled.size:,} values are zero."
            yield _Ranked("all", 1, _finding("dead", tensor, message))


def _trend(rms: list[float]) -> tuple[str, float] | None:
    """Growth or collapse, and its ratio. An odd last value alone is no trend."""
    if len(rms) < 3 or not rms[0] > 0:
        return None
    last, before = rms[-1] / rms[0], rms[-2] / rms[0]
    if last >= TREND_RATIO and before >= math.sqrt(TREND_RATIO):
        return "growth", last
    if last <= 1 / TREND_RATIO and before <= 1 / math.sqrt(TREND_RATIO):
        return "collapse", 1 / last if last else math.inf
    return None


def _trend_words(kind: str, ratio: float, rms: list[float]) -> str:
    verb = "grows" if kind == "growth" else "collapses"
    factor = f" {_rounded(ratio)}-fold" * math.isfinite(ratio)
    return f"{verb}{factor}, from an RMS of {number(rms[0])} to {number(rms[-1])}"


def _over_steps(tensor: Snapshot) -> Iterator[_Ranked]:
    finite = np.isfinite(tensor.steps["rms"])
    steps, rms = tensor.steps["step"][finite].astype(int), tensor.steps["rms"][finite].tolist()
    if trend := _trend(rms):
        kind, ratio = trend
        if kind == "collapse" and (tensor.is_gradient or math.prod(tensor.shape) == 1):
            return  # a loss and its gradients fall when training goes well
        message = (
            f"Over steps {steps[0]:,} to {steps[-1]:,}, {named(tensor.name)} "
            f"{_trend_words(kind, ratio, rms)}."
        )
        finding = _finding(kind, tensor, message, step=int(steps[-1]))
        yield _Ranked((kind, "steps", tensor.is_gradient), ratio, finding)


def _over_depth(tensors: list[Snapshot]) -> Iterator[_Ranked]:
    """Compares like with like: names that differ in one number, such as h.3.mlp."""
    stacks = defaultdict(list)
    for tensor in tensors:
        if tensor.pooled.count:
            for digits in re.finditer(r"\d+", tensor.name):
                stacks[tensor.name[: digits.start()], tensor.name[digits.end() :]].append(tensor)
    for (before, _), stack in stacks.items():
        rms = [tensor.pooled.rms for tensor in stack]
        if not before.endswith("[") and (trend := _trend(rms)):
            kind, ratio = trend
            start, what = ("back from", "gradient") if stack[0].is_gradient else ("from", "output")
            what = "input" if stack[0].is_input else what
            message = (
                f"Over depth, {start} {named(stack[0].name)} to {named(stack[-1].name)}, "
                f"the {what} {_trend_words(kind, ratio, rms)}."
            )
            yield _Ranked((kind, stack[0].is_gradient), ratio, _finding(kind, stack[-1], message))


def _merged(rule: Iterable[_Ranked]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for ranked in sorted(rule, key=lambda r: (SEVERITIES.index(r.finding.severity), -r.score)):
        groups[ranked.key].append(ranked.finding)
    shown, rest = list(groups.values())[:MOST_OF_A_KIND], list(groups.values())[MOST_OF_A_KIND:]
    for worst, *others in shown:
        related = tuple(dict.fromkeys(o.tensor for o in others if o.tensor != worst.tensor))
        also = f" Also in {all_named(related, 2)}." if related else ""
        yield replace(worst, message=worst.message + also, related=related)
    if rest:
        names, first = [finding.tensor for group in rest for finding in group], rest[0][0]
        message = f"There are milder {_PLURALS[first.kind]} in {all_named(names)}."
        yield replace(first, severity="info", message=message, related=tuple(names[1:]))


def _ranges(tensors: list[Snapshot]) -> Iterator[Finding]:
    """Those of float16 come with a cure."""
    ranked = [each for tensor in tensors for each in _near_limits(tensor)]
    keys = {each.finding.tensor: each.key for each in ranked}
    for finding in _merged(ranked):
        if finding.severity == "warning" and keys[finding.tensor] in _FLOAT16_KEYS:
            names = {finding.tensor, *finding.related}
            large = [tensor for tensor in tensors if tensor.name in names]
            cure = cures.for_float16(large, tensors, NEAR_LIMIT * _limit("float16"))
            yield replace(finding, message=finding.message + cure)
        else:
            yield finding


def _caveat(recording: Recording, tensors: list[Snapshot]) -> str:
    """What the findings do not cover."""
    unread = {
        n.name for n in list(recording.notes) if n.code in ("skipped", "scripted", "compiled")
    }
    gaps = [f"{counted(len(unread), 'output')} could not be read"] * bool(unread)
    recorded = np.unique(np.concatenate([[], *(tensor.steps["step"] for tensor in tensors)]))
    if (missed := recording.step_count() - recorded.size) > 0:
        gaps.append(f"{counted(missed, 'step')} went unrecorded")
    return f", but {' and '.join(gaps)}" * bool(gaps)


def _without_repeats(tensors: list[Snapshot]) -> Iterator[Snapshot]:
    """An input is mostly an earlier output or input, which has said all that it could."""
    seen = set()
    for tensor in tensors:
        key = tensor.shape, tensor.dtype, repr(tensor.pooled.to_dict())
        if not (tensor.is_input and key in seen):
            yield tensor
        seen.add(key)


def findings(recording: Recording) -> Findings:
    """Worst first: by severity, then in the order of the rules, then by size."""
    snapshots = recording.snapshots()
    tensors = [t for t in _without_repeats(snapshots) if t.is_float and not holds_sentinel(t)]
    # A parameter may start at zero, or stay there, and depth says little of its size.
    activations = [tensor for tensor in tensors if not tensor.is_parameter]
    outputs = [tensor for tensor in activations if not tensor.is_gradient]
    rules = [
        (ranked for tensor in activations for ranked in _over_steps(tensor)),
        _over_depth(activations),
        _dead([t for t in outputs if t.module or not t.is_input]),  # data has no units
        _outliers(outputs),
    ]
    found = nonfinite.findings(recording) + spikes.findings(tensors)
    found += [*_ranges(tensors)]
    found += [each for rule in rules for each in _merged(rule)]
    ranked = Findings(sorted(found, key=lambda finding: SEVERITIES.index(finding.severity)))
    ranked.caveat = _caveat(recording, snapshots)
    return ranked
