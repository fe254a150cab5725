"""One call of one operation: its arguments, its types, and exact reductions of x."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import tensorstats as ts
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float
from tensorstats.testing._problems.conventions import Conventions
from tensorstats.testing._problems.kernel import Kernel
from tensorstats.testing._problems.types import Array, holds, limits_of

TOTALS = ("sum", "sumsq", "prod")
EXTREMA = ("min", "max", "absmax", "minmax")
POSITIONS = ("argmin", "argmax")


class NoAnswerError(ValueError):
    """The conventions define no result for this input."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays with a value for each output are flat, in the C order of `shape`."""

    op: str
    x: Array  # for a range, no elements of its type
    axes: tuple[int, ...]
    where: Array | None
    args: dict[str, Any]
    kernel: Kernel
    result: DType
    _reductions: dict[object, Array] = field(init=False, default_factory=dict)

    @property
    def base(self) -> str:
        return self.op.removeprefix("nan")

    @property
    def inputs(self) -> tuple[Array, ...]:
        return tuple(self.named_inputs.values())

    @property
    def named_inputs(self) -> dict[str, Array]:
        return {} if self.op == "arange" else {"x": self.x}

    def with_inputs(self, *inputs: Array) -> Self:
        return replace(self, x=inputs[0])

    @property
    def adds(self) -> bool:
        """Whether there is an accumulator, and a choice of result type."""
        return self.base not in (*EXTREMA, *POSITIONS, "count_nonzero") and "scale" not in self.args

    @property
    def conventions(self) -> Conventions:
        return self.kernel.conventions

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.op == "arange":
            return (ts.arange_length(**self.args),)
        extents = enumerate(self.x.shape)
        if self.args.get("keepdims"):
            return tuple(1 if axis in self.axes else n for axis, n in extents)
        return tuple(n for axis, n in extents if axis not in self.axes)

    @cached_property
    def length(self) -> int:
        """The elements that each output covers, selected or not."""
        return math.prod(self.x.shape[axis] for axis in self.axes)

    @cached_property
    def accumulator(self) -> DType:
        """The type of the float arithmetic. An integer total is converted to it."""
        stated = self.kernel.accumulate
        if stated is not None and is_float(stated):
            return stated
        natural = self.x.dtype if is_float(self.x.dtype) and self.op != "arange" else self.result
        return FLOAT64 if natural.name == "float64" else FLOAT32

    @cached_property
    def selected(self) -> Array | None:
        """`where`, less the NaNs that are to be skipped."""
        compares = self.base in EXTREMA + POSITIONS
        skips = self.op != self.base or (compares and self.conventions.nan == "skip")
        if not (skips and is_float(self.x.dtype) and self.x.size and np.isnan(ts.max(self.x))):
            return self.where
        numbers: Array = np.asarray(self.x == self.x)
        return numbers if self.where is None else numbers & self.where

    def _count(self, mask: Array | None) -> Array:
        if mask is None:
            return np.broadcast_to(self.length, math.prod(self.shape))
        return np.ravel(ts.count_nonzero(mask, self.axes))

    @cached_property
    def count(self) -> Array:
        return self._count(self.selected)

    @cached_property
    def is_empty(self) -> Array:
        """The outputs of no elements at all, as opposed to those of skipped NaNs."""
        return np.asarray(self._count(self.where) == 0)

    def reduce(self, op: str, **args: Any) -> Array:
        """An exact reduction of the selected elements, which is done only once."""
        key = (op, repr(args))
        if key not in self._reductions:
            self._reductions[key] = self.reduce_where(op, self.selected, **args)
        return self._reductions[key]

    def reduce_where(self, op: str, where: Array | None, **args: Any) -> Array:
        return np.ravel(getattr(ts, op)(self.x, self.axes, where=where, **args))

    def selected_among(self, mask: Array) -> Array:
        return mask if self.selected is None else mask & self.selected

    def exact(self, dtype: DType) -> Array:
        """The operation's own result, rounded once to a float type."""
        if self.op == "arange":
            typed: dict[str, Any] = self.args | {"dtype": dtype}
            return np.asarray(ts.arange(**typed))
        args = {name: self.args[name] for name in ("ddof", "ord") if name in self.args}
        return self.reduce(self.op, dtype=dtype, **args)

    def by_output(self, like_x: Array) -> Array:
        """A view of an array of the input's shape, with the reduced axes last."""
        return np.moveaxis(like_x, self.axes, range(-len(self.axes), 0))

    def spread(self, values: Array) -> Array:
        """A value for each output, shaped to broadcast against the input."""
        return values.reshape([1 if a in self.axes else n for a, n in enumerate(self.x.shape)])

    def row(self, output: int) -> Problem:
        """The problem of one output alone, over a vector."""
        kept = [n for axis, n in enumerate(self.x.shape) if axis not in self.axes]
        index = np.unravel_index(output, kept)
        x = np.ravel(self.by_output(self.x)[index])
        where = None if self.where is None else np.ravel(self.by_output(self.where)[index])
        return replace(self, x=x, axes=(0,), where=where, args=self.args | {"keepdims": False})

    def with_kernel(self, **changes: Any) -> Self:
        changed = replace(self, kernel=replace(self.kernel, **changes))
        if changed.conventions == self.conventions:  # else other elements may be selected
            changed._reductions.update(self._reductions)
        return changed

    def parts(self) -> list[Problem]:
        """`minmax` as its two halves, and any other problem as it is."""
        if self.op != "minmax":
            return [self]
        initials = zip(("min", "max"), self.args.get("initial", (None, None)), strict=True)
        return [replace(self, op=op, args=self.args | {"initial": v}) for op, v in initials]

    def _is_integer_result(self, actual: Array) -> bool:
        """Whether its type is the kernel's own, and not one that it was converted to afterwards."""
        least, most = limits_of(self.result)
        is_wide = actual.itemsize >= self.result.itemsize
        return is_wide and bool(np.any((actual < least) | (actual > most)))

    def answered_by(self, actual: Array) -> Problem:
        """With the result type of `actual`, where the caller named none and a kernel may choose."""
        chosen = np.dtype(actual.dtype.name)
        is_fixed = "dtype" in self.args or not self.adds
        if is_fixed or chosen == self.result or is_float(chosen) != is_float(self.result):
            return self
        if self.op == "arange":
            adopt = is_float(chosen)
        elif not is_float(chosen):
            adopt = self._is_integer_result(actual)
        elif holds(chosen, self.result):  # it may be a narrower result, converted afterwards
            adopt = not np.array_equal(actual.astype(self.result), actual, equal_nan=True)
        else:
            adopt = chosen == (self.x.dtype if is_float(self.x.dtype) else FLOAT32)
        return replace(self, result=chosen) if adopt else self
