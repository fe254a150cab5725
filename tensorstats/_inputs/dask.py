"""Reduces Dask arrays lazily, through Dask's tree reduction over partial results.

A chunk need not have the type or shape that its array declares, and Dask itself makes such arrays.
So a partial result is an object that knows its own, and no chunk is ever cast.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._inputs.optional import require
from tensorstats._inputs.tensors import is_lazy, mask_of, stand_in, view

if TYPE_CHECKING:
    from collections.abc import Callable

dask = require("dask", "a Dask array")
da = require("dask.array", "a Dask array")

Axes = tuple[int, ...]


def with_mask(x: Any, where: Any) -> list[Any]:
    """x, and its mask in the same chunks if it has one."""
    if math.isnan(x.size):
        raise ValueError("the chunks of x have unknown sizes; call x.compute_chunk_sizes() first")
    # Stand-ins raise the usual errors, now instead of in a worker.
    if where is None or where is True:
        _tensorstats.check_input(stand_in(x.shape, x.dtype))
        return [x]
    if not is_lazy(where):
        where = da.from_array(where if mask_of(where) is not None else view(where)[0])
    _tensorstats.check_input(stand_in(x.shape, x.dtype), stand_in(where.shape, where.dtype))
    return [x, da.broadcast_to(where, x.shape).rechunk(x.chunks)]


def _unchanged(chunk: Any, axis: Axes, keepdims: bool) -> Any:
    return chunk


def joined(inputs: list[Any], axes: Axes) -> list[Any]:
    """With one chunk along each of these axes.

    `rechunk` would cast the chunks that it joins to the type of the first, so it only splits here.
    `reduction` joins them in a type that holds them all.
    """
    x = inputs[0]
    if x.size and any(x.numblocks[axis] > 1 for axis in axes):
        goal = x.rechunk({axis: -1 if axis in axes else "auto" for axis in range(x.ndim)}).chunks
        cuts = map(np.union1d, map(np.cumsum, x.chunks), map(np.cumsum, goal))
        x = x.rechunk(tuple(tuple(np.diff(ends, prepend=0).tolist()) for ends in cuts))
        for axis in axes:
            join = {"split_every": x.numblocks[axis] + 1, "output_size": x.shape[axis]}
            x = da.reduction(x, _unchanged, _unchanged, axis, True, x.dtype, meta=x._meta, **join)
    x = x if x.size else x.rechunk(dict.fromkeys(axes, -1))
    return [x, *(mask.rechunk(x.chunks) for mask in inputs[1:])]


def tree(of_chunk: Any, merge: Callable[[list[Any]], Any], inputs: list[Any], axes: Axes) -> Any:
    """Makes a partial result of each chunk, and merges them along these axes.

    Each chunk of the result is an array that holds one object.
    """
    x = inputs[0]

    def boxed(value: object) -> Any:
        box = np.empty((1,) * ndim, object)
        box.fill(value)
        return box

    def merge_boxes(boxes: Any, axis: Axes, keepdims: bool) -> Any:
        return boxed(merge(list(boxes.flat))) if boxes.size else boxes

    def box_of(*chunks: Any, block_info: Any = None) -> Any:
        return boxed(of_chunk(block_info[0]["array-location"], *chunks))

    ndim, meta = x.ndim, np.empty((0,) * x.ndim, object)
    boxes = da.map_blocks(box_of, *inputs, chunks=[(1,) * n for n in x.numblocks], meta=meta)
    return da.reduction(boxes, _unchanged, merge_boxes, axes, True, object, meta=meta)


def _merged(accumulators: list[_tensorstats.Accumulator]) -> _tensorstats.Accumulator:
    total = _tensorstats.Accumulator(*accumulators[0].options())
    for accumulator in accumulators:
        total.merge(accumulator)
    return total


def _totals(inputs: list[Any], axes: Axes, device: Any, of_magnitudes: bool) -> Any:
    """The shape of a chunk's result, and an accumulator with a channel for each of its outputs."""

    def of_chunk(_: object, x: Any, where: Any = None) -> tuple[Axes, _tensorstats.Accumulator]:
        totals = _tensorstats.Accumulator(0, False)
        totals.update(x, where, device, axes, of_magnitudes)
        return tuple(1 if i in axes else extent for i, extent in enumerate(np.shape(x))), totals

    def merge(parts: list[Any]) -> tuple[Axes, _tensorstats.Accumulator]:
        shapes = sorted({shape for shape, _ in parts})
        if len(shapes) > 1:
            raise ValueError(f"the chunks of x do not line up: their results have shapes {shapes}")
        return shapes[0], _merged([totals for _, totals in parts])

    return tree(of_chunk, merge, inputs, axes)


def _winners(name: str, inputs: list[Any], axes: Axes, device: Any) -> Any:
    """Each output's best element and its position, which is -1 if no element is selected."""
    seek, shape = getattr(_tensorstats, name.removeprefix("nan")), inputs[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def rows(array: Any) -> Any:
        moved = array.transpose(*kept, *axes)
        return moved.reshape(*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :]))

    def best(values: Any, selected: Any, position_of: Any, device: Any = None) -> tuple[Any, Any]:
        found = selected.any(axis=-1, keepdims=True)
        if not selected.size:
            return np.zeros(found.shape, values.dtype), np.full(found.shape, -1)
        places = seek(values, -1, keepdims=True, where=selected | ~found, device=device)
        return np.take_along_axis(values, places, -1), np.where(found, position_of(places), -1)

    def of_chunk(location: Any, x: Any, where: Any = True) -> tuple[Any, Any]:
        selected = np.ma.filled(where, False) & ~np.ma.getmaskarray(x)
        x = np.asarray(x)
        if x.shape != tuple(stop - start for start, stop in location):
            raise ValueError(f"the chunks of x do not line up: one has the shape {x.shape}")

        def position_of(places: Any) -> Any:
            local = np.unravel_index(places, [x.shape[axis] for axis in axes])
            indices = [index + location[axis][0] for index, axis in zip(local, axes, strict=True)]
            return np.ravel_multi_index(indices, [shape[axis] for axis in axes])

        selected &= x == x if name.startswith("nan") else True
        return best(rows(x), rows(selected), position_of, device)

    def merge(winners: list[tuple[Any, Any]]) -> tuple[Any, Any]:
        """Of those that are best again, the first one wins."""
        values, positions = (np.concatenate(part, -1) for part in zip(*winners, strict=True))
        order = positions.argsort()
        values, positions = (np.take_along_axis(part, order, -1) for part in (values, positions))
        return best(values, positions >= 0, partial(np.take_along_axis, positions, axis=-1))

    return tree(of_chunk, merge, inputs, axes)


