"""The file that holds a saved run. docs/formats.md specifies it."""

import json
import os
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import Any, TypeGuard, get_args

import numpy as np

from tensorstats import Accumulator
from tensorstats._activations.store import history, version_1
from tensorstats._activations.store.atomic import write_atomically
from tensorstats._activations.store.peaks import Peak, Positions, signed_peak
from tensorstats._activations.store.recording import (
    MAX_NAME_LENGTH,
    MAX_NAMES,
    MAX_STEPS,
    Note,
    NoteCode,
    Origin,
    Recording,
    group_notes,
)
from tensorstats._activations.store.series import Series, Totals
from tensorstats._checkpoints.readers import files, json_header
from tensorstats._display.words import printable
from tensorstats._tensorstats import DTYPE_NAMES

MAGIC, VERSION = b"\x89TSRUN\r\n", 4
_START = struct.Struct("<8sIQQ")  # the magic, the version, and the lengths of header and blocks
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_MOST_PLACES = 8 * (7 + files.MAX_DIMENSIONS)  # bytes


def _places(series: Series) -> bytes:
    peak, index = series.peak or Peak(0), series.peak and series.peak.index
    numbers = [series.batch_count, series.positions and series.positions.batch, peak.value < 0]
    numbers += [peak.step, peak.batch, peak.position, index is not None, *(index or ())]
    return np.array([-1 if number is None else number for number in numbers], "<i8").tobytes()


def _blocks(series: Series) -> Iterator[bytes]:
    yield array("d", series.recent).tobytes()
    yield series.history.tobytes()
    for totals in (series.ended(), series.current):
        yield totals.pooled.to_bytes() if totals else b""
        yield totals.channels.to_bytes() if totals and totals.channels else b""
    yield from (channels.to_bytes() for channels in list(series.recent.values()))
    yield _places(series)
    yield series.positions.peaks.astype("<f8").tobytes() if series.positions else b""


def _sharing(series: Series) -> tuple[object, ...]:
    return series.is_parameter, series.shard, series.sources


