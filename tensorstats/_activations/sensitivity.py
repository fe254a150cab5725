"""Quantizes a model's layers one at a time, and measures what each does to its output."""

import inspect
import math
import re
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tensorstats._activations.capture import passes
from tensorstats._activations.capture.hooks import Call, Hooks, Observer
from tensorstats._activations.capture.isolation import Arguments, left_as_it_was
from tensorstats._activations.capture.layers import channels_last, is_layer, with_weight
from tensorstats._activations.capture.masks import CurrentMask, Fit, Mask
from tensorstats._activations.capture.outputs import named_tensors
from tensorstats._activations.capture.passes import Notes
from tensorstats._activations.sensitivities import LayerSensitivity, Sensitivity
from tensorstats._activations.views.notes import words
from tensorstats._checkpoints.include import Include
from tensorstats._checkpoints.layer_error import LayerError, layer_error, usual_axis
from tensorstats._checkpoints.nesting import items_of_container
from tensorstats._display.progress import Progress
from tensorstats._display.words import counted, named
from tensorstats._inputs.tensors import is_torch
from tensorstats._inputs.types import choose_name
from tensorstats._public import public
from tensorstats._quantization.calibration import Calibration
from tensorstats._quantization.fake_quantize import fake_quantize
from tensorstats._quantization.sentinels import HIGHEST_SENTINEL
from tensorstats._tensorstats import BLOCK_FORMATS, CAST_TARGETS


class _Format:
    """The arguments of `fake_quantize`, for a matrix. Without any it changes nothing."""

    def __init__(self, role: str, given: Any) -> None:
        self.options, self.words = {}, ""
        if given is None:
            return
        self.options = dict(given) if isinstance(given, Mapping) else {"dtype": given}
        try:
            inspect.signature(fake_quantize).bind(None, **self.options)
        except TypeError as error:
            raise TypeError(f"{role} must hold arguments of fake_quantize: {error}") from None
        dtype = self.options["dtype"]
        dtype = dtype.dtype if isinstance(dtype, Calibration) else dtype
        self.words = f"{choose_name(dtype, CAST_TARGETS + BLOCK_FORMATS)} {role}"

    def __call__(self, matrix: Any, where: Any = None) -> Any:
        if not self.options:
            return matrix
        x = matrix.detach().cpu()
        if not (where is None or where.all()):  # padding sets no scale
            x = np.ma.array((x.float() if x.element_size() < 4 else x).numpy(), mask=~where.numpy())
        y = np.ma.getdata(fake_quantize(x, **self.options))
        return sys.modules["torch"].from_numpy(y).to(matrix)


def _centred(logits: Any, axis: int) -> Any:
    """GPT-2's share an offset of about -100, whose error would drown those that matter."""
    wide = logits.float() if logits.element_size() < 4 else logits
    counts = wide > HIGHEST_SENTINEL
    mean = wide.where(counts, 0).sum(axis, keepdim=True) / counts.sum(axis, keepdim=True).clamp(1)
    return (wide - mean).masked_fill_(wide <= HIGHEST_SENTINEL, -math.inf)


def _is_as_its_class(call: Call, output: Any) -> bool:
    """A layer may have a `forward` of its own, which its quantized twin would lack."""
    if "forward" not in vars(call.module):
        return True
    twin = with_weight(call.module, lambda matrix: matrix)
    return bool(twin(*call.inputs["args"], **call.inputs["kwargs"]).equal(output))


