"""Inputs for attention. Scores have few terms, or one key wins by far, so bounds are narrow."""

import math

import numpy as np

from tensorstats.testing._cases.designs.draw import Design, Draw, Shapes
from tensorstats.testing._problems.composite import Shape
from tensorstats.testing._problems.types import Array

Inputs = tuple[Array, Array, Array]


def _unit(draw: Draw, q: Shape) -> float:
    """The product that gives a score of 1."""
    scale = draw.args["scale"]
    return math.sqrt(q[-1]) if scale is None else 1 / (scale or 1)


def _marked_values(draw: Draw, v: Shape) -> Array:
    """Each output is the weight of a few keys."""
    columns = (*v[:-2], v[-1], v[-2])
    count = min(math.ceil(v[-2] / max(v[-1], 1)), 2 ** (draw.precision // 2 - 2), 32)
    return draw.marked(np.zeros(columns), 1 + draw.rng.random((*columns[:-1], 1)), max(count, 1)).mT


def _scored(draw: Draw, q: Shape, scores: Array, gains: list[float]) -> tuple[Array, Array]:
    """Each query reads one column of k, and multiplies it by one of the gains."""
    return draw.marked(np.zeros(q), draw.by_row(q, gains) * _unit(draw, q)), scores


def even(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    return np.zeros(q), draw.normal(k), _marked_values(draw, v)


def weights(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    return *_scored(draw, q, draw.rng.uniform(-1, 1, k), [1, -1, 0.5]), _marked_values(draw, v)


def _stretches(draw: Draw, shape: Shape) -> Array:
    return draw.parts((*shape[:-2], shape[-1], shape[-2])).mT


def ramps(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    """The maximum rises from block to block, or comes first, and the blocks' values differ."""
    scores = np.linspace(-1, 1, k[-2])[:, None] + draw.rng.uniform(-0.1, 0.1, k)
    return *_scored(draw, q, scores, [1, 2, -2]), _stretches(draw, v) + draw.rng.random(v) / 4


def levels(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    scores = 2 * _stretches(draw, k) - 1
    return *_scored(draw, q, scores, [1, -2]), _stretches(draw, v) + draw.rng.random(v) / 4


def shifted(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    """Far below zero, padding and masked keys outweigh the others."""
    gains = [-3, -3, -min(2 ** (draw.precision - 6), 60)]
    return *_scored(draw, q, draw.rng.uniform(0.9, 1, k), gains), 1 + draw.rng.random(v)


def lookup(draw: Draw, q: Shape, k: Shape, v: Shape, score: float = 32) -> Inputs:
    """Each query is like one key, so that its output is one row of v, with all its bits."""
    keys, wanted = draw.signs(k), draw.places((*q[:-1], k[-2]))
    if draw.args["causal"]:
        own = np.minimum(np.arange(q[-2]), k[-2] - 1)[:, None]
        wanted = np.where(draw.by_row(q, [0, 1]), wanted % (own + 1), own)
    batch = np.broadcast_shapes(q[:-2], k[:-2])
    found = np.take_along_axis(
        np.broadcast_to(keys, (*batch, *k[-2:])), np.broadcast_to(wanted, (*batch, q[-2], 1)), -2
    )
    return np.resize(found, q) * (score * _unit(draw, q) / q[-1]), keys, draw.normal(v)


def far(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    return lookup(draw, q, k, v, 128)


def normal(draw: Draw, q: Shape, k: Shape, v: Shape) -> Inputs:
    return draw.normal(q) * _unit(draw, q) / math.sqrt(q[-1]), draw.normal(k), draw.normal(v)


def _heads(*sizes: tuple[int, int, int, int, int]) -> list[Shapes]:
    """From the batch, the heads, the queries, the keys and their depth."""
    return [((b, h, m, d), (b, h, n, d), (b, h, n, d)) for b, h, m, n, d in sizes]


_FEW = _heads(
    (2, 3, 5, 5, 8),
    (1, 2, 33, 33, 40),
    (2, 2, 129, 129, 64),
    (1, 2, 17, 300, 32),
    (1, 1, 515, 515, 80),
    (1, 2, 3, 2049, 64),
)
_MANY = _FEW + _heads(
    *((1, 2, n, n, 32) for n in (1, 2, 16, 17, 63, 64, 65, 128, 256, 257)),
    *((2, 1, 9, 9, d) for d in (1, 3, 16, 96, 128, 129, 256)),
    (1, 2, 70, 19, 16),
    (3, 2, 1, 1000, 128),
    (1, 1, 1025, 1025, 64),
    (1, 1, 2, 20_001, 16),
)

ATTENTION = [
    Design("probes", weights, _MANY),
    Design("probes", even, _FEW),
    Design("lookups", lookup, _FEW[1:]),
    *(Design("parts", make, _FEW[1:]) for make in (ramps, levels)),
    Design("offsets", shifted, _FEW[:4]),
    Design("offsets", far, _FEW[1:3]),
    Design("random", normal, _FEW[:3]),
    Design("strides", weights, _FEW[1:3]),
    Design("large", lookup, _heads((1, 2, 2051, 2051, 128), (33, 16, 33, 33, 64))),
    Design("large", levels, _heads((2, 4, 1, 4099, 64))),
]
