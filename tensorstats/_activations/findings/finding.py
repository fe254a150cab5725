"""One thing that a run found."""

from __future__ import annotations

from dataclasses import dataclass

from tensorstats._display.tables import escape, fragment, paragraph
from tensorstats._display.words import printable
from tensorstats._public import public

SEVERITIES = ("error", "warning", "info")


@public
@dataclass(frozen=True, repr=False)
class Finding:
    """A fault or a risk. `message` says it in plain words, and the other fields say where.

    Examples
    --------
    >>> run = ts.Run()
    >>> run.record("logits", [1.0, np.nan])
    >>> finding = run.first_nonfinite()
    >>> finding.kind, finding.tensor, finding.index
    ('nonfinite', 'logits', (1,))
    """

    kind: str
    """"nonfinite", "range", "spike", "growth", "collapse", "outliers" or "dead"."""
    severity: str
    """"error", "warning" or "info"."""
    name: str
    """The module's name, or the name given to `Run.record`."""
    tensor: str
    """The name in the run, such as "mlp#2" or "attention[0]:grad"."""
    message: str
    step: int | None
    index: tuple[int, ...] | None
    """Of the first element that is not finite, or of the peak."""
    where: str = "output"
    """Or "input", for a value that arose before the module was called."""
    channels: tuple[int, ...] = ()
    related: tuple[str, ...] = ()
    """The other tensors that show the same thing, or that carried a NaN or an infinity on."""
    position: int | None = None
    """Of the peak in the sequence, if the run has a `position_axis`."""

    def __repr__(self) -> str:
        return printable(f"{self.severity}: {self.message}")

    @classmethod
    def _list(cls, findings: list[Finding]) -> Findings:
        """How a pickle makes `Findings`, so that it names only this public class."""
        return Findings(findings)

    def _paragraph(self) -> str:
        label = escape(self.severity)
        return f'<p class="ts-finding ts-{label}"><b>{label}</b> {escape(self.message)}</p>'

    def _repr_html_(self) -> str:
        return fragment(self._paragraph())


class Findings(list[Finding]):
    """A list that shows one finding to a line."""

    caveat = ""
    """Such as ", but 2 outputs were not read"."""

    def __reduce__(self) -> tuple[object, ...]:
        return Finding._list, (list(self),)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or f"No findings{self.caveat}."

    def _repr_html_(self) -> str:
        return fragment(*[finding._paragraph() for finding in self] or [paragraph(repr(self))])
