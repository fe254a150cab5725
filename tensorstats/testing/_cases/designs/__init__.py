"""Inputs for the composed operations, designed so that every term counts."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorstats._inputs.types import DType, is_float
from tensorstats.testing._cases.designs import attention, products, rows
from tensorstats.testing._cases.designs.draw import Design, Draw, Shapes
from tensorstats.testing._problems.arguments import make_problem
from tensorstats.testing._problems.composite import SIGNATURES, Composite, as_matrices, extents
from tensorstats.testing._problems.types import Array, limits_of

DESIGNS = {
    "matmul": products.MATMUL,
    "vecdot": products.VECDOT,
    "cumsum": products.CUMSUM,
    **dict.fromkeys(("logsumexp", "softmax", "log_softmax", "cross_entropy"), rows.SOFTMAX),
    **dict.fromkeys(("rms_norm", "layer_norm"), rows.NORMS),
    "attention": attention.ATTENTION,
}
_FLOAT_FAMILIES: tuple[str, ...] = ("significands", "random", "scales", "nans", "infinities")


def template_of(op: str, dtype: DType, keywords: dict[str, Any]) -> Composite:
    """A problem of single elements, which checks the keywords."""
    inputs = SIGNATURES[op].inputs.items()
    zeros = (np.zeros((1,) * len(axes), int if x == "target" else dtype) for x, axes in inputs)
    problem = make_problem(op, tuple(zeros), None, keywords)
    assert isinstance(problem, Composite)
    return problem


def _completed(op: str, given: Any) -> Shapes:
    """A design of rows lists only their shape, from which those of the other inputs follow."""
    if isinstance(given[0], tuple):
        return tuple(given)
    _, *others = SIGNATURES[op].inputs.values()
    return given, *(given[-1:] if axes else given[:-1] for axes in others)


def _values(op: str, design: Design, draw: Draw, shapes: Shapes) -> Sequence[Array]:
    if op == "matmul":
        a, b = as_matrices(op, shapes)
        x, y = design.make(draw, a, (*b[:-2], b[-1], b[-2]))
        return x.reshape(shapes[0]), y.mT.reshape(shapes[1])
    if op in ("vecdot", "attention"):
        return list(design.make(draw, *shapes))
    x = design.make(draw, shapes[0])
    if op == "cross_entropy":
        return x, np.resize(rows.targets(draw, x), shapes[1])
    weights = [draw.signs(shape) * draw.rng.uniform(0.5, 2, shape) for shape in shapes[1:2]]
    return x, *weights, *(draw.normal(shape) / 4 for shape in shapes[2:])


def _cast(x: Array, dtype: DType) -> Array:
    least, most = limits_of(dtype)
    if x.dtype != dtype:
        x = np.clip(x if least < 0 else np.abs(x), least, most)
    return np.asarray(x, dtype, order="C")


def _strided(x: Array, is_transposed: bool) -> Array:
    if is_transposed and x.ndim > 1:
        return x.mT.copy().mT
    return np.concatenate([x, x[..., :3]], -1)[..., : x.shape[-1]]


@np.errstate(all="ignore")
def _inputs(
    template: Composite, design: Design, shapes: Shapes, seed: list[int]
) -> tuple[Array, ...]:
    op, dtype, draw = template.op, template.x.dtype, Draw(template, np.random.default_rng(seed))
    inputs = [
        _cast(x, np.dtype(np.int64) if name == "target" else dtype)
        for name, x in zip(SIGNATURES[op].inputs, _values(op, design, draw, shapes), strict=True)
    ]
    if design.family == "strides":  # padded rows in one case, and transposed ones in the other
        return tuple(_strided(x, shapes != _completed(op, design.shapes[0])) for x in inputs)
    return tuple(inputs)


def designed(
    template: Composite, seed: int, shapes: Sequence[Shapes] | None = None
) -> Iterator[tuple[str, str, Callable[[], tuple[Array, ...]]]]:
    """The family and the name of each case, and what makes its inputs.

    With `shapes`, each design is made in each of those, and is contiguous.
    """
    op = template.op
    for given in shapes or ():
        extents(op, given)
    unsuited = ("limits",) if is_float(template.x.dtype) else _FLOAT_FAMILIES
    unsuited += () if shapes is None else ("empty", "strides", "large")
    for design in DESIGNS[op]:
        if design.family in unsuited:
            continue
        for each in dict.fromkeys(_completed(op, given) for given in shapes or design.shapes):
            shown = each if op in ("matmul", "vecdot", "attention") or shapes else each[:1]
            sizes = ("x".join(map(str, shape)) or "scalar" for shape in shown)
            name = "-".join([design.make.__name__.replace("_", "-"), *sizes])
            key = [seed, zlib.crc32(f"{design.family}-{name}".encode())]
            yield design.family, name, partial(_inputs, template, design, each, key)
