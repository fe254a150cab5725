"""What the caller says about the kernel under test, and the arithmetic that follows from it."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorstats._inputs.types import DType, is_float
from tensorstats.testing._problems.conventions import Conventions, as_conventions
from tensorstats.testing._problems.types import Format, as_dtype, format_of

KEYWORDS = ("accumulate", "order", "flush_denormals", "conventions")
STEP_KEYWORDS = ("operands", "rounding", "intermediate", "function_ulp")  # of composed operations
TF32 = Format(11, 2.0**-11, (2 - 2.0**-10) * 2.0**127, 2.0**-126, 2.0**-136, has_infinity=True)
TREE_LEAF = 16  # additions in a row that a tree may make before it branches


@dataclass(frozen=True)
class Kernel:
    accumulate: DType | None
    order: str | int
    flush_denormals: bool
    conventions: Conventions
    operands: str | None = None
    rounding: str = "nearest"
    intermediate: DType | None = None
    function_ulp: float = 4

    @property
    def operand_format(self) -> Format | None:
        if self.operands is None:
            return None
        return TF32 if self.operands == "tf32" else format_of(np.dtype(self.operands))

    def depth(self, length: int) -> int:
        """The most additions that one of `length` elements takes part in."""
        if length <= 1:
            return 0
        if self.order == "tree":
            return min(length - 1, math.ceil(math.log2(length)) + TREE_LEAF)
        block = length if self.order == "any" else min(int(self.order), length)
        return block - 1 + (length - 1) // block


def _order(given: Any) -> str | int:
    if isinstance(given, str) and given in ("any", "tree"):
        return given
    if isinstance(given, numbers.Integral) and not isinstance(given, bool) and int(given) > 0:
        return int(given)
    raise ValueError(f"order is {given!r}, not 'any', 'tree' or a positive block length")


def _float_type(keyword: str, given: Any) -> DType:
    if not is_float(dtype := as_dtype(keyword, given)):
        raise TypeError(f"{keyword} is {dtype}, not a float type")
    return dtype


def _steps(keywords: dict[str, Any]) -> dict[str, Any]:
    """The `STEP_KEYWORDS` that are given."""
    given = {name: keywords[name] for name in STEP_KEYWORDS if keywords.get(name) is not None}
    if (operands := given.get("operands")) is not None:
        is_tf32 = isinstance(operands, str) and operands.lower() == "tf32"
        given["operands"] = "tf32" if is_tf32 else _float_type("operands", operands).name
    if "intermediate" in given:
        given["intermediate"] = _float_type("intermediate", given["intermediate"])
    if (rounding := given.get("rounding", "nearest")) not in ("nearest", "truncate"):
        raise ValueError(f"rounding is {rounding!r}, not 'nearest' or 'truncate'")
    ulps = given.get("function_ulp", Kernel.function_ulp)
    if not (isinstance(ulps, numbers.Real) and 0 <= float(ulps) < math.inf):
        raise ValueError(f"function_ulp is {ulps!r}, not a finite number of at least 0")
    return given | {"function_ulp": float(ulps)}


def as_kernel(keywords: dict[str, Any]) -> Kernel:
    accumulate = keywords.get("accumulate")
    conventions = as_conventions(keywords.get("conventions"))
    flush = keywords.get("flush_denormals", conventions._flushes_denormals)
    if not isinstance(flush, bool | np.bool):
        raise TypeError(f"flush_denormals is {flush!r}, not True or False")
    accumulate = None if accumulate is None else as_dtype("accumulate", accumulate)
    order = _order(keywords.get("order", "any"))
    return Kernel(accumulate, order, bool(flush), conventions, **_steps(keywords))
