"""The live hooks by their keys, since a compiled graph can carry a number but no object."""

import itertools
import weakref
from functools import partial
from typing import Any

_hooks: dict[int, weakref.ref[Any]] = {}
_keys = itertools.count()


def register(hook: object) -> int:
    """The callback runs no bytecode. That of a WeakValueDictionary does, and swallows Ctrl-C."""
    key = next(_keys)
    _hooks[key] = weakref.ref(hook, partial(_hooks.pop, key))
    return key


def find(key: int) -> Any:
    """None if the hook is gone."""
    return reference() if (reference := _hooks.get(key)) else None
