"""The PyTorch tensors in what a module takes and returns, and their elements."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorstats._activations.capture.masks import Fit, Mask, MaskNote
from tensorstats._checkpoints.nesting import items_of_container, leaves, unique
from tensorstats._inputs.tensors import dtype_name, is_torch, shape_and_type

# What reading raises for a tensor that is complex, sparse, fake or inside vmap.
UNREADABLE = (TypeError, ValueError, BufferError, RuntimeError)


def _hides_values(leaf: object) -> bool:
    """As a distribution does. A module's are its weights, and a cache's are deeper and not new."""
    attributes = () if callable(leaf) else getattr(leaf, "__dict__", {}).values()
    return isinstance(leaf, np.ndarray) or any(map(is_torch, attributes))


def named_tensors(
    name: str, value: object, skip: Callable[[str, str], object] | None = None
) -> dict[str, Any]:
    """If there are several, each has its keys after the name, as in "attention[0]".

    `skip` is told the name and the cause if there are values that this does not reach.
    """
    if is_torch(value):
        return {name: value}
    found = []
    for keys, leaf in leaves(value, items_of_container):
        if is_torch(leaf):
            found.append((keys, leaf))
        elif skip and _hides_values(leaf):
            side = "input" if name.endswith(":in") else "output"
            skip(name, f"the values in an {side} of type {type(leaf).__name__} are not read")
    tensors: dict[str, Any] = {}
    for keys, tensor in found:
        path = "".join(f"[{key}]" for key in keys) if len(found) > 1 else ""
        tensors[unique(name + path, tensors)] = tensor
    return tensors


def _is_distributed(tensor: Any) -> bool:
    sharding = sys.modules.get("torch.distributed.tensor")
    return sharding is not None and isinstance(tensor, sharding.DTensor)


def shard_of(tensor: Any) -> str:
    """Which part of a parameter this process holds. "" is all of it."""
    if not _is_distributed(tensor):
        return ""
    places = zip(tensor.device_mesh.get_coordinate() or (), tensor.placements, strict=False)
    return ",".join(str(index) for index, placement in places if not placement.is_replicate())


def plain(tensor: Any) -> Any:
    """The values that this process holds: of a DTensor its own shard, with no communication."""
    tensor = tensor.detach() if tensor.requires_grad and not tensor.is_nested else tensor
    if _is_distributed(tensor):
        if any(placement.is_partial() for placement in tensor.placements):
            raise ValueError("each rank holds only a term of the DTensor's values")
        tensor = tensor.to_local()
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.wait()
    return tensor.dequantize() if tensor.is_quantized else tensor


class Part(NamedTuple):
    """A dense piece of a tensor, and its selected elements. Only a nested tensor has several."""

    x: Any
    where: Any = None


class Batch(NamedTuple):
    """A tensor that is ready to be reduced."""

    parts: list[Part]
    shape: tuple[int, ...]
    dtype: str
    mask_note: MaskNote | None
    """If there is a padding mask that does not match it, or may not."""

    def emptied(self) -> Batch:
        """Without the elements, which their owner may then change or free."""
        return Batch([], self.shape, self.dtype, self.mask_note)

    @classmethod
    def of(cls, tensor: Any, mask: Mask | None) -> Batch:
        """Of a PyTorch tensor. A nested one has the shape that padding would give it."""
        tensor = plain(tensor)
        if not tensor.is_nested:
            shape, dtype = shape_and_type(tensor)
            where, note = mask.fit(shape) if mask else Fit()
            return cls([Part(tensor, where)], shape, dtype, note)
        if not (rows := [row.detach() for row in tensor.unbind()]):
            raise ValueError("the nested tensor has no rows")
        shape = (len(rows), *map(max, zip(*(row.shape for row in rows), strict=True)))
        note = mask.fit_rows([row.shape[:1] for row in rows]).note if mask else None
        return cls([Part(row[None]) for row in rows], shape, str(dtype_name(tensor.dtype)), note)
