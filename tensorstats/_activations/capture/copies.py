"""Keeps our hooks out of a model's copies and pickles, such as a moving average.

Both `copy` and `pickle` ask an object, and not its class, for `__reduce_ex__`. So each of a
module's dicts of hooks can leave ours out, and stay the dict that other handles refer to.
"""

from collections import OrderedDict
from functools import partial
from typing import Any

_DICTS = (
    *("_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
)


def _reduce(hooks: dict[int, object], hidden: set[int], protocol: int) -> tuple[object, ...]:
    kept = [item for item in hooks.items() if item[0] not in hidden]
    return OrderedDict, (), None, None, iter(kept)


class HiddenHandles:
    """The handles of some hooks on one module, which no copy gets."""

    def __init__(self, module: Any, *handles: Any) -> None:
        self._handles, self._ids = handles, {handle.id for handle in handles}
        self._dicts = [getattr(module, name) for name in _DICTS]
        for hooks in self._dicts:
            reduce = vars(hooks).setdefault("__reduce_ex__", partial(_reduce, hooks, set()))
            reduce.args[1].update(self._ids)

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
        for hooks in self._dicts:
            hidden = hooks.__reduce_ex__.args[1]
            hidden -= self._ids
            if not hidden:  # or another run is watching too
                del hooks.__reduce_ex__
