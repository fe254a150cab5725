"""What hooks leave for later, so that they need not wait for a GPU."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from tensorstats._inputs.devices import uses_cuda

MAX_CHANNELS = 1 << 20  # whose totals wait on the GPUs: about 220 MiB for bfloat16 or float32
_OVERHEAD_IN_CHANNELS = 256  # of a job


class Backlog:
    """Jobs, in order of time. Ctrl-C may make one run twice, and never makes one drop out."""

    def __init__(self, lock: Callable[[], threading.RLock]) -> None:
        self._jobs, self._lock = deque[Callable[[], object]](), lock
        self._channels = 0

    def takes(self, tensors: Iterable[Any] = ()) -> bool:
        """Whether the work on these has to come later: for their own sake, or to keep the order."""
        return bool(self._jobs) or any(t.is_cuda and uses_cuda() for t in tensors)

    def add(self, job: Callable[[], object], channels: int = 0) -> None:
        self._jobs.append(job)
        self._channels += channels + _OVERHEAD_IN_CHANNELS
        if self._channels > MAX_CHANNELS:
            self.catch_up()

    def catch_up(self) -> None:
        with self._lock():
            while self._jobs:
                (job := self._jobs[0])()
                if self._jobs and self._jobs[0] is job:  # unless a signal handler has caught up
                    self._jobs.popleft()
            self._channels = 0
