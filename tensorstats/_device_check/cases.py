"""Every operation on every type in every layout, on a device and on the CPU."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tensorstats as ts
from tensorstats._inputs.types import TYPES, DType, is_float, limits, widened


class Layout(NamedTuple):
    shape: tuple[int, ...]
    axis: tuple[int, ...] | None = None
    mask_shape: tuple[int, ...] | None = None
    view: Callable[[Any], Any] = lambda x: x
    any_bits: bool = False
    """Whether the elements are random bit patterns, and so of every size, or NaN."""


LAYOUTS = {
    "whole": Layout((2**18 + 5,)),
    "whole, of any bits": Layout((3001,), any_bits=True),
    "rows": Layout((37, 4104), (1,)),
    "short rows, of any bits": Layout((2003, 3), (1,), any_bits=True),
    "columns": Layout((3, 211, 264), (0, 1)),
    "odd columns, of any bits": Layout((301, 67), (0,), any_bits=True),
    "middle axis": Layout((9, 33, 49), (0, 2)),
    "masked elements": Layout((67, 1096), None, (67, 1096)),
    "masked tokens": Layout((3, 211, 264), (0, 1), (3, 211, 1)),
    "transposed": Layout((130, 257), (0,), view=lambda x: x.T),
    "sliced": Layout((61, 1003), (1,), view=lambda x: x[1:, 3::2]),
    "empty": Layout((0, 8), (0,)),
}


def _channel_axis(x: Any, axis: Any) -> int | None:
    return next((i for i in range(x.ndim) if axis is not None and i not in axis), None)


def _accumulate(x: Any, axis: Any, device: str, **options: Any) -> bytes:
    accumulator = ts.Accumulator(_channel_axis(x, axis), distribution=True)
    for _ in range(2):
        accumulator.update(x, device=device, **options)
    return accumulator.to_bytes()


def _vecdot(x: Any, axis: Any, **options: Any) -> Any:
    weights = np.linspace(-2, 2, math.prod(x.shape), dtype="f4").reshape(x.shape)
    return ts.vecdot(x, weights, axis=axis[-1] if axis else -1, dtype="f8", **options)


def _arange(x: Any, _: Any, device: str, **__: Any) -> NDArray[Any]:
    dtype = np.dtype(str(x.dtype).removeprefix("torch."))
    step = 0.001 if is_float(dtype) else 1
    return np.asarray(ts.arange(0, min(limits(dtype)[1], 99), step, dtype=dtype, device=device))


_WRAPPING = ["sum", "nansum", "sumsq", "prod", "nanprod"]
_PLAIN = [
    *("stats", "mean", "var", "std", "norm", "min", "max", "minmax", "absmax", "argmin", "argmax"),
    *("count_nonzero", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax", "nanargmin", "nanargmax"),
    "median",
]
# Each takes x and the axes, and the keywords `where` and `device`.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ts, name) for name in _PLAIN},
    **{name: functools.partial(getattr(ts, name), overflow="wrap") for name in _WRAPPING},
    "norm, ord=1": functools.partial(ts.norm, ord=1),
    "quantile": lambda x, axis, **options: ts.quantile(x, 0.3, axis, **options),
    "nanquantile": lambda x, axis, **options: ts.nanquantile(x, [0, 0.99], axis, **options),
    "histogram": lambda x, _, **options: ts.histogram(x, 37, (-3, 90), **options),
    "Accumulator": _accumulate,
    "arange": _arange,
    "vecdot": _vecdot,
    "quantized_mean": lambda x, axis, where, device: ts.quantized_mean(
        x, axis, scale=0.3, zero_point=3, out_scale=0.1, device=device
    ),
    "compare": lambda x, axis, **options: ts.compare(
        x, np.linspace(-2, 2, x.shape[-1], dtype="f4") + np.zeros(x.shape, "f4"), axis, **options
    ),
    "cast_report": lambda x, axis, **options: ts.cast_report(
        x, "int8", channel_axis=_channel_axis(x, axis), **options
    ),
    **{
        f"cast_report, {name}": lambda x, _, to=name, **options: ts.cast_report(x, to, **options)
        for name in ("mxfp4", "nvfp4", "nf4")
    },
}
_TYPE_NAMES = [dtype.name for dtype in TYPES]
_TYPES_TAKEN = {
    "quantized_mean": ["int8", "uint8"],
    "arange": [dtype.name for dtype in TYPES if dtype != np.bool and widened(dtype) == dtype],
}


class Case(NamedTuple):
    operation: str
    dtype: str
    layout: str

    def __str__(self) -> str:
        return f"{self.operation} of {self.dtype}, {self.layout}"


def all_cases() -> Iterator[Case]:
    """Each combination once. A driver may be too slow to build pipelines for them all, so every
    operation, type and layout comes in the first round, and each later round brings new pairs."""
    layouts = list(LAYOUTS)
    for sweep, turn in itertools.product(range(len(layouts)), range(len(TYPES))):
        for i, operation in enumerate(OPERATIONS):
            types = _TYPES_TAKEN.get(operation, _TYPE_NAMES)
            if turn < len(types):
                layout = layouts[(i + 5 * turn + sweep) % len(layouts)]
                yield Case(operation, types[(i + turn) % len(types)], layout)


@functools.cache
def _elements(dtype: DType, count: int, any_bits: bool, are_factors: bool) -> NDArray[Any]:
    rng = np.random.default_rng(count)
    if any_bits and dtype != np.bool:
        x = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()
    else:  # like activations: most are near 0, and a few are far larger or smaller
        values = rng.standard_normal(count) * np.exp(rng.standard_normal(count))
        x = np.clip(values if is_float(dtype) else 9 * values, *limits(dtype)).astype(dtype)
    if are_factors:  # or every product would be 0 or infinite
        x[rng.random(count) > 0.002] = 1
    return x


def to_torch(torch: Any, x: NDArray[Any], device: str) -> Any:
    """None if PyTorch has no such type. It crosses as integers, which PyTorch can always copy."""
    dtype = getattr(torch, x.dtype.name, None)
    return dtype and torch.from_numpy(x.view(f"i{x.itemsize}")).to(device).view(dtype)


def _outcome(case: Case, x: Any, where: Any, device: str) -> list[NDArray[Any]]:
    """The result's parts. A refusal, such as that of the least of no elements, is a result too."""
    try:
        result = OPERATIONS[case.operation](
            x, LAYOUTS[case.layout].axis, where=where, device=device
        )
    except (ValueError, OverflowError) as error:
        return [np.array(repr(error))]
    if isinstance(result, ts.Stats):
        result = tuple(result.to_dict().values())
    elif isinstance(result, ts.Comparison | ts.CastReport):
        result = tuple(np.nan if part is None else part for part in vars(result).values())
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]


