"""GGUF, the format of llama.cpp. The gguf package reads its header and decodes its blocks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tensorstats._checkpoints.readers import files
from tensorstats._inputs.optional import require

_CHUNK_ELEMENTS = 1 << 20


def _read_header(gguf: Any, path: Path, file: BinaryIO) -> Any:
    content = files.mapped(file)

    class Reader(gguf.GGUFReader):  # type: ignore[misc]
        # The package's own method would go on past the file's end for as long as a count says.
        def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
            dtype = np.dtype(dtype).newbyteorder(override_order or self.byte_order)
            files.check_length(int(offset) + int(count) * dtype.itemsize, content.size)
            return np.frombuffer(content, dtype, count, offset)

    try:
        with np.errstate(over="raise"):
            return Reader(path)
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        if str(error).startswith("it is cut short"):
            raise
        raise ValueError(
            f"its header is damaged, or too new for the gguf package: {str(error)[:200]}"
        ) from None


def _dequantize(gguf: Any, data: NDArray[np.uint8], kind: Any) -> NDArray[np.float32]:
    """A part at a time, since the package takes several times the memory of its result."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks, step = data.reshape(-1, size), _CHUNK_ELEMENTS // elements
    values = np.empty((len(blocks), elements), np.float32)
    try:
        with np.errstate(all="ignore"):  # a scale may be infinite
            for i in range(0, len(blocks), step):
                part = gguf.dequantize(blocks[i : i + step].ravel(), kind)
                values[i : i + step] = part.reshape(-1, elements)
    except NotImplementedError:
        raise TypeError(f"the gguf package cannot decode its type, {kind.name}") from None
    return values


def read_gguf(path: Path, file: BinaryIO) -> Iterator[files.Stored]:
    gguf = require("gguf", "reading a GGUF file")
    header = _read_header(gguf, path, file)
    files.check_count(len(header.tensors))
    is_swapped = header.byte_order == "S"

    def read(start: int, length: int, kind: Any, dtype: Any, shape: list[int]) -> NDArray[Any]:
        data: NDArray[Any] = files.mapped(file, start, length)
        if kind.name == "BF16":  # which the package gives as bytes, as it does blocks
            data = (data.view("u2").byteswap() if is_swapped else data).view("bfloat16")
        elif dtype != np.uint8:
            data = data.view(dtype)
        elif is_swapped:
            raise TypeError(f"the gguf package cannot decode big-endian {kind.name}")
        else:
            data = _dequantize(gguf, data, kind)
        return data.reshape(shape)

    for tensor in header.tensors:
        kind, dtype = tensor.tensor_type, tensor.data.dtype
        shape = tensor.shape.tolist()[::-1]  # the file has the fastest axis first
        yield files.Stored(
            tensor.name,
            tensor.n_elements,
            partial(read, tensor.data_offset, tensor.n_bytes, kind, dtype, shape),
            kind.name if dtype == np.uint8 and kind.name != "BF16" else None,
        )
