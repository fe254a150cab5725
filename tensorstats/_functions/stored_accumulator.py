"""The stored form of an accumulator. docs/formats.md describes it."""

from __future__ import annotations

import struct
import zlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorstats._functions.distribution import PAGE_BINS, Distribution
from tensorstats._inputs.states import COUNTS, MAX_ELEMENTS, States, state_type
from tensorstats._inputs.types import FLOAT64, DType

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

MAX_CHANNELS = 1 << 24

_MAGIC, _VERSION = b"\x89TSACC\r\n", 1
_ENVELOPE = struct.Struct("<8sIQI")  # magic, version, the body's length, a checksum of those
_HEADER = struct.Struct("<BbBBII")  # flags, channel axis, type, bytes of a count, channels, blocks
_WORDS = struct.Struct("<II")  # a block's key, and its number of pages
_HAS_CHANNELS, _HAS_DISTRIBUTION, _HAS_STATES = 1, 2, 4
_FINITE_PAGES = 2 * 2047
_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
)


class Contents(NamedTuple):
    channel_axis: int | None
    states: States | None
    distribution: Distribution | None


def _little(array: NDArray[Any], dtype: DTypeLike) -> bytes:
    return array.astype(np.dtype(dtype).newbyteorder("<"), copy=False).tobytes()


