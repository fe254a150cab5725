"""A padding mask, which applies to each tensor whose leading axes match it."""

import threading

import numpy as np
from numpy.typing import NDArray

from tensorstats._inputs.tensors import view


class Mask:
    def __init__(self, mask: object) -> None:
        values = view(mask)[0]
        if values.ndim == 0 or values.dtype.kind in "OSU":
            raise TypeError(f"the mask must be an array of 0 and 1, not {type(mask).__name__}")
        if not ((values == 0) | (values == 1)).all():
            raise ValueError(
                "the mask must hold 1 for a real position and 0 for padding; "
                "for an additive mask, pass `mask == 0`"
            )
        self._selected = values.astype(np.bool)
        self._has_padding = not self._selected.all()

    def where(self, shape: tuple[int, ...]) -> NDArray[np.bool] | bool | None:
        """None for a tensor that does not match."""
        if shape[: self._selected.ndim] != self._selected.shape:
            return None
        trailing = (np.newaxis,) * (len(shape) - self._selected.ndim)
        return self._selected[(..., *trailing)] if self._has_padding else True

    def has_lengths(self, lengths: list[tuple[int, ...]]) -> bool:
        """Whether a nested tensor with such rows holds just the real positions."""
        return self._selected.ndim == 2 and lengths == [(n,) for n in self._selected.sum(axis=1)]


class CurrentMask(threading.local):
    """The mask that `Run.masked` has set in this thread."""

    mask: Mask | None = None
