"""Compares Dask arrays at once, chunk by chunk, by merging exact states."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.dask import da, joined, tree, with_mask
from tensorstats._inputs.device_array import DeviceArray
from tensorstats._inputs.tensors import is_lazy, mask_of, view

# A state takes kilobytes. Where a chunk has more outputs, their elements are brought together.
MOST_STATES = 1 << 14


def _as_lazy(x: Any) -> Any:
    """In one chunk, unless it is lazy already."""
    if isinstance(x, DeviceArray):
        raise TypeError("a Dask array is compared only with arrays on the host; pass np.asarray(x)")
    if not is_lazy(x):
        data, negated = (x, False) if mask_of(x) is not None else view(x)
        x = da.from_array(-data if negated else data, chunks=-1, name=False)
    return with_mask(x, None)[0]


def _aligned(inputs: list[Any]) -> list[Any]:
    """In the same chunks. They are only split, since joining chunks could cast them."""
    ends = [[np.cumsum(sizes) for sizes in x.chunks] for x in inputs]
    cuts = (np.unique(np.concatenate(own)) for own in zip(*ends, strict=True))
    chunks = tuple(tuple(np.diff(own, prepend=0).tolist()) for own in cuts)
    return [x.rechunk(chunks) for x in inputs]


def compare(actual: Any, reference: Any, axis: Any, where: Any, device: Any) -> Any:
    """What the extension's `compare` would give for the whole arrays."""
    actual, reference = _as_lazy(actual), _as_lazy(reference)
    if (shape := actual.shape) != reference.shape:
        raise ValueError(f"actual has shape {shape}, but reference has shape {reference.shape}")
    inputs = _aligned([actual, reference])
    axes = _tensorstats.reduced_axes(len(shape), axis)
    kept = [i for i in range(len(shape)) if i not in axes]
    if math.prod(inputs[0].chunksize[i] for i in kept) > MOST_STATES:
        inputs = _aligned([joined([x], axes)[0] for x in inputs])
    inputs += with_mask(inputs[0], where)[1:]
    if not actual.size or not shape:
        actual, reference, where = da.compute(actual, reference, where)
        return _tensorstats.compare(actual, reference, axis, where, device)
    is_split = any(inputs[0].numblocks[i] > 1 for i in axes)

    def of_chunk(location: Any, a: Any, b: Any, where: Any = None) -> Any:
        start, stop = np.array(location, np.int64).T.copy()
        if not np.shape(a) == np.shape(b) == tuple(stop - start):
            raise ValueError(f"the chunks do not line up: {np.shape(a)} meets {np.shape(b)}")
        call = a, b, axes, where, device
        if is_split:
            return _tensorstats.compare_piece(call, start, np.array(shape, np.int64))
        return _tensorstats.compare(*call)

    def finish(box: Any) -> Any:
        found = _tensorstats.finish_comparisons(box.item()) if is_split else box.item()
        return np.expand_dims(found, axes)

    boxes = tree(
        of_chunk, lambda parts: reduce(_tensorstats.merge_comparisons, parts), inputs, axes
    )
    chunks = [(1,) if i in axes else sizes for i, sizes in enumerate(inputs[0].chunks)]
    empty = np.empty((0,) * len(shape))
    meta = _tensorstats.compare(empty, empty, (), None, None)
    return boxes.map_blocks(finish, chunks=chunks, meta=meta).compute().squeeze(axes)
