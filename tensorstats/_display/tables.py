"""Tables for terminals and notebooks. Whatever text a cell holds stays text."""

from __future__ import annotations

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorstats._display.words import printable

BLOCKS = " ▁▂▃▄▅▆▇█"
_WIDEST_COLUMN = 100  # a longer cell pushes only its own row aside

# No colour but the alarm's is fixed, so a table suits light and dark themes.
_STYLE = """<style>
.tensorstats p{margin:.4em 0}
.tensorstats .ts-scroll{max-height:30em;overflow:auto}
.tensorstats table{border-collapse:collapse;table-layout:auto;margin:0;font-size:13px;color:inherit}
.tensorstats th,.tensorstats td{padding:.2em .6em;text-align:right;white-space:nowrap;
border-bottom:1px solid #8884;font-variant-numeric:tabular-nums}
.tensorstats th{position:sticky;top:0;background:#8883;backdrop-filter:blur(12px)}
.tensorstats .ts-label{text-align:left}
.tensorstats .ts-alarm td{background:#e5484d33}
.tensorstats .ts-fold td{font-weight:600}
.tensorstats .ts-fold summary{cursor:pointer;display:list-item}
.tensorstats .ts-fold~tr td:first-child{padding-left:2.2em}
.tensorstats .ts-fold:not(:has([open]))~tr{display:none}
.tensorstats svg{fill:currentColor;opacity:.65;vertical-align:middle}
.tensorstats .ts-finding{border-left:4px solid #888;padding:.1em .7em;max-width:70em}
.tensorstats .ts-error{border-color:#e5484d}
.tensorstats .ts-warning{border-color:#e09000}
</style>"""


def escape(text: str) -> str:
    """For the content of an HTML element."""
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def fragment(*parts: str) -> str:
    """What a `_repr_html_` returns. The classes stop Jupyter from reading `$` as mathematics."""
    return f'<div class="tensorstats tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}</div>'


class Bars(NamedTuple):
    """A small histogram. Heights are logarithmic, so that a lone outlier shows."""

    counts: Sequence[int]

    def _heights(self, levels: int) -> list[int]:
        top = math.log(max([2, *self.counts]))
        return [count and 1 + round((levels - 1) * math.log(count) / top) for count in self.counts]

    def text(self) -> str:
        return "".join(BLOCKS[height] for height in self._heights(len(BLOCKS) - 1))

    def html(self) -> str:
        outline = "".join(f"V{16 - height}h6" for height in self._heights(16))
        return (
            f'<svg width="{6 * len(self.counts)}" height="16"><path d="M0 16{outline}V16"/></svg>'
        )


class Row(NamedTuple):
    cells: Sequence[str | Bars]
    alarm: bool = False
    inner: Sequence[Row] = ()
    """In HTML they fold under this row. Where styles are stripped, they all show."""
    is_open: bool = False


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Row]
    labels: int = 1
    """How many of the first columns hold words, and so align to the left."""

    def abridged(self, edge: int = 10) -> Table:
        """The rows at both ends, and the first alarming ones between."""
        if len(self.rows) <= 3 * edge:
            return self
        alarms = [i for i, row in enumerate(self.rows[edge:-edge], edge) if row.alarm][:edge]
        rows, previous = [], -1
        for i in [*range(edge), *alarms, *range(len(self.rows) - edge, len(self.rows))]:
            if i > previous + 1:
                rows.append(Row([f"... {i - previous - 1:,} more", *[""] * len(self.header[1:])]))
            rows.append(self.rows[i])
            previous = i
        return self._replace(rows=rows)

    def text(self) -> str:
        lines = [
            [cell.text() if isinstance(cell, Bars) else printable(cell) for cell in cells]
            for cells in (self.header, *(row.cells for row in self.rows))
        ]
        widths = [
            min(max(map(_width, cells)), _WIDEST_COLUMN) for cells in zip(*lines, strict=True)
        ]

        def pad(column: int, cell: str) -> str:
            space = " " * (widths[column] - _width(cell))
            return cell + space if column < self.labels else space + cell

        return "\n".join("  ".join(map(pad, range(len(line)), line)).rstrip() for line in lines)

    def html(self) -> str:
        def line(row: Row, tag: str) -> str:
            texts = [cell.html() if isinstance(cell, Bars) else escape(cell) for cell in row.cells]
            if row.inner:
                texts[0] = (
                    f"<details{' open' * row.is_open}><summary>{texts[0]}</summary></details>"
                )
            cells = "".join(
                (f'<{tag} class="ts-label">' if column < self.labels else f"<{tag}>")
                + f"{text}</{tag}>"
                for column, text in enumerate(texts)
            )
            classes = " ".join(["ts-alarm"] * row.alarm + ["ts-fold"] * bool(row.inner))
            own = f'<tr class="{classes}">{cells}</tr>' if classes else f"<tr>{cells}</tr>"
            if not row.inner:
                return own
            return f"</tbody><tbody>{own}{''.join(line(r, tag) for r in row.inner)}</tbody><tbody>"

        body = "".join(line(row, "td") for row in self.rows)
        return (
            f'<div class="ts-scroll"><table><thead>{line(Row(self.header), "th")}</thead>'
            f"<tbody>{body}</tbody></table></div>"
        )


class Displayed(ABC):
    """A result that shows as sentences and tables. Only `repr` abridges the tables."""

    @abstractmethod
    def _sentences(self) -> list[str]: ...

    @abstractmethod
    def _tables(self) -> list[Table]: ...

    def _text(self, tables: Iterable[Table]) -> str:
        return "\n".join([*map(printable, self._sentences()), *map(Table.text, tables)])

    def __str__(self) -> str:
        return self._text(self._tables())

    def __repr__(self) -> str:
        return self._text(map(Table.abridged, self._tables()))

    def _repr_html_(self) -> str:
        return fragment(*map(paragraph, self._sentences()), *map(Table.html, self._tables()))
