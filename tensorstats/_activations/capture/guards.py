"""Keeps torch.compile from running, in a hooked module, a graph that it made without the hooks.

Dynamo does not guard against new hooks, but it does guard the types of a module's dicts. So those
change for as long as the hooks stay. The old graphs serve again afterwards, and other models keep
theirs throughout.
"""

import sys
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from typing import Any


def is_compiled(module: Any) -> bool:
    return bool("_orig_mod" in module._modules or module._compiled_call_impl)


def may_be_compiled(modules: Iterable[Any]) -> bool:
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return frames is not None and bool(frames.input_codes.seen or any(map(is_compiled, modules)))


def _as_plain_dict(items: dict[str, Any], protocol: int) -> tuple[object, ...]:
    return dict, (), None, None, iter(items.items())


class FailedGuards:
    """Until `remove`. A copy of the module gets plain dicts."""

    def __init__(self, module: Any) -> None:
        self._fields = fields = vars(module)
        self._names = [name for name in ("_modules", "_parameters") if type(fields[name]) is dict]
        for name in self._names:
            fields[name] = ordered = OrderedDict(fields[name])
            vars(ordered)["__reduce_ex__"] = partial(_as_plain_dict, ordered)

    def remove(self) -> None:
        for name in self._names:
            ordered, self._fields[name] = self._fields[name], dict(self._fields[name])
            getattr(ordered, "__dict__", {}).clear()  # a cycle would keep the parameters alive
