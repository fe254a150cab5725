"""Guards an accumulator against other threads, signals' handlers and forks."""

from __future__ import annotations

import operator
import os
import threading
import weakref
from collections.abc import Callable

from tensorstats import _tensorstats

# Calls of C functions that make one change. Only the first may fail.
Steps = list[Callable[[], object]]


class Lock:
    """Reentrant. If another thread holds it at a fork, what it guards is refused in the child."""

    def __init__(self) -> None:
        self._lock, self._orphaned, self._changing = threading.RLock(), False, False
        _LOCKS.add(self)

    def held(self) -> threading.RLock:
        """For a `with` statement, which then enters C code, where no interrupt can part it."""
        if self._orphaned:
            raise RuntimeError("another thread was using this accumulator when the process forked")
        if _tensorstats.is_inside_vulkan():  # for which the lock's holder may be waiting
            raise RuntimeError("a signal handler cannot use an accumulator during a Vulkan call")
        return self._lock

    def change(self, plan: Callable[[], Steps]) -> None:
        """No bytecode runs between the steps, so a KeyboardInterrupt cannot part them."""
        with self.held():
            if self._changing:
                raise RuntimeError(
                    "a signal handler cannot change an accumulator, or fetch its totals from a "
                    "device, in the middle of its update"
                )
            try:
                self._changing = True
                list(map(operator.call, plan()))
            finally:
                self._changing = False


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


def _find_orphans() -> None:
    for lock in _LOCKS:
        lock._orphaned = not lock._lock.acquire(blocking=False)
        if not lock._orphaned:
            lock._lock.release()


os.register_at_fork(after_in_child=_find_orphans)
