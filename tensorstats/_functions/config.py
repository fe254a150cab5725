"""Threads, the instruction set, and a report of both."""

import operator
import os
import sys

import numpy as np
import threadpoolctl

from tensorstats import _tensorstats
from tensorstats._inputs.devices import vulkan_devices

__version__ = "0.1.0"


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _tensorstats.get_num_threads()


def set_num_threads(n: int) -> None:
    """Sets the most threads that one call uses, for the whole process. No result depends on it."""
    count = operator.index(n)
    if not 1 <= count <= _tensorstats.MAX_THREADS:
        raise ValueError(f"the number of threads must be 1 to {_tensorstats.MAX_THREADS}, not {n}")
    _tensorstats.set_num_threads(count)


def show_config() -> None:
    """Prints the versions, instruction sets, threads and Vulkan devices, or why there is none."""
    try:
        vulkan = [str(device) for device in vulkan_devices()]
    except _tensorstats.DeviceError as error:
        vulkan = [f"unavailable: {error}"]
    rows = [
        ("tensorstats", __version__),
        ("Python", sys.version.split()[0]),
        ("NumPy", np.__version__),
        ("compiler", _tensorstats.COMPILER),
        ("instruction set", _tensorstats.get_isa()),
        ("  available", ", ".join(_tensorstats.supported_isas())),
        ("threads", str(get_num_threads())),
        *(("Vulkan", line) for line in vulkan),
    ]
    print("\n".join(f"{label:<17}{value}" for label, value in rows))


class _PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets `threadpoolctl.threadpool_limits` reach our pool."""

    user_api = internal_api = "tensorstats"
    filename_prefixes = ("_tensorstats",)
    check_symbols = ("tensorstats_get_num_threads",)

    def get_num_threads(self) -> int:
        return int(self.dynlib.tensorstats_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.tensorstats_set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


def _choose_threads() -> None:
    if setting := os.environ.get("TENSORSTATS_NUM_THREADS", "").strip():
        try:
            set_num_threads(int(setting))
        except ValueError:
            raise ValueError(
                f"TENSORSTATS_NUM_THREADS must be 1 to {_tensorstats.MAX_THREADS}, not {setting!r}"
            ) from None
    elif sys.platform == "linux":
        _tensorstats.set_num_threads(len(os.sched_getaffinity(0)))
    else:
        _tensorstats.set_num_threads(os.cpu_count() or 1)


def _choose_isa() -> None:
    supported = _tensorstats.supported_isas()
    setting = os.environ.get("TENSORSTATS_ISA", "").strip() or supported[0]
    if setting.lower() not in supported:
        raise ValueError(
            f"TENSORSTATS_ISA is {setting!r}, but this processor runs only {', '.join(supported)}"
        )
    _tensorstats.set_isa(setting.lower())


_choose_threads()
_choose_isa()
threadpoolctl.register(_PoolController)
