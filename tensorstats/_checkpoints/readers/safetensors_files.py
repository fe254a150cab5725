"""The safetensors format: 8 bytes of length, a JSON header of that length, then the elements."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tensorstats._checkpoints.readers import files, json_header
from tensorstats._inputs.tensors import unpack_float4
from tensorstats._tensorstats import DTYPE_NAMES


def _code(name: str) -> str:
    """The format's code for a type: U8 for uint8, BF16 for bfloat16, F8_E4M3 for float8_e4m3fn."""
    return re.sub("LOAT|FNU?$", "", name.upper().replace("UINT", "U").replace("INT", "I"))


_DTYPES = {_code(name): name for name in DTYPE_NAMES if not re.match("u?int4|float[46]_", name)}
_BITS = {code: 8 * np.dtype(name).itemsize for code, name in _DTYPES.items()}
_BITS |= {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}


def is_safetensors(start: bytes) -> bool:
    return start[5:9] == b"\0\0\0{"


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
    return code not in _BITS or math.prod(shape) * _BITS[code] == 8 * length


def _read(file: BinaryIO, start: int, length: int, code: str, shape: list[int]) -> NDArray[Any]:
    if code not in _BITS:
        raise TypeError(f"it has the unsupported type {code}")
    if _BITS[code] == 6:
        raise TypeError(f"it has the type {code}, whose order of bits safetensors does not define")
    data = files.mapped(file, start, length)
    return (unpack_float4(data) if code == "F4" else data.view(_DTYPES[code])).reshape(shape)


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

    for name in sorted(spans, key=files.natural_order):  # writers sort by type first
        (begin, end), entry = spans[name], header[name]
        read = partial(_read, file, first + begin, end - begin, entry["dtype"], entry["shape"])
        yield files.Stored(name, end - begin, read)
