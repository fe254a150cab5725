"""Linear and convolution layers, seen as the matrix products that their kernels compute."""

import sys
from collections.abc import Callable
from typing import Any

from tensorstats._activations.capture.hook import Hook


def _is_conv1d(module: Any) -> bool:
    """Hugging Face's linear layer, whose weight is (inputs, outputs)."""
    defined = sys.modules.get("transformers.pytorch_utils")
    return defined is not None and isinstance(module, defined.Conv1D)


def is_layer(module: Any) -> bool:
    nn = sys.modules["torch"].nn
    return isinstance(module, nn.Linear | nn.modules.conv._ConvNd) or _is_conv1d(module)


def channels_last(layer: Any, x: Any) -> Any:
    """A view of an input or an output, with the channels last."""
    return x.movedim(-1 - len(getattr(layer, "kernel_size", ())), -1)


def _weight_rows(layer: Any, weight: Any) -> tuple[Any, int]:
    """A view with the outputs first and the input channels last, and how many outputs it has."""
    if getattr(layer, "transposed", False):
        grouped = weight.unflatten(0, (layer.groups, -1))
        return grouped.movedim(1, -1), layer.out_channels
    view = weight.T if _is_conv1d(layer) else weight.movedim(1, -1)
    return view, len(view)


def with_weight(layer: Any, change: Callable[[Any], Any]) -> Any:
    """A twin of the layer, whose weight is changed as a matrix of outputs by inputs.

    The layer itself stays as it is, and so does any other that shares its weight.
    """
    weight = layer.weight.clone()
    view, count = _weight_rows(layer, weight)
    view.copy_(change(view.reshape(count, -1)).view(view.shape))
    kind = sys.modules["torch"].nn.utils.parametrize.type_before_parametrizations(layer)
    twin = object.__new__(kind)
    hooks = {key: hook for key, hook in layer._forward_hooks.items() if not isinstance(hook, Hook)}
    computed = {name: getattr(layer, name) for name in getattr(layer, "parametrizations", ())}
    vars(twin).update(vars(layer) | computed, weight=weight, _compiled_call_impl=None)
    vars(twin).update(_forward_pre_hooks={}, _forward_hooks=hooks)
    vars(twin).pop("forward", None)  # a wrapper, which would call the layer itself
    return twin
