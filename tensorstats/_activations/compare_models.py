"""Runs two models on the same input, and compares their outputs layer by layer."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from tensorstats._activations.capture.hooks import Call, Hooks, Observer
from tensorstats._activations.capture.isolation import Arguments, left_as_it_was, working_type
from tensorstats._activations.capture.masks import CurrentMask, Fit, Mask
from tensorstats._activations.capture.outputs import UNREADABLE, named_tensors, plain
from tensorstats._activations.comparison import ModelComparison
from tensorstats._activations.views.notes import words
from tensorstats._checkpoints.include import Include
from tensorstats._checkpoints.layer_error import LayerError, layer_error
from tensorstats._display.words import all_named
from tensorstats._inputs.tensors import dtype_name, is_torch
from tensorstats._public import public

_LEAST_ROUNDING = 1e-5  # float32 kernels that add in another order differ by about this much
_UNSUPPORTED = "The type or layout is unsupported for"

Notes = dict[str, list[str]]  # names, by the words that come before them


class _Outputs(Observer):
    """Keeps a model's outputs on the host."""

    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}
        self.unseen: Notes = {}

    def miss(self, name: str, cause: str) -> None:
        self.unseen.setdefault(cause, []).append(name)

    def leave(self, call: Call, output: object) -> None:
        def skip(name: str, cause: str) -> None:
            self.miss(name, words("skipped", cause))

        try:
            tensors = named_tensors(call.label, output, skip)
        except ValueError as error:
            return skip(call.label, str(error))
        for name, tensor in tensors.items():
            try:
                dense = plain(tensor.to_padded_tensor(0) if tensor.is_nested else tensor)
                self.receive(name, dense, call.mask)
            except UNREADABLE:
                self.miss(name, _UNSUPPORTED)

    def receive(self, name: str, tensor: Any, mask: Mask | None) -> None:
        self.tensors[name] = tensor.to("cpu", copy=True)


class _Errors(_Outputs):
    """Compares a model's outputs with the reference's."""

    def __init__(self, reference: _Outputs, channel_axis: int | None) -> None:
        self.tensors = dict(reference.tensors)  # those that are still to come
        self.unseen = {cause: list(names) for cause, names in reference.unseen.items()}
        self.errors: dict[str, LayerError] = {}
        self.doubts: Notes = {}
        self.rounding, self._channel_axis = _LEAST_ROUNDING, channel_axis

    def receive(self, name: str, tensor: Any, mask: Mask | None) -> None:
        if (twin := self.tensors.pop(name, None)) is None:
            return self.miss(name, "Only the actual model has")
        if twin.shape != tensor.shape:
            return self.miss(name, "The shapes differ for")
        if not (tensor.is_floating_point() and twin.is_floating_point()):
            if not tensor.cpu().equal(twin):
                self.miss(name, "The values are not floats, and differ, in")
            return
        where, note = mask.fit(tuple(twin.shape)) if mask else Fit()
        if note:
            self.doubts.setdefault(words(*note), []).append(name)
        axis = self._channel_axis if self._channel_axis is not None else 1 if twin.ndim > 3 else -1
        self.errors[name] = layer_error(tensor.cpu(), twin, twin.shape, axis, where)
        wide = (t.dtype for t in (tensor, twin) if t.element_size() > 1)
        self.rounding = max([self.rounding, *(sys.modules["torch"].finfo(t).eps for t in wide)])


def _call(model: Any, hooks: Hooks, arguments: Arguments, observer: Observer) -> None:
    hooks.attach(observer)
    try:
        with left_as_it_was(model):
            model(*arguments.args, **arguments.kwargs)
    finally:
        hooks.remove()


def _run(
    model: Any, other: Any, hooks: Hooks, inputs: Any, new_observer: Callable[[], Observer]
) -> tuple[Any, Notes]:
    """Calls a model with as few casts as it takes. Returns the observer, and what was assumed."""
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy
    unbuilt = [name for name, parameter in model.named_parameters() if is_lazy(parameter)]
    arguments = Arguments(inputs, model, other)
    try:
        _call(model, hooks, arguments, observer := new_observer())
    except (RuntimeError, TypeError, ValueError):
        if not arguments.spared:
            raise
        arguments = Arguments(inputs, model)
        _call(model, hooks, arguments, observer := new_observer())
    return observer, {
        f"The cast to {dtype_name(working_type(model)[0])} rounded the input": arguments.rounded,
        "Both models were given the same object, which cannot be copied, in": arguments.shared,
        "This call gave random first values to": unbuilt,
    }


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
        Each model is called with a deep copy of these. If the models' types differ, floating
        tensors are cast, except those such as timesteps that the model also takes as they are.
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
    padding = CurrentMask()
    hooks = [Hooks(model, include, "compare_models", padding) for model in (reference, actual)]
    if is_torch(args):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}; pass keywords as kwargs")
    inputs, given = (tuple(args), dict(kwargs or {})), None if mask is None else Mask.of(mask)
    if given and given.has_padding and not given.selected.any():
        raise ValueError("the mask leaves nothing to compare; it must hold 1 for a real position")
    expected, assumed = _run(reference, actual, hooks[0], inputs, _Outputs)
    padding.mask = given
    found, also = _run(actual, reference, hooks[1], inputs, lambda: _Errors(expected, channel_axis))
    unseen = found.unseen | {"Only the reference has": list(found.tensors)}
    for each in hooks:
        unseen |= {words(why): names for why, names in each.silent().items() if why != "uncalled"}
    sentences = {
        f"{start} {all_named(dict.fromkeys(names))}.": None
        for notes in (unseen, found.doubts, assumed, also)
        for start, names in notes.items()
        if names
    }
    if not found.errors:
        raise ValueError(" ".join(["the models share no floating output.", *sentences]))
    unseen_count = len({name for names in unseen.values() for name in names})
    return ModelComparison(found.errors, found.rounding, list(sentences), unseen_count)
