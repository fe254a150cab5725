"""Where the tensors of a forward pass have their positions, and where those lie in the sequence."""

from __future__ import annotations

from typing import Any, NamedTuple, SupportsInt

from tensorstats._activations.capture.scopes import (
    arguments_by_name,
    caches_in,
    channels_of,
    sequences_in,
)
from tensorstats._inputs.tensors import is_torch


class Span(NamedTuple):
    """The positions of one tensor."""

    axis: int
    cached: SupportsInt = 0
    """How many positions earlier passes have covered. It may still be on a GPU."""
    skipped: int = 0
    """How many of this pass's come before the tensor's first."""


def span_along(axis: int | None, shape: tuple[int, ...]) -> Span | None:
    """For a caller who vouches for the axis."""
    if axis is None or not -len(shape) <= axis < len(shape):
        return None
    return Span(axis % len(shape))


def _cached_length(arguments: dict[str, Any], length: int, previous_end: Any) -> Any:
    """As the cache tells. If it does not, a lone token ends its mask, or follows the last pass."""
    cache: Any = next(iter(caches_in(arguments)), arguments.get("state"))
    tells = hasattr(cache, "get_seq_length")
    cached: Any = cache.get_seq_length() if tells else 0
    mask: Any = arguments.get("attention_mask")
    is_decoder = any(name.startswith("decoder") and is_torch(v) for name, v in arguments.items())
    if length > 1:
        guess = 0
    elif is_torch(mask) and mask.ndim == 2 and not is_decoder:
        guess = max(mask.shape[1] - 1, 0)
    else:
        guess = 0 if tells or cache is None else previous_end
    return cached + (cached == 0) * guess  # a branch on a tensor would wait for its GPU


class Layout(NamedTuple):
    """Of one pass."""

    batch: int | None = None
    axis: int | None = None
    spans: dict[int, Span] | None = None
    """By their length, if the pass was given tokens."""
    end: Any = 0
    """The length of the sequence so far."""

    def fitted(self, module: Any, args: Any, kwargs: Any, previous: Layout) -> Layout:
        """To the tokens of the call that begins the pass."""
        if self.axis is None:
            return self
        arguments = arguments_by_name(module, args, kwargs)
        lengths = {
            name: tensor.shape[self.axis != 0]
            for name, tensor in sequences_in(arguments).items()
            if "embeds" in name or (tensor.ndim == 2 and not tensor.is_floating_point())
        }
        if not lengths:
            return self
        length = lengths[max(lengths, key=lambda name: name.startswith("decoder"))]
        cached = _cached_length(arguments, length, previous.end)
        spans = {each: Span(self.axis) for each in lengths.values()}
        if isinstance(kept := arguments.get("logits_to_keep"), int) and 0 < kept < length:
            spans[kept] = Span(self.axis, cached, length - kept)
        spans[length] = Span(self.axis, cached)
        return self._replace(spans=spans, end=cached + length)

    def within(self, module: object) -> Layout:
        """A convolution has its channels along axis 1."""
        has_none = self.axis == 1 and channels_of(type(module).__name__) == "first"
        return self._replace(axis=None) if has_none else self

    def span_of(self, shape: tuple[int, ...]) -> Span | None:
        """None unless the axis surely holds positions, and not heads or channels."""
        if not (span := span_along(self.axis, shape)):
            return None
        if self.spans is None:
            return span if span.axis != 1 or len(shape) == 3 else None
        may_have_heads = span.axis == 1 and len(shape) > 3
        axes = [a for a in ((1, 2) if may_have_heads else (span.axis,)) if shape[a] in self.spans]
        return self.spans[shape[axes[0]]]._replace(axis=axes[0]) if len(axes) == 1 else None
