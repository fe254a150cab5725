"""Reduces Dask arrays lazily, through Dask's tree reduction over mergeable states."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tensorstats import _tensorstats
from tensorstats._functions.stats import stats
from tensorstats._inputs.device_array import mask_of
from tensorstats._inputs.optional import require
from tensorstats._inputs.sources import is_lazy, open_source
from tensorstats._inputs.states import MAX_ELEMENTS, States, state_type
from tensorstats._inputs.tensors import view

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorstats._functions.accumulator import Accumulator
    from tensorstats._inputs.types import DType

dask = require("dask", "a Dask array")
da = require("dask.array", "a Dask array")


def _with_mask(x: Any, where: Any) -> list[Any]:
    """x, and its mask in the same chunks if it has one."""
    if math.isnan(x.size):
        raise ValueError("the chunks of x have unknown sizes; call x.compute_chunk_sizes() first")
    if x.size > MAX_ELEMENTS:
        raise ValueError(f"x has {x.size} elements; the limit is 2**48")
    if where is None or where is True:
        return [x]
    mask = (
        where
        if is_lazy(where)
        else da.from_array(where if mask_of(where) is not None else view(where)[0])
    )
    # A stand-in for each raises the usual errors, now instead of in a worker.
    open_source(
        np.broadcast_to(False, x.shape), np.broadcast_to(np.zeros((), mask.dtype), mask.shape)
    )
    return [x, da.broadcast_to(mask, x.shape).rechunk(x.chunks)]


def _joined(inputs: list[Any], axes: tuple[int, ...]) -> list[Any]:
    """With one chunk along each of these axes."""
    x = inputs[0]
    if any(x.numblocks[axis] > 1 for axis in axes):
        x = x.rechunk({axis: -1 if axis in axes else "auto" for axis in range(x.ndim)})
    return [array.rechunk(x.chunks) for array in inputs]


def _map(function: Any, inputs: list[Any], axes: tuple[int, ...], dtype: DType) -> Any:
    """Applies a function that leaves one element of each chunk along these axes."""
    x = inputs[0]
    chunks = [(1,) * len(sizes) if i in axes else sizes for i, sizes in enumerate(x.chunks)]
    return da.map_blocks(function, *inputs, chunks=chunks, meta=np.empty((0,) * x.ndim, dtype))


def _tree(parts: Any, merge: Any, axes: tuple[int, ...]) -> Any:
    def merge_along(some: NDArray[Any], axis: tuple[int, ...], keepdims: bool) -> Any:
        return merge(some)

    return da.reduction(
        parts,
        lambda part, axis, keepdims: part,
        merge_along,
        axes,
        keepdims=True,
        dtype=parts.dtype,
        meta=parts._meta,
    )


def _states(inputs: list[Any], axes: tuple[int, ...], device: Any, of_magnitudes: bool) -> Any:
    dtype = inputs[0].dtype.newbyteorder("=")

    def of_chunk(x: Any, where: Any = None) -> Any:
        states = open_source(x, where, device).over(axes).states(of_magnitudes)
        return np.expand_dims(states.array, axes)

    parts = _map(of_chunk, inputs, axes, state_type(dtype))
    return _tree(parts, lambda some: States(some, dtype).merged(axes).array, axes)


def _positions(name: str, inputs: list[Any], axes: tuple[int, ...], device: Any) -> Any:
    """Each chunk puts up its best element. Of those that are best again, the first one wins."""
    shape, dtype = inputs[0].shape, inputs[0].dtype.newbyteorder("=")
    candidate = np.dtype([("bits", f"u{dtype.itemsize}"), ("position", np.int64)], align=True)
    seek = getattr(_tensorstats, name.removeprefix("nan"))
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def rows(array: Any) -> Any:
        moved = array.transpose(*kept, *axes)
        return moved.reshape(*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :]))

    def best(values: Any, selected: Any, positions: Any, device: Any = None) -> Any:
        found = selected.any(axis=-1, keepdims=True)
        winners = np.zeros(found.shape, candidate)
        winners["position"] = -1
        if selected.size:
            places = seek(values, -1, keepdims=True, where=selected | ~found, device=device)
            winners["bits"] = np.take_along_axis(values, places, -1).view(candidate["bits"])
            winners["position"] = np.where(found, positions(places), -1)
        return np.expand_dims(winners[..., 0], axes)

    def of_chunk(x: Any, where: Any = True, *, block_info: Any = None) -> Any:
        selected = np.ma.filled(where, False) & ~np.ma.getmaskarray(x)
        x = np.asarray(x, dtype)
        starts = [start for start, _ in block_info[0]["array-location"]]

        def positions(places: Any) -> Any:
            local = np.unravel_index(places, [x.shape[axis] for axis in axes])
            indices = [index + starts[axis] for index, axis in zip(local, axes, strict=True)]
            return np.ravel_multi_index(indices, [shape[axis] for axis in axes])

        selected &= x == x if name.startswith("nan") else True
        return best(rows(x), rows(selected), positions, device)

    def merge(some: Any) -> Any:
        ordered = np.sort(rows(some), order="position")
        positions = partial(np.take_along_axis, ordered["position"], axis=-1)
        return best(ordered["bits"].view(dtype), ordered["position"] >= 0, positions)

    def finish(winners: Any) -> Any:
        if np.any(winners["position"] < 0):
            raise ValueError(f"{name} of an empty or all-NaN slice: no element is selected")
        return winners["position"].copy()

    return _map(
        finish,
        [_tree(_map(of_chunk, inputs, axes, candidate), merge, axes)],
        (),
        np.dtype(np.int64),
    )


def reduce(name: str, arguments: dict[str, Any]) -> Any:
    """The extension calls this with the arguments that were given, by name."""
    if name == "quantized_mean":
        raise TypeError("quantized_mean does not take a Dask array; pass x.compute()")
    if arguments.pop("out", None) is not None:
        raise TypeError("out cannot hold the lazy result for a Dask array")
    x, axis = arguments.pop("x"), arguments.pop("axis", None)
    keepdims, device = arguments.pop("keepdims", False), arguments.pop("device", None)
    where = arguments.pop("where", None)
    function: Any = partial(stats if name == "stats" else getattr(_tensorstats, name), **arguments)
    sample = function(np.ones((1,) * x.ndim, x.dtype), axis)  # checks the arguments
    axes = tuple(
        range(x.ndim) if axis is None or not x.ndim else sorted(normalize_axis_tuple(axis, x.ndim))
    )
    inputs = _with_mask(x, where)
    dtype = x.dtype.newbyteorder("=")

    def shaped(result: Any) -> Any:
        return result[
            tuple(0 if i in axes and not keepdims else slice(None) for i in range(x.ndim))
        ]

    def from_states(states: Any) -> Any:
        return function(States(np.asarray(states, order="C"), dtype), ())

    def directly(x: Any, where: Any = None) -> Any:
        return function(x, axes, keepdims=True, where=where, device=device)

    if name == "stats":
        return dask.delayed(from_states)(shaped(_states(inputs, axes, device, False)))
    if name.endswith("prod"):  # a product has no exact state of bounded size
        inputs = _joined(inputs, axes)
    if all(inputs[0].numblocks[i] == 1 for i in axes):
        finish: Any = directly
    elif "arg" in name:
        return shaped(_positions(name, inputs, axes, device))
    else:
        inputs, finish = [_states(inputs, axes, device, arguments.get("ord") == 1)], from_states

    def result(pick: Any) -> Any:
        return shaped(
            _map(
                lambda *chunks: np.asarray(pick(finish(*chunks))), inputs, axes, pick(sample).dtype
            )
        )

    if name == "minmax":
        return result(lambda pair: pair[0]), result(lambda pair: pair[1])
    return result(lambda value: value)


def accumulate(empty: Accumulator, x: Any, where: Any, device: Any) -> Accumulator:
    """Computes an accumulator like `empty` of all the chunks."""
    axis = empty.channel_axis
    open_source(np.ones((1,) * x.ndim, x.dtype)).by_channel(axis)  # checks the type and the axis
    inputs = _with_mask(x, where)
    if axis is not None:
        inputs = _joined(inputs, (axis % x.ndim,))
    axes = tuple(range(x.ndim))

    def of_chunk(x: Any, where: Any = None) -> Any:
        accumulator = copy.copy(empty)
        accumulator.update(x, where, device)
        return np.full((1,) * len(axes), accumulator, object)

    def merge(some: Any) -> Any:
        return np.full((1,) * len(axes), sum(some.flat, empty), object)

    total: Accumulator = (
        _tree(_map(of_chunk, inputs, axes, np.dtype(object)), merge, axes).compute().item()
    )
    return total
