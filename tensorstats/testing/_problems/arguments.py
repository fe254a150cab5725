"""Checks the arguments that all the public functions share, and makes a problem of them."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import tensorstats as ts
from tensorstats._inputs.arguments import selection_of
from tensorstats._inputs.tensors import mask_of, view
from tensorstats._inputs.types import FLOAT32, FLOAT64, DType, is_float
from tensorstats.testing._problems.composite import RATIONAL, SIGNATURES, Composite
from tensorstats.testing._problems.kernel import KEYWORDS, STEP_KEYWORDS, Kernel, as_kernel
from tensorstats.testing._problems.problem import EXTREMA, POSITIONS, TOTALS, Problem
from tensorstats.testing._problems.types import Array, as_array, as_dtype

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
ARGUMENTS |= {op: ("dtype", *signature.defaults) for op, signature in SIGNATURES.items()}
_LARGEST_FACTOR = 2.0**250  # so that float64, in which the steps are taken, does not overflow


def kernel_keywords(op: str) -> tuple[str, ...]:
    return KEYWORDS + STEP_KEYWORDS * (op in SIGNATURES)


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
    own = {name: value for name, value in args.items() if name != "overflow"}  # a convention here
    getattr(ts, op)(np.zeros(1, data.dtype), **own)  # it names any other argument that is wrong
    return Problem(op, data, tuple(sorted(axes)), where, args, kernel, result)


def _input(op: str, name: str, given: object) -> Array:
    if mask_of(given) is not None:
        raise TypeError(f"{name} is a masked array, which {op} does not take")
    data = as_array(name, given)
    data = data.astype(data.dtype.name, copy=False)
    if name == "target":
        if data.dtype.kind not in "iu":
            raise TypeError(f"target is {data.dtype}, but classes are integers")
        return data
    if not (is_float(data.dtype) or (op in RATIONAL and data.dtype != np.bool)):
        raise TypeError(f"{name} is {data.dtype}, which {op} does not take")
    if name in SIGNATURES[op].finite and not np.isfinite(ts.absmax(data, initial=0)):
        raise ValueError(f"{name} is not finite, and kernels differ on what {op} then gives")
    if data.dtype == FLOAT64 and op in (*RATIONAL, "rms_norm", "layer_norm", "attention"):
        largest = ts.absmax(data, where=np.isfinite(data), initial=0)
        if largest > _LARGEST_FACTOR:
            raise ValueError(f"{name} holds {largest:.3g}, but {op} is judged only up to 2**250")
    return data


def _check_composite(problem: Composite) -> None:
    op, args, (_, lengths) = problem.op, problem.args, problem.extents
    for name, least in (("eps", 0), ("scale", -_LARGEST_FACTOR)):
        if (value := args.get(name)) is not None:
            if not (isinstance(value, numbers.Real) and least <= float(value) <= _LARGEST_FACTOR):
                raise ValueError(f"{name} is {value!r}, not a number from {least:g} to 2**250")
            args[name] = float(value)
    if not isinstance(args.get("causal", False), bool | np.bool):
        raise TypeError(f"causal is {args['causal']!r}, not True or False")
    types = [x.dtype for name, x in problem.named_inputs.items() if name != "target"]
    if len({is_float(dtype) for dtype in (*types, problem.result)}) > 1:
        named = f"{' and '.join(map(str, types))} into {problem.result}"
        raise TypeError(f"{op} is judged on floats or on integers, but not from {named}")
    if op == "attention" and 0 not in problem.shape and 0 in (lengths["n"], lengths["d"]):
        raise ValueError("k is empty, so attention has no answer")
    if op == "cross_entropy":
        target = problem.others[0]
        if (strays := target[(target < 0) | (target >= problem.length)]).size:
            raise ValueError(f"target holds {strays[0]}, but there are {problem.length} classes")


def _composite(op: str, x: object, axis: object, args: dict[str, Any], kernel: Kernel) -> Problem:
    names, given = SIGNATURES[op].inputs, x if isinstance(x, tuple) else (x,)
    if len(given) != len(names):
        raise TypeError(f"{op} takes the inputs ({', '.join(names)}), but got {len(given)}")
    if axis is not None:
        raise TypeError(f"{op} takes no axis, since it works along the last")
    first, *others = (_input(op, *named) for named in zip(names, given, strict=True))
    args, result = SIGNATURES[op].defaults | args, args.get("dtype", first.dtype)
    problem = Composite(op, first, (), None, args, kernel, result, tuple(others))
    _check_composite(problem)
    return problem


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
    if unknown := keywords.keys() - {*ARGUMENTS[op], *kernel_keywords(op)}:
        known = ", ".join(ARGUMENTS[op] + kernel_keywords(op))
        raise TypeError(f"{op} takes no keyword {min(unknown)!r}, only {known}")


def make_problem(op: str, x: object, axis: object, keywords: dict[str, Any]) -> Problem:
    """For a composed operation, x may be the tuple of its inputs."""
    check_names(op, keywords)
    kernel = as_kernel(keywords)
    args = {k: value for k, value in keywords.items() if k in ARGUMENTS[op] and value is not None}
    if "dtype" in args:
        args["dtype"] = as_dtype("dtype", args["dtype"])
    if "overflow" in args:
        kernel = replace(kernel, conventions=replace(kernel.conventions, overflow=args["overflow"]))
    if op == "arange":
        problem = _range(x, axis, args, kernel)
    else:
        problem = (_composite if op in SIGNATURES else _reduction)(op, x, axis, args, kernel)
    _check_accumulator(problem)
    return problem
