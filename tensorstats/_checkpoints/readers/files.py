"""What the readers of all formats share."""

import contextlib
import mmap
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorstats._display.words import printable

MAX_HEADER_BYTES = 100_000_000  # as in the safetensors package
MAX_TENSORS = 200_000
MAX_DIMENSIONS = 64
MAX_SPARSE_ELEMENTS = 1 << 30
PICKLED = "it is pickled, and unpickling can run code; save the tensors as .safetensors or .npz"


class Stored(NamedTuple):
    """A tensor that has not been read yet."""

    name: str
    size: int
    """Roughly how much work it is, beside the other tensors of its format."""
    read: Callable[[], object]
    """Raises TypeError if the tensor is sound but unsupported."""
    dtype: str | None = None
    """The name of the stored type, if `read` decodes that into another."""


class NoNumbersError(TypeError):
    """An entry is something like text, so skipping it hides no NaN. Any other skip may."""


@contextlib.contextmanager
def naming(what: str) -> Iterator[None]:
    """Puts a name before the cause of a refusal. It also serves as a decorator."""
    try:
        yield
    except ValueError as error:
        raise ValueError(printable(f"{what}: {error}")) from None


def is_text_or_time(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "SUMm"


def natural_order(name: str) -> str:
    """Puts layer 2 before layer 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(6), name[:1000])


def is_shape(shape: object) -> bool:
    return (
        isinstance(shape, list | tuple)
        and len(shape) <= MAX_DIMENSIONS
        and all(type(extent) is int and 0 <= extent < 2**63 for extent in shape)
    )


def check_count(count: int) -> None:
    if count > MAX_TENSORS:
        raise ValueError(f"it has {count:,} tensors; the limit is {MAX_TENSORS:,}")


def check_sparse(elements: int) -> None:
    if elements > MAX_SPARSE_ELEMENTS:
        raise TypeError(f"it is sparse, and has more than {MAX_SPARSE_ELEMENTS:,} elements")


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


def path_beside(folder: Path, name: str, role: str) -> Path:
    """A file that another one names. It is judged as written, since caches link to elsewhere."""
    written = PureWindowsPath(name)  # which knows both slashes, and drive letters
    if written.anchor or ".." in written.parts or not written.parts or "\0" in name:
        raise ValueError(f"the {role} {name[:200]!r} is outside the model's folder")
    return folder.joinpath(*written.parts)


def mapped(file: BinaryIO, start: int = 0, length: int | None = None) -> NDArray[np.uint8]:
    """Bytes of a file, by default to its end. They take memory only while they have a view."""
    present = os.fstat(file.fileno()).st_size
    length = max(present - start, 0) if length is None else length
    if min(start, length) < 0:
        raise ValueError("its place in the file is negative")
    check_length(start + length, present)
    if length == 0:
        return np.empty(0, np.uint8)
    skew = start % mmap.ALLOCATIONGRANULARITY
    pages = mmap.mmap(file.fileno(), skew + length, access=mmap.ACCESS_READ, offset=start - skew)
    return np.frombuffer(pages, np.uint8, offset=skew)