class _Pass(Observer):
    """Quantizes one layer in all its calls, or none, and keeps the model's output."""

    changes_values = True

    def __init__(self, notes: Notes, layer: Any, weights: _Format, activations: _Format) -> None:
        self._notes, self._layer = notes, layer
        self._weights, self._activations = weights, activations
        self._matrices: list[tuple[Any, Any, Any]] = []  # quantized, plain, and the real elements
        self.called: dict[Any, str] = {}  # the name of each layer's first call
        self.output: Any = None  # the model's, and its real elements

    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        call.inputs = {"args": args, "kwargs": kwargs}

    def leave(self, call: Call, output: Any) -> Any:
        x: Any = next(iter([*call.inputs["args"], *call.inputs["kwargs"].values()]), None)
        if is_layer(call.module) and all(is_torch(each) and each.numel() for each in (x, output)):
            if self._layer is None and _is_as_its_class(call, output):
                self.called.setdefault(call.module, call.name)
            if call.module is self._layer:
                output = self._quantized(call, x, output)
        if call.parent is None:
            self._keep(output, call.mask)
        return output

    def _keep(self, output: Any, mask: Mask | None) -> None:
        """The logits, or else the first floating tensor that is no scalar loss."""
        tensors = named_tensors("", output).items()
        floats = {name: x for name, x in tensors if x.is_floating_point() and x.numel()}
        if not floats:
            return
        logits: Any = dict(items_of_container(output) or ()).get("logits")
        name = min(floats, key=lambda name: (floats[name] is not logits, not floats[name].ndim))
        x: Any = floats[name]
        self._notes["Of the model's outputs, the errors are those of"] = [name] * (len(floats) > 1)
        if x is logits and x.ndim and x.shape[axis := usual_axis(x.ndim)] > 1:
            start = "Logits were centred, as their mean changes no prediction, in the output of"
            self._notes[start], x = [""], _centred(x, axis)
        self.output = x.to("cpu", copy=True), self._real(name, x, mask)

    def _real(self, name: str, tensor: Any, mask: Mask | None) -> Any:
        """Which elements are no padding."""
        where, note = mask.fit(tuple(tensor.shape)) if mask and mask.has_padding else Fit()
        if note:
            self._notes.setdefault(words(*note), []).append(name)
        return sys.modules["torch"].tensor(where is None or where).expand(tensor.shape)

    def _quantized(self, call: Call, x: Any, plain: Any) -> Any:
        def matrix(tensor: Any) -> Any:
            rows = channels_last(layer, tensor)
            return rows.reshape(-1, rows.shape[-1])

        layer, rounded = call.module, x.clone()
        rows, real = channels_last(layer, rounded), self._real(call.name, x, call.mask)
        rows.copy_(self._activations(matrix(x), matrix(real)).view(rows.shape))
        args = [rounded if value is x else value for value in call.inputs["args"]]
        kwargs = {k: rounded if value is x else value for k, value in call.inputs["kwargs"].items()}
        output = with_weight(layer, self._weights)(*args, **kwargs)
        kept = output, plain, self._real(call.name, plain, call.mask)
        self._matrices.append(tuple(matrix(each).to("cpu", copy=True) for each in kept))
        return output

    def local_error(self) -> LayerError:
        actual, plain, real = map(sys.modules["torch"].cat, zip(*self._matrices, strict=True))
        return layer_error(actual, plain, plain.shape, -1, real)

    def output_error(self, plain: Self) -> LayerError:
        (actual, _), (expected, real) = self.output, plain.output
        if actual.shape != expected.shape:
            raise ValueError("quantizing changes the shape of the model's output")
        return layer_error(actual, expected, actual.shape, usual_axis(actual.ndim), real)


def _holds_matrix(module: Any) -> bool:
    """As an LSTM or a mixture's fused experts do. A table is only looked up."""
    is_table = "Embed" in type(module).__name__
    return not is_table and any(p.squeeze().ndim > 1 for p in module.parameters(recurse=False))


def _left_out(included: dict[str, Any], measured: dict[Any, str]) -> Notes:
    others = {name: module for name, module in included.items() if module not in measured}
    return {
        "Not measured, as the layer is unused, packed or patched, or only its weight is used:": [
            name for name, module in others.items() if is_layer(module)
        ],
        "Not measured, as it holds a matrix but is no linear or convolution layer:": [
            name for name, m in others.items() if not is_layer(m) and _holds_matrix(m)
        ],
    }


