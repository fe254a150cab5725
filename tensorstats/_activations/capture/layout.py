"""Where the tensors of a forward pass have their positions, and where those lie in the sequence."""

from __future__ import annotations

from typing import Any, NamedTuple, SupportsInt

from tensorstats._activations.capture.scopes import arguments_by_name, caches_in, sequences_in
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


def _cached_length(cache: Any, length: int, previous: Layout) -> SupportsInt:
    """A cache that does not tell is taken to go on from the last pass, if one token is new."""
    if not hasattr(cache, "get_seq_length"):
        return previous.end if length == 1 else 0
    cached: Any = cache.get_seq_length()
    return cached.clone() if is_torch(cached) else cached  # type: ignore[no-any-return]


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
        caches = caches_in(arguments)
        cached: Any = _cached_length(caches[0], length, previous) if caches else 0
        spans = {each: Span(self.axis) for each in lengths.values()}
        if isinstance(kept := arguments.get("logits_to_keep"), int) and 0 < kept < length:
            spans[kept] = Span(self.axis, cached, length - kept)
        spans[length] = Span(self.axis, cached)
        return self._replace(spans=spans, end=cached + length)

    def span_of(self, shape: tuple[int, ...]) -> Span | None:
        """None unless the axis surely holds positions, and not heads or channels."""
        if not (span := span_along(self.axis, shape)):
            return None
        if self.spans is None:
            return span if span.axis != 1 or len(shape) == 3 else None
        may_have_heads = span.axis == 1 and len(shape) > 3
        axes = [a for a in ((1, 2) if may_have_heads else (span.axis,)) if shape[a] in self.spans]
        return self.spans[shape[axes[0]]]._replace(axis=axes[0]) if len(axes) == 1 else None
