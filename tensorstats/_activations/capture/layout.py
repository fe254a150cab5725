"""Where the tensors of a forward pass have their positions, and where those lie in the sequence."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, SupportsInt
from weakref import WeakKeyDictionary

from tensorstats._activations.capture.scopes import (
    arguments_by_name,
    caches_in,
    channels_of,
    sequences_in,
)
from tensorstats._inputs.tensors import is_torch

Owners = WeakKeyDictionary[object, int | None]  # the sequence that each cache holds


class Span(NamedTuple):
    """The positions of one tensor."""

    axis: int
    cached: SupportsInt = 0
    """How many positions earlier passes have covered. It may still be on a GPU."""
    skipped: int = 0
    """How many of this pass's come before the tensor's first."""
    sequence: int | None = None
    """The batch in which the sequence was first seen."""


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


def _followable(values: Iterable[object]) -> list[object]:
    """The caches that last from pass to pass, and can be weak keys."""
    caches = (each for each in values if hasattr(each, "get_seq_length"))
    return [each for each in caches if isinstance(each, Hashable) and hasattr(each, "__weakref__")]


class Layout(NamedTuple):
    """Of one pass."""

    batch: int | None = None
    axis: int | None = None
    spans: dict[int, Span] | None = None
    """By their length, if the pass was given tokens."""
    end: Any = 0
    """The length of the sequence so far."""
    rows: frozenset[int] = frozenset()
    """How many examples the tokens have."""
    sequence: int | None = None

    def claim(self, values: Iterable[object], owners: Owners) -> None:
        """The caches among these now hold this pass's sequence."""
        owners.update(dict.fromkeys(_followable(values), self.sequence))

    def fitted(
        self, module: Any, args: Any, kwargs: Any, previous: Layout, owners: Owners
    ) -> Layout:
        """To the tokens of the call that begins the pass."""
        if self.axis is None:
            return self
        arguments = arguments_by_name(module, args, kwargs)
        shapes = {
            name: tensor.shape
            for name, tensor in sequences_in(arguments).items()
            if "embeds" in name or (tensor.ndim == 2 and not tensor.is_floating_point())
        }
        if not shapes:
            return self
        lengths = {name: shape[self.axis != 0] for name, shape in shapes.items()}
        length = lengths[max(lengths, key=lambda name: name.startswith("decoder"))]
        cached = _cached_length(arguments, length, previous.end)
        if not (is_torch(cached) or cached):
            sequence = self.batch
        elif caches := _followable(caches_in(arguments)):
            sequence = owners.get(caches[0], self.batch)
        else:
            sequence = previous.sequence if cached == previous.end else self.batch
        spans = {each: Span(self.axis) for each in lengths.values()}
        if isinstance(kept := arguments.get("logits_to_keep"), int) and 0 < kept < length:
            spans[kept] = Span(self.axis, cached, length - kept, sequence)
        spans[length] = Span(self.axis, cached, 0, sequence)
        rows = frozenset(shape[self.axis == 0] for shape in shapes.values())
        layout = self._replace(spans=spans, end=cached + length, rows=rows, sequence=sequence)
        layout.claim(caches_in(arguments), owners)
        return layout

    def within(self, module: object) -> Layout:
        """A convolution has its channels along axis 1."""
        has_none = self.axis == 1 and channels_of(type(module).__name__) == "first"
        return self._replace(axis=None) if has_none else self

    def _is_like_tokens(self, axis: int, shape: tuple[int, ...], dtype: str) -> bool:
        """Whether the other axes agree. A width or a count of classes may equal the length."""
        has_rows = len(shape) > 1 and shape[axis == 0] in {1, *self.rows}
        if len(shape) > 2:
            return has_rows and not (axis == len(shape) - 1 and shape[-2] == shape[-1] > 1)
        if has_rows and axis == (self.axis != 0) and ("int" in dtype or dtype == "bool"):
            return True
        return len(shape) == 2 and axis == 0 and self.rows == {1}  # (tokens, width)

    def span_of(self, shape: tuple[int, ...], dtype: str) -> Span | None:
        """None unless the axis surely holds positions, and not heads or channels."""
        if not (span := span_along(self.axis, shape)):
            return None
        if self.spans is None:
            return span if span.axis != 1 or len(shape) == 3 else None
        may_have_heads = span.axis == 1 and len(shape) > 3
        axes = [a for a in ((1, 2) if may_have_heads else (span.axis,)) if shape[a] in self.spans]
        if len(axes) != 1 or not self._is_like_tokens(axes[0], shape, dtype):
            return None
        return self.spans[shape[axes[0]]]._replace(axis=axes[0])
