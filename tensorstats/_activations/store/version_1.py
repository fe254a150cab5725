"""Brings a saved run of format version 1 up to date."""

from array import array

import numpy as np

from tensorstats import Accumulator
from tensorstats._activations.store.history import Steps
from tensorstats._activations.store.recording import Note, Recording
from tensorstats._activations.store.series import Series, Totals

# Version 1 has a sentence in place of each note's code. These are their beginnings.
_CODES = {
    "The mask did not match": "unmasked",
    "Skipped, as ": "skipped",
    "Hooks cannot fire in TorchScript": "scripted",
    "Hooks cannot fire inside torch.compile": "compiled",
    "No hook fired": "uncalled",
    "No gradient arrived": "no_gradient",
}


def coded_note(entry: object) -> object:
    """A note as version 2 has it, or None."""
    match entry:
        case [str(words), names]:
            for start, code in _CODES.items():
                if words.startswith(start):
                    return [code, words[len(start) : -1] if code == "skipped" else "", names]
    return None


def _size(accumulator: Accumulator | None) -> int:
    return int(np.sum(accumulator.stats().size)) if accumulator else 0


def _drop_unmerged_rows(series: Series, step: int) -> bool:
    """Drops each row whose batches had not yet reached `past`, and so were counted again later.

    Returns whether some step still has two rows.
    """
    table = Steps(series.history.tobytes())
    rows, steps, sizes = table.rows, table["step"], table["size"]
    surplus = sizes.sum() - _size(series.past and series.past.pooled)
    kept = np.ones(len(rows), np.bool)
    for i in np.flatnonzero(np.diff(steps, append=step if series.current else -1) == 0):
        if 0 < sizes[i] <= surplus or not series.past:
            kept[i], surplus = False, surplus - sizes[i]
    series.history = array("B", rows[kept].tobytes())
    return bool((np.diff(steps[kept]) == 0).any())


def _finish_merge(past: Totals, ended: Totals) -> Totals:
    """`past.pooled` already has the step that ended, but `past.channels` may not."""
    if past.channels and _size(past.channels) == _size(past.pooled):
        return past
    return past.plus(ended)._replace(pooled=past.pooled)


def repair(recording: Recording) -> None:
    """Finishes a step that Ctrl-C cut short, which the writer of version 1 saved as it was.

    That writer went through the names in order. For each it added a row to the history, merged
    `current` into `past`, pooled first, and cleared `current`. At last it counted the step.
    """
    step = recording.step

    def has_row(series: Series) -> bool:
        return series.row_of(step) is not None

    # An interrupted `record` could leave a name with no batch.
    recording.series = {n: s for n, s in recording.series.items() if s.past or s.current}
    reached = [series for series in recording.series.values() if has_row(series)]
    went_on = any(series.current for series in reached[:-1])
    for name, series in recording.series.items():
        is_doubtful = _drop_unmerged_rows(series, step)
        if reached and not has_row(series):
            for write in series.plan_end_of_step(step):
                write()
        elif reached and series is reached[-1] and series.past and series.current:
            # Either `current` had been merged but not cleared, or it has newer batches.
            last = Steps(series.history.tobytes()).stats(-1)
            if not went_on and series.current.pooled.stats() == last:
                series.past, series.current = _finish_merge(series.past, series.current), None
            else:
                is_doubtful = True
        if is_doubtful:
            recording.notes[Note("interrupted", name)] = None
    recording.step += bool(reached)
