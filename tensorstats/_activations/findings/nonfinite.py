"""Tells a NaN or an infinity that is a fault from a mask, and keeps the first fault."""

import operator
from functools import partial

import numpy as np

from tensorstats import Stats
from tensorstats._activations.capture.outputs import Batch
from tensorstats._activations.findings.finding import Finding
from tensorstats._activations.store.recording import Origin, Recording
from tensorstats._activations.store.series import Writes
from tensorstats._display.words import all_named, listed, named, number
from tensorstats._inputs.tensors import mask_of, view

_SEARCH_ELEMENTS = 1 << 16


def is_faulty(stats: Stats) -> bool:
    """Whether there is a NaN or a +inf. A -inf alone may be a mask, but these never are."""
    return bool(stats.nan_count or stats.posinf_count)


def is_additive_mask(stats: Stats) -> bool:
    """Whether the values are zeros and -inf, and nothing else."""
    return bool(stats.neginf_count and stats.size - stats.neginf_count == stats.zero_count > 0)


def first_index(batch: Batch, stats: Stats) -> tuple[int, ...] | None:
    """Of the first NaN or +inf if there is one, else of the first -inf."""
    for position, part in enumerate(batch.parts):
        stored, negated = view(part.x)
        selected = np.broadcast_to(
            True if part.where is None else view(part.where)[0], stored.shape
        )
        if (hidden := mask_of(part.x)) is not None:
            selected = selected & ~hidden
        # `flat` takes at most 32 axes.
        shape, stored, selected = stored.shape, stored.squeeze(), selected.squeeze()
        for start in range(0, stored.size, _SEARCH_ELEMENTS):  # it is often near the start
            piece = slice(start, start + _SEARCH_ELEMENTS)
            with np.errstate(invalid="ignore"):
                values = -stored.flat[piece] if negated else stored.flat[piece]
                bad = ~np.isfinite(values) & (np.isneginf(values) != is_faulty(stats))
            if (bad := bad & selected.flat[piece]).any():
                index = tuple(map(int, np.unravel_index(start + bad.argmax(), shape)))
                return index if len(batch.parts) == 1 else (position, *index[1:])
    return None


def contents(stats: Stats, dtype: str, index: tuple[int, ...] | None) -> str:
    """Such as "3 NaN and 1 +inf among 512 float16 values, the first at [0, 7]"."""
    counts = {"NaN": stats.nan_count, "+inf": stats.posinf_count, "-inf": stats.neginf_count}
    found = listed([f"{number(count)} {kind}" for kind, count in counts.items() if count])
    if stats.size == 1:
        return f"a {dtype} {found.removeprefix('1 ')}"
    position = f", the first at {list(index)}" if index else ""
    return f"{found} among {number(stats.size)} {dtype} values{position}"


def origin_in(
    name: str, module: str, is_gradient: bool, is_parameter: bool, batch: Batch, stats: Stats
) -> Origin | None:
    """Blames a tensor whose inputs are unknown, if it holds a fault."""
    cannot_be_mask = stats.neginf_count and (is_gradient or not stats.count)
    if not (is_faulty(stats) or cannot_be_mask):
        return None
    index = first_index(batch, stats)
    message = (
        f"The first NaN or infinity {'in a gradient ' * is_gradient}is in "
        f"{named(name)}: {contents(stats, batch.dtype, index)}."
    )
    if is_gradient and is_parameter:
        message += (
            " Parameters are read in the model's order, after the backward pass and any clipping,"
            " so it may have arisen in another layer."
        )
    elif is_gradient:
        message += " It came from the backward pass of whatever uses that output."
    return Origin(module, name, message, "output", 0, index)


def plan_origin(recording: Recording, origin: Origin, is_gradient: bool) -> Writes:
    """Keeps an origin with the current step, unless there is an earlier one."""
    if is_gradient in recording.origins:
        return []
    origin = origin._replace(step=recording.step)
    seen = {origin.tensor} if origin.where == "output" else set()
    return [
        partial(operator.setitem, recording.origins, is_gradient, origin),
        partial(operator.setitem, recording.since_origin, is_gradient, seen),
    ]


def plan_rival(recording: Recording, label: str) -> Writes:
    """Says why the list of carriers may be short."""
    if False not in recording.since_origin:
        return []
    origin = recording.origins[False]
    message = (
        f"{origin.message} Since {named(label)} then returned another from finite inputs, not all "
        "that carried the first may be known."
    )
    return [partial(recording.origins.update, {False: origin._replace(message=message)})]


def is_in_parameter(recording: Recording, origin: Origin) -> bool:
    series = recording.series.get(origin.tensor)
    return series is not None and series.is_parameter


def plan_follow(recording: Recording, name: str, is_gradient: bool, stats: Stats) -> Writes:
    """While the origin's pass lasts, lists the tensors that carry the fault on."""
    if (seen := recording.since_origin.get(is_gradient)) is None:
        return []
    if name in seen:  # which is how `Run.record` shows that a new pass has begun
        return [partial(recording.since_origin.pop, is_gradient, None)]
    origin = recording.origins[is_gradient]
    if stats.count < stats.size and not is_additive_mask(stats):
        origin = origin._replace(related=(*origin.related, name))
    return [partial(seen.add, name), partial(recording.origins.update, {is_gradient: origin})]


def findings(recording: Recording) -> list[Finding]:
    found = []
    for origin in list(recording.origins.values()):
        message = origin.message + f" That was in step {origin.step:,}." * bool(recording.step)
        if origin.related:
            how = "is also in" if is_in_parameter(recording, origin) else "was then carried by"
            message += f" It {how} {all_named(origin.related, 2)}."
        series = list(recording.series.values())
        if origin.step and not any(each.row_of(origin.step - 1) for each in series):
            message += " The step before was not recorded, so it may be older."
        found.append(Finding("nonfinite", "error", **origin._replace(message=message)._asdict()))
    return found
