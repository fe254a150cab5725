"""Reads tensors on PyTorch's own threads.

Those spin for a while after each operator, so ours would have to fight them for the cores.
"""

import ctypes
import sys
from functools import cache
from pathlib import Path

from tensorstats import _tensorstats


@cache
def _parallel_for() -> int:
    """Its address, or 0. It is in PyTorch's stable C interface from version 2.10 on."""
    for path in Path(sys.modules["torch"].__path__[0], "lib").glob("*torch_cpu.[sd][oyl]*"):
        function = getattr(ctypes.CDLL(str(path)), "torch_parallel_for", None)
        return ctypes.cast(function or 0, ctypes.c_void_p).value or 0
    return 0


class TorchThreads:
    """In its `with` block, this thread's calls use them."""

    def __enter__(self) -> None:
        _tensorstats.borrow_threads(_parallel_for() * (sys.modules["torch"].get_num_threads() > 1))

    def __exit__(self, *exception: object) -> None:
        _tensorstats.borrow_threads(0)
