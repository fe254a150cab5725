"""The statistics of what modules receive. Most inputs are earlier outputs, and are read once."""

import contextlib
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from tensorstats import Stats, stats
from tensorstats._activations.capture.masks import Mask
from tensorstats._activations.capture.outputs import UNREADABLE, Batch
from tensorstats._activations.capture.threads import TorchThreads
from tensorstats._activations.store.series import Totals

Later = Callable[[], Stats]  # it waits for the GPU, if the statistics are still there


class Seen(NamedTuple):
    """An input or an output of a call. If the work was left for later, the batch has no parts."""

    name: str
    batch: Batch
    find_stats: Later

    @property
    def stats(self) -> Stats:
        return self.find_stats()


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _read(batch: Batch, is_for_later: bool) -> Later:
    if is_for_later or len(batch.parts) > 1:
        totals = Totals.enqueue(batch.parts, None, False)
        return cache(lambda: totals().pooled.stats())
    with TorchThreads():
        found = stats(batch.parts[0].x, where=batch.parts[0].where)
    return lambda: found


class Inputs:
    """Of one forward pass."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], int | None, Later]] = {}

    def remember(self, tensor: Any, find_stats: Later) -> None:
        self._known[id(tensor)] = weakref.ref(tensor), _version(tensor), find_stats

    def _recall(self, tensor: Any) -> Later | None:
        if (known := self._known.get(id(tensor))) is None or known[0]() is not tensor:
            return None
        return known[2] if known[1] is not None and known[1] == _version(tensor) else None

    def read(self, tensors: dict[str, Any], mask: Mask | None, is_for_later: bool) -> list[Seen]:
        """The floating ones that can be read, but for those that are known to be finite."""
        seen = []
        for name, tensor in tensors.items():
            known = self._recall(tensor)
            if known and not is_for_later and (found := known()).count == found.size:
                continue
            if tensor.is_floating_point():
                with contextlib.suppress(*UNREADABLE):
                    batch = Batch.of(tensor, mask)
                    find_stats = known or _read(batch, is_for_later)
                    self.remember(tensor, find_stats)
                    seen.append(Seen(name, batch.emptied() if is_for_later else batch, find_stats))
        return seen
