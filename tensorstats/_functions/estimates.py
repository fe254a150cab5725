"""Quantiles and histograms from an accumulator's bins and its exact extrema."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats._functions.histogram import count_between_edges
from tensorstats._inputs.types import FLOAT64, Reals

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from numpy.typing import NDArray

    from tensorstats._functions.distribution import Bins
    from tensorstats._functions.stats import Stats


def _channels(blocks: Iterable[Bins], found: Stats) -> Iterator[tuple[Reals, Any, Reals]]:
    """Each channel's values, their counts, and its least and greatest element."""
    extrema = np.column_stack([found.min, found.max])
    for bins in blocks:
        for counts, ends in zip(bins.counts, extrema[bins.channels], strict=True):
            yield bins.values.clip(*ends), counts, ends


def estimate_quantiles(blocks: Iterable[Bins], found: Stats, fractions: Reals) -> Any:
    results = np.full((*fractions.shape, np.size(found.count)), np.nan)
    for channel, (values, counts, ends) in enumerate(_channels(blocks, found)):
        if size := counts.sum():
            ranks = np.floor(fractions * (size - 1))
            between = values[np.searchsorted(counts.cumsum(), ranks, side="right")]
            results[..., channel] = np.select([ranks == 0, ranks == size - 1], list(ends), between)
    return results.reshape(fractions.shape + np.shape(found.count))[()]


def estimate_counts(blocks: Iterable[Bins], found: Stats, edges: NDArray[Any]) -> NDArray[np.int64]:
    results = np.zeros((np.size(found.count), len(edges) - 1), np.int64)
    for channel, (values, counts, _) in enumerate(_channels(blocks, found)):
        results[channel] = count_between_edges(values, counts, edges.astype(FLOAT64))
    return results.reshape(*np.shape(found.count), len(edges) - 1)