def _of_one_type(result: Any, of_extrema: bool) -> Any:
    """Every block in the type of the first, to which `compute` would cast it without a check.

    A block that would change is refused, and so is one that was rounded to another float type.
    """

    def type_of(block: Any) -> Any:
        return np.zeros((1,) * block.ndim, block.dtype)

    def like(block: Any, first: Any) -> Any:
        if block.dtype == first.dtype:
            return block
        with np.errstate(all="ignore"):
            cast = block.astype(first.dtype)
        is_unrounded = of_extrema or block.dtype.kind in "biu"
        if is_unrounded and np.array_equal(cast, block, equal_nan=True):
            return cast
        raise TypeError(
            f"the chunks of x have several types, which give results of {first.dtype} and of "
            f"{block.dtype}; pass x.map_blocks(lambda chunk: chunk.astype(float), dtype=float)"
        )

    if result.npartitions == 1:
        return result
    meta, ndim = result._meta, result.ndim
    first = result.blocks[(0,) * ndim].map_blocks(type_of, chunks=(1,) * ndim, meta=meta)
    return da.map_blocks(like, result, first, chunks=result.chunks, meta=meta)


def _as_record(fields: tuple[Any, ...]) -> Any:
    return np.asarray(np.rec.fromarrays(fields))


def _fields_of(record: Any) -> tuple[Any, ...]:
    fields = (np.array(record[name]) for name in record.dtype.names)
    return tuple(field if field.ndim else field.item() for field in fields)


def reduce(name: str, arguments: dict[str, Any]) -> Any:
    """Takes a reduction's arguments by name. For stats, the result is a Delayed tuple."""
    if arguments.pop("out", None) is not None:
        raise TypeError("out cannot hold the lazy result for a Dask array")
    x, axis = arguments.pop("x"), arguments.pop("axis", None)
    keepdims, device = arguments.pop("keepdims", False), arguments.pop("device", None)
    where = arguments.pop("where", None)
    function = partial(getattr(_tensorstats, name), **arguments)
    sample = function(np.ones(np.not_equal(x.shape, 0).astype(int), x.dtype), axis)  # a check
    axes, inputs = _tensorstats.reduced_axes(x.ndim, axis), with_mask(x, where)
    if name.endswith("prod"):  # a product has no exact state of bounded size
        inputs = joined(inputs, axes)
    chunks = [(1,) if i in axes else sizes for i, sizes in enumerate(inputs[0].chunks)]

    def from_chunk(pick: Any, x: Any, where: Any = None) -> Any:
        return np.asarray(pick(function(x, axes, keepdims=True, where=where, device=device)))

    def from_winners(pick: Any, box: Any) -> Any:
        _, positions = box.item()
        if np.any(positions < 0):
            raise ValueError(f"{name} of an empty or all-NaN slice: no element is selected")
        return np.expand_dims(positions[..., 0], axes)

    def from_totals(pick: Any, box: Any) -> Any:
        shape, totals = box.item()
        return pick(function(totals)).reshape(shape)

    finish: Any
    if all(inputs[0].numblocks[i] == 1 for i in axes):
        finish = from_chunk
    elif "arg" in name:
        inputs, finish = [_winners(name, inputs, axes, device)], from_winners
    else:
        inputs, finish = [_totals(inputs, axes, device, arguments.get("ord") == 1)], from_totals

    has_fixed_type = name in ("stats", "count_nonzero") or "arg" in name or "dtype" in arguments

    def result(pick: Any) -> Any:
        meta = np.empty((0,) * x.ndim, pick(sample).dtype)
        whole = da.map_blocks(partial(finish, pick), *inputs, chunks=chunks, meta=meta)
        if not has_fixed_type:
            whole = _of_one_type(whole, of_extrema="min" in name or "max" in name)
        return whole[tuple(0 if i in axes and not keepdims else slice(None) for i in range(x.ndim))]

    if name == "stats":
        return dask.delayed(_fields_of)(result(_as_record))
    if name == "minmax":
        return result(lambda pair: pair[0]), result(lambda pair: pair[1])
    return result(lambda value: value)


def accumulate(options: tuple[int | None, bool], x: Any, where: Any, device: Any) -> Any:
    """Computes the extension's accumulator of all the chunks."""
    others = _tensorstats.reduced_axes(x.ndim, None, options[0])
    inputs = joined(with_mask(x, where), tuple(set(range(x.ndim)) - set(others)))

    def of_chunk(_: object, x: Any, where: Any = None) -> _tensorstats.Accumulator:
        accumulator = _tensorstats.Accumulator(*options)
        accumulator.update(x, where, device)
        return accumulator

    return tree(of_chunk, _merged, inputs, tuple(range(x.ndim))).compute().item()
