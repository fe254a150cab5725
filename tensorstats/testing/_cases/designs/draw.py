"""What the designs share: random draws that suit a type and a kernel, and the usual shapes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._cases.values import boundaries
from tensorstats.testing._problems.composite import Composite, Shape
from tensorstats.testing._problems.types import Array, format_of

Shapes = tuple[Shape, ...]  # one for each input


class Design(NamedTuple):
    """`make` takes a `Draw` and the shapes, and gives the inputs in float64."""

    family: str
    make: Callable[..., Any]
    shapes: Sequence[Any]


def rows_of(*lengths: int) -> list[Shape]:
    """Enough rows to mark each position of a short one, and never a round number of them."""
    return [(min(max(n + 2, 35), max(2**15 // n, 6) | 1), n) for n in lengths]


# At and just past the widths of vectors, tiles and workgroups, and some of no special kind.
ROWS = rows_of(
    *(1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 63, 64, 65, 100, 127, 128, 129, 256, 257, 513, 768),
    *(1000, 1024, 1025, 2049, 4096, 4097, 8193, 20_001),
)
FEW_ROWS = rows_of(3, 8, 33, 257, 1025, 4097)
SHORT_ROWS = rows_of(2, 3, 8, 33)
OTHER_RANKS = [(129,), (1, 257), (3, 5, 65), (2, 1, 3, 16), (1031, 5)]
NO_ROWS = [(0, 8)]


class Draw:
    def __init__(self, template: Composite, rng: np.random.Generator) -> None:
        self.rng, self.args = rng, template.args
        self.dtype = template.x.dtype
        types = self.dtype, template.accumulator, template.result
        if not is_float(
            self.dtype
        ):  # sums are exact, and factors that float8 holds fit any integer
            types = np.dtype("float8_e4m3fn"), FLOAT64, FLOAT64
        self.format, self.accumulator, result = map(format_of, types)
        self.precision = min(self.format.bits, result.bits)

    def normal(self, shape: Shape) -> Array:
        return self.rng.standard_normal(shape)

    def signs(self, shape: Shape) -> Array:
        return self.rng.integers(2, size=shape, dtype=np.int8) * 2.0 - 1

    def integers(self, shape: Shape, most: float) -> Array:
        """From 1 to `most`, and no more than the type holds."""
        top = int(max(min(most, 2**self.format.bits), 1))
        return self.rng.integers(1, top, shape, endpoint=True).astype(np.float64)

    def by_row(self, shape: Shape, choices: Sequence[float]) -> Array:
        """The rows take these in turn."""
        return np.resize(np.array(choices, np.float64), (*shape[:-1], 1))

    def places(self, shape: Shape, count: int = 1) -> Array:
        """So many positions in each row. Together they cover the boundaries, then the others."""
        n, wanted = shape[-1], math.prod(shape[:-1]) * count
        first = boundaries(n)
        others = self.rng.permutation(np.delete(np.arange(n), first))[:wanted]
        order = np.concatenate([first, others]).astype(np.intp)
        # A second round is shuffled, so that no row repeats another.
        places = np.append(order, self.rng.integers(max(n, 1), size=wanted))[:wanted]
        return places.reshape(count, -1).T.reshape(*shape[:-1], count)

    def marked(self, x: Array, marks: Any, count: int = 1) -> Array:
        """Overwrites so many elements of each row."""
        if x.size:
            np.put_along_axis(x, self.places(x.shape, count), marks, -1)
        return x

    def parts(self, shape: Shape) -> Array:
        """Rows of five stretches, each at its own level from 0 to 1."""
        levels = self.rng.random((*shape[:-1], 5))
        return levels[..., np.arange(shape[-1]) * 5 // max(shape[-1], 1)]

    def planted(self, x: Array, special: float) -> Array:
        """With the special value once in every other row, whose neighbours must not catch it."""
        return np.where(self.by_row(x.shape, [1, 0]), self.marked(x.copy(), special), x)
