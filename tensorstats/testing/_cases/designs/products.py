"""Inputs for products and scans. Most are small integers, whose sums are exact in any order.

The designs of products give a and the transpose of b, so that each output combines two rows.
"""

import math

import numpy as np

from tensorstats.testing._cases.designs.draw import (
    FEW_ROWS,
    NO_ROWS,
    OTHER_RANKS,
    ROWS,
    Design,
    Draw,
)
from tensorstats.testing._problems.composite import Shape
from tensorstats.testing._problems.types import Array, limits_of

Pair = tuple[Array, Array]
_UNPAIRED = 8


def _factors(draw: Draw, a: Shape, b: Shape, most: int) -> Pair:
    most = min(most, math.isqrt((2**draw.accumulator.bits - 1) // max(a[-1], 1)))
    return draw.integers(a, most), draw.integers(b, most)


def _paired(x: Array, y: Array, order: Array) -> Pair:
    """Terms at mirrored places of `order` cancel, so that even a narrow result shows each one."""
    pairs = max(order.size - _UNPAIRED, 0) // 2
    first, second = order[:pairs], order[::-1][:pairs]
    x[..., second], y[..., second] = x[..., first], -y[..., first]
    return x, y


def cancelling(draw: Draw, a: Shape, b: Shape) -> Pair:
    x, y = _factors(draw, a, b, 4)
    return _paired(x * draw.signs(a), y * draw.signs(b), draw.rng.permutation(a[-1]))


def climbing(draw: Draw, a: Shape, b: Shape) -> Pair:
    """The total climbs beyond a narrow type, and returns by other steps."""
    order = np.arange(a[-1])
    draw.rng.shuffle(order[a[-1] // 2 :])
    return _paired(*_factors(draw, a, b, 15), order)


def positive(draw: Draw, a: Shape, b: Shape) -> Pair:
    return _factors(draw, a, b, 31)


def _significands(draw: Draw, shape: Shape) -> Array:
    return draw.signs(shape) * draw.rng.uniform(1, 2 - 2 * draw.format.unit, shape)


def left(draw: Draw, a: Shape, b: Shape) -> Pair:
    """Each output is one element of a, with all its bits."""
    return _significands(draw, a), draw.marked(np.zeros(b), 1)


def right(draw: Draw, a: Shape, b: Shape) -> Pair:
    return left(draw, b, a)[::-1]


def normal(draw: Draw, a: Shape, b: Shape) -> Pair:
    return draw.normal(a), draw.normal(b)


def rows(draw: Draw, a: Shape, b: Shape) -> Pair:
    """Rows of very different sizes, which one shared scale would lose."""
    (x, y), size = normal(draw, a, b), min(draw.format.largest**0.4, 2.0**90)
    return x * draw.by_row(a, [1, size, 1 / size]), y * draw.by_row(b, [1, size, 1 / size, 1])


def nan(draw: Draw, a: Shape, b: Shape) -> Pair:
    """Zero times NaN is NaN."""
    return draw.planted(draw.normal(a), math.nan), draw.normal(b) * (draw.signs(b) > 0)


def infinite(draw: Draw, a: Shape, b: Shape) -> Pair:
    return draw.normal(a), draw.planted(draw.normal(b), math.inf)


def extreme(draw: Draw, x: Shape) -> Array:
    """Integers of any size, and rows of the greatest and of the least, whose totals saturate."""
    least, most = limits_of(draw.dtype)
    values = draw.rng.integers(least, most, x, draw.dtype, endpoint=True)
    kind = draw.by_row(x, range(4))
    return np.where(kind == 1, most, np.where(kind == 2, least, values))


def extremes(draw: Draw, a: Shape, b: Shape) -> Pair:
    return extreme(draw, a), extreme(draw, b)


def _matrices(*sizes: tuple[int, int, int]) -> list[tuple[Shape, Shape]]:
    return [((m, n), (n, p)) for m, n, p in sizes]


def _product_designs(
    many: list[tuple[Shape, Shape]], few: list[tuple[Shape, Shape]]
) -> list[Design]:
    return [
        Design("probes", cancelling, many),
        *(Design("totals", make, few[2:]) for make in (climbing, positive)),
        *(Design("significands", make, few[:4]) for make in (left, right)),
        Design("random", normal, few),
        Design("scales", rows, few[:3]),
        Design("nans", nan, few[2:4]),
        Design("infinities", infinite, few[2:4]),
        Design("limits", extremes, few[:4]),
        Design("strides", cancelling, few[2:4]),
    ]


_FEW_MATRICES = _matrices(
    (33, 3, 17), (16, 8, 16), (35, 33, 37), (65, 257, 33), (9, 1025, 17), (17, 4097, 9)
)
_MATRICES = [
    *_FEW_MATRICES,
    *_matrices(*((5 + n % 7, n, 7 + n % 4) for _, n in ROWS)),
    *_matrices(*((n, n, n) for n in (1, 2, 16, 64, 128, 129, 256))),
    *_matrices((1, 513, 300), (300, 513, 1), (1, 4097, 1), (1031, 17, 5), (5, 17, 1031)),
    *_matrices((257, 65, 131), (131, 64, 259)),
    ((3, 17, 33), (3, 33, 9)),
    ((2, 3, 65, 40), (2, 3, 40, 33)),
    ((3, 17, 33), (33, 9)),
    ((2, 1, 5, 33), (3, 33, 9)),
    ((33,), (33, 9)),
    ((17, 33), (33,)),
]
_LONG_ROWS = [(3, 2**20 + 3), (1031, 3001), (70_001, 33)]

MATMUL = [
    *_product_designs(list(dict.fromkeys(_MATRICES)), _FEW_MATRICES),
    Design("empty", normal, _matrices((0, 8, 3), (3, 0, 5))),
    Design("large", cancelling, _matrices((1537, 1031, 1283), (3, 2**20 + 3, 2), (70_001, 33, 17))),
]
VECDOT = [
    *_product_designs(
        [*((x, x) for x in (*ROWS, *OTHER_RANKS)), ((35, 65), (65,))],
        [(x, x) for x in FEW_ROWS],
    ),
    Design("empty", normal, [(x, x) for x in (*NO_ROWS, (3, 0))]),
    Design("large", cancelling, [(x, x) for x in _LONG_ROWS]),
]


def wandering(draw: Draw, x: Shape) -> Array:
    """No term and no running total is zero, and a narrow result holds each total."""
    top = int(max(min(2**draw.accumulator.bits / max(x[-1], 1), 2**draw.precision, 100), 2))
    return np.asarray(np.diff(np.cumsum(draw.integers(x, top - 1), -1) % top + 1, prepend=0))


def rising(draw: Draw, x: Shape) -> Array:
    return draw.integers(x, min((2**draw.accumulator.bits - 1) / max(x[-1], 1), 255))


def returning(draw: Draw, x: Shape) -> Array:
    return np.multiply(*climbing(draw, x, x))


def single(draw: Draw, x: Shape) -> Array:
    return np.multiply(*left(draw, x, x))


def noise(draw: Draw, x: Shape) -> Array:
    return draw.normal(x)


def growing(draw: Draw, x: Shape) -> Array:
    """Late terms are huge, and must not touch the totals before them."""
    size = min(draw.format.largest**0.5, 2.0**90)
    return draw.normal(x) * np.geomspace(1 / size, size, x[-1])


def one_nan(draw: Draw, x: Shape) -> Array:
    return draw.planted(draw.normal(x), math.nan)


def one_infinity(draw: Draw, x: Shape) -> Array:
    return draw.planted(draw.normal(x), math.inf)


CUMSUM = [
    Design("probes", wandering, [*ROWS, *OTHER_RANKS]),
    *(Design("totals", make, FEW_ROWS[2:]) for make in (returning, rising)),
    Design("significands", single, FEW_ROWS[:4]),
    Design("random", noise, FEW_ROWS),
    Design("scales", growing, FEW_ROWS[:4]),
    Design("nans", one_nan, FEW_ROWS[2:4]),
    Design("infinities", one_infinity, FEW_ROWS[2:4]),
    Design("empty", noise, [*NO_ROWS, (3, 0)]),
    Design("limits", extreme, FEW_ROWS[:4]),
    Design("strides", wandering, FEW_ROWS[2:4]),
    Design("large", wandering, _LONG_ROWS),
]
