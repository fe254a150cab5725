"""Keeps our hooks out of a model's copies and pickles, such as a moving average.

Both `copy` and `pickle` ask an object, and not its class, for `__reduce_ex__`. So each of a
module's dicts of hooks can leave ours out, and stay the dict that other handles refer to.
"""

from collections import OrderedDict
from functools import partial
from itertools import count
from typing import Any

_DICTS = (
    *("_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
)


def _reduce(hooks: dict[int, object], hidden: set[int], protocol: int) -> tuple[object, ...]:
    kept = [item for item in hooks.items() if item[0] not in hidden]
    return OrderedDict, (), None, None, iter(kept)


class HiddenHooks:
    """A hook before a module's calls and one after, which no copy gets.

    PyTorch would give each a new key, and torch.compile would then make a new graph for each block
    and each recorded step. So they take the first free negative key.
    """

    def __init__(self, module: Any, before: object, after: object) -> None:
        self._dicts = [getattr(module, name) for name in _DICTS]
        self._key = next(key for key in count(-1, -1) if key not in module._forward_hooks)
        for hooks, value in zip(self._dicts, (before, True, after, True, True), strict=True):
            reduce = vars(hooks).setdefault("__reduce_ex__", partial(_reduce, hooks, set()))
            reduce.args[1].add(self._key)
            hooks[self._key] = value

    def remove(self) -> None:
        for hooks in self._dicts:
            hooks.pop(self._key, None)
            hidden = hooks.__reduce_ex__.args[1]
            hidden.discard(self._key)
            if not hidden:  # or another run is watching too
                del hooks.__reduce_ex__
