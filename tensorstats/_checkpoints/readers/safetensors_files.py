"""The safetensors format: 8 bytes of length, a JSON header of that length, then the elements."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tensorstats._checkpoints.readers import files, json_header
from tensorstats._tensorstats import DTYPE_NAMES


def _code(name: str) -> str:
    """The format's code for a type: U8 for uint8, BF16 for bfloat16, F8_E4M3 for float8_e4m3fn."""
    return re.sub("LOAT|FNU?$", "", name.upper().replace("UINT", "U").replace("INT", "I"))


_DTYPES = {_code(name): name for name in DTYPE_NAMES if not re.search("(t4|t6)", name)}


def _read_header(content: NDArray[np.uint8]) -> tuple[dict[str, Any], int]:
    """The entries, and where the elements begin."""
    length = int.from_bytes(content[:8].tobytes(), "little")
    files.check_header_size(length)
    files.check_length(8 + length, content.size)
    header = json_header.parse(content[8 : 8 + length].tobytes())
    header.pop("__metadata__", None)
    files.check_count(len(header))
    return header, 8 + length


def _span(name: str, entry: object) -> tuple[int, int]:
    match entry:
        case {"dtype": str(code), "shape": shape, "data_offsets": [int(begin), int(end)]}:
            if files.is_shape(shape) and begin <= end and _fills(code, shape, end - begin):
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


def read_safetensors(file: BinaryIO) -> Iterator[files.Stored]:
    content = files.mapped(file)
    header, first = _read_header(content)
    spans = {name: _span(name, entry) for name, entry in header.items()}
    reached = 0
    for name, (begin, end) in sorted(spans.items(), key=lambda item: item[1]):
        if begin != reached:
            raise ValueError(
                f"its header is damaged: {name[:200]!r} overlaps a tensor or follows a gap"
            )
        reached = end
    files.check_length(first + reached, content.size)
    if spare := content.size - first - reached:
        raise ValueError(f"it is damaged: {spare:,} bytes at its end belong to no tensor")

    done = 0
    for name in sorted(spans, key=_natural_order):  # writers sort by type first
        begin, end = spans[name]
        done += end - begin
        data = content[first + begin : first + end]
        read = partial(_array, data, header[name]["dtype"], header[name]["shape"])
        yield files.Stored(name, done / max(reached, 1), read)
