"""Gives a class or a function its public name."""

import dataclasses
import inspect
from typing import TypeVar

_Named = TypeVar("_Named")


def public(value: _Named, module: str = "tensorstats") -> _Named:
    """`help`, `repr` and pickles then name this module, and not the private one that defines it."""
    if isinstance(value, type) and dataclasses.is_dataclass(value):
        # Annotations in strings would otherwise be looked up in the wrong module.
        value.__annotations__ = inspect.get_annotations(value, eval_str=True)
    value.__module__ = module
    return value
