"""The stored form of a run, which docs/formats.md specifies."""

from __future__ import annotations

import json
import struct
import zlib
from array import array
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

import numpy as np

from tensorstats import _tensorstats
from tensorstats._activations.findings.finding import Finding
from tensorstats._activations.run import MAX_NAME_LENGTH, MAX_NAMES, MAX_STEPS, Run
from tensorstats._activations.store.atomic import write_atomically
from tensorstats._activations.store.series import COLUMNS, COUNT_COLUMNS, Series, Totals
from tensorstats._checkpoints.readers import json_header
from tensorstats._checkpoints.readers.stored import (
    check_header_size,
    check_length,
    is_shape,
    mapped,
    open_regular,
)
from tensorstats._display.words import printable
from tensorstats._functions.accumulator import Accumulator

if TYPE_CHECKING:
    import os
    from collections.abc import Iterator

MAGIC, VERSION = b"\x89TSRUN\r\n", 1
_START = struct.Struct("<8sIQQ")  # the magic, the version, and the lengths of header and blocks
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_ORIGIN_FIELDS = ("name", "tensor", "message", "where", "step", "index", "related")

R = TypeVar("R", bound=Run)


def _blocks(series: Series) -> Iterator[bytes]:
    yield array("d", series.recent).tobytes()
    yield series.history.tobytes()
    for totals in (series.past, series.current):
        yield totals.pooled.to_bytes() if totals else b""
        yield totals.channels.to_bytes() if totals and totals.channels is not None else b""
    for totals in series.recent.values():
        yield b"" if totals.channels is None else totals.channels.to_bytes()


