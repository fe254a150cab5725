"""What the arguments of a model's calls show about a padding mask: how `generate` has extended it,
and which modules work on another sequence."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorstats._activations.capture.masks import Mask, MaskNote
from tensorstats._checkpoints.nesting import items_of_container
from tensorstats._inputs.tensors import is_torch, view

_FOREIGN: MaskNote = ("unmasked", "the module was given nothing of the mask's length")
_DECODER: MaskNote = ("unmasked", "it may be for the encoder's sequence alone")
_ENCODER: MaskNote = ("unmasked", "it is for the decoder's sequence alone")
_SEVERAL: MaskNote = ("assumed", "several of the model's inputs have its shape")


class Scope(NamedTuple):
    """What holds of a mask in one call, and in the calls that it makes."""

    given: Mask
    mask: Mask
    variants: dict[object, Mask]
    """The mask for each doubt and layout of channels that has come up in this pass."""
    is_of_inputs: bool = False
    """Whether the positions are those of an input, and not, say, frames cut from a waveform."""
    in_encoder: MaskNote | None = None
    elsewhere: MaskNote | None = None


@cache
def channels_of(kind: str) -> Literal["first", "last"] | None:
    if re.search(r"(Conv|Transpose|Pool)\dd$|(Batch|Group|Instance)Norm", kind):
        return "first"
    return "last" if re.search("Linear|Conv1D$|Embedding$|(Layer|RMS)Norm$", kind) else None


def _has_axes(value: Any) -> bool:
    return is_torch(value) and not value.is_nested and value.ndim > 1


def arguments_by_name(module: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    names = inspect.signature(module.forward).parameters if args else {}
    keys = [*names, *map(str, range(len(names), len(args)))]
    return dict(zip(keys, args, strict=False)) | dict(kwargs)


def caches_in(arguments: dict[str, Any]) -> list[Any]:
    return [
        value
        for name, value in arguments.items()
        if re.search("past|cache(?!_position)", name) and not isinstance(value, bool | None)
    ]


def sequences_in(arguments: dict[str, Any]) -> dict[str, Any]:
    """Of a container, such as an encoder's outputs, the first value stands for all."""
    firsts = {
        name: next((item for _, item in items_of_container(value) or ()), value)
        for name, value in arguments.items()
        if not re.search("mask|position|type|past|cache", name)
    }
    return {name: value for name, value in firsts.items() if _has_axes(value)}


def _begins_with(mask: Mask, own: Any) -> bool:
    """Whether the model's own mask is ours, but for new tokens and a row for each beam."""
    rows, length = mask.selected.shape
    if not (_has_axes(own) and own.ndim == 2 and rows and len(own) % rows == 0):
        return False
    return np.array_equal(view(own)[0][:, :length], mask.selected.repeat(len(own) // rows, 0))


def _generated(mask: Mask, arguments: dict[str, Any], lengths: list[int], grows: bool) -> Mask:
    """The mask of a later pass of `generate`. Any other pass keeps the one given."""
    selected, own = mask.selected, arguments.get("attention_mask")
    has_cache = bool(caches_in(arguments))
    may_differ = has_cache or getattr(own, "shape", None) != selected.shape
    if is_known := may_differ and _begins_with(mask, own):
        selected = view(own)[0].astype(np.bool)
    elif grows and mask.reached and lengths[0] == mask.reached + 1:
        selected = np.pad(
            selected, [(0, 0), (0, lengths[0] - selected.shape[1])], constant_values=1
        )
    if lengths[0] == selected.shape[1]:
        mask.reached = lengths[0]
    new = set(lengths) if has_cache and (is_known or mask.reached) else set()
    if (has_cache or "logits_to_keep" in arguments) and selected[:, -1:].all():
        new.add(1)  # the logits of the last position alone
    return replace(mask, selected=selected, new_lengths=frozenset(new))


class Scopes:
    """Of one model, whose modules have these names."""

    def __init__(self, names: Collection[str]) -> None:
        encoders = (name for name in names if name.rpartition(".")[2] == "encoder")
        paired = (name for name in encoders if name.removesuffix("encoder") + "decoder" in names)
        self._encoders = tuple(f"{name}." for name in paired)

    def enter(
        self, given: Mask, outer: Scope | None, name: str, module: Any, args: Any, kwargs: Any
    ) -> tuple[Scope, Mask]:
        """The call's scope, and the mask for its own inputs and outputs."""
        if outer is None or outer.given is not given:
            scope = self._outermost(given, module, arguments_by_name(module, args, kwargs))
        else:
            scope = outer
        if not given.has_padding:
            return scope, scope.mask
        if scope.is_of_inputs and scope.elsewhere is not _FOREIGN:
            shapes = [value.shape for value in (*args, *kwargs.values()) if _has_axes(value)]
            own = {scope.mask.selected.shape[1], scope.mask.selected.size}
            if shapes and not any(map(own.intersection, shapes)):
                scope = scope._replace(in_encoder=_FOREIGN, elsewhere=_FOREIGN)
        doubt = scope.in_encoder if f"{name}.".startswith(self._encoders) else scope.elsewhere
        if (key := (doubt, channels_of(type(module).__name__))) not in scope.variants:
            scope.variants[key] = replace(scope.mask, doubt=doubt, channels=key[1])
        return scope, scope.variants[key]

    def _outermost(self, given: Mask, module: Any, arguments: dict[str, Any]) -> Scope:
        sequences = sequences_in(arguments)
        if given.selected.ndim != 2 or not sequences:
            return Scope(given, given, {})
        lengths = [tensor.shape[1] for tensor in sequences.values()]
        mask = _generated(given, arguments, lengths, grows=not self._encoders)
        mask.other_lengths = frozenset(t.shape[1] for t in sequences.values() if t.ndim < 4)
        matches = [tensor.shape[:2] == mask.selected.shape for tensor in sequences.values()]
        scope = Scope(given, mask, {}, any(matches))
        if not (all(matches) and given.has_padding):
            return scope
        are_several = len({id(t) for name, t in sequences.items() if name != "labels"}) > 1
        makes_second = getattr(getattr(module, "config", None), "is_encoder_decoder", False)
        if not (self._encoders and (are_several or makes_second)):
            return scope._replace(elsewhere=_SEVERAL, in_encoder=_SEVERAL) if are_several else scope
        if not _begins_with(mask, arguments.get("decoder_attention_mask")):
            return scope._replace(elsewhere=_DECODER)
        if _begins_with(mask, arguments.get("attention_mask")):
            return scope
        return scope._replace(in_encoder=_ENCODER, elsewhere=_SEVERAL)
