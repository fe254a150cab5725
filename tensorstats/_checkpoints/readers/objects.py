"""The tensors in Python objects: mappings, lists and models, and what `torch.load` returns."""

import cmath
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._checkpoints.nesting import Items, items_of_checkpoint, items_of_container, leaves
from tensorstats._checkpoints.readers import files
from tensorstats._inputs.tensors import dtype_name, is_torch


def _is_unbuilt(tensor: object) -> bool:
    return type(tensor).__name__ in ("UninitializedParameter", "UninitializedBuffer")


def _plain_torch(tensor: Any) -> Any:
    if _is_unbuilt(tensor):
        raise files.NoNumbersError("it belongs to a lazy module that has not run yet")
    if "sparse" not in str(tensor.layout):
        return tensor.dequantize() if tensor.is_quantized else tensor
    files.check_sparse(tensor.numel())
    try:
        return tensor.detach().to_dense()
    except RuntimeError:
        raise TypeError(f"PyTorch cannot make a sparse {tensor.dtype} tensor dense") from None


def _plain(value: Any) -> object:
    if isinstance(value, list | tuple):
        try:
            value = np.asarray(value)
        except (ValueError, RuntimeError):
            raise TypeError(f"x is a {type(value).__name__} that does not form one array") from None
    if isinstance(value, np.ndarray) or not hasattr(value, "shape"):
        _tensorstats.check_input(value)
    return value


def _may_hide_nan(value: object) -> bool:
    def items(value: object) -> Items:
        return enumerate(value) if isinstance(value, set) else items_of_container(value)

    try:
        found = [leaf for _, leaf in leaves(value, items)]
    except ValueError:  # too deep or too long to tell
        return True
    types = (leaf.dtype for leaf in found if hasattr(leaf, "dtype"))
    numbers = (leaf for leaf in found if isinstance(leaf, float | complex))
    return not (all(map(files.is_text_or_time, types)) and all(map(cmath.isfinite, numbers)))


def _read(value: object) -> object:
    if is_torch(value):
        return _plain_torch(value)
    try:
        return _plain(value)
    except TypeError as error:
        if _may_hide_nan(value):
            raise
        raise files.NoNumbersError(error) from None


def read_objects(root: Any) -> Iterator[files.Stored]:
    """A lone tensor has the name ""."""
    for keys, value in leaves(root, items_of_checkpoint):
        is_tensor = is_torch(value) and not _is_unbuilt(value)
        yield files.Stored(
            ".".join(map(str, keys)),
            value.numel() if is_tensor else 0,
            partial(_read, value),
            str(dtype_name(value.dtype)) if is_tensor and value.is_quantized else None,
        )
