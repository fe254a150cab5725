"""An accumulator's counts of finite values, in fixed bins, so that they merge without loss.

csrc/core/ops/histogram.h describes the bins. A page is the 64 bins of one binade and sign, and its number
is twice the binade's float64 exponent field, plus 1 if it is negative.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.types import (
    FLOAT64,
    DType,
    Reals,
    float_info,
    is_float,
    values_in_key_order,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from numpy.typing import NDArray

    from tensorstats._functions.locks import Steps
    from tensorstats._inputs.sources import Source

PAGE_BINS = 64
_CHANNELS_AT_ONCE = 64
_MOST_BINS = 1 << 31  # of all channels: 8 GiB, or a quarter of a million channels of float32


class Bins(NamedTuple):
    """The counts of some channels in rising bins. A bin's elements lie around its value."""

    channels: slice
    values: Reals
    reaches: Reals  # how far from its value an element can be
    counts: NDArray[np.int64]  # [channel, bin]


def by_pattern(dtype: DType, per_channel: bool) -> bool:
    return dtype.itemsize <= 2 and not per_channel


def table_bins(dtype: DType, per_channel: bool) -> int:
    if by_pattern(dtype, per_channel):
        return (1 << 8 * dtype.itemsize) + 1
    return _tensorstats.binade_layout(dtype)[1]


def counting(source: Source, first: int, outputs: int, target: object) -> Callable[[], None]:
    """The call that adds these outputs' counts to a table, on the host or on a device."""
    if by_pattern(source.dtype, bool(source.kept_shape)):
        return partial(_tensorstats.count_patterns, source, target)
    return partial(_tensorstats.count_binades, source, first, outputs, target)


