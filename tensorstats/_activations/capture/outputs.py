"""The PyTorch tensors in what a module takes and returns, and their elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorstats._activations.store.series import Part
from tensorstats._checkpoints.nesting import items_of_container, leaves, unique
from tensorstats._inputs.tensors import is_torch

if TYPE_CHECKING:
    from tensorstats._activations.capture.masks import Mask

# What reading raises for a tensor that is complex, sparse, fake, sharded or inside vmap.
UNREADABLE = (TypeError, ValueError, BufferError, RuntimeError)


def named_tensors(name: str, value: object) -> dict[str, Any]:
    if is_torch(value):
        return {name: value}
    found = [(keys, leaf) for keys, leaf in leaves(value, items_of_container) if is_torch(leaf)]
    tensors: dict[str, Any] = {}
    for keys, tensor in found:
        path = "".join(f"[{key}]" for key in keys) if len(found) > 1 else ""
        tensors[unique(name + path, tensors)] = tensor
    return tensors


def parts_of(tensor: Any, mask: Mask | None) -> tuple[list[Part], bool]:
    """Also says whether the padding is left out."""
    tensor = tensor.detach() if tensor.requires_grad and not tensor.is_nested else tensor
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_nested:
        rows = [row.detach() for row in tensor.unbind()]
        unpadded = mask is not None and mask.has_lengths([row.shape[:1] for row in rows])
        return [Part(row[None]) for row in rows], unpadded
    where = mask.where(tuple(tensor.shape)) if mask else None
    return [Part(tensor, where)], where is not None


def shape_of(parts: list[Part]) -> tuple[int, ...]:
    """A nested tensor has the shape that padding would give it."""
    if len(parts) == 1:
        return tuple(parts[0].x.shape)
    extents = zip(*(part.x.shape[1:] for part in parts), strict=True)
    return (len(parts), *map(max, extents))
