"""The operations that are composed of sums: their signatures, and one call of one of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import tensorstats as ts
from tensorstats._inputs.types import DType
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Signature:
    """Each letter is one of the last axes. Those before them are a batch, which broadcasts."""

    inputs: dict[str, str]
    result: str
    defaults: dict[str, Any] = field(default_factory=dict)
    finite: tuple[str, ...] = ()  # inputs whose NaNs and infinities kernels do not agree on


SIGNATURES = {
    "matmul": Signature({"a": "mn", "b": "np"}, "mp"),
    "vecdot": Signature({"a": "n", "b": "n"}, ""),
    "cumsum": Signature({"x": "n"}, "n"),
    "logsumexp": Signature({"x": "n"}, ""),
    "softmax": Signature({"x": "n"}, "n"),
    "log_softmax": Signature({"x": "n"}, "n"),
    "cross_entropy": Signature({"logits": "n", "target": ""}, ""),
    "rms_norm": Signature({"x": "n", "weight": "n"}, "n", {"eps": 1e-5}, ("weight",)),
    "layer_norm": Signature(
        {"x": "n", "weight": "n", "bias": "n"}, "n", {"eps": 1e-5}, ("weight", "bias")
    ),
    "attention": Signature(
        {"q": "md", "k": "nd", "v": "np"}, "mp", {"causal": False, "scale": None}, ("q", "k", "v")
    ),
}
RATIONAL = ("matmul", "vecdot", "cumsum")  # which tensorstats computes exactly
_SAMPLE = 2**15  # elements of the rows that stand for a whole problem


def as_matrices(op: str, shapes: tuple[Shape, ...]) -> list[Shape]:
    """The shapes, with a vector in `matmul` as a row on the left and as a column on the right."""
    if op != "matmul":
        return list(shapes)
    a, b = shapes
    return [(1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b]


def extents(op: str, shapes: tuple[Shape, ...]) -> tuple[Shape, dict[str, int]]:
    """The shape of the batch and the length of each lettered axis, if these shapes go together."""
    inputs = SIGNATURES[op].inputs
    wanted = ", ".join(f"{name}[{', '.join(['...', *axes])}]" for name, axes in inputs.items())
    mismatch = ValueError(f"{op} takes {wanted}, not the shapes {', '.join(map(str, shapes))}")
    if len(shapes) != len(inputs):
        raise mismatch
    lengths: dict[str, int] = {}
    batches = []
    for axes, shape in zip(inputs.values(), as_matrices(op, shapes), strict=True):
        first = len(shape) - len(axes)
        named = zip(axes, shape[first:], strict=False)
        if first < 0 or any(lengths.setdefault(axis, n) != n for axis, n in named):
            raise mismatch
        batches.append(shape[:first])
    try:
        return np.broadcast_shapes(*batches), lengths
    except ValueError:
        raise mismatch from None


@dataclass(frozen=True, eq=False)
class Composite(Problem):
    """`x` is the first input, and `args` has every argument of the signature."""

    others: tuple[Array, ...] = ()
    first_row: int = 0  # the position of the first query among the keys

    @property
    def signature(self) -> Signature:
        return SIGNATURES[self.op]

    @property
    def adds(self) -> bool:
        return True

    @property
    def named_inputs(self) -> dict[str, Array]:
        return dict(zip(self.signature.inputs, (self.x, *self.others), strict=True))

    def with_inputs(self, *inputs: Array) -> Self:
        return replace(self, x=inputs[0], others=inputs[1:])

    def _is_integer_result(self, actual: Array) -> bool:
        """Else a kernel that returns 32 bits might wrap at 8."""
        return actual.dtype.kind in "iu" and actual.itemsize >= self.x.itemsize

    @cached_property
    def extents(self) -> tuple[Shape, dict[str, int]]:
        return extents(self.op, tuple(x.shape for x in self.inputs))

    @cached_property
    def shape(self) -> Shape:
        batch, lengths = self.extents
        axes = self.signature.result
        if self.op == "matmul":
            axes = "m" * (self.x.ndim > 1) + "p" * (self.others[0].ndim > 1)
        return (*batch, *(lengths[axis] for axis in axes))

    @cached_property
    def length(self) -> int:
        """The terms of each sum."""
        return self.extents[1]["n"]

    @cached_property
    def is_empty(self) -> Array:
        return np.broadcast_to(False, math.prod(self.shape))  # conventions do not differ here

    @cached_property
    def intermediate(self) -> DType:
        return self.x.dtype if self.kernel.intermediate is None else self.kernel.intermediate

    @cached_property
    def matrices(self) -> list[Array]:
        """The inputs, each as a batch of matrices: a vector is one row, and a number is 1 by 1."""
        shapes = as_matrices(self.op, tuple(x.shape for x in self.inputs))
        ranks = map(len, self.signature.inputs.values())
        return [
            x.reshape(*shape[: len(shape) - rank], *(1,) * (2 - rank), *shape[len(shape) - rank :])
            for x, shape, rank in zip(self.inputs, shapes, ranks, strict=True)
        ]

    def batch(self, items: Array) -> list[Array]:
        """These items of the flattened batch. An input that all of them share has only one."""
        shape = self.extents[0]
        return [
            x.reshape(1, *x.shape[-2:])
            if math.prod(x.shape[:-2]) == 1
            else np.broadcast_to(x, (*shape, *x.shape[-2:]))[np.unravel_index(items, shape)]
            for x in self.matrices
        ]

    def around(self, outputs: list[int]) -> tuple[Self, Array]:
        """A small problem with the first of these outputs, and where its own lie in the whole.

        It has a few of their rows, or of a matrix the rows and columns near that output.
        """
        (batch, lengths), signature = self.extents, self.signature
        places = math.prod(batch), *(lengths[axis] for axis in signature.result)
        items, *position = np.unravel_index(outputs, places)
        most = 1 if "m" in lengths else max(_SAMPLE // max(self.length, 1), 1)
        items = np.array(list(dict.fromkeys(items))[:most])
        windows = {axis: range(n) for axis, n in lengths.items()}
        for axis, place in zip(signature.result, position, strict=True):
            if axis != "n":
                windows[axis] = windows[axis][max(place[0] - 8, 0) : place[0] + 8]
        inputs = []
        for x, axes in zip(self.batch(items), signature.inputs.values(), strict=True):
            cuts = (slice(windows[axis].start, windows[axis].stop) for axis in axes)
            inputs.append(x.reshape(len(x), *(lengths[axis] for axis in axes))[:, *cuts])
        grid: Any = np.ix_(items, *(np.array(windows[axis]) for axis in signature.result))
        first_row = self.first_row + windows.get("m", range(1)).start
        return replace(self.with_inputs(*inputs), first_row=first_row), np.asarray(
            np.ravel_multi_index(grid, places)
        )

    def reduce_where(self, op: str, where: Array | None, **args: Any) -> Array:
        """One of the `RATIONAL` operations, rounded once."""
        axis = {"axis": -1} if op == "cumsum" else {}
        return np.ravel(getattr(ts, op)(*self.inputs, **axis, **args))
