"""One call of one operation: its checked arguments, its types, and exact reductions of x."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import tensorstats as ts
from tensorstats._arguments import unpack
from tensorstats._device_array import mask_of
from tensorstats._tensors import view
from tensorstats.testing._conventions import Conventions
from tensorstats.testing._kernel import KEYWORDS, Kernel, as_kernel
from tensorstats.testing._types import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    as_array,
    as_dtype,
    holds,
    is_float,
    limits_of,
)

TOTALS = ("sum", "sumsq", "prod")
EXTREMA = ("min", "max", "absmax", "minmax")
POSITIONS = ("argmin", "argmax")

_ANY_REDUCTION = ("keepdims", "where")
ARGUMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(TOTALS, (*_ANY_REDUCTION, "dtype", "overflow")),
    "mean": (*_ANY_REDUCTION, "dtype"),
    **dict.fromkeys(("var", "std"), (*_ANY_REDUCTION, "dtype", "ddof")),
    "norm": (*_ANY_REDUCTION, "dtype", "ord"),
    **dict.fromkeys(EXTREMA, (*_ANY_REDUCTION, "initial")),
    **dict.fromkeys((*POSITIONS, "count_nonzero"), _ANY_REDUCTION),
}
ARGUMENTS |= {f"nan{op}": names for op, names in ARGUMENTS.items() if f"nan{op}" in ts.__all__}
ARGUMENTS["arange"] = ("start", "stop", "step", "dtype", "scale", "zero_point")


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

    def narrowed(self, mask: Array) -> Array:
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

    def with_kernel(self, **changes: Any) -> Problem:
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

    def answered_by(self, actual: Array) -> Problem:
        """With the result type of `actual`, where the caller named none and a kernel may choose."""
        chosen = np.dtype(actual.dtype.name)
        is_fixed = "dtype" in self.args or "dtype" not in ARGUMENTS[self.op] or "scale" in self.args
        if is_fixed or chosen == self.result or is_float(chosen) != is_float(self.result):
            return self
        if self.op == "arange":
            adopt = is_float(chosen)
        elif not is_float(chosen):
            least, most = limits_of(self.result)
            is_wide = chosen.itemsize >= self.result.itemsize
            adopt = is_wide and bool(np.any((actual < least) | (actual > most)))
        elif holds(chosen, self.result):  # it may be a narrower result, converted afterwards
            adopt = not np.array_equal(actual.astype(self.result), actual, equal_nan=True)
        else:
            adopt = chosen == (self.x.dtype if is_float(self.x.dtype) else FLOAT32)
        return replace(self, result=chosen) if adopt else self


def _result_type(op: str, dtype: DType, kernel: Kernel) -> DType:
    if op in (*POSITIONS, "count_nonzero"):
        return np.dtype(np.int64)
    if op in EXTREMA:
        return np.dtype(f"u{dtype.itemsize}") if op == "absmax" and dtype.kind == "i" else dtype
    if is_float(dtype):
        return FLOAT32 if dtype.itemsize == 1 else dtype
    size = max(dtype.itemsize, kernel.conventions.integer_bits // 8)
    if op in TOTALS:
        return np.dtype(f"{'u' if dtype.kind == 'u' else 'i'}{size}")
    return FLOAT64 if size == 8 else FLOAT32


def _range(x: object, axis: object, args: dict[str, Any], kernel: Kernel) -> Problem:
    if x is not None or axis is not None:
        raise TypeError("x and axis must be None for arange; pass start=, stop= and step=")
    if "stop" not in args and "start" not in args:
        raise TypeError("arange needs stop=")
    args = {"start": 0} | args
    ts.arange_length(**args)
    types = {name: args[name] for name in ("dtype", "scale", "zero_point") if name in args}
    if "dtype" not in args and "scale" not in args:
        ends = (args.get(name, 0) for name in ("start", "stop", "step"))
        whole = all(isinstance(end, int) or not is_float(view(end)[0].dtype) for end in ends)
        types["dtype"] = np.int64 if whole else FLOAT64
    result = ts.arange(0, **types).dtype
    return Problem("arange", np.empty(0, result), (), None, args, kernel, result)


def _reduction(op: str, x: object, axis: Any, args: dict[str, Any], kernel: Kernel) -> Problem:
    if x is None:
        raise TypeError(f"x is None, but {op} needs an input")
    data = as_array("x", x)
    if not data.dtype.isnative:
        data = data.astype(data.dtype.name)
    where = args.pop("where", None)
    if where is not None:
        where = unpack(data, where).where
    if (hidden := mask_of(x)) is not None:
        where = np.broadcast_to(~hidden if where is None else where & ~hidden, data.shape)
    try:
        axes = normalize_axis_tuple(range(data.ndim) if axis is None else axis, data.ndim)
    except TypeError:
        raise TypeError(f"axis is {axis!r}, not None, an integer or a tuple of them") from None
    if not axes and kernel.conventions.empty_axes == "all":
        axes = tuple(range(data.ndim))
    natural = _result_type(op.removeprefix("nan"), data.dtype, kernel)
    result = args.get("dtype", natural)
    if is_float(natural) and not is_float(result):
        raise TypeError(f"dtype is {result}, but {op} of {data.dtype} may be a fraction")
    getattr(ts, op)(np.zeros(1, data.dtype), **args)  # it names any other argument that is wrong
    return Problem(op, data, tuple(sorted(axes)), where, args, kernel, result)


def _check_accumulator(problem: Problem) -> None:
    stated, dtype = problem.kernel.accumulate, problem.x.dtype
    if stated is None or "dtype" not in ARGUMENTS[problem.op] or "scale" in problem.args:
        return
    if stated == np.bool or (is_float(dtype) and not is_float(stated)):
        raise ValueError(f"accumulate is {stated}, which cannot hold a total of {dtype}")
    if is_float(stated) and not is_float(problem.result):
        raise ValueError(
            f"accumulate is {stated}, but {problem.op} of {dtype} is an integer and must be exact; "
            "for a float result pass dtype= too"
        )


def check_names(op: object, keywords: dict[str, Any]) -> None:
    if not isinstance(op, str) or op not in ARGUMENTS:
        raise ValueError(f"op is {op!r}, not one of {', '.join(sorted(ARGUMENTS))}")
    if unknown := keywords.keys() - {*ARGUMENTS[op], *KEYWORDS}:
        known = ", ".join(ARGUMENTS[op] + KEYWORDS)
        raise TypeError(f"{op} takes no keyword {min(unknown)!r}, only {known}")


def pose(op: str, x: object, axis: object, keywords: dict[str, Any]) -> Problem:
    """Checks the arguments that all the public functions share."""
    check_names(op, keywords)
    kernel = as_kernel(keywords)
    args = {k: value for k, value in keywords.items() if k not in KEYWORDS and value is not None}
    if "dtype" in args:
        args["dtype"] = as_dtype("dtype", args["dtype"])
    if "overflow" in args and args["overflow"] in ("raise", "wrap"):
        kernel = replace(kernel, conventions=replace(kernel.conventions, overflow=args["overflow"]))
    is_range = op == "arange"
    problem = _range(x, axis, args, kernel) if is_range else _reduction(op, x, axis, args, kernel)
    _check_accumulator(problem)
    return problem
