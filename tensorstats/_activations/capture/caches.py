"""Sees keys and values as they enter a cache of `transformers`.

A cache has no hooks, and what it holds afterwards may be cropped, quantized or mostly empty. So
its `update` is wrapped for the length of a module's call, which shows each token once.
"""

import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from tensorstats._inputs.tensors import is_torch

Receiver = Callable[[str, Any], None]
COMPILED_CACHE = object()  # what a hook gets for a cache in compiled code, where none can be tapped
_HALVES = ("self_attention_cache", "cross_attention_cache")  # of an encoder and decoder's


def _heads_side_by_side(x: Any) -> Any:
    """As a layer's output has them, so that masks, positions and channels apply alike."""
    return x.transpose(1, 2).flatten(2) if x.ndim == 4 else x


class _Tap:
    """Stands in for one cache's `update`, for all the runs that watch it."""

    def __init__(self, cache: Any) -> None:
        self._fields, self._update = vars(cache), cache.update
        self._was_replaced = "update" in self._fields
        self.receivers: list[tuple[object, Receiver]] = []  # each after its run, innermost last
        self._fields["update"] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not sys.modules["torch"].compiler.is_compiling():
            for place, kind in enumerate(("key", "value")):
                x: Any = args[place] if place < len(args) else kwargs.get(f"{kind}_states")
                for receive in dict(self.receivers).values() if is_torch(x) else ():
                    receive(f"{kind}s", _heads_side_by_side(x.detach()))
        return self._update(*args, **kwargs)

    def remove(self, receiver: tuple[object, Receiver]) -> None:
        self.receivers.remove(receiver)
        if not self.receivers:
            del self._fields["update"]
            if self._was_replaced:
                self._fields["update"] = self._update


class Taps(threading.local):
    """Those of one run. An update goes to the innermost call that was given the cache."""

    def __init__(self) -> None:
        self._open: list[tuple[object, _Tap, Receiver]] = []

    def enter(self, call: object, values: Iterable[Any], receive: Receiver) -> None:
        kind = getattr(sys.modules.get("transformers.cache_utils"), "Cache", ())
        for whole in (value for value in values if isinstance(value, kind)):
            for cache in [getattr(whole, h) for h in _HALVES if hasattr(whole, h)] or [whole]:
                tap = cache.update if isinstance(cache.update, _Tap) else _Tap(cache)
                tap.receivers.append((self, receive))
                self._open.append((call, tap, receive))

    def leave(self, call: object = None) -> None:
        """Without a call, all that Ctrl-C has left open."""
        while self._open and call in (None, self._open[-1][0]):
            _, tap, receive = self._open.pop()
            tap.remove((self, receive))