def _encode(recording: Recording, notes: Iterable[Note]) -> list[bytes]:
    header = {
        "channel_axis": recording.channel_axis,
        "position_axis": recording.position_axis,
        "distribution": recording.distribution,
        "step": recording.step,
        "tensors": [
            [name, each.module, each.is_gradient, each.shape, each.dtype, *_sharing(each)]
            for name, each in list(recording.series.items())
        ],
        "origins": [[is_gradient, *origin] for is_gradient, origin in recording.origins.items()],
        "notes": [[*key, names] for key, names in group_notes(notes).items()],
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    files.check_header_size(len(text))  # never write what could not be read
    json_header.check_structure(text)
    parts = []
    for series in list(recording.series.values()):
        for block in _blocks(series):
            parts += [_LENGTH.pack(len(block)), block]
    parts = [_START.pack(MAGIC, VERSION, len(text), sum(map(len, parts))), text, *parts]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [*parts, _CHECKSUM.pack(checksum)]


def encode(recording: Recording, notes: Iterable[Note]) -> list[bytes]:
    """The caller holds the recording's lock, which keeps out all but signal handlers."""
    changes = None
    while changes != recording.changes:
        changes = recording.changes
        parts = _encode(recording, notes)
    return parts


def save(recording: Recording, notes: Iterable[Note], path: str | os.PathLike[str]) -> None:
    write_atomically(path, encode(recording, notes))


def _expect(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"it is damaged in its {part}")


class _BlockReader:
    def __init__(self, content: memoryview, recording: Recording, version: int) -> None:
        self.rest, self._recording, self.version = content, recording, version

    def take(self) -> bytes:
        _expect(len(self.rest) >= _LENGTH.size, "blocks")
        end = _LENGTH.size + _LENGTH.unpack_from(self.rest)[0]
        _expect(end <= len(self.rest), "blocks")
        block, self.rest = bytes(self.rest[_LENGTH.size : end]), self.rest[end:]
        return block

    def rows(self, columns: int, whole_columns: int) -> Any:
        """Rows in the order of their first column, which is a step."""
        block = self.take()
        _expect(len(block) % (8 * columns) == 0, "steps")
        rows = np.frombuffer(block, "<f8").reshape(-1, columns)
        _expect(history.are_whole(rows[:, :whole_columns]), "steps")
        _expect((np.diff(rows[:, 0]) >= 0).all() and (rows[:, 0] <= MAX_STEPS).all(), "steps")
        return rows

    def history(self) -> bytes:
        if self.version < 3:
            rows = self.rows(len(history.COLUMNS), history.COUNT_COLUMNS).tolist()
            steps = ((int(step), history.stats_of_values(values)) for step, *values in rows)
            return b"".join(starmap(history.rounded_row, steps))
        block = self.take()
        _expect(len(block) % history.ROW.itemsize == 0, "steps")
        _expect(history.Steps(block).are_sound(), "steps")
        return block

    def channels(self, block: bytes) -> tuple[Accumulator, int]:
        """The accumulator, and how many channels it has."""
        channels = Accumulator.from_bytes(block)
        _expect(channels.channel_axis == self._recording.channel_axis is not None, "channels")
        _expect(not channels.distribution, "channels")
        return channels, np.size(channels.stats().size)

    def totals(self) -> Totals | None:
        block, channels = self.take(), self.take()
        if not block:
            _expect(not channels, "channels")
            return None
        pooled = Accumulator.from_bytes(block)
        _expect(pooled.channel_axis is None, "totals")
        _expect(pooled.distribution == self._recording.distribution, "totals")
        return Totals(pooled, *self.channels(channels)) if channels else Totals(pooled)


def _read_series(entry: Any, blocks: _BlockReader, recording: Recording) -> None:
    match entry:
        case [str(name), str(module), bool(is_gradient), shape, str(dtype), *sharing] if (
            files.is_shape(shape) and dtype in DTYPE_NAMES and name not in recording.series
        ):
            _expect(len(name) <= MAX_NAME_LENGTH, f"names, whose limit is {MAX_NAME_LENGTH:,}")
            recording.series[name] = series = Series(module, is_gradient, tuple(shape), dtype)
        case _:
            raise ValueError("it is damaged in its list of tensors")
    match sharing:
        case [bool(is_parameter), None | str() as shard, sources] if _are_strings(sources):
            series.is_parameter, series.shard, series.sources = is_parameter, shard, tuple(sources)
        case _:
            _expect(blocks.version < 3 and not sharing, "list of tensors")
    recent_steps = blocks.rows(1, 1)[:, 0].astype(int).tolist()
    series.history.frombytes(blocks.history())
    series.past, series.current = blocks.totals(), blocks.totals()
    for step in recent_steps:
        series.recent[step], series.recent_channel_count = blocks.channels(blocks.take())
    series.batch_count = None
    if blocks.version > 3:
        _read_places(blocks.take(), blocks.take(), series, recording)


def _read_places(places: bytes, positions: bytes, series: Series, recording: Recording) -> None:
    _expect(len(places) % 8 == len(positions) % 8 == 0 and len(places) <= _MOST_PLACES, "peaks")
    numbers: Any = [None if n < 0 else n for n in np.frombuffer(places, "<i8").tolist()]
    _expect(len(numbers) >= 7 and None not in numbers[6:], "peaks")
    series.batch_count, latest, is_negative, step, batch, position, has_index, *index = numbers
    _expect((step or 0) <= recording.step and (series.batch_count or 0) < 2**62, "peaks")
    if (found := series.total().pooled.stats()).count:
        value = float(found.min if is_negative else found.max)
        _expect(abs(value) == found.absmax, "peaks")
        series.peak = Peak(value, tuple(index) if has_index else None, step, batch, position)
    if positions:
        _expect(recording.position_axis is not None, "positions")
        series.positions = Positions(latest, np.frombuffer(positions, "<f8"))


def _are_strings(values: object) -> TypeGuard[list[str]]:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _read_origin(entry: Any, recording: Recording) -> None:
    match entry:
        case [bool(is_gradient), *texts, "input" | "output" as where, int(step), index, related]:
            _expect(len(texts) == 3 and _are_strings(texts) and _are_strings(related), "findings")
            _expect(0 <= step <= recording.step, "findings")
            _expect(index is None or files.is_shape(index), "findings")
            (name, tensor, message), index = texts, None if index is None else tuple(index)
            origin = Origin(name, tensor, message, where, step, index, tuple(related))
            recording.origins[is_gradient] = origin
        case _:
            raise ValueError("it is damaged in its findings")


def _read_note(entry: Any, recording: Recording) -> None:
    match entry:
        case [code, str(detail), names] if code in get_args(NoteCode) and _are_strings(names):
            recording.notes |= dict.fromkeys(Note(code, name, detail) for name in names)
        case _:
            raise ValueError("it is damaged in its notes")


def _read_recording(version: int, header: object, content: memoryview) -> Recording:
    match header:
        case {
            "channel_axis": None | int() as axis,
            "distribution": bool(distribution),
            "step": int(step),
            "tensors": list(tensors),
            "origins": list(origins),
            "notes": list(notes),
            **rest,
        } if not isinstance(axis, bool):
            position_axis: Any = rest.get("position_axis")
            _expect(position_axis is None or type(position_axis) is int, "header")
            recording = Recording(axis, distribution, position_axis)
        case _:
            raise ValueError("it is damaged in its header")
    if not 0 <= step <= MAX_STEPS:
        raise ValueError(f"it has {step:,} steps; the limit is {MAX_STEPS:,}")
    if len(tensors) > MAX_NAMES:
        raise ValueError(f"it has {len(tensors):,} names; the limit is {MAX_NAMES:,}")
    recording.step, blocks = step, _BlockReader(content, recording, version)
    for entry in tensors:
        _read_series(entry, blocks, recording)
    _expect(not blocks.rest, "blocks")
    for entry in origins:
        _read_origin(entry, recording)
    for entry in notes:
        _read_note(version_1.coded_note(entry) if version == 1 else entry, recording)
    if version == 1:
        version_1.repair(recording)
    for each in recording.series.values():
        past = each.ended()
        _expect((past or each.current) and bool(past) == bool(each.history), "totals")
        steps = [*each.recent, *history.Steps(each.history.tobytes())["step"][-1:]]
        _expect(max(steps, default=-1) < recording.step <= MAX_STEPS, "steps")
        if version < 4 and (found := each.total().pooled.stats()).count:
            each.peak = Peak(signed_peak(found))
        recording.has_batches |= bool(each.current)
    return recording


def _read_file(path: Path) -> Recording:
    with files.open_regular(path) as file:
        start = file.read(_START.size)
        if not MAGIC.startswith(start[: len(MAGIC)]):
            raise ValueError("it is not a saved run")
        files.check_length(_START.size, len(start))
        content = files.mapped(file).data
    return decode(content)


def decode(content: memoryview) -> Recording:
    _, version, header_length, blocks_length = _START.unpack_from(content)
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"it has format version {version}, and this tensorstats reads 1 to {VERSION}"
        )
    files.check_header_size(header_length)
    middle = _START.size + header_length
    end = middle + blocks_length
    files.check_length(end + _CHECKSUM.size, len(content))
    if content[end:] != _CHECKSUM.pack(zlib.crc32(content[:end])):
        raise ValueError("it was altered: its checksum does not match")
    header = json_header.parse(bytes(content[_START.size : middle]))
    return _read_recording(version, header, content[middle:end])


def load(path: str | os.PathLike[str]) -> Recording:
    try:
        return _read_file(Path(path))
    except ValueError as error:
        raise ValueError(printable(f"{path}: {error}")) from None
