"""Cuts a faulty input down, and writes the code that makes it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorstats._inputs.types import is_float
from tensorstats.testing._cases.layout import laid_out, strided_copy
from tensorstats.testing._problems.conventions import Conventions
from tensorstats.testing._problems.types import Array, as_dtype

_TRIALS = 400  # calls of the kernel for one input
_ELEMENTS = 2**27  # and the elements in all of them
_MOST_WRITTEN = 40  # elements spelled out in the code


def _halvings(n: int) -> Iterator[int]:
    return (2**j for j in reversed(range(n.bit_length())))


def _commonest(x: Array) -> tuple[Any, Array]:
    """The value that fills most of x, and where x differs from it."""
    bits = x.view(f"u{x.itemsize}")
    patterns, counts = np.unique(bits, return_counts=True)
    filler = patterns[np.argmax(counts)]
    return filler.view(x.dtype), bits != filler


class Shrinker:
    def __init__(self, x: Array, is_faulty: Callable[[Array], bool], keeps_shape: bool) -> None:
        self.x, self._is_faulty, self._keeps_shape, self._trials = x, is_faulty, keeps_shape, 0.0

    def _take(self, candidate: Array) -> bool:
        self._trials += max(candidate.size * _TRIALS / _ELEMENTS, 1)
        taken = self._trials <= _TRIALS and self._is_faulty(strided_copy(candidate))
        if taken:
            self.x = candidate
        return taken

    def _shorten(self, axis: int) -> None:
        before = (slice(None),) * axis
        for step in _halvings(self.x.shape[axis] - 1):
            for kept in (slice(-step), slice(step, None)):
                if step < self.x.shape[axis] and self._trials < _TRIALS and not self._keeps_shape:
                    part = self.x[(*before, kept)]
                    self._take(part.copy() if self.x.flags.c_contiguous else part)

    def _blank(self, filler: int) -> None:
        """Overwrites halves, then quarters and so on, wherever that leaves the fault."""
        pending = [(0, self.x.size)]
        while pending and self._trials < _TRIALS:
            start, stop = pending.pop(0)
            candidate = strided_copy(self.x)
            candidate.flat[start:stop] = filler
            is_new = candidate.tobytes() != self.x.tobytes()
            if is_new and not self._take(candidate) and stop - start > 1:
                pending += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]

    def run(self, identity: int) -> Array | None:
        """A smaller input that is still faulty, or None if not even a copy is."""
        if not (self._take(self.x.copy()) or self._take(self.x)):
            return None
        for axis in sorted(range(self.x.ndim), key=lambda axis: self.x.shape[axis]):
            self._shorten(axis)
        for filler in (identity, 1 - identity):
            if self.x.size > 4 and np.count_nonzero(_commonest(self.x)[1]) > 4:
                self._blank(filler)
        return self.x


def _number(value: Any) -> str:
    if is_float(value.dtype) and not np.isfinite(value):
        return "-" * bool(np.signbit(value)) + ("np.nan" if np.isnan(value) else "np.inf")
    return "-0.0" if is_float(value.dtype) and value == 0 and np.signbit(value) else str(value)


def _nested(x: Any) -> str:
    return f"[{', '.join(map(_nested, x))}]" if np.ndim(x) else _number(x[()])


def array_source(x: Array) -> list[str] | None:
    """Lines that make `x`, if they are few."""
    dtype = f'"{x.dtype}"'
    if not x.size:
        return [f"x = np.zeros({x.shape}, {dtype})"]
    filler, differs = _commonest(x)
    if x.size <= 8 or (x.size <= _MOST_WRITTEN and 2 * np.count_nonzero(differs) > x.size):
        lines = [f"x = np.array({_nested(x)}, {dtype})"]
    elif np.count_nonzero(differs) <= _MOST_WRITTEN:
        lines = [f"x = np.full({x.shape}, {_number(filler)}, {dtype})"]
        if differs.any():
            lines.append(f"x.flat[{np.flatnonzero(differs).tolist()}] = {_nested(x[differs])}")
    else:
        return None
    if not x.flags.c_contiguous:
        _, memory, offset = laid_out(x, x.strides)
        view = (
            f"np.ndarray(x.shape, x.dtype, np.zeros({memory.size}, x.dtype), {offset}, {x.strides})"
        )
        lines += [f"values, x = x, {view}", "x[...] = values"]
    return lines


def keyword_source(keywords: dict[str, Any]) -> str:
    """Each keyword after a comma."""

    def source(name: str, value: Any) -> str:
        if name in ("dtype", "accumulate", "intermediate", "operands") and not isinstance(
            value, str | None
        ):
            return f'"{as_dtype(name, value)}"'
        if isinstance(value, tuple):
            return f"({', '.join(source(name, part) for part in value)})"
        if isinstance(value, float | np.generic):
            return _number(np.asarray(value)[()])
        return "testing." * isinstance(value, Conventions) + repr(value).replace("'", '"')

    return "".join(f", {name}={source(name, value)}" for name, value in keywords.items())
