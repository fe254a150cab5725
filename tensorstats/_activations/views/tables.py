"""A run as text, as HTML and as a DataFrame."""

from typing import Any

import numpy as np

from tensorstats import Stats
from tensorstats._activations.findings import checks
from tensorstats._activations.findings.finding import Findings
from tensorstats._activations.store.history import COLUMNS, COUNT_COLUMNS
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._checkpoints import summary
from tensorstats._display.tables import Bars, Row, Table, fragment, paragraph
from tensorstats._display.words import counted, printable, shown
from tensorstats._inputs.optional import require

_FINDINGS_SHOWN = 6
_SCALARS = ("min", "max", "absmax", "mean", "std", "rms")


def _channel_columns(tensor: Snapshot) -> dict[str, int]:
    if tensor.channels is None or not tensor.pooled.count:
        return {}
    return {
        "channels": tensor.channels.size.size,
        "peak_channel": int(np.nanargmax(tensor.channels.absmax)),
        "dead_channels": checks.dead_channels(tensor).size,
    }


def _row(run: Recording, tensor: Snapshot) -> Row:
    more: list[str | Bars] = []
    if run.channel_axis is not None:
        columns = _channel_columns(tensor)
        more += [str(columns.get(key, "-")) for key in ("peak_channel", "dead_channels")]
    if run.distribution:
        histogram = run.pooled(tensor.name).histogram
        counts = summary.small_histogram(lambda edges: histogram(edges)[0], tensor.pooled)
        more.append(Bars(counts.tolist()))
    return summary.row(shown(tensor.name), tensor.shape, tensor.dtype, tensor.pooled, *more)


def table(run: Recording) -> Table:
    header = ["name", *summary.HEADER]
    header += ["peak channel", "dead"] * (run.channel_axis is not None)
    header += ["histogram"] * run.distribution
    return Table(header, [_row(run, tensor) for tensor in run.snapshots()], labels=3)


def headline(run: Recording, findings: Findings) -> str:
    steps = f" over {counted(run.step_count(), 'step')}" if run.step else ""
    verdict = counted(len(findings), "finding") if findings else "no findings"
    return f"Run of {counted(len(run.series), 'tensor')}{steps}; {verdict}{findings.caveat}"


def _overview(run: Recording, notes: list[str]) -> tuple[str, Findings, list[str]]:
    findings = checks.findings(run)
    hidden = len(findings) - _FINDINGS_SHOWN
    rest = [f"findings() has {hidden:,} more."] * (hidden > 0)
    return headline(run, findings), Findings(findings[:_FINDINGS_SHOWN]), rest + notes


def text(run: Recording, notes: list[str]) -> str:
    title, findings, notes = _overview(run, notes)
    lines = [title, *map(repr, findings), *(printable(f"note: {note}") for note in notes)]
    return "\n".join(lines + [table(run).abridged().text()] * bool(run.series))


def html(run: Recording, notes: list[str]) -> str:
    title, findings, notes = _overview(run, notes)
    paragraphs = [paragraph(title), *(f._paragraph() for f in findings), *map(paragraph, notes)]
    return fragment(*paragraphs, table(run).html() if run.series else "")


def scalars(found: dict[str, Stats]) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, stats in found.items():
        if stats.size:
            each = {key: getattr(stats, key) for key in _SCALARS if stats.count}
            each["zero_fraction"] = stats.zero_count / stats.size
            each["nonfinite_count"] = stats.size - stats.count
            values |= {f"{shown(name)}/{key}": float(value) for key, value in each.items()}
    return values


def data_frame(tensors: list[Snapshot], by: str) -> Any:
    if by == "name":
        rows = {t.name: summary.record(t.shape, t.dtype, t.pooled) for t in tensors}
        return summary.data_frame({t.name: rows[t.name] | _channel_columns(t) for t in tensors})
    pandas = require("pandas", "to_dataframe")
    if by == "step":
        counts = dict.fromkeys(COLUMNS[:COUNT_COLUMNS], np.int64)
        frames = {
            t.name: pandas.DataFrame({**t.steps}).astype(counts).set_index("step") for t in tensors
        }
    elif by == "channel":
        frames = {t.name: pandas.DataFrame(t.channels.to_dict()) for t in tensors if t.channels}
    else:
        raise ValueError(f"by must be 'name', 'step' or 'channel', not {by!r}")
    if not frames:
        raise ValueError(f"the run has no {by}s" + "; pass channel_axis" * (by == "channel"))
    return pandas.concat(frames, names=["name", by])
