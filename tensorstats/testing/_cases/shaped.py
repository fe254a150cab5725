"""Inputs of a given shape for the reductions: those that a kernel takes, and large ones."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tensorstats.testing._cases.inputs import families
from tensorstats.testing._cases.values import Values, boundaries
from tensorstats.testing._problems.composite import Shape
from tensorstats.testing._problems.types import Array, limits_of

Design = Callable[[Values, tuple[int, int]], Array]  # makes a row for each output
Recipes = Iterator[tuple[str, str, Callable[[Values], Array], int | None]]  # family, name, x, axis

_PROBED_ELEMENTS = 2**22  # in all the probes of one shape and axis, unless that leaves too few
_FEWEST_PROBES, _MOST_PROBES = 3, 16
_MILLION = 2**20 + 1027


def _places(shape: tuple[int, int], turn: int = 0) -> Array:
    """A boundary for each row, going on from where the turn before has stopped."""
    rows, n = shape
    return np.resize(np.roll(boundaries(n), -turn * rows), rows)


def _planted(values: Values, shape: tuple[int, int], special: float, turn: int = 0) -> Array:
    x = values.ordinary(shape)
    rows = np.arange(shape[0]) % 4 < 3  # the others show that it does not spread
    x[rows, _places(shape, turn)[rows]] = special
    return x


def _tied(values: Values, shape: tuple[int, int]) -> Array:
    places = np.stack([_places(shape), np.resize(np.roll(boundaries(shape[1]), -1), shape[0])], 1)
    return values.marked(shape[1], places)[: shape[0]]


def _filled(values: Values, shape: tuple[int, int], value: float) -> Array:
    return np.full(shape, value, values.dtype)


def _designs(values: Values, rows: int, n: int) -> dict[str, dict[str, Design]]:
    """By family and name. With few rows it takes several turns to visit the boundaries."""
    turns = min(math.ceil(len(boundaries(n)) / rows), _PROBED_ELEMENTS // (rows * n), _MOST_PROBES)
    least, most = limits_of(values.dtype)
    return {
        "probes": {
            f"turn{i}": partial(Values.covering, turn=i) for i in range(max(turns, _FEWEST_PROBES))
        },
        "random": {"normal": Values.ordinary}
        | {name: partial(Values.of_one_sign, sign=sign) for name, sign in values.sides.items()},
        "constants": {"equal": Values.constant},
        "zeros": {"only": partial(_filled, value=0), "some": partial(_planted, special=0)},
        "ties": {"pairs": _tied},
        "offsets": {name: partial(Values.around, offset=at) for name, at in values.offsets.items()},
        "limits": {
            "greatest": partial(_filled, value=most),
            "least": partial(_filled, value=least),
            "any": Values.any_integers,
        },
        "nans": {
            f"turn{i}": partial(_planted, special=math.nan, turn=i)
            for i in range(math.ceil(_FEWEST_PROBES / rows))
        },
        "infinities": {
            "positive": partial(_planted, special=math.inf),
            "negative": partial(_planted, special=-math.inf),
        },
        "scales": {name: partial(Values.scaled, size=size) for name, size in values.scales.items()},
    }


def _name(shape: Shape, axis: int | None) -> str:
    names = {None: "all", 0: "columns", len(shape) - 1: "rows"}
    return f"{'x'.join(map(str, shape)) or 'scalar'}-{names.get(axis, f'axis{axis}')}"


def _rows_of(shape: Shape, axis: int | None) -> tuple[int, int]:
    n = math.prod(shape) if axis is None else shape[axis]
    return math.prod(shape) // n, n


def _made(design: Design, shape: Shape, axis: int | None, values: Values) -> Array:
    rows = design(values, _rows_of(shape, axis))
    if axis is None:
        return rows.reshape(shape)
    return np.moveaxis(rows.reshape(*shape[:axis], *shape[axis + 1 :], -1), -1, axis).copy()


def of_shape(values: Values, shape: Shape) -> Recipes:
    """Every family that a shape can have, over each of its axes and over all of them."""
    axes = [*reversed(range(len(shape))), None] if len(shape) > 1 else [None]
    if not math.prod(shape):
        for axis in axes:
            yield "empty", _name(shape, axis), lambda values: np.zeros(shape, values.dtype), axis
        return
    for family in (family.__name__ for family in families(values)):
        for axis in axes:
            for name, design in _designs(values, *_rows_of(shape, axis)).get(family, {}).items():
                yield (
                    family,
                    f"{name}-{_name(shape, axis)}",
                    partial(_made, design, shape, axis),
                    axis,
                )


def large(values: Values) -> Recipes:
    """Millions of elements, where kernels split an output among threads or go over a grid again."""
    designs: list[tuple[str, Design, Shape, int | None]] = [
        ("probes", Values.covering, (3 * _MILLION,), None),
        ("positive", Values.of_one_sign, (2 * _MILLION,), None),
        ("probes", Values.covering, (3, _MILLION), 1),
        ("probes", partial(Values.covering, turn=1), (_MILLION, 2), 0),
        ("probes", Values.covering, (1537, 2051), 1),
        ("normal", Values.ordinary, (_MILLION, 2), 1),
    ]
    if values.op in ("var", "std"):  # with order="any", no loss is provable from two million on
        designs.append(("probes", Values.covering, (3 * _MILLION // 2,), None))
    for name, design, shape, axis in designs:
        yield "large", f"{name}-{_name(shape, axis)}", partial(_made, design, shape, axis), axis
