"""Puts tensors in the place of others, in what a module takes or returns."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from tensorstats._checkpoints.nesting import MAX_DEPTH, items_of_container


def _put(container: Any, key: Any, value: object) -> None:
    if isinstance(container, list | MutableMapping):
        container[key] = value
    elif not isinstance(container, Mapping):
        object.__setattr__(container, key, value)


class Swaps:
    """A tuple is made anew. Any other container is changed, since modules may share it."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, Any, object, object]] = []  # container, key, old and new

    def apply(self, value: Any, fed: dict[int, Any], within: tuple[int, ...] = ()) -> Any:
        """`fed` has the new tensors, by the ids of the old."""
        if not fed or (found := items_of_container(value)) is None:
            return fed.get(id(value), value)
        if id(value) in within or len(within) > MAX_DEPTH:
            return value
        items = [(key, old, self.apply(old, fed, (*within, id(value)))) for key, old in found]
        changes = [(value, key, old, new) for key, old, new in items if new is not old]
        if changes and isinstance(value, tuple):
            return getattr(value, "_make", type(value))([new for *_, new in items])
        for _, key, _, new in changes:
            _put(value, key, new)
        self._made += changes
        return value

    def undo(self) -> None:
        """A container may be part of the model."""
        while self._made:
            container, key, old, new = self._made.pop()
            if dict(items_of_container(container) or ()).get(key) is new:
                _put(container, key, old)
