"""NumPy's formats: .npy, and .npz, which is a ZIP archive of .npy files."""

import io
import math
import os
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic
from numpy.typing import NDArray

from tensorstats._checkpoints.readers import files

NPY_MAGIC = b"\x93NUMPY"
MAX_NPY_HEADER_BYTES = 65_536
_CHUNK_BYTES = 1 << 22
_HEADER_ERRORS = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, IndexError)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    length: int

    @property
    def end(self) -> int:
        """Of its array, counted from its own start."""
        return self.length + math.prod(self.shape) * self.dtype.itemsize

    def array(self, content: NDArray[np.uint8]) -> NDArray[Any]:
        if self.dtype == "V1":
            raise TypeError(
                "its type is raw bytes, which is how NumPy saves float8_e4m3fn and several other "
                "types; use .safetensors, or np.load(...).view(the type)"
            )
        if files.is_text_or_time(self.dtype):
            raise files.NoNumbersError(f"it has the unsupported type {self.dtype}")
        files.check_length(self.end, content.size)
        order: Any = "F" if self.fortran_order else "C"
        return np.ndarray(self.shape, self.dtype, content.data, self.length, order=order)


class _LongHeaderError(TypeError, ValueError):
    """It is a TypeError too, so that an archive's other members are still read."""


def _read_header(start: bytes) -> _Header:
    length = 12 + int.from_bytes(start[8:12], "little") if start[6:7] in (b"\2", b"\3") else 0
    if length > len(start) >= MAX_NPY_HEADER_BYTES:
        raise _LongHeaderError(
            f"its header has {length:,} bytes; the limit is {MAX_NPY_HEADER_BYTES:,}"
        )
    # NumPy saves float8_e5m2 under a name that it cannot load, and bfloat16 as two raw bytes.
    stream = io.BytesIO(start.replace(b"{'descr': '<f1'", b"{'descr': '<V1'", 1))
    try:
        major, _ = read_magic(stream)
        read = read_array_header_1_0 if major == 1 else read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # about files from Python 2
            shape, fortran_order, dtype = read(stream, MAX_NPY_HEADER_BYTES)
    except (*_HEADER_ERRORS, tokenize.TokenError) as error:
        raise ValueError(f"its header is cut short or damaged: {str(error)[:200]}") from None
    if major > 3:
        raise ValueError(f"it has the unknown format version {major}")
    if not files.is_shape(shape):
        raise ValueError("its header is damaged: no array has that shape")
    if b"{'descr': '<f1'" in start[: stream.tell()]:
        dtype = np.dtype("float8_e5m2")
    elif dtype == "V2":
        dtype = np.dtype("bfloat16")
    return _Header(shape, fortran_order, dtype, stream.tell())


def _read_array(file: BinaryIO, start: int, header: _Header) -> NDArray[Any]:
    return header.array(files.mapped(file, start))


def _refuse_rest(length: int, cause: str) -> None:
    raise TypeError(f"the file's last {length:,} bytes were not read: {cause}")


def read_npy(file: BinaryIO, name: str) -> list[files.Stored]:
    """Each `np.save` to an open file adds an array. Only several arrays take the name."""
    reads: list[Callable[[], object]] = []
    start, size = 0, os.fstat(file.fileno()).st_size
    while start < size:
        files.check_count(len(reads) + 1)
        file.seek(start)
        try:
            head = file.read(MAX_NPY_HEADER_BYTES)
            if not head.startswith(NPY_MAGIC):
                raise ValueError("it is not an array")
            header = _read_header(head)
            if header.dtype.hasobject:
                raise ValueError(files.PICKLED)
        except ValueError as error:
            if not reads:
                raise
            reads.append(partial(_refuse_rest, size - start, str(error)))
            break
        reads.append(partial(_read_array, file, start, header))
        start += header.end
    return [files.Stored(name if len(reads) > 1 else "", 1, read) for read in reads]


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.flag_bits & 1:
        raise TypeError("it is encrypted")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise TypeError("it is compressed in a way that NumPy does not use")
    try:
        with archive.open(member) as stream:
            start = stream.read(MAX_NPY_HEADER_BYTES)
            if not start.startswith(NPY_MAGIC):
                raise files.NoNumbersError("it is not an array")
            header = _read_header(start)
            if header.dtype.hasobject:
                raise TypeError("it is pickled, and unpickling can run code")
            # Grown as the bytes arrive, so that a forged length allocates nothing.
            content = bytearray(start)
            while len(content) <= header.end and (chunk := stream.read(_CHUNK_BYTES)):
                content += chunk
        if len(content) > header.end:
            raise TypeError("more bytes follow its array")
        return header.array(np.frombuffer(content, np.uint8))
    except _LongHeaderError:
        raise
    except (ValueError, *_ZIP_ERRORS) as error:
        raise ValueError(
            f"its member {member.filename[:200]!r} is damaged: {str(error)[:300]}"
        ) from None


class _GuardedFile:
    """Limits the size of a ZIP directory, which zipfile reads whole and turns into objects."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.is_opening = file, True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if not self.is_opening:
            return self._file.read(size)
        files.check_header_size(size)
        data = self._file.read(size)
        files.check_count(data.count(b"PK\x01\x02"))
        return data


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    guarded: Any = _GuardedFile(file)
    try:
        archive = zipfile.ZipFile(guarded)
    except _ZIP_ERRORS as error:
        raise ValueError(f"it is a ZIP archive that is cut short or damaged: {error}") from None
    guarded.is_opening, members = False, archive.infolist()
    if len({member.filename for member in members}) < len(members):
        raise ValueError("it is damaged: two of its members have the same name")
    # Members that shared their bytes would let a small file take hours.
    total = sum(member.compress_size for member in members)
    files.check_length(total, os.fstat(file.fileno()).st_size)
    return archive


def read_npz(archive: zipfile.ZipFile) -> Iterator[files.Stored]:
    members = archive.infolist()
    if members and not any(member.filename.lower().endswith(".npy") for member in members):
        raise ValueError("unknown format: it is a ZIP archive with no .npy member")
    for member in members:
        name = member.filename.removesuffix(".npy")
        yield files.Stored(name, member.compress_size, partial(_read_member, archive, member))
