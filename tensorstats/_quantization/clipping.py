"""Chooses how much of a distribution's range a quantization should keep.

Each function takes the bins of some channels, and their [low, high] ends, which enclose 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorstats._inputs.types import Reals, is_float
from tensorstats._quantization.grid import Grid

# Shares of a range to try: closely spaced near 1, where one large outlier puts the best.
_SHARES = 1 / (1 + np.append(0, 2 ** np.arange(-9, 12, 1 / 8)))
_FLOAT_SHARES = 2 ** np.linspace(1, -1, 129)  # a larger scale also moves a float's binades
_NEAR_SHARES = (0.94, 0.97, 0.985, 0.995, 1.005, 1.015, 1.03, 1.06)

_ENTROPY_BINS, _ENTROPY_STEP, _ENTROPY_LEAST_CUT = 2048, 8, 128


class Bins(NamedTuple):
    """The counts of some channels in rising bins. A bin's elements lie around its value."""

    channels: slice
    values: Reals
    reaches: Reals  # how far from its value an element can be
    counts: NDArray[np.int64]  # [channel, bin]


def percentile_ranges(bins: Bins, ends: Reals, symmetric: bool, share: float) -> Reals:
    """Keeps that share of the magnitudes, or else cuts half of the rest from either end."""
    if bins.values.size == 0 or share == 1:
        return ends
    values = np.abs(bins.values) if symmetric else bins.values
    order = np.argsort(values, kind="stable")
    totals = bins.counts[:, order].cumsum(axis=1)

    def at(fraction: float) -> Reals:
        places = (totals <= np.rint(fraction * (totals[:, -1:] - 1))).sum(axis=1)
        return np.asarray(values[order][places.clip(max=len(order) - 1)])

    low, high = (-at(share), at(share)) if symmetric else (at((1 - share) / 2), at((1 + share) / 2))
    kept = np.stack([low.clip(ends[0], 0), high.clip(0, ends[1])])
    return np.where(kept.any(axis=0), kept, ends)  # in sparse data, only zeros may be left


def _prefix_sums(terms: Reals) -> Reals:
    return np.concatenate([np.zeros((*terms.shape[:-1], 1)), terms.cumsum(axis=-1)], axis=-1)


