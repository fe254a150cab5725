"""Spares reading a tensor again when nested modules only pass it on.

PyTorch's version counter misses a change through `.data`, NumPy or a custom kernel. So a reading is
used again only if none of the code that has run since could make such a change.
"""

import inspect
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from tensorstats._activations.capture.hooks import Call
from tensorstats._inputs.tensors import is_torch

Reading = list[Callable[[], Any]]  # of a tensor; empty until one of its names has read it
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


@lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str] | None:
    """The attributes and globals that it uses, or None if it may reach others, or be given them."""
    has_closures = code.co_freevars or any(isinstance(each, CodeType) for each in code.co_consts)
    takes_more = code.co_argcount + code.co_kwonlyargcount > 2 or code.co_flags & _VARIADIC
    return None if has_closures or takes_more else frozenset(code.co_names)


def _only_calls_children(module: Any) -> bool:
    """As Sequential does. Operators such as += may be there too: the version counter sees those."""
    code = getattr(module.forward, "__code__", None)
    if code is None or (names := _names_in(code)) is None:
        return False
    return all(getattr(module, name, 0) is None for name in names.difference(module._modules))


def _has_other_hooks(module: Any) -> bool:
    return len(module._forward_hooks) > 1 or len(module._forward_pre_hooks) > 1


class _Output(NamedTuple):
    call: Call
    tensor: weakref.ref[Any]
    version: int
    reading: Reading


class Relay:
    """The latest output in a pass of which every module is watched."""

    def __init__(self) -> None:
        self._last: _Output | None = None

    def reading_of(self, call: Call, output: Any) -> Reading | None:
        """To be told of every call's end. None if the output cannot share a reading."""
        last, self._last = self._last, None
        if not is_torch(output) or output.is_inference():
            return None
        version = output._version
        is_same = last and last.tensor() is output and last.version == version
        reading = last.reading if last and is_same and self._is_direct(last.call, call) else []
        bare = Call(call.module, call.name, call.label, call.parent, mask=call.mask)  # no inputs
        self._last = _Output(bare, weakref.ref(output), version, reading)
        return reading

    @staticmethod
    def _is_direct(earlier: Call, later: Call) -> bool:
        """The later call is the earlier one's caller, or a sibling such as Identity."""
        everywhere, caller = sys.modules["torch.nn.modules.module"], earlier.parent
        return (
            caller is not None
            and caller in (later, later.parent)
            and earlier.mask is later.mask
            and _only_calls_children(caller.module)
            and _only_calls_children(later.module)
            and not (_has_other_hooks(earlier.module) or _has_other_hooks(later.module))
            and not (everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks)
        )
