"""A lock that cannot hang a forked child."""

from __future__ import annotations

import os
import threading
import weakref


class Lock:
    """Reentrant. If another thread holds it at a fork, what it guards is refused in the child."""

    def __init__(self) -> None:
        self._lock, self._orphaned = threading.RLock(), False
        _LOCKS.add(self)

    def held(self) -> threading.RLock:
        """For a `with` statement, which then enters C code, where no interrupt can part it."""
        if self._orphaned:
            raise RuntimeError("another thread was using this accumulator when the process forked")
        return self._lock


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


def _find_orphans() -> None:
    for lock in _LOCKS:
        lock._orphaned = not lock._lock.acquire(blocking=False)
        if not lock._orphaned:
            lock._lock.release()


os.register_at_fork(after_in_child=_find_orphans)
