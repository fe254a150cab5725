"""The live hooks by their keys, since a compiled graph can carry a number but no object."""

from typing import Any
from weakref import WeakValueDictionary

HOOKS = WeakValueDictionary[int, Any]()
