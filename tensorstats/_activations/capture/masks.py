"""A padding mask, and the tensors that it applies to.

It is made for tensors whose leading axes have its shape. A shape can match by chance, so where
there is doubt the mask is left out or applied, whichever is likelier right, and a note says so.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tensorstats._inputs.tensors import view

MaskNote = tuple[Literal["unmasked", "assumed"], str]  # a note's code and detail
NO_MATCH: MaskNote = ("unmasked", "")
_SECOND_AXIS = "another axis could be the positions"


class Fit(NamedTuple):
    """How a mask applies to a tensor."""

    where: NDArray[np.bool] | bool | None = None
    note: MaskNote | None = None


@dataclass(eq=False)
class Mask:
    """The fields after the first two are what a model's calls have shown; see scopes.py."""

    selected: NDArray[np.bool]
    has_padding: bool
    other_lengths: frozenset[int] = frozenset()
    """Of the other sequences in the pass."""
    new_lengths: frozenset[int] = frozenset()
    """Of tensors that hold only generated tokens, none of which is padding."""
    channels: Literal["first", "last"] | None = None
    """Where the module has its channels, if its class tells."""
    doubt: MaskNote | None = None
    """Whether a tensor of the mask's shape may belong to another sequence."""
    reached: int = 0
    """The length of the latest pass that began with the mask's positions."""

    @classmethod
    def of(cls, mask: object) -> Self:
        values = view(mask)[0]
        if values.ndim == 0 or values.dtype.kind in "OSU":
            raise TypeError(f"the mask must be an array of 0 and 1, not {type(mask).__name__}")
        if not ((values == 0) | (values == 1)).all():
            raise ValueError(
                "the mask must hold 1 for a real position and 0 for padding; "
                "for an additive mask, pass `mask == 0`"
            )
        return cls(values.astype(np.bool), not values.all())

    def fit(self, shape: tuple[int, ...]) -> Fit:
        ndim = self.selected.ndim
        if shape[:ndim] != self.selected.shape:
            return Fit(True) if self.new_lengths.intersection(shape[1:2]) else Fit(None, NO_MATCH)
        if not self.has_padding:
            return Fit(True)
        rest = shape[ndim:]
        notes = [note for note in (self.doubt, self._doubt_of_axes(rest)) if note]
        if (note := max(notes, default=None)) and note[0] == "unmasked":
            return Fit(None, note)
        return Fit(self.selected[(..., *(np.newaxis,) * len(rest))], note)

    def _doubt_of_axes(self, rest: tuple[int, ...]) -> MaskNote | None:
        """`rest` is the tensor's shape after the mask's."""
        batch, length = self.selected.shape[0], self.selected.shape[-1]
        if self.selected.ndim != 2:
            return ("assumed", _SECOND_AXIS) if rest[:1] == (length,) and rest[1:] else None
        if self.channels == ("first" if rest else "last"):
            return "unmasked", "axis 1 holds the layer's channels"
        if len(rest) > 1 and {length, *self.other_lengths}.intersection(rest):
            return "unmasked", _SECOND_AXIS  # as in (batch, heads, positions, width)
        if batch == length or (rest == (length,) and self.channels != "last"):
            return "assumed", _SECOND_AXIS
        return None

    def fit_rows(self, lengths: list[tuple[int, ...]]) -> Fit:
        """For a nested tensor, which matches if its rows hold just the real positions."""
        matches = self.selected.ndim == 2 and lengths == [(n,) for n in self.selected.sum(axis=1)]
        return Fit(None, None if matches else NO_MATCH)


class CurrentMask(threading.local):
    """The mask that `Run.masked` has set in this thread."""

    mask: Mask | None = None