def _table_pages(table: NDArray[Any]) -> NDArray[Any]:
    return table[: len(table) // PAGE_BINS * PAGE_BINS].reshape(-1, PAGE_BINS)  # not the NaN count


def _encode_blocks(distribution: Distribution, count_type: str) -> list[bytes]:
    encoded = {}
    for key, block in distribution.blocks.items():
        number = key if distribution.channels is not None else _TYPES.index(key.name)
        rows = block if distribution.channels is not None else _table_pages(block)
        used = np.flatnonzero(rows.any(axis=1))
        if used.size:
            parts = (
                _WORDS.pack(number, len(used)),
                _little(used, "u4"),
                _little(rows[used], count_type),
            )
            encoded[number] = b"".join(parts)
    return [encoded[number] for number in sorted(encoded)]


def encode(contents: Contents) -> bytes:
    channel_axis, states, distribution = contents
    flags = _HAS_CHANNELS * (channel_axis is not None) | _HAS_DISTRIBUTION * bool(distribution)
    body = [_HEADER.pack(flags, channel_axis or 0, 0, 0, 0, 0)]
    if states:
        width = 8 if states.array["size"].max(initial=0) >> 32 else 4
        blocks = _encode_blocks(distribution, f"u{width}") if distribution else []
        sizes = _TYPES.index(states.dtype.name), width, states.array.size, len(blocks)
        header = _HEADER.pack(flags | _HAS_STATES, channel_axis or 0, *sizes)
        body = [header, _little(states.array, states.array.dtype), *blocks]
    checksum = 0
    for part in body:
        checksum = zlib.crc32(part, checksum)
    start = _MAGIC, _VERSION, sum(map(len, body))
    envelope = _ENVELOPE.pack(*start, zlib.crc32(_ENVELOPE.pack(*start, 0)[:-4]))
    return b"".join([envelope, *body, checksum.to_bytes(4, "little")])


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(f"the accumulator's bytes were altered: {fault}")


def _open_envelope(data: memoryview) -> memoryview:
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise ValueError("the bytes are not an accumulator's, or their signature was altered")
    if len(data) < _ENVELOPE.size:
        raise ValueError(f"the accumulator's bytes were cut short, to {len(data)}")
    _, version, length, checksum = _ENVELOPE.unpack_from(data)
    intact = zlib.crc32(data[: _ENVELOPE.size - 4]) == checksum
    if version > _VERSION:
        doubt = "" if intact else ", unless the bytes were altered"
        raise ValueError(
            f"the accumulator has format version {version}, which is newer than this tensorstats "
            f"can read ({_VERSION}); upgrade it{doubt}"
        )
    _require(intact and version > 0, "the checksum of their length does not match")
    whole = _ENVELOPE.size + length + 4
    if len(data) < whole:
        raise ValueError(f"the accumulator's bytes were cut short, to {len(data)} of {whole}")
    _require(len(data) == whole, f"{len(data) - whole} more follow their end")
    body = data[_ENVELOPE.size : -4]
    _require(zlib.crc32(body) == int.from_bytes(data[-4:], "little"), "the checksum does not match")
    return body


class _Reader:
    def __init__(self, body: memoryview) -> None:
        self.rest = body

    def take(self, size: int) -> memoryview:
        _require(size <= len(self.rest), "a length in them reaches past their end")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        stored = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(self.take(count * stored.itemsize), stored).astype(dtype)


def _type_of(code: int) -> DType:
    _require(code < len(_TYPES), f"there is no type {code}")
    return np.dtype(_TYPES[code])


def _check_states(states: States) -> None:
    array = states.array
    in_range = all(np.all((array[name] >= 0) & (array[name] <= MAX_ELEMENTS)) for name in COUNTS)
    _require(
        in_range and np.all(array["nonzero_count"] <= states.finite_counts()), "counts disagree"
    )
    for name in ("least", "greatest"):
        bits = array[name].astype(f"u{states.dtype.itemsize}")
        with np.errstate(invalid="ignore"):
            finite = np.isfinite(bits.view(states.dtype))
        _require(np.all(finite & (bits == array[name])), "an extreme is no finite element")


def _read_block(reader: _Reader, width: int) -> tuple[int, NDArray[Any], NDArray[Any]]:
    number, row_count = _WORDS.unpack(reader.take(_WORDS.size))
    places = reader.array("u4", row_count)
    counts = reader.array(f"u{width}", row_count * PAGE_BINS).reshape(-1, PAGE_BINS)
    _require(row_count and np.all(places[:-1] < places[1:]), "a block's rows are out of order")
    return number, places, counts


def _read_distribution(reader: _Reader, states: States, count: int, width: int) -> Distribution:
    _require(count <= _FINITE_PAGES, "they have too many blocks")
    blocks = [_read_block(reader, width) for _ in range(count)]
    numbers = [number for number, _, _ in blocks]
    _require(numbers == sorted(set(numbers)), "their blocks are out of order")
    channels = states.array.size if states.array.ndim else None
    distribution = Distribution(channels)
    totals = np.zeros(states.array.size)  # floats cannot wrap around
    if channels is None:
        distribution.make_room(map(_type_of, numbers))
        targets = list(map(_table_pages, distribution.blocks.values()))
    else:
        for number, places, counts in blocks:
            _require(number < _FINITE_PAGES and places[-1] < channels, "there is no such page")
            totals[places] += counts.sum(axis=1, dtype=FLOAT64)
        _require(np.array_equal(totals, states.finite_counts()), "counts disagree")
        distribution.make_room(numbers, int(states.array["size"].max(initial=0)))
        targets = list(distribution.blocks.values())
    for rows, (_, places, counts) in zip(targets, blocks, strict=True):
        _require(places[-1] < len(rows) and counts.max() <= MAX_ELEMENTS, "there is no such count")
        rows[places] = counts
    if channels is None:
        (bins,) = distribution.bins(states.dtype)
        _require(bins.counts.sum(dtype=FLOAT64) == states.finite_counts(), "counts disagree")
    return distribution


def decode(data: bytes | bytearray | memoryview) -> Contents:
    reader = _Reader(_open_envelope(memoryview(data).cast("B")))
    flags, axis, code, width, channels, blocks = _HEADER.unpack(reader.take(_HEADER.size))
    per_channel = bool(flags & _HAS_CHANNELS)
    _require(flags < 8 and -64 <= axis < 64, "their header makes no sense")
    states = None
    if flags & _HAS_STATES:
        _require(channels <= MAX_CHANNELS if per_channel else channels == 1, "too many channels")
        _require(width in (4, 8), "their header makes no sense")
        dtype = _type_of(code)
        array = reader.array(state_type(dtype), channels)
        states = States(array if per_channel else array.reshape(()), dtype)
        _check_states(states)
    distribution = Distribution(0 if per_channel else None) if flags & _HAS_DISTRIBUTION else None
    if states and distribution:
        distribution = _read_distribution(reader, states, blocks, width)
    _require(not reader.rest, "their lengths disagree")
    return Contents(axis if per_channel else None, states, distribution)
