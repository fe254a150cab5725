"""The pooled statistics of single steps, in rows of 128 bytes. docs/formats.md specifies them.

A row holds the accumulator's exact state, so that the same step of two runs merges exactly. A state
too long for that, as of float64 values of very unlike sizes, gives way to its rounded statistics.
"""

import math
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from tensorstats import Accumulator, Stats
from tensorstats._tensorstats import DTYPE_NAMES

COLUMNS = ("step", *(each.name for each in fields(Stats)))  # the last is "rms"
COUNT_COLUMNS = 7  # the first ones hold whole numbers: the step, and the six counts of a Stats
ROUNDED = 255  # in place of a state's type
_BODY = 115
ROW = np.dtype([("step", "<u4"), ("rms", "<f8"), ("type", "u1"), ("body", "u1", _BODY)])
_ROW = struct.Struct(f"<IdB{_BODY}s")
_ROUNDED_BODY = struct.Struct("<14d")

_BODY_START, _TYPE, _STATE_START = 24, 26, 36  # in a stored accumulator
_RUN = re.compile(rb"\x00{1,255}|\xff{1,255}")
_PACKED_RUN = re.compile(rb"[\x00\xff].", re.DOTALL)


@cache
def _template(state_type: int) -> bytes:
    """A stored accumulator with one state of this type, less its last checksum."""
    accumulator = Accumulator()
    accumulator.update(np.ones(1, DTYPE_NAMES[state_type]), device="cpu")
    return accumulator.to_bytes()[:-4]


def rounded_row(step: int, stats: Stats) -> bytes:
    *others, rms = stats.to_dict().values()
    return _ROW.pack(step, rms, ROUNDED, _ROUNDED_BODY.pack(*others))


def row(step: int, pooled: Accumulator) -> bytes:
    if (stats := pooled.stats()).size:
        stored = pooled.to_bytes()
        state = stored[_STATE_START : len(_template(stored[_TYPE]))]
        body = _RUN.sub(lambda run: bytes([run[0][0], len(run[0])]), state)
        if len(body) <= _BODY:
            return _ROW.pack(step, stats.rms, stored[_TYPE], body)
    return rounded_row(step, stats)


def _accumulator(row: bytes) -> Accumulator | None:
    _, _, state_type, body = _ROW.unpack(row)
    if state_type == ROUNDED:
        return None
    state = _PACKED_RUN.sub(lambda run: run[0][:1] * run[0][1], body)
    template = _template(state_type)
    # An odd number of zeros at the row's end leaves one too many.
    stored = (template[:_STATE_START] + state)[: len(template)]
    return Accumulator.from_bytes(stored + zlib.crc32(stored[_BODY_START:]).to_bytes(4, "little"))


def stats_of_values(values: list[float]) -> Stats:
    counts = COUNT_COLUMNS - 1
    return Stats(*map(int, values[:counts]), *values[counts:])


def stats_of(row: bytes) -> Stats:
    if accumulator := _accumulator(row):
        return accumulator.stats()
    _, rms, _, body = _ROW.unpack(row)
    return stats_of_values([*_ROUNDED_BODY.unpack_from(body), rms])


def _rounded_sum(a: Stats, b: Stats) -> Stats:
    """By the pairwise formula of Chan, Golub and LeVeque."""
    both = zip(a.to_dict().values(), b.to_dict().values(), strict=True)
    counts = [mine + theirs for mine, theirs in both][: COUNT_COLUMNS - 1]
    if not (a.count and b.count):
        return stats_of_values(counts + [*(a if a.count else b).to_dict().values()][len(counts) :])
    count, gap = a.count + b.count, a.mean - b.mean
    p, q = a.count / count, b.count / count
    std = math.hypot(a.std * math.sqrt(p), b.std * math.sqrt(q), gap * math.sqrt(p * q))
    extremes = min(a.min, b.min), max(a.max, b.max), max(a.absmax, b.absmax)
    moments = a.sum + b.sum, p * a.mean + q * b.mean, std * std, std
    rms = math.hypot(a.rms * math.sqrt(p), b.rms * math.sqrt(q))
    return stats_of_values([*counts, *extremes, *moments, math.hypot(a.norm, b.norm), rms])


def merged_row(step: int, a: bytes, b: bytes) -> tuple[bytes, bool]:
    """Also tells whether its statistics are exact."""
    if (mine := _accumulator(a)) and (theirs := _accumulator(b)):
        return row(step, mine + theirs), True
    first, second = stats_of(a), stats_of(b)
    if not (first.size and second.size):
        return a if first.size else b, True
    return rounded_row(step, _rounded_sum(first, second)), False


def are_whole(values: NDArray[np.float64]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(((values >= 0) & (values < 2**63) & (values == values.round())).all())


class Steps(Mapping[str, NDArray[np.float64]]):
    """Rows by column. "step" and "rms" are at hand, and the others are worked out on demand."""

    def __init__(self, rows: bytes) -> None:
        self.rows = np.frombuffer(rows, ROW)

    def stats(self, position: int) -> Stats:
        return stats_of(self.rows[position].tobytes())

    def are_sound(self) -> bool:
        """Reading each state would make a long run slow to load, so only the last is tried."""
        rows = self.rows
        is_rounded = rows["type"] == ROUNDED
        counts = rows["body"][is_rounded, : 8 * (COUNT_COLUMNS - 1)].copy().view("<f8")
        return bool(
            are_whole(counts)
            and (is_rounded | (rows["type"] < len(DTYPE_NAMES))).all()
            and (rows["step"][1:] >= rows["step"][:-1]).all()
            and (not rows.size or self.stats(-1))
        )

    @cached_property
    def _columns(self) -> dict[str, NDArray[np.float64]]:
        values = [list(self.stats(i).to_dict().values()) for i in range(len(self.rows))]
        table = np.array(values, np.float64).reshape(-1, len(COLUMNS) - 1)
        return dict(zip(COLUMNS[1:], table.T, strict=True))

    def __getitem__(self, column: str) -> NDArray[np.float64]:
        if column in ("step", "rms"):
            return self.rows[column].astype(np.float64)
        return self._columns[column]

    def __iter__(self) -> Iterator[str]:
        return iter(COLUMNS)

    def __len__(self) -> int:
        return len(COLUMNS)
