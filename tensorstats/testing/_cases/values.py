"""The elements of test inputs: ordinary data, and probes in which every element matters.

A mark is an element that changes the result, among others that leave it alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorstats._inputs.types import is_float
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, Problem
from tensorstats.testing._problems.types import Array, format_of, limits_of

_CASE_SIZE = 2**18  # elements, unless that would leave fewer rows than the next
_LEAST_ROWS = 8


def boundaries(n: int) -> list[int]:
    """The positions where loops begin, end and hand over, with the likeliest faults first."""
    places = [n - 1, 0, n // 2, n - 2, 1, n // 2 - 1]
    for width in (2**j for j in (16, 8, 10, 5, 4, 3, 6, 7, 2, 12, 15, 9, 11, 13, 14)):
        if width < n:
            places += [width, width - 1, n - n % width, n - n % width - 1]
    return list(dict.fromkeys(place for place in places if 0 <= place < n))


class Values:
    """Makes elements that suit one operation, type and kernel."""

    def __init__(self, template: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = template, rng
        self.op, self.dtype = template.base, template.x.dtype
        self.is_float = is_float(self.dtype)
        self.is_signed = limits_of(self.dtype)[0] < 0
        self.compares = self.op in EXTREMA + POSITIONS or template.args.get("ord") == math.inf
        self.seeks_least = self.op in ("min", "argmin")
        self.sides = {"positive": 1} | ({"negative": -1} if self.is_signed else {})

    def cast(self, values: Any) -> Array:
        """The nearest values of the type; for an unsigned one, of the magnitudes."""
        values = np.asarray(values, np.float64)
        if not self.is_float:
            values = np.rint(values if self.is_signed else np.abs(values))
        with np.errstate(all="ignore"):
            return np.asarray(np.clip(values, *limits_of(self.dtype)).astype(self.dtype))

    def signs(self, shape: int | Sequence[int]) -> Array:
        return np.asarray(self.rng.choice([-1.0, 1.0], shape))

    def ordinary(self, shape: Sequence[int], length: int | None = None) -> Array:
        """Random data of which `length` elements, by default a row, give a result in range."""
        length = max(shape[-1] if length is None else length, 1)
        normal = np.asarray(self.rng.standard_normal(shape))
        if self.op == "prod" and self.is_float:
            return self.cast(self.signs(shape) * np.exp(normal / 2 / math.sqrt(length)))
        if self.op == "prod":
            rare = self.rng.random(shape) < 2 / (length + 2)
            odd_one = 0 if self.dtype == np.bool else self.rng.integers(2, 4, shape)
            return self.cast(self.signs(shape) * np.where(rare, odd_one, 1))
        if self.op == "count_nonzero":
            normal = normal * (self.rng.random(shape) < 0.7)
        return self.cast(normal if self.is_float or self.dtype == np.bool else normal * 20)

    def of_one_sign(self, shape: Sequence[int], sign: int = 1) -> Array:
        sizes = np.abs(self.ordinary(shape).astype(np.float64))
        return self.cast(sign * (sizes + (self.op != "prod")))

    def constant(self, shape: tuple[int, int]) -> Array:
        """Rows of equal terms, which round the same way, so that their errors add up."""
        rows, n = shape
        levels = [0.7, 1, 0.1] if self.op != "prod" else [1 + 1 / n, 1, 1 - 1 / n]
        return np.repeat(np.resize(self.cast(levels), rows), n).reshape(shape)

    @property
    def offsets(self) -> dict[str, float]:
        bits = format_of(self.dtype).bits if self.is_float else min(8 * self.dtype.itemsize - 1, 53)
        return {"moderate": 1.1 * 2 ** (bits // 4), "large": 1.1 * 2 ** (bits // 2 + 1)}

    def around(self, shape: Sequence[int], offset: float) -> Array:
        """A large mean beside a small spread."""
        return self.cast(offset + 2 * self.rng.standard_normal(shape))

    @property
    def scales(self) -> dict[str, float]:
        if not self.is_float:
            return {}
        form = format_of(self.dtype)
        return {
            "squares-overflow": math.sqrt(form.largest) * 2,
            "squares-underflow": math.sqrt(form.smallest) / 4,
            "small": max(1e-8, form.smallest_normal * 4),
            "denormal": form.smallest_normal / 2,
            "largest": form.largest,
        }

    def scaled(self, shape: Sequence[int], size: float) -> Array:
        return self.cast(self.signs(shape) * self.rng.uniform(0.5, 1, shape) * size)

    def any_integers(self, shape: Sequence[int]) -> Array:
        return np.asarray(self.rng.integers(*limits_of(self.dtype), shape, self.dtype, True))

    def _background(self, shape: tuple[int, int], low: bool) -> tuple[Array, float]:
        """Elements that leave the result alone, and a mark that changes it."""
        if self.compares and self.dtype == np.bool:
            return np.full(shape, low), not low
        if self.compares:
            mark = -100 if self.op in ("absmax", "norm") and self.is_signed else 100
            return self.cast(self.rng.integers(8, 16, shape)), 2 if low else mark
        if self.op == "prod":
            return np.ones(shape, self.dtype), 0 if self.dtype == np.bool else 2
        return np.zeros(shape, self.dtype), 8 if self.is_float else 1

    def _marks_in_a_row(self, n: int) -> int:
        """The most marks for which the loss of one still shows through the rounding errors."""
        problem = self.problem
        if self.compares or (self.op == "prod" and self.dtype == np.bool):
            return 1
        if self.op == "prod":
            return 6
        if not is_float(problem.result):
            return n
        roundings = problem.kernel.depth(n) + 64
        error = roundings * format_of(problem.accumulator).unit + format_of(problem.result).unit
        return max(int(1 / (32 * error)), 1)

    def _marked(self, n: int, rows: Sequence[Sequence[int]] | Array, low: bool) -> Array:
        x, mark = self._background((len(rows), n), low)
        np.put_along_axis(x, np.asarray(rows), mark, 1)
        return x

    def marked(self, n: int, rows: Sequence[Sequence[int]] | Array) -> Array:
        """A row for each list of positions. `minmax` gets them twice, for its two ends."""
        if self.op == "minmax":
            return np.concatenate([self._marked(n, rows, low) for low in (False, True)])
        return self._marked(n, rows, self.seeks_least)

    def sparse(self, n: int) -> Array:
        """Rows whose marks together cover every position, or as many as the size allows."""
        marks = min(self._marks_in_a_row(n), math.ceil(n / 4))
        rows = min(math.ceil(n / marks), max(_CASE_SIZE // n, _LEAST_ROWS))
        first = boundaries(n)
        others = self.rng.permutation(np.delete(np.arange(n), first))
        return self.marked(n, np.resize(np.concatenate([first, others]), (rows, marks)))

    def dense(self, n: int, rows: int) -> Array | None:
        """Small nonzero integers whose total is exact in any order, if there are such."""
        problem = self.problem
        if self.op not in ("sum", "sumsq", "count_nonzero") and problem.args.get("ord") != 1:
            return None
        room = shown = math.inf
        if is_float(problem.result):
            room = 2 ** format_of(problem.accumulator).bits - 1
            shown = 2 ** format_of(problem.result).bits
        cancels = self.op == "sum" and self.is_signed
        if n > (room if cancels else min(room, shown)):
            return None
        if not cancels:
            return self.cast(self.signs((rows, n)))
        # They nearly cancel, so that even a narrow result type holds the total, and they differ,
        # so that an error points at its element.
        top = min(room / n, 100, 2 ** format_of(self.dtype).bits if self.is_float else 100)
        half = self.rng.integers(1, int(top), (rows, (n - 1) // 2), endpoint=True)
        x = np.concatenate([half, -half, np.ones((rows, n - 2 * half.shape[1]))], axis=1)
        return self.cast(self.rng.permuted(x, axis=1))

    def probe(self, n: int) -> Array:
        """Rows in which a lost or doubled element cannot hide."""
        dense = self.dense(n, 4)
        return self.sparse(n) if dense is None else dense

    def covering(self, shape: tuple[int, int], turn: int = 0) -> Array:
        """Probes of this shape. Their marks go on from those of the turn before."""
        rows, n = shape
        if (dense := self.dense(n, rows)) is not None:
            return dense
        turn, low = divmod(turn, 2) if self.op == "minmax" else (turn, self.seeks_least)
        count = rows * min(self._marks_in_a_row(n), math.ceil(n / 4))
        others = self.rng.choice(n, min(count, n), replace=False)
        places = np.append(boundaries(n)[turn * count :], others).astype(np.intp)
        return self._marked(n, np.resize(places, count).reshape(-1, rows).T, bool(low))
