"""The ranges that test `arange`. Each has a name, a start, a stop and a step."""

from collections.abc import Iterator

import numpy as np

from tensorstats._inputs.types import DType, is_float
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import limits_of

Ranges = Iterator[tuple[str, float, float, float]]

_LENGTHS = (1, 2, 3, 7, 8, 9, 17, 33, 65, 127, 255, 257, 1025, 65537)


def _whole(dtype: DType) -> Ranges:
    for n in _LENGTHS:
        yield f"lengths-n{n}", 0, n, 1
    yield "large-up", 0, 2**21 + 1027, 1
    yield "large-down", 2**22 + 2**21, 3, -2
    yield "steps-uneven", 3, 100, 7
    yield "steps-down", 100, 3, -7
    yield "steps-through-zero", -20, 20, 3
    yield "empty-equal", 5, 5, 1
    if not is_float(dtype):
        least, most = map(int, limits_of(dtype))
        yield "limits-greatest", most - 9, most, 2
        yield "limits-least", least, least + 9, 2


def _fractional(rng: np.random.Generator, unit: float) -> Ranges:
    yield "steps-quarters", -2 * unit, 3 * unit, unit / 4
    for n in (3, 33, 257, 4097):
        start, step = rng.standard_normal(), (-1) ** int(rng.integers(2)) * rng.uniform(1, 10) / n
        # Half a step short of the next element, so that every library finds the same length.
        yield f"random-n{n}", start * unit, (start + (n - 0.5) * step) * unit, step * unit
    yield "offsets-large", 100.1 * unit, 101.15 * unit, 0.1 * unit


def ranges(template: Problem, rng: np.random.Generator) -> Ranges:
    """Some of them may not fit the type."""
    dtype, scale = template.result, template.args.get("scale")
    yield from _whole(dtype)
    if template.conventions.backward_ranges:
        yield "empty-backward", 5, 1, 1
    if scale is not None or is_float(dtype):
        yield from _fractional(rng, 1.0 if scale is None else 10 * float(scale))
