"""The safetensors format: 8 bytes of length, a JSON header of that length, then the elements."""

from __future__ import annotations

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._checkpoints.readers import json_header
from tensorstats._checkpoints.readers.stored import (
    Stored,
    check_count,
    check_header_size,
    check_length,
    is_shape,
    mapped,
)

if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

    from numpy.typing import NDArray

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _read_header(content: NDArray[np.uint8]) -> tuple[dict[str, Any], int]:
    """The entries, and where the elements begin."""
    length = int.from_bytes(content[:8].tobytes(), "little")
    check_header_size(length)
    check_length(8 + length, content.size)
    header = json_header.parse(content[8 : 8 + length].tobytes())
    header.pop("__metadata__", None)
    check_count(len(header))
    return header, 8 + length


def _span(name: str, entry: object) -> tuple[int, int]:
    match entry:
        case {"dtype": str(code), "shape": shape, "data_offsets": [int(begin), int(end)]}:
            if is_shape(shape) and begin <= end and _fills(code, shape, end - begin):
                return begin, end
    raise ValueError(f"its header is damaged at the tensor {name[:200]!r}")


def _fills(code: str, shape: list[int], length: int) -> bool:
    return code not in _DTYPES or math.prod(shape) * np.dtype(_DTYPES[code]).itemsize == length


def _array(data: NDArray[np.uint8], code: str, shape: list[int]) -> NDArray[Any]:
    if code not in _DTYPES:
        raise TypeError(f"it has the unsupported type {code}")
    return data.view(_DTYPES[code]).reshape(shape)


def _natural_order(name: str) -> str:
    """Puts layer 2 before layer 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(6), name[:1000])


def read_safetensors(file: BinaryIO) -> Iterator[Stored]:
    content = mapped(file)
    header, first = _read_header(content)
    spans = {name: _span(name, entry) for name, entry in header.items()}
    reached = 0
    for name, (begin, end) in sorted(spans.items(), key=lambda item: item[1]):
        if begin != reached:
            raise ValueError(
                f"its header is damaged: {name[:200]!r} overlaps a tensor or follows a gap"
            )
        reached = end
    check_length(first + reached, content.size)
    if spare := content.size - first - reached:
        raise ValueError(f"it is damaged: {spare:,} bytes at its end belong to no tensor")

    done = 0
    for name in sorted(spans, key=_natural_order):  # writers sort by type first
        begin, end = spans[name]
        done += end - begin
        data = content[first + begin : first + end]
        read = partial(_array, data, header[name]["dtype"], header[name]["shape"])
        yield Stored(name, done / max(reached, 1), read)
