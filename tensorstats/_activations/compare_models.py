"""Runs two models on the same input, and compares their outputs layer by layer."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from tensorstats._activations.capture.hooks import Call, Hooks, Observer
from tensorstats._activations.capture.masks import Mask
from tensorstats._activations.capture.outputs import UNREADABLE, named_tensors
from tensorstats._activations.comparison import ModelComparison
from tensorstats._activations.views.notes import WORDS
from tensorstats._checkpoints.include import Include
from tensorstats._checkpoints.layer_error import LayerError, layer_error
from tensorstats._display.words import all_named
from tensorstats._inputs.tensors import is_torch
from tensorstats._public import public

_LEAST_ROUNDING = 1e-5  # float32 kernels that add in another order differ by about this much


class _Outputs(Observer):
    """An observer that hands each floating output to a function."""

    def __init__(self, receive: Callable[[str, Any], object]) -> None:
        self._receive = receive

    def leave(self, call: Call, output: object) -> None:
        for name, tensor in named_tensors(call.label, output).items():
            tensor = tensor.dequantize() if tensor.is_quantized else tensor
            if tensor.is_floating_point():
                self._receive(name, tensor.to_padded_tensor(0) if tensor.is_nested else tensor)


def _call(model: Any, hooks: Hooks, inputs: Any, receive: Callable[[str, Any], object]) -> None:
    """Runs a model once on copies of the inputs, and leaves it as it was."""
    import torch
    from torch.utils._pytree import tree_map_only

    tensors = [*model.parameters(), *model.buffers()]
    # Weights in float8 are widened before use, so they do not give the input's type.
    wide = (t.dtype for t in tensors if t.is_floating_point() and t.element_size() > 1)
    dtype, device = next(wide, None), tensors[0].device if tensors else None

    def adapt(x: Any) -> Any:
        return x.to(device, dtype if x.is_floating_point() else None, copy=True)

    args, kwargs = tree_map_only(torch.Tensor, adapt, inputs)
    training = [module for module in model.modules() if module.training]
    saved = [(buffer, buffer.clone()) for m in training for buffer in m.buffers(recurse=False)]
    hooks.attach(_Outputs(receive))
    try:
        with torch.no_grad(), torch.random.fork_rng():  # so both models drop the same units
            model(*args, **kwargs)
    finally:
        hooks.remove()
        for buffer, before in saved:  # such as BatchNorm's running mean
            if buffer.shape == before.shape:
                buffer.data.copy_(before)


@public
def compare_models(
    actual: Any,
    reference: Any,
    args: object = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    include: Include = None,
    channel_axis: int | None = None,
    mask: object = None,
) -> ModelComparison:
    """The error of each module's output, its worst channel, and the first jump in the error.

    Parameters
    ----------
    actual, reference : torch.nn.Module
        The reference's outputs are held on the host until they are compared.
    args, kwargs : tuple and mapping
        Each model is called with copies of these, with floating tensors cast to its own type.
    include : optional
        The modules to compare, as for `watch`. By default all.
    channel_axis : int, optional
        By default 1 for four axes or more, and else the last.
    mask : array of 0 and 1, optional
        Leaves out the padding, as `Run.masked` does.

    Returns
    -------
    ModelComparison

    Examples
    --------
    >>> import torch
    >>> reference = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Identity())
    >>> actual = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU())
    >>> ts.compare_models(actual, reference, (torch.tensor([[-1.0, 1.0]]),)).first_jump
    '1'
    """
    hooks = [Hooks(model, include, "compare_models") for model in (reference, actual)]
    if is_torch(args):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}; pass keywords as kwargs")
    inputs, padding = (tuple(args), dict(kwargs or {})), None if mask is None else Mask(mask)
    expected: dict[str, Any] = {}
    errors: dict[str, LayerError] = {}
    notes: dict[str, list[str]] = {}
    roundings = [_LEAST_ROUNDING]

    def keep(name: str, tensor: Any) -> None:
        expected[name] = tensor.to("cpu", copy=True)

    def check(name: str, tensor: Any) -> None:
        if (twin := expected.pop(name, None)) is None:
            notes.setdefault("Only the actual model has", []).append(name)
        elif twin.shape != tensor.shape:
            notes.setdefault("The shapes differ for", []).append(name)
        else:
            where = padding.where(tuple(twin.shape)) if padding else None
            if padding and where is None:
                notes.setdefault("The mask did not match", []).append(name)
            axis = channel_axis if channel_axis is not None else 1 if twin.ndim > 3 else -1
            try:
                errors[name] = layer_error(tensor.cpu(), twin, twin.shape, axis, where)
            except UNREADABLE:
                notes.setdefault("The type or layout is unsupported for", []).append(name)
            wide = (t for t in (tensor, twin) if t.element_size() > 1)
            roundings.extend(sys.modules["torch"].finfo(t.dtype).eps for t in wide)

    _call(reference, hooks[0], inputs, keep)
    _call(actual, hooks[1], inputs, check)
    notes["Only the reference has"] = list(expected)
    for each in hooks:
        notes |= {WORDS[why]: names for why, names in each.silent().items() if why != "uncalled"}
    sentences = [f"{words} {all_named(names)}." for words, names in notes.items() if names]
    if not errors:
        raise ValueError(" ".join(["the models share no floating output.", *sentences]))
    return ModelComparison(errors, max(roundings), sentences)
