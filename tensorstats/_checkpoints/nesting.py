"""Finds the values inside nested containers."""

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

MAX_DEPTH = 32
MAX_VALUES = 1_000_000

Keys = tuple[object, ...]
Items = Iterable[tuple[object, Any]] | None


def _holds_tensors(items: Any) -> bool:
    """Whether a list holds tensors or mappings. Of its inner lists, only the first is searched."""
    for _ in range(MAX_DEPTH):
        if any(isinstance(item, Mapping) or getattr(item, "ndim", 0) > 0 for item in items):
            return True
        items = next((item for item in items if isinstance(item, list | tuple)), ())
    return False


def items_of_checkpoint(value: object) -> Items:
    """The items of a container, or None for a leaf. A list of numbers is a leaf: one tensor."""
    if isinstance(value, list | tuple):
        return enumerate(value) if _holds_tensors(value) else None
    return value.items() if isinstance(value, Mapping) else None


def items_of_container(value: object) -> Items:
    """The same, for the containers that modules commonly take and return."""
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, Mapping):
        return value.items()
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return ((name, getattr(value, name, None)) for name in names)
    return vars(value).items() if isinstance(value, SimpleNamespace) else None


def leaves(root: object, items_of: Callable[[object], Items]) -> list[tuple[Keys, Any]]:
    """Each value that is not itself a container, with the keys that lead to it."""
    found = []
    pending: list[tuple[Keys, object]] = [((), root)]
    for _ in range(MAX_VALUES):
        keys, value = pending.pop()
        if (items := items_of(value)) is None:
            found.append((keys, value))
        elif len(keys) < MAX_DEPTH:
            pending += reversed([((*keys, key), item) for key, item in items])
        else:
            raise ValueError(f"containers are nested more than {MAX_DEPTH} deep, or in a cycle")
        if not pending:
            return found
    raise ValueError(f"the containers hold more than {MAX_VALUES:,} values")


def unique(name: str, *taken: Container[str]) -> str:
    """Keys such as 1 and "1" give the same name. The second becomes "1#2"."""
    candidate, count = name, 1
    while any(candidate in names for names in taken):
        count += 1
        candidate = f"{name}#{count}"
    return candidate