def save(run: Run, path: str | os.PathLike[str]) -> None:
    header = {
        "channel_axis": run._channel_axis,
        "distribution": run._distribution,
        "step": run._step,
        "tensors": [
            [name, each.module, each.is_gradient, each.shape, each.dtype]
            for name, each in run._series.items()
        ],
        "origins": [
            [is_gradient, *(getattr(origin, field) for field in _ORIGIN_FIELDS)]
            for is_gradient, origin in run._outbreaks.origins.items()
        ],
        "notes": [[words, list(names)] for words, names in run._all_notes().items()],
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    check_header_size(len(text))  # never write what could not be read
    json_header.check_structure(text)
    parts = []
    for series in run._series.values():
        for block in _blocks(series):
            parts += [_LENGTH.pack(len(block)), block]
    parts = [_START.pack(MAGIC, VERSION, len(text), sum(map(len, parts))), text, *parts]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    write_atomically(path, [*parts, _CHECKSUM.pack(checksum)])


def _expect(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"it is damaged in its {part}")


class _Blocks:
    def __init__(self, content: memoryview, run: Run) -> None:
        self.rest, self._run = content, run

    def take(self) -> bytes:
        _expect(len(self.rest) >= _LENGTH.size, "blocks")
        end = _LENGTH.size + _LENGTH.unpack_from(self.rest)[0]
        _expect(end <= len(self.rest), "blocks")
        block, self.rest = bytes(self.rest[_LENGTH.size : end]), self.rest[end:]
        return block

    def rows(self, columns: int, counts: int) -> Any:
        """Rows that begin with a step, in rising order, and go on with counts."""
        block = self.take()
        _expect(len(block) % (8 * columns) == 0, "steps")
        rows = np.frombuffer(block, "<f8").reshape(-1, columns)
        whole, steps = rows[:, :counts], rows[:, 0]
        with np.errstate(invalid="ignore"):
            _expect(((whole >= 0) & (whole < 2**63) & (whole == whole.round())).all(), "steps")
        _expect((np.diff(steps, append=self._run._step) > 0).all(), "steps")
        return rows

    def with_channels(self, pooled: Accumulator) -> Totals:
        if not (block := self.take()):
            return Totals(pooled)
        channels = Accumulator.from_bytes(block)
        _expect(channels.channel_axis == self._run._channel_axis is not None, "channels")
        _expect(not channels.distribution and np.ndim(size := channels.stats().size), "channels")
        return Totals(pooled, channels, len(size))

    def totals(self) -> Totals | None:
        if not (block := self.take()):
            _expect(not self.take(), "channels")
            return None
        pooled = Accumulator.from_bytes(block)
        _expect(pooled.channel_axis is None, "totals")
        _expect(pooled.distribution == self._run._distribution, "totals")
        return self.with_channels(pooled)


def _read_series(entry: Any, blocks: _Blocks, run: Run) -> None:
    match entry:
        case [str(name), str(module), bool(is_gradient), shape, str(dtype)] if (
            is_shape(shape) and dtype in _tensorstats.DTYPE_NAMES and name not in run._series
        ):
            _expect(len(name) <= MAX_NAME_LENGTH, f"names, whose limit is {MAX_NAME_LENGTH:,}")
        case _:
            raise ValueError("it is damaged in its list of tensors")
    recent_steps = blocks.rows(1, 1)[:, 0].astype(int).tolist()
    history = array("d", blocks.rows(len(COLUMNS), COUNT_COLUMNS).tobytes())
    past, current = blocks.totals(), blocks.totals()
    _expect((past or current) and bool(past) == bool(history), "totals")
    recent = {step: blocks.with_channels(Accumulator()) for step in recent_steps}
    run._series[name] = Series(
        module, is_gradient, tuple(shape), dtype, past, current, history, recent
    )


def _are_names(values: object) -> TypeGuard[list[str]]:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _read_origin(entry: Any, run: Run) -> None:
    match entry:
        case [
            bool(is_gradient),
            str(name),
            str(tensor),
            str(message),
            "input" | "output" as where,
            int(step),
            index,
            list(related),
        ] if 0 <= step <= run._step and (index is None or is_shape(index)) and _are_names(related):
            index = None if index is None else tuple(index)
            fields = (name, tensor, message, step, index, where, (), tuple(related))
            origin = Finding("nonfinite", "error", *fields)
            run._outbreaks.origins[is_gradient] = origin
        case _:
            raise ValueError("it is damaged in its findings")


def _read_note(entry: object, run: Run) -> None:
    match entry:
        case [str(words), names] if _are_names(names) and names:
            run._notes[words] = dict.fromkeys(names)
        case _:
            raise ValueError("it is damaged in its notes")


def _read_run(kind: type[R], header: object, content: memoryview) -> R:
    match header:
        case {
            "channel_axis": None | int() as axis,
            "distribution": bool(distribution),
            "step": int(step),
            "tensors": list(tensors),
            "origins": list(origins),
            "notes": list(notes),
        } if not isinstance(axis, bool):
            run = kind(channel_axis=axis, distribution=distribution)
        case _:
            raise ValueError("it is damaged in its header")
    if not 0 <= step <= MAX_STEPS:
        raise ValueError(f"it has {step:,} steps; the limit is {MAX_STEPS:,}")
    if len(tensors) > MAX_NAMES:
        raise ValueError(f"it has {len(tensors):,} names; the limit is {MAX_NAMES:,}")
    run._step, blocks = step, _Blocks(content, run)
    for entry in tensors:
        _read_series(entry, blocks, run)
    _expect(not blocks.rest, "blocks")
    for entry in origins:
        _read_origin(entry, run)
    for entry in notes:
        _read_note(entry, run)
    return run


def _verified(path: Path) -> tuple[bytes, memoryview]:
    """The header and the blocks."""
    with open_regular(path) as file:
        start = file.read(_START.size)
        if not MAGIC.startswith(start[: len(MAGIC)]):
            raise ValueError("it is not a saved run")
        check_length(_START.size, len(start))
        content = mapped(file).data
    _, version, header_length, blocks_length = _START.unpack(start)
    if version != VERSION:
        raise ValueError(f"it has format version {version}, and this tensorstats reads {VERSION}")
    check_header_size(header_length)
    middle = _START.size + header_length
    end = middle + blocks_length
    check_length(end + _CHECKSUM.size, len(content))
    if content[end:] != _CHECKSUM.pack(zlib.crc32(content[:end])):
        raise ValueError("it was altered: its checksum does not match")
    return bytes(content[_START.size : middle]), content[middle:end]


def load(kind: type[R], path: str | os.PathLike[str]) -> R:
    try:
        header, blocks = _verified(Path(path))
        return _read_run(kind, json_header.parse(header), blocks)
    except ValueError as error:
        raise ValueError(printable(f"{path}: {error}")) from None
