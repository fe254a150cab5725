"""A run as text, as HTML and as a DataFrame."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from tensorstats import Stats
from tensorstats._activations.findings import checks
from tensorstats._activations.findings.finding import SEVERITIES, Findings
from tensorstats._activations.store.history import COLUMNS, COUNT_COLUMNS
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.store.series import Snapshot
from tensorstats._activations.views.blocks import sections
from tensorstats._checkpoints import summary
from tensorstats._display.tables import Bars, Row, Table, fragment, paragraph
from tensorstats._display.words import counted, number, printable, shown
from tensorstats._inputs.optional import require

_FINDINGS_SHOWN, _ROWS_SHOWN = 6, 30
_NONFINITE = ("nan", "posinf", "neginf")
_SCALARS = ("min", "max", "absmax", "mean", "std", "rms")


class _Concern(NamedTuple):
    """That a finding names a tensor. The worst is the least."""

    severity: int
    is_echo: bool
    """Whether the tensor is only related."""
    rank: int
    kind: str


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
    if run.position_axis is not None:
        position = tensor.peak.position if tensor.peak else None
        more.append("-" if position is None else str(position))
    if run.channel_axis is not None:
        columns = _channel_columns(tensor)
        more += [str(columns.get(key, "-")) for key in ("peak_channel", "dead_channels")]
    if run.distribution:
        histogram = run.pooled(tensor.name).histogram
        counts = summary.small_histogram(lambda edges: histogram(edges)[0], tensor.pooled)
        more.append(Bars(counts.tolist()))
    return summary.row(shown(tensor.name), tensor.shape, tensor.dtype, tensor.pooled, *more)


def _table(run: Recording, tensors: list[Snapshot]) -> Table:
    header = ["name", *summary.HEADER]
    header += ["peak position"] * (run.position_axis is not None)
    header += ["peak channel", "dead"] * (run.channel_axis is not None)
    header += ["histogram"] * run.distribution
    return Table(header, [_row(run, tensor) for tensor in tensors], labels=3)


def _concerns(findings: Findings) -> dict[str, list[_Concern]]:
    """By the tensor's name."""
    concerns = defaultdict(list)
    for rank, finding in enumerate(findings):
        for name in (finding.tensor, *finding.related):
            is_echo = name != finding.tensor
            severity = SEVERITIES.index(finding.severity)
            concerns[name].append(_Concern(severity, is_echo, rank, finding.kind))
    return concerns


def _verdict(concerns: list[_Concern]) -> str:
    """Such as "warning: range, outliers", or in brackets if the findings are about others."""
    if not concerns:
        return ""
    severity, is_echo, *_ = min(concerns)
    kinds = ", ".join({c.kind: None for c in sorted(concerns) if c[:2] == (severity, is_echo)})
    return f"({kinds})" if is_echo else f"{SEVERITIES[severity]}: {kinds}"


def _heading(module: str, tensors: list[Snapshot], verdict: str, width: int) -> Row:
    """Has the extremes of the floating outputs, and the counts of all that is not finite."""
    outputs = [t for t in tensors if not t.is_gradient] or tensors
    ends = [t.pooled for t in outputs if t.is_float and t.pooled.count]
    extremes = [min(each.min for each in ends), max(each.max for each in ends)] if ends else []
    counts = [sum(getattr(t.pooled, f"{key}_count") for t in tensors) for key in _NONFINITE]
    cells = [shown(module), verdict, counted(len(tensors), "tensor"), ""]
    cells += [*(list(map(number, extremes)) or ["-", "-"]), "", "", "", *map(number, counts)]
    return Row(cells + [""] * (width - len(cells)), alarm=any(counts))


def folded(run: Recording, findings: Findings) -> Table:
    """With a fold for each block or module, worst first. A long table opens only the worst."""
    tensors, concerns = run.snapshots(), _concerns(findings)
    flat, section_of = _table(run, tensors), sections([tensor.name for tensor in tensors])
    groups = defaultdict(list)
    for tensor, row in zip(tensors, flat.rows, strict=True):
        cells = [row.cells[0], _verdict(concerns[tensor.name]), *row.cells[1:]]
        groups[section_of[tensor.name]].append((tensor, row._replace(cells=cells)))
    found = {key: [c for t, _ in each for c in concerns[t.name]] for key, each in groups.items()}
    header, rows = [flat.header[0], "findings", *flat.header[1:]], list[Row]()
    for key in sorted(groups, key=lambda key: min(found[key], default=(len(SEVERITIES),))):
        members, inner = zip(*groups[key], strict=True)
        is_open = len(tensors) <= _ROWS_SHOWN or (not rows and bool(found[key]))
        heading = _heading(key, list(members), _verdict(found[key]), len(header))
        rows.append(heading._replace(inner=inner, is_open=is_open) if inner[1:] else inner[0])
    return Table(header, rows, labels=4)


def headline(run: Recording, findings: Findings) -> str:
    steps = f" over {counted(run.step_count(), 'step')}" if run.step else ""
    verdict = counted(len(findings), "finding") if findings else "no findings"
    return f"Run of {counted(len(run.series), 'tensor')}{steps}; {verdict}{findings.caveat}"


def _overview(
    run: Recording, findings: Findings, notes: list[str]
) -> tuple[str, Findings, list[str]]:
    hidden = len(findings) - _FINDINGS_SHOWN
    rest = [f"findings() has {hidden:,} more."] * (hidden > 0)
    return headline(run, findings), Findings(findings[:_FINDINGS_SHOWN]), rest + notes


def text(run: Recording, notes: list[str]) -> str:
    title, findings, notes = _overview(run, checks.findings(run), notes)
    lines = [title, *map(repr, findings), *(printable(f"note: {note}") for note in notes)]
    return "\n".join(lines + [_table(run, run.snapshots()).abridged().text()] * bool(run.series))


def html(run: Recording, notes: list[str]) -> str:
    title, findings, notes = _overview(run, every := checks.findings(run), notes)
    paragraphs = [paragraph(title), *(f._paragraph() for f in findings), *map(paragraph, notes)]
    return fragment(*paragraphs, folded(run, every).html() if run.series else "")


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
