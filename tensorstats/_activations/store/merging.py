"""Joins the recordings that several processes made of the same steps."""

import hashlib
from array import array
from dataclasses import replace
from functools import partial

from tensorstats._activations.store import history
from tensorstats._activations.store.peaks import higher, joined
from tensorstats._activations.store.recording import MAX_NAMES, Note, Recording
from tensorstats._activations.store.series import Series, Writes, add
from tensorstats._display.words import named


def _sources(series: Series) -> set[str]:
    """Replicas are known by holding the same values in the same part of the tensor."""
    if series.sources or series.shard is None:
        return set(series.sources)
    total = series.total()
    digest = hashlib.sha256(series.history.tobytes() + total.pooled.to_bytes())
    return {f"{series.shard}:{digest.hexdigest()[:32]}"}


def _rows(series: Series) -> dict[int, bytes]:
    return {int(row["step"]): row.tobytes() for row in history.Steps(bytes(series.history)).rows}


def _merged(name: str, a: Series, b: Series) -> tuple[Series, bool]:
    """Also tells whether each step's statistics are exact."""
    mine, theirs = _sources(a), _sources(b)
    if mine & theirs:
        if not (mine <= theirs or theirs <= mine):
            raise ValueError(
                f"both runs already hold some of the same shards of {named(name)}; "
                "merge the ranks' own runs one at a time"
            )
        return a if theirs <= mine else b, True
    rows, other_rows, is_exact = _rows(a), _rows(b), True
    recent = {}
    for step in sorted(a.recent.keys() | b.recent.keys()):
        kept = [each.recent.get(step) for each, has in ((a, rows), (b, other_rows)) if step in has]
        channels = [each for each in kept if each]
        if len(channels) == len(kept) and len({each.stats().size.size for each in channels}) == 1:
            recent[step] = sum(channels[1:], channels[0])
    for step, row in other_rows.items():
        rows[step], exact = (
            history.merged_row(step, rows[step], row) if step in rows else (row, True)
        )
        is_exact &= exact
    return replace(
        a,
        past=add(a.ended(), b.ended()),
        unmerged=None,
        current=add(a.current, b.current),
        history=array("B", b"".join(rows[step] for step in sorted(rows))),
        recent=recent,
        recent_channel_count=max(a.recent_channel_count, b.recent_channel_count),
        sources=tuple(sorted(mine | theirs)),
        batch_count=a.batch_count and b.batch_count and max(a.batch_count, b.batch_count),
        peak=higher(a.peak, b.peak),
        positions=joined(a.positions, b.positions),
    ), is_exact


def plan_merge(recording: Recording, other: Recording) -> Writes:
    """Uses up `other`."""
    for setting in ("channel_axis", "position_axis", "distribution", "step"):
        if (mine := getattr(recording, setting)) != (theirs := getattr(other, setting)):
            what = "count of ended steps" if setting == "step" else setting
            raise ValueError(f"cannot merge a run whose {what} is {theirs} into one with {mine}")
    series, notes = recording.series | other.series, recording.notes | other.notes
    if len(series) > MAX_NAMES:
        raise ValueError(f"a run has at most {MAX_NAMES:,} names")
    for name, each in recording.series.items():
        if name in other.series:
            series[name], is_exact = _merged(name, each, other.series[name])
            if not is_exact:
                notes[Note("rounded", name)] = None
    found = sorted([*recording.origins.items(), *other.origins.items()], key=lambda o: o[1].step)
    origins = {is_gradient: dict(reversed(found))[is_gradient] for is_gradient, _ in found}
    changes = {"series": series, "notes": notes, "origins": origins, "since_origin": {}}
    has_batches = recording.has_batches or other.has_batches
    return [partial(vars(recording).update, changes, has_batches=has_batches)]
