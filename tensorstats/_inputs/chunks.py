"""Passes over a Dask array that are computed at once, for histograms and quantiles."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.dask import Axes, da, joined, tree, with_mask
from tensorstats._inputs.tensors import stand_in
from tensorstats._inputs.types import FLOAT64, DType, Reals

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

_Result = TypeVar("_Result")

# Outputs up to this long are brought together, which takes fewer passes than a radix select.
SHORT_OUTPUT = 1 << 15


class _OtherTypeError(Exception):
    """Carries the type that a chunk really has."""


def _conform(chunk: Any, to: DType, may_cast: bool, block_info: Any = None) -> Any:
    own = _tensorstats.check_input(chunk).data
    if own.shape != block_info[None]["chunk-shape"]:
        raise ValueError(f"the chunks of x do not line up: one has the shape {own.shape}")
    if own.dtype.name == to.name:
        return chunk
    if may_cast or not own.size:
        return np.asanyarray(chunk).astype(to)
    raise _OtherTypeError(own.dtype)


def at_once(work: Callable[[list[Any]], _Result], x: Any, where: Any) -> _Result:
    """Hands `work` x and its mask, with chunks of the type that x declares.

    If a chunk turns out to have another type, the work starts again with that one, and if they have
    several, with float64.
    """
    x, *mask = with_mask(x, where)

    def attempt(dtype: DType, may_cast: bool) -> _Result:
        meta = np.empty((0,) * x.ndim, dtype)
        return work([x.map_blocks(_conform, dtype, may_cast, meta=meta), *mask])

    dtype = x.dtype
    for _ in range(2):
        try:
            return attempt(dtype, may_cast=False)
        except _OtherTypeError as found:
            (dtype,) = found.args
    return attempt(FLOAT64, may_cast=True)


def fold(inputs: list[Any], device: object, of_part: Any, merge: Any) -> Any:
    """One pass: merges lists of what `of_part` gives for the operands of each chunk."""

    def of_chunk(_: object, x: Any, where: Any = None) -> Any:
        return of_part(_tensorstats.check_input(x, where, device))

    return tree(of_chunk, merge, inputs, tuple(range(inputs[0].ndim))).compute().item()


def _select_joined(select: Any, inputs: list[Any], axes: Axes, device: object) -> Any:
    def of_chunk(x: Any, where: Any = None) -> Any:
        return np.moveaxis(select(_tensorstats.check_input(x, where, device)), 0, -1)

    inputs = joined(inputs, axes)
    x = inputs[0]
    sample = of_chunk(np.ones((1,) * x.ndim, x.dtype))
    chunks = [*((1,) if i in axes else sizes for i, sizes in enumerate(x.chunks)), sample.size]
    found = da.map_blocks(of_chunk, *inputs, new_axis=x.ndim, chunks=chunks, meta=sample[:0])
    return np.moveaxis(found.compute(), -1, 0)


def _select_in_passes(select: Any, inputs: list[Any], axes: Axes, device: object) -> Any:
    """For chunks that differ only along the reduced axes. Each counts its share of every pass."""

    def count(words: NDArray[np.uint64], bins: int) -> Any:
        return fold(inputs, device, lambda x: _tensorstats.count_pass(x, axes, words, bins), sum)

    return select(_tensorstats.check_input(stand_in(inputs[0].shape, inputs[0].dtype)), count)


def _select_by_regions(select: Any, axes: Axes, device: object, inputs: list[Any]) -> Any:
    """Computes one region of the outputs after another, which bounds the memory."""
    x = inputs[0]
    if not x.size:
        return select(_tensorstats.check_input(np.empty(x.shape, x.dtype), None, device))
    solve, cuts = _select_joined, [(extent,) for extent in x.shape]
    if any(x.numblocks[axis] > 1 for axis in axes):
        is_short = math.prod(x.shape[axis] for axis in axes) <= SHORT_OUTPUT
        solve, kept = (_select_joined, "auto") if is_short else (_select_in_passes, None)
        cuts = x.rechunk({axis: -1 if axis in axes else kept for axis in range(x.ndim)}).chunks
    sample = select(_tensorstats.check_input(np.ones((1,) * x.ndim, x.dtype), None, device))
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    found = np.empty((len(sample), *shape), sample.dtype)
    for region in da.core.slices_from_chunks(cuts):
        if (target := found[:, *region]).size:
            target[...] = solve(select, [each[region] for each in inputs], axes, device)
    return found


def quantiles(
    select: Any, x: Any, fractions: Reals, axis: Any, keepdims: bool, where: Any, device: object
) -> Any:
    """What `select(operands, axis, keepdims, fractions)` would give for the whole of x."""
    axes = _tensorstats.reduced_axes(x.ndim, axis)

    def select_all(part: object, count: Any = None) -> Any:
        return select(part, axes, True, fractions.ravel(), count)

    found = at_once(partial(_select_by_regions, select_all, axes, device), x, where)
    shape = [extent for i, extent in enumerate(found.shape[1:]) if keepdims or i not in axes]
    return found.reshape((*fractions.shape, *shape))
