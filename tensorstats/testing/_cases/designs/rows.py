"""Rows for the softmax family and the norms, in which a few elements or one part decide."""

import math

import numpy as np

from tensorstats.testing._cases.designs.draw import (
    FEW_ROWS,
    NO_ROWS,
    OTHER_RANKS,
    ROWS,
    SHORT_ROWS,
    Design,
    Draw,
)
from tensorstats.testing._cases.designs.products import noise, one_nan
from tensorstats.testing._problems.composite import Shape
from tensorstats.testing._problems.types import Array


def _marks_in_a_row(draw: Draw, x: Shape) -> int:
    """Enough to cover every position, if the loss of one still shows."""
    needed = math.ceil(x[-1] / max(math.prod(x[:-1]), 1))
    return max(min(needed, 2 ** (draw.precision // 2 - 2), 32), 2)


def marks(draw: Draw, x: Shape) -> Array:
    """A few logits have all the weight. Few distinct values keep the bound narrow."""
    count = _marks_in_a_row(draw, x)
    heights = draw.integers((*x[:-1], count), 4) / 4
    return draw.marked(-102 - draw.integers(x, 8), heights - 1, count)


def peak(draw: Draw, x: Shape) -> Array:
    """A maximum that misses the peak makes its exponential overflow."""
    return draw.marked(-100 - draw.integers(x, 8), 1)


def plateau(draw: Draw, x: Shape) -> Array:
    """Equal terms, whose errors add up, weigh about as much as the peak."""
    depths = math.log(x[-1] + 1) + draw.rng.uniform(-1.5, 1, (*x[:-1], 1))
    return draw.marked(np.zeros(x) - depths, 0)


def levels(draw: Draw, x: Shape) -> Array:
    """Every stretch has a share of the weight, and a maximum of its own."""
    return np.asarray(np.rint(draw.parts(x) * 12) / 4 - draw.integers(x, 8) / 8)


def ramps(draw: Draw, x: Shape) -> Array:
    ramp = np.rint(np.linspace(-32, 32, x[-1])) / 32
    return ramp * draw.by_row(x, [2, 8, -2, -8, 30]) - draw.integers(x, 4) / 4


def shifted(draw: Draw, x: Shape) -> Array:
    """Far below zero, padding outweighs the row."""
    return levels(draw, x) + draw.by_row(x, [-7, -30, 5, 30, -60])


def far(draw: Draw, x: Shape) -> Array:
    return levels(draw, x) + draw.by_row(x, [100, -120, 1000, -1000])


def gaps(draw: Draw, x: Shape) -> Array:
    return draw.marked(draw.rng.uniform(-80, 0, x), 0)


def _masked(draw: Draw, x: Shape, mask: float) -> Array:
    """The rows hide all before a place, all after it, all but it, or a random half."""
    after, kind = np.arange(x[-1]) - draw.places(x), draw.by_row(x, range(4))
    hidden = np.choose(kind.astype(np.intp), [after < 0, after > 0, True, draw.signs(x) > 0])
    return np.where(hidden & (after != 0), mask, levels(draw, x))


def infinite(draw: Draw, x: Shape) -> Array:
    return _masked(draw, x, -math.inf)


def finite(draw: Draw, x: Shape) -> Array:
    return _masked(draw, x, -draw.format.largest / 4)


SOFTMAX = [
    Design("probes", marks, [*ROWS, *OTHER_RANKS]),
    Design("probes", peak, FEW_ROWS),
    Design("constants", plateau, FEW_ROWS[1:4]),
    Design("parts", levels, [*FEW_ROWS, ROWS[-1]]),
    Design("parts", ramps, FEW_ROWS[2:]),
    Design("offsets", shifted, FEW_ROWS),
    Design("offsets", far, SHORT_ROWS),
    Design("random", noise, FEW_ROWS),
    Design("scales", gaps, FEW_ROWS[:4]),
    Design("masks", infinite, FEW_ROWS),
    Design("masks", finite, FEW_ROWS[2:4]),
    Design("nans", one_nan, FEW_ROWS[2:4]),
    Design("empty", noise, NO_ROWS),
    Design("strides", levels, FEW_ROWS[2:4]),
    Design("large", marks, [(3, 2**20 + 3)]),
    Design("large", levels, [(41, 50_257), (70_001, 33)]),
]


def targets(draw: Draw, logits: Array) -> Array:
    """The likeliest class, or one at a boundary unless that is masked."""
    best, places = np.argmax(logits, -1, keepdims=True), draw.places(logits.shape)
    is_masked = np.take_along_axis(logits, places, -1) < -draw.format.largest / 8
    return np.where(is_masked | (draw.by_row(logits.shape, [0, 1, 0]) > 0), best, places)[..., 0]


def spikes(draw: Draw, x: Shape) -> Array:
    """A few elements make up the sum of squares, and the others are small but never zero."""
    count = _marks_in_a_row(draw, x)
    heights = draw.signs((*x[:-1], count)) * draw.rng.uniform(8, 12, (*x[:-1], count))
    return draw.marked(
        draw.signs(x) * draw.rng.uniform(1, 2, x) / math.sqrt(x[-1] + 1), heights, count
    )


def stretches(draw: Draw, x: Shape) -> Array:
    """Each has a mean and a spread of its own, and so has each row."""
    sizes = draw.by_row(x, [1, 4, 1 / 4])
    return np.asarray((draw.normal(x) * (draw.parts(x) + 0.1) + 4 * draw.parts(x) - 2) * sizes)


def offset(draw: Draw, x: Shape) -> Array:
    return draw.normal(x) + draw.by_row(x, [2, -8, 2 ** min(draw.format.bits // 2 - 1, 20)])


def near_eps(draw: Draw, x: Shape) -> Array:
    return draw.normal(x) * math.sqrt(draw.args["eps"] or 1e-5) * draw.by_row(x, [1, 1 / 4, 4, 30])


def constant(draw: Draw, x: Shape) -> Array:
    """Only eps keeps these from a division by zero."""
    return np.ones(x) * draw.by_row(x, [0, 0, 2**-6])


def huge(draw: Draw, x: Shape) -> Array:
    """Their squares overflow the input's type, or at least float16."""
    return draw.normal(x) * draw.by_row(x, [300, min(2 * draw.format.largest**0.5, 2.0**200)])


NORMS = [
    Design("probes", spikes, [*ROWS, *OTHER_RANKS]),
    Design("parts", stretches, [*FEW_ROWS, ROWS[-1]]),
    Design("offsets", offset, FEW_ROWS[:4]),
    Design("random", noise, [*SHORT_ROWS, *FEW_ROWS[3:]]),
    *(Design("scales", make, FEW_ROWS[1:4]) for make in (near_eps, constant, huge)),
    Design("nans", one_nan, FEW_ROWS[2:4]),
    Design("empty", noise, NO_ROWS),
    Design("strides", stretches, FEW_ROWS[2:4]),
    Design("large", spikes, [(17, 2**17 + 3)]),
    Design("large", stretches, [(521, 4099), (70_001, 33)]),
]
