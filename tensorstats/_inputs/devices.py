"""The devices, and their names."""

import atexit
import contextlib
from dataclasses import dataclass

from tensorstats import _tensorstats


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
    """"cpu", "vulkan:0", "vulkan:1" and so on."""
    description: str
    kind: str
    """"cpu", or for Vulkan "discrete", "integrated", "virtual", "other" or "software"."""

    def __str__(self) -> str:
        return f"{self.name}: {self.description} [{self.kind}]"


def devices_of(backend: int) -> list[Device]:
    """Best first. Raises DeviceError, with the cause, when there is none."""
    return [Device(*fields) for fields in _tensorstats.list_devices(backend)]


def devices() -> list[Device]:
    """The CPU, then the Vulkan devices from best to worst. `show_config` says why there is none.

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
            found += devices_of(backend)
    return found


atexit.register(_tensorstats.shut_down)
