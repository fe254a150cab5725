"""The number of threads, and a report of the build and the machine."""

import sys

import numpy as np
import threadpoolctl

from tensorstats import _tensorstats
from tensorstats._inputs.devices import devices_of, uses_cuda

__version__ = "0.2.0"


def get_num_threads() -> int:
    """The most threads that one call uses.

    Returns
    -------
    int

    Examples
    --------
    >>> ts.get_num_threads() >= 1
    True
    """
    return _tensorstats.get_num_threads()


def set_num_threads(n: int) -> None:
    """Sets the most threads that one call uses, for the whole process. No result depends on it.

    Parameters
    ----------
    n : int
        From 1 to 1024.

    Examples
    --------
    >>> before = ts.get_num_threads()
    >>> ts.set_num_threads(1)
    >>> ts.get_num_threads()
    1
    >>> ts.set_num_threads(before)
    """
    _tensorstats.set_num_threads(n)


def show_config() -> None:
    """Prints the versions, instruction sets, threads and GPUs, or why there is none.

    Examples
    --------
    >>> ts.show_config()
    tensorstats ...
    Python ...
    """
    rows = [
        ("tensorstats", __version__),
        ("Python", sys.version.split()[0]),
        ("NumPy", np.__version__),
        ("compiler", _tensorstats.COMPILER),
        ("instruction set", _tensorstats.get_isa()),
        ("  available", ", ".join(_tensorstats.supported_isas())),
        ("threads", str(get_num_threads())),
    ]
    for backend, name in enumerate(("Vulkan", "CUDA"), 1):
        try:
            rows += [(name, str(device)) for device in devices_of(backend)]
        except _tensorstats.DeviceError as error:
            rows.append((name, f"unavailable: {error}"))
    use = "are read in place" if uses_cuda() else "go to the host, unless TENSORSTATS_CUDA=1"
    rows.append(("  its tensors", use))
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


threadpoolctl.register(_PoolController)
