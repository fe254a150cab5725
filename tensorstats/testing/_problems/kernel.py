"""What the caller says about the kernel under test, and the arithmetic that follows from it."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorstats._inputs.types import DType
from tensorstats.testing._problems.conventions import Conventions, as_conventions
from tensorstats.testing._problems.types import as_dtype

KEYWORDS = ("accumulate", "order", "flush_denormals", "conventions")
_TREE_LEAF = 16  # additions in a row that a tree may make before it branches


@dataclass(frozen=True)
class Kernel:
    accumulate: DType | None
    order: str | int
    flush_denormals: bool
    conventions: Conventions

    def depth(self, length: int) -> int:
        """The most additions that one of `length` elements takes part in."""
        if length <= 1:
            return 0
        if self.order == "tree":
            return min(length - 1, math.ceil(math.log2(length)) + _TREE_LEAF)
        block = length if self.order == "any" else min(int(self.order), length)
        return block - 1 + (length - 1) // block


def _order(given: Any) -> str | int:
    if isinstance(given, str) and given in ("any", "tree"):
        return given
    if isinstance(given, numbers.Integral) and not isinstance(given, bool) and int(given) > 0:
        return int(given)
    raise ValueError(f"order is {given!r}, not 'any', 'tree' or a positive block length")


def as_kernel(keywords: dict[str, Any]) -> Kernel:
    accumulate = keywords.get("accumulate")
    conventions = as_conventions(keywords.get("conventions"))
    flush = keywords.get("flush_denormals", conventions._flushes_denormals)
    if not isinstance(flush, bool | np.bool):
        raise TypeError(f"flush_denormals is {flush!r}, not True or False")
    accumulate = None if accumulate is None else as_dtype("accumulate", accumulate)
    return Kernel(accumulate, _order(keywords.get("order", "any")), bool(flush), conventions)
