"""What the readers of all formats share."""

import mmap
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_HEADER_BYTES = 100_000_000  # as in the safetensors package
MAX_TENSORS = 200_000
MAX_DIMENSIONS = 64
PICKLED = "it is pickled, and unpickling can run code; save the tensors as .safetensors or .npz"


class Stored(NamedTuple):
    """A tensor that has not been read yet."""

    name: str
    done: float
    """The share of the file that ends with this tensor."""
    read: Callable[[], NDArray[Any]]
    """Raises TypeError if the tensor is sound but unsupported."""


def is_shape(shape: object) -> bool:
    return (
        isinstance(shape, list | tuple)
        and len(shape) <= MAX_DIMENSIONS
        and all(type(extent) is int and 0 <= extent < 2**63 for extent in shape)
    )


def check_count(count: int) -> None:
    if count > MAX_TENSORS:
        raise ValueError(f"it has {count:,} tensors; the limit is {MAX_TENSORS:,}")


def check_header_size(length: int) -> None:
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"its header has {length:,} bytes; the limit is {MAX_HEADER_BYTES:,}")


def check_length(needed: int, present: int) -> None:
    if needed > present:
        raise ValueError(f"it is cut short: it has {present:,} bytes of {needed:,}")


def open_regular(path: Path) -> BinaryIO:
    """Opens only a regular file: a pipe could block for ever, and a device may have no end."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise ValueError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return path.open("rb")


def mapped(file: BinaryIO) -> NDArray[np.uint8]:
    """The file's bytes. The mapping lasts as long as any view of them."""
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