def _page_numbers(dtype: DType) -> NDArray[np.int64]:
    """Of the pages in a type's table of binades."""
    offset, bins = _tensorstats.binade_layout(dtype)
    numbers = np.arange(bins // PAGE_BINS)
    numbers[2:] += 2 * offset
    return numbers


def _locate(bins: NDArray[np.int64], dtype: DType) -> tuple[Reals, Reals]:
    """The middle of the type's values in each bin, and their reach. Page p starts at bin 64 p."""
    field, fraction = bins >> 7, bins & 63
    start = (field << 52 | fraction << 46).view(FLOAT64)
    binade = (field << 52).view(FLOAT64)
    with np.errstate(under="ignore"):
        spacing: Any = 1
        if is_float(dtype):
            info = float_info(dtype)
            spacing = np.maximum(binade * float(info.eps), float(info.smallest_subnormal))
        reaches = np.maximum(binade / PAGE_BINS - spacing, 0) / 2
    return np.where(bins & 64, -1, 1) * (start + reaches), reaches


class Distribution:
    """With channels, a block is the [channel, bin] counts of a page, under that page's number.

    Without, it is the whole table of the elements of one type, under that type.
    """

    def __init__(self, channels: int | None) -> None:
        self.channels = channels
        self.blocks: dict[Any, NDArray[Any]] = {}
        self.count_type: DType = np.dtype(np.uint64 if channels is None else np.uint32)

    def make_room(self, keys: Iterable[Any], most: int = 0) -> None:
        """Makes sure of these blocks, and that all can hold counts up to `most`."""
        missing = [key for key in keys if key not in self.blocks]
        if (len(self.blocks) + len(missing)) * (self.channels or 1) * PAGE_BINS > _MOST_BINS:
            raise ValueError(f"the distribution of {self.channels} channels needs over 2**31 bins")
        if most >> 8 * self.count_type.itemsize:
            wide = {key: block.astype(np.uint64) for key, block in self.blocks.items()}
            self.blocks, self.count_type = wide, np.dtype(np.uint64)
        for key in missing:
            self.blocks[key] = self._new_block(key)

    def _new_block(self, key: Any) -> NDArray[Any]:
        if self.channels is None:
            return np.zeros(table_bins(key, False), self.count_type)
        shift = key % 16  # so that a channel's pages do not all fall in the same cache sets
        return np.zeros((shift + self.channels, PAGE_BINS), self.count_type)[shift:]

    def add_table(self, dtype: DType, first: int, table: NDArray[np.uint64]) -> None:
        """Adds the [output, bin] counts of some outputs, for which there is room."""
        if self.channels is None:
            self.make_room([dtype])
            self.blocks[dtype] += table[0]
            return
        pages, numbers = table.reshape(len(table), -1, PAGE_BINS), _page_numbers(dtype).tolist()
        for place in np.flatnonzero(pages.any(axis=(0, 2))):
            self.make_room([numbers[place]])
            self.blocks[numbers[place]][first : first + len(table)] += pages[:, place]

    @staticmethod
    def can_count_in_place(source: Source) -> bool:
        """Whether nothing can stop the count halfway."""
        is_short = source.operands.data.size <= _tensorstats.MAX_UNBROKEN_HISTOGRAM
        return source.on_cpu and source.operands.pages is None and is_short

    def plan_count(self, source: Source, most: int) -> Steps:
        """Steps that count a source in place. With channels, it must be on the CPU."""
        dtype = source.dtype
        if self.channels is None:
            self.make_room([dtype])
            return [counting(source, 0, 1, self.blocks[dtype])]
        whole = np.zeros(table_bins(dtype, True), np.uint64)
        _tensorstats.count_binades(source.over(None), 0, 1, whole)
        numbers = _page_numbers(dtype)
        self.make_room(numbers[whole.reshape(-1, PAGE_BINS).any(axis=1)].tolist(), most)
        return [counting(source, 0, self.channels, tuple(map(self.blocks.get, numbers.tolist())))]

    @staticmethod
    def of(source: Source) -> Distribution:
        counted = Distribution(source.outputs if source.kept_shape else None)
        counted.make_room([], source.length)
        if source.on_cpu or not source.kept_shape:
            counted.plan_count(source, source.length)[0]()
            return counted
        bins = table_bins(source.dtype, True)
        strip = _tensorstats.MAX_HISTOGRAM_BINS // bins
        for first in range(0, source.outputs, strip):
            table = np.zeros((min(strip, source.outputs - first), bins), np.uint64)
            counting(source, first, len(table), table)()
            counted.add_table(source.dtype, first, table)
        return counted

    def plan_merge(self, other: Distribution, most: int) -> Steps:
        self.make_room(other.blocks, most)
        pairs = ((self.blocks[key], block) for key, block in other.blocks.items())
        return [partial(np.add, mine, theirs, mine) for mine, theirs in pairs]

    def pooled(self) -> Distribution:
        """Of all channels together."""
        whole = Distribution(None)
        whole.make_room([FLOAT64])
        for number, page in self.blocks.items():
            whole.blocks[FLOAT64].reshape(-1, PAGE_BINS)[number] = page.sum(axis=0)
        return whole

    def _whole_bins(self, dtype: DType) -> Bins:
        tables = {key: table for key, table in self.blocks.items() if table.any()}
        merged = np.zeros(table_bins(FLOAT64, False), np.int64)
        for key, table in tables.items():
            places = np.flatnonzero(table[:-1] if by_pattern(key, False) else table)
            if by_pattern(key, False):
                values = values_in_key_order(key)[places]
                places, values = places[np.isfinite(values)], values[np.isfinite(values)]
                if len(tables) == 1:
                    counts = table[np.newaxis, places].astype(np.int64)
                    return Bins(slice(1), values, np.zeros_like(values), counts)
                size = np.abs(values).view(np.int64)
                bins = size >> 52 << 7 | np.signbit(values) << 6 | size >> 46 & 63
            else:
                bins = _page_numbers(key)[places // PAGE_BINS] * PAGE_BINS + places % PAGE_BINS
            np.add.at(merged, bins, table[places].astype(np.int64))
        bins = np.flatnonzero(merged)
        return _rising(slice(1), bins, dtype, merged[np.newaxis, bins])

    def bins(self, dtype: DType) -> Iterator[Bins]:
        """A few channels at a time. `dtype` is the one type of the elements, or else float64."""
        if self.channels is None:
            yield self._whole_bins(dtype)
            return
        numbers = np.array(list(self.blocks), np.int64)
        bins = (numbers[:, np.newaxis] * PAGE_BINS + np.arange(PAGE_BINS)).ravel()
        for first in range(0, self.channels, _CHANNELS_AT_ONCE):
            some = slice(first, min(first + _CHANNELS_AT_ONCE, self.channels))
            pages = [page[some] for page in self.blocks.values()] or [
                np.zeros((some.stop - first, 0), int)
            ]
            counts = np.concatenate(pages, axis=1, dtype=np.int64, casting="unsafe")
            used = counts.any(axis=0)
            yield _rising(some, bins[used], dtype, counts[:, used])


def _rising(channels: slice, bins: NDArray[np.int64], dtype: DType, counts: NDArray[Any]) -> Bins:
    values, reaches = _locate(bins, dtype)
    order = np.lexsort((~np.signbit(values), values))
    return Bins(channels, values[order], reaches[order], counts[:, order])
