"""The devices, and their names."""

import atexit
import contextlib
import os
from dataclasses import dataclass

from tensorstats import _tensorstats

CUDA = _tensorstats.BACKENDS.index("cuda")


@dataclass(frozen=True)
class Device:
    """A place to compute. Pass it, or its name, as `device=`.

    Examples
    --------
    >>> cpu = ts.devices()[0]
    >>> cpu.name, ts.sum([1, 2], device=cpu)
    ('cpu', np.int64(3))
    """

    name: str
    """"cpu", "vulkan:0", "vulkan:1", "cuda:0" and so on."""
    description: str
    kind: str
    """"cpu", or for a GPU "discrete", "integrated", "virtual", "other" or "software"."""

    def __str__(self) -> str:
        return f"{self.name}: {self.description} [{self.kind}]"


def uses_cuda() -> bool:
    """Whether CUDA is used without being named."""
    if (value := os.environ.get("TENSORSTATS_CUDA") or "0") not in ("0", "1"):
        raise ValueError(f"TENSORSTATS_CUDA must be 0 or 1, not {value!r}")
    return value == "1"


def devices_of(backend: int) -> list[Device]:
    """Raises DeviceError, with the cause, when there is none."""
    return [Device(*fields) for fields in _tensorstats.list_devices(backend)]


def devices() -> list[Device]:
    """The CPU, the Vulkan devices from best to worst, and with TENSORSTATS_CUDA=1 those of CUDA.

    `show_config` says why a kind of device is missing.

    Returns
    -------
    list of Device

    Examples
    --------
    >>> [device.name for device in ts.devices()]
    ['cpu'...]
    """
    found = []
    for backend in range(len(_tensorstats.BACKENDS)):
        with contextlib.suppress(_tensorstats.DeviceError):
            found += devices_of(backend) if backend != CUDA or uses_cuda() else []
    return found


atexit.register(_tensorstats.shut_down)
