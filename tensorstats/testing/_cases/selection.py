"""The keywords that fit the cases to a kernel: `shapes`, `only` and `as_`."""

import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorstats._inputs.optional import require
from tensorstats._inputs.types import is_float
from tensorstats.testing._problems.composite import SIGNATURES, Shape, extents
from tensorstats.testing._problems.types import Array

Converter: TypeAlias = str | Callable[[Array], Any]
LIBRARIES = ("numpy", "torch", "jax")


def _shape(given: Any) -> Shape:
    shape = tuple(map(operator.index, given))
    if min(shape, default=0) < 0:
        raise ValueError(f"shapes has {shape}, in which a length is negative")
    return shape


def as_shapes(op: str, given: Any) -> list[tuple[Shape, ...]] | None:
    """For each entry, the shape of each input."""
    if given is None:
        return None
    if op == "arange":
        raise TypeError("arange has no input to take shapes; name one range with stop=")
    names = list(SIGNATURES[op].inputs) if op in SIGNATURES else ["x"]
    try:
        shapes = [tuple(map(_shape, entry if len(names) > 1 else [entry])) for entry in given]
    except TypeError:
        each = f"the shapes of {', '.join(names)}" if len(names) > 1 else "a shape, like (8, 100)"
        raise TypeError(f"shapes is {given!r}, not a list in which each entry is {each}") from None
    if not shapes:
        raise ValueError("shapes is empty, so nothing would be tested")
    for entry in shapes if op in SIGNATURES else ():
        extents(op, entry)  # it says so if they do not go together
    return list(dict.fromkeys(shapes))


def as_pattern(only: Any) -> re.Pattern[str]:
    if not isinstance(only, str | re.Pattern | None):
        raise TypeError(f"only is {only!r}, not a regular expression")
    try:
        return re.compile(only or "")
    except re.error as error:
        raise ValueError(f"only is {only!r}, which is no regular expression: {error}") from None


def as_converter(given: Any) -> Converter:
    if callable(given):
        return given  # type: ignore[no-any-return]
    if not isinstance(given, str) or given.lower() not in LIBRARIES:
        raise ValueError(f"as_ is {given!r}, not a function or one of {LIBRARIES}")
    return given.lower()


def converted(x: Array, as_: Converter) -> Any:
    """Other libraries have no negative strides, so such an array reaches them as a copy."""
    if as_ == "numpy":
        return x
    if min(x.strides, default=0) < 0:
        x = x.copy()
    if callable(as_):
        return as_(x)
    library = require(as_, f"as_={as_!r}")
    if as_ == "torch":  # from_numpy does not know bfloat16
        return library.from_numpy(x.view(f"u{x.itemsize}")).view(getattr(library, x.dtype.name))
    tensor = library.numpy.asarray(x)
    if tensor.dtype != x.dtype and (is_float(x.dtype) or not np.array_equal(tensor, x)):
        raise ValueError(f"JAX turns {x.dtype} into {tensor.dtype}, unless jax_enable_x64 is set")
    return tensor


def conversion_source(name: str, x: Array, as_: Converter) -> str:
    """Python that converts the array `name` as `converted` does."""
    if as_ == "numpy":
        return name
    name += ".copy()" * (min(x.strides, default=0) < 0)
    if as_ != "torch":
        return f"{'as_' if callable(as_) else 'jax.numpy.asarray'}({name})"
    if issubclass(x.dtype.type, np.number | np.bool):
        return f"torch.from_numpy({name})"
    return f'torch.from_numpy({name}.view("u{x.itemsize}")).view(torch.{x.dtype})'
