"""Checks the arguments that all the public functions share, and makes a problem of them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import tensorstats as ts
from tensorstats._inputs.arguments import selection_of
from tensorstats._inputs.tensors import mask_of, view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float
from tensorstats.testing._problems.kernel import KEYWORDS, Kernel, as_kernel
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, TOTALS, Problem
from tensorstats.testing._problems.types import as_array, as_dtype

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
    where = selection_of(None if where is True else where, data.shape)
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
    if stated is None or not problem.adds:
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


def make_problem(op: str, x: object, axis: object, keywords: dict[str, Any]) -> Problem:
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