def _caveats(model: Any, measured: dict[Any, str], has_weights: bool) -> Notes:
    holders = Counter(p for module in model.modules() for p in module.parameters(recurse=False))
    return {
        "A tied weight was quantized only as it is used in": [
            name
            for layer, name in measured.items()
            if has_weights and holders[layer._parameters.get("weight")] > 1
        ],
        "The model is not in eval mode, which changes": [
            name
            for name, module in model.named_modules()
            if module.training and re.search("Dropout|BatchNorm", type(module).__name__)
        ],
    }


@public
def sensitivity(
    model: Any,
    args: object = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    weights: DTypeLike | Calibration | Mapping[str, Any] | None = None,
    activations: DTypeLike | Calibration | Mapping[str, Any] | None = None,
    include: Include = None,
    mask: object = None,
) -> Sensitivity:
    """Quantizes each linear or convolution layer alone, and measures what the model loses.

    It takes one forward pass for each layer, and one more. The model is never changed.

    Parameters
    ----------
    model : torch.nn.Module
        Its output is what it returns as `logits`, less their mean over the classes, or else its
        first floating tensor that is no scalar.
    args, kwargs : tuple and mapping
        The model is called with a deep copy of these.
    weights, activations : a `dtype` of `fake_quantize`, or a dict of its arguments
        The format of a layer's weight, of its input, or of both. Each is taken as a matrix whose
        blocks run along the input channels, and `channel_axis=0` gives a scale to each of the
        weight's outputs, or to each of the input's positions.
    include : optional
        The layers to try, as for `watch`. By default all.
    mask : array of 0 and 1, optional
        Leaves the padding out of errors and scales, as `Run.masked` does.

    Returns
    -------
    Sensitivity

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    >>> _ = torch.nn.init.eye_(model[0].weight)  # which any format holds
    >>> ts.sensitivity(model, torch.ones(1, 4), weights="mxfp4").worst(1)
    ['1']
    """
    if weights is None and activations is None:
        raise ValueError('pass a format for weights, activations or both, as in weights="int8"')
    formats = _Format("weights", weights), _Format("activations", activations)
    padding, inputs = CurrentMask(), passes.read_inputs(args, kwargs)
    padding.mask = passes.read_mask(mask)
    included = Hooks(model, include, "sensitivity", padding).included
    with left_as_it_was(model):  # reading a parametrized weight may change it
        tried = {n: m for n, m in included.items() if is_layer(m) and m.weight.is_floating_point()}
    if not tried:
        which = "the model has" if include is None else "include selects"
        raise ValueError(f"{which} no linear or convolution layer with floating weights")
    hooks = Hooks(model, {"", *tried}.__contains__, "sensitivity", padding)
    doubts, layers, progress = Notes(), dict[str, LayerSensitivity](), Progress()

    def run(layer: Any) -> _Pass:
        arguments, observer = Arguments(inputs, model, model), _Pass(doubts, layer, *formats)
        doubts["Each pass was given the same object, which cannot be copied, in"] = arguments.shared
        with sys.modules["torch"].nn.utils.parametrize.cached():
            passes.call_once(model, hooks, arguments, observer)
        if observer.output is None:
            raise ValueError("the model returns no floating tensor, so no loss can be measured")
        return observer

    with passes.module_by_module(model):
        plain = run(None)
        measured = {layer: name for layer, name in plain.called.items() if name in tried}
        for layer, name in measured.items():
            progress.show(counted(len(measured), "layer"), len(layers) / len(measured))
            try:
                found = run(layer)
                layers[name] = LayerSensitivity(found.local_error(), found.output_error(plain))
            except BaseException as error:
                error.add_note(f"That was with {named(name)} quantized.")
                progress.clear()
                raise
        progress.clear()
    unseen = _left_out(included, measured)
    notes = passes.sentences(unseen, _caveats(model, measured, weights is not None), doubts)
    if not layers:
        raise ValueError(" ".join(["no layer was called.", *notes]))
    title = " and ".join(each.words for each in formats if each.words)
    return Sensitivity(layers, title, notes, sum(map(len, unseen.values())))