class _Side:
    """Predicts the squared error of the elements of one sign, in units of each channel's peak."""

    def __init__(self, bins: Bins, sign: int, ends: Reals, grid: Grid) -> None:
        chosen = np.flatnonzero(sign * bins.values > 0)[::sign]
        self.grid, self.sizes = grid, sign * bins.values[chosen]
        self.peak = np.abs(ends).max(axis=0)[:, np.newaxis]
        self.peak[self.peak < 1e-290] = 1  # as good as all zeros
        counts = bins.counts[:, chosen]
        sizes = np.minimum(self.sizes, sign * ends[(sign + 1) // 2, :, np.newaxis]) / self.peak
        moments = [counts * sizes**power for power in range(3)]
        self.count_below, self.squares_below = _prefix_sums(moments[0]), _prefix_sums(moments[2])
        self.above = [_prefix_sums(moment[:, ::-1])[:, ::-1] for moment in moments]

    def _at(self, sums: Reals, sizes: Reals) -> Reals:
        return np.take_along_axis(sums, np.searchsorted(self.sizes, sizes), axis=1)

    def error(self, scales: Reals, top_level: Reals) -> Reals:
        """An element errs by its size below half a step, by its excess above the top level, and
        in between by an even share of a step, whose mean square is a twelfth of the step's."""
        levels, top = self.grid.magnitudes, scales * top_level
        steps, unit = np.diff(levels), np.minimum(scales / self.peak, 1e100)
        start = np.minimum(scales * steps[0] / 2, top)
        error = self._at(self.squares_below, start)
        for last in np.flatnonzero(np.diff(steps, append=np.inf)):  # of each run of equal steps
            end = np.minimum(scales * levels[last + 1], top)
            count = self._at(self.count_below, end) - self._at(self.count_below, start)
            error, start = error + count * (unit * steps[last]) ** 2 / 12, end
        count, total, squares = (self._at(sums, top) for sums in self.above)
        top = unit * top_level
        return np.asarray(error + np.maximum(squares - 2 * top * total + top**2 * count, 0))


class _Prediction:
    """The squared errors of [channel, candidate] scales and zero points."""

    def __init__(self, bins: Bins, ends: Reals, grid: Grid) -> None:
        self.grid = grid
        self.negative, self.positive = _Side(bins, -1, ends, grid), _Side(bins, 1, ends, grid)

    def __call__(self, scales: Reals, zeros: Reals) -> Reals:
        below = self.negative.error(scales, zeros - self.grid.lowest)
        return below + self.positive.error(scales, self.grid.highest - zeros)


def clipping_costs(bins: Bins, ends: Reals, kept: Reals, grid: Grid) -> Reals:
    """For each channel, the decibels lost against its whole range, and the share that is cut."""
    with np.errstate(all="ignore"):
        errors = _Prediction(bins, ends, grid)(*grid.fit(*np.stack([ends, kept], axis=-1)))
        values = bins.values.clip(*ends[..., np.newaxis])
        is_cut = (values < kept[0, :, np.newaxis]) | (values > kept[1, :, np.newaxis])
        share = (bins.counts * is_cut).sum(axis=1) / bins.counts.sum(axis=1)
        costs: Reals = np.nan_to_num([10 * np.log10(errors[:, 1] / errors[:, 0]), share])
    return costs


def mse_candidates(bins: Bins, ends: Reals, grid: Grid) -> Reals:
    """Quantizations of low squared error, as [scale or zero point, candidate, channel].

    The first candidate is the best that the bins can tell.
    """
    with np.errstate(over="ignore", under="ignore"):
        errors = _Prediction(bins, ends, grid)
        whole = ends[..., np.newaxis]
        shares = _FLOAT_SHARES if is_float(grid.dtype) else _SHARES
        best = whole
        for moving in [[0, 1]] if grid.symmetric else [[0, 1], [0], [1], [0], [1]]:
            tried = np.repeat(best, len(shares), axis=-1)
            tried[moving] = np.nan_to_num(whole[moving] * shares)
            tried = np.concatenate([best, tried], axis=-1)
            choice = errors(*grid.fit(*tried)).argmin(axis=1)
            best = np.take_along_axis(tried, choice[np.newaxis, :, np.newaxis], axis=-1)

        plain, clipped = np.stack(grid.fit_as_torch(*whole)), np.stack(grid.fit(*best))
        # The sum of n such errors strays from its mean by about 0.9 / sqrt(n) of it.
        count = errors.negative.count_below[:, -1:] + errors.positive.count_below[:, -1:]
        is_surely_better = errors(*clipped) < errors(*plain) * (1 - 4 / np.sqrt(count + 1))
        near = np.stack(grid.fit(*np.nan_to_num(best * _NEAR_SHARES)))
    options = np.concatenate([np.where(is_surely_better, clipped, plain), plain, clipped, near], -1)
    if bins.values.size and not bins.reaches.any():  # the bins are the very elements
        options[..., 0] = _least_exact_error(bins, options, grid, errors.negative.peak)
    return np.ascontiguousarray(options.transpose(0, 2, 1))


def _least_exact_error(bins: Bins, options: Reals, grid: Grid, peak: Reals) -> Reals:
    noises = []
    for scales, zeros in options.transpose(2, 0, 1)[..., np.newaxis]:
        wanted = (bins.values / scales).clip(grid.lowest - zeros, grid.highest - zeros)
        stored = wanted.astype(grid.dtype) if is_float(grid.dtype) else np.rint(wanted)
        errors = stored.astype(float) * scales - bins.values
        noises.append((bins.counts * (errors / peak) ** 2).sum(1))
    return options[:, np.arange(len(peak)), np.argmin(noises, axis=0)]


def _even_histogram(bins: Bins, counts: Reals, peak: float) -> Reals:
    """The magnitudes in equal bins. Zeros are left out, since every quantization keeps them."""
    used = np.flatnonzero((counts > 0) & (bins.values != 0))
    sizes, reaches = np.abs(bins.values[used]) / peak, bins.reaches[used] / peak
    starts, owners = np.unique(np.minimum(sizes - reaches, 1 - 1e-9), return_inverse=True)
    stops = starts.copy()
    stops[owners] = np.minimum(sizes + reaches, 1)
    totals = _prefix_sums(np.bincount(owners, counts[used], len(starts)).astype(float))
    knots = np.maximum.accumulate(np.column_stack([starts, stops]).ravel())
    heights = np.column_stack([totals[:-1], totals[1:]]).ravel()
    return np.diff(np.interp(np.linspace(0, 1, _ENTROPY_BINS + 1), knots, heights)).clip(0)


def _divergences(histogram: Reals, cuts: Reals, level_edges: Reals) -> Reals:
    """The Kullback-Leibler divergence of P from Q, for each cut.

    P is the histogram before the cut, with the rest in its last bin. Q spreads what each level
    holds before the cut evenly over that level's occupied bins.
    """
    mass, occupied = _prefix_sums(histogram), _prefix_sums((histogram > 0).astype(float))
    entropy = _prefix_sums(histogram * np.log(np.where(histogram > 0, histogram, 1)))
    edges = np.rint(np.outer(cuts, level_edges)).astype(int)
    held, spread = np.diff(mass[edges]), np.diff(occupied[edges])
    ends, total = edges[:, -1], mass[-1]
    rest = total - mass[ends]
    spread[:, -1] += (histogram[ends - 1] == 0) & (rest > 0)
    log_q = np.log(np.maximum(held / np.maximum(spread, 1), 1e-4))  # no level is impossible
    last = histogram[ends - 1] + rest
    own = entropy[ends - 1] + last * np.log(np.where(last > 0, last, 1))
    cross = (held * log_q).sum(axis=1) + rest * log_q[:, -1]
    with np.errstate(divide="ignore"):
        return np.where(mass[ends] > 0, (own - cross) / total + np.log(mass[ends] / total), np.inf)


def entropy_ranges(bins: Bins, ends: Reals, grid: Grid) -> Reals:
    """Cuts the magnitudes where the quantized histogram diverges least from the true one."""
    kept = ends.copy()
    for channel, (low, high) in enumerate(ends.T):
        peak = max(-low, high)
        if peak < 1e-300:
            continue
        levels = len(grid.magnitudes) // (1 if not grid.symmetric and 0 in (low, high) else 2)
        edges = grid.magnitudes if is_float(grid.dtype) else np.arange(levels + 1.0)
        cuts = np.arange(
            _ENTROPY_BINS, max(levels, _ENTROPY_LEAST_CUT) - 1, -_ENTROPY_STEP, dtype=float
        )
        histogram = _even_histogram(bins, bins.counts[channel], peak)
        best = _divergences(histogram, cuts, edges / edges[-1]).argmin()
        cut = peak * (cuts[best] / _ENTROPY_BINS)
        kept[:, channel] = max(low, -cut), min(high, cut)
    return kept