def _difference(actual: NDArray[Any], expected: NDArray[Any], steps: int) -> str | None:
    """Says where they are over so many steps apart."""
    if (actual.dtype, actual.shape) != (
        expected.dtype,
        expected.shape,
    ) or actual.dtype.kind in "SU":
        same = actual.tobytes() == expected.tobytes()
        return None if same else f"{actual!s:.150} where the CPU has {expected!s:.150}"
    ours, cpus = (part.view(f"u{part.itemsize}") for part in (actual, expected))
    wrong = np.flatnonzero(np.maximum(ours, cpus) - np.minimum(ours, cpus) > steps)
    if not wrong.size:
        return None
    first = wrong[0]
    return f"output {first} is {actual.flat[first]!s} where the CPU has {expected.flat[first]!s}"


def _input_of(case: Case) -> tuple[NDArray[Any], NDArray[np.bool] | None]:
    """The array of which the case takes a view, and its mask."""
    shape, _, mask_shape, _, any_bits = LAYOUTS[case.layout]
    x = _elements(np.dtype(case.dtype), math.prod(shape), any_bits, case.operation.endswith("prod"))
    mask = None if mask_shape is None else np.random.default_rng(0).random(mask_shape) < 0.8
    return x.reshape(shape), mask


def expected_of(case: Case) -> list[NDArray[Any]]:
    whole, where = _input_of(case)
    return _outcome(case, LAYOUTS[case.layout].view(whole), where, "cpu")


def run_case(case: Case, device: str, torch: Any = None) -> str | None:
    """Says how the device differs from the CPU. With `torch`, it also reads that one's tensors."""
    view, (whole, where) = LAYOUTS[case.layout].view, _input_of(case)
    on_host = [view(whole), where]
    forms: dict[str, list[Any]] = {
        "a host array": on_host,
        "a DeviceArray": [a if a is None else ts.to_device(a, device) for a in on_host],
    }
    if torch and (tensor := to_torch(torch, whole, device)) is not None:
        mask = where if where is None else to_torch(torch, where, device)
        forms["a PyTorch tensor"] = [view(tensor), mask]
    expected = expected_of(case)
    steps = int(case.operation.endswith("prod") and is_float(whole.dtype))  # it alone may vary
    for form, (data, mask) in forms.items():
        for parts in zip(_outcome(case, data, mask, device), expected, strict=False):
            if difference := _difference(*parts, steps):
                return f"from {form}, {difference}"
    return None
