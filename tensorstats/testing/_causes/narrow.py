"""Replays a reduction in a narrow type, in the orders that kernels commonly add in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorstats._inputs.types import FLOAT64, DType
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array

_LANES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_BLOCKS = (32, 64, 128, 256, 512, 1024)
_LONG = 2**17  # terms, beyond which it would take seconds to try all of those


def _orders(combine: np.ufunc, n: int) -> Iterator[Callable[[Array], Any]]:
    """Ways to combine n terms in their own type: by lanes, by blocks, in pairs and backwards."""

    def rows(terms: Array, width: int) -> Array:
        return np.pad(terms, (0, -terms.size % width), constant_values=combine.identity).reshape(
            -1, width
        )

    def chain(terms: Array) -> Any:
        return combine.accumulate(terms)[-1]

    def pairs(terms: Array) -> Any:
        return terms[0] if terms.size == 1 else pairs(combine(*rows(terms, 2).T))

    for width in (width for width in _LANES if width <= n <= _LONG or width == 1):
        yield lambda terms, width=width: chain(chain(rows(terms, width)))  # type: ignore[misc]
    for width in (width for width in _BLOCKS if width < n <= _LONG):
        yield lambda terms, width=width: chain(chain(rows(terms, width).T))  # type: ignore[misc]
    yield pairs
    yield lambda terms: chain(terms[::-1])


def results_in(dtype: DType, row: Problem) -> Array:
    """What kernels that work in `dtype` give for one output."""
    x = (row.x if row.selected is None else row.x[row.selected]).astype(dtype)
    op, results = row.base, []
    for total in _orders(np.multiply if op == "prod" else np.add, x.size) if x.size else ():
        if op in ("sum", "prod", "mean"):
            result = float(total(x)) / (x.size if op == "mean" else 1)
        elif op in ("var", "std"):
            deviations = x - dtype.type(float(total(x)) / x.size)
            result = np.divide(
                float(total(deviations * deviations)), x.size - row.args.get("ddof", 0)
            )
        else:
            result = float(total(np.abs(x) if row.args.get("ord") == 1 else x * x))
        is_root = op == "std" or (op == "norm" and row.args.get("ord", 2) == 2)
        for last in (dtype, row.result):  # the type of the division and the root
            stored = np.array(result).astype(last)
            results.append(float((np.sqrt(stored) if is_root else stored).astype(row.result)))
    return np.unique(np.array(results, FLOAT64))


def ranges_in(dtype: DType, problem: Problem, exact: Array) -> list[Array]:
    """The range rounded to `dtype`, and as the usual formulas make it there."""
    start, step = exact[0], problem.args.get("step", 1)
    first, second, step = np.array([start, start + step, step]).astype(dtype)
    steps = np.arange(exact.size).astype(dtype)
    running = np.add.accumulate(np.where(steps == 0, first, step))
    return [exact.astype(dtype), first + steps * step, first + steps * (second - first), running]
