"""The devices, and their names."""

import atexit
import contextlib
import os
from dataclasses import dataclass

from tensorstats import _tensorstats
from tensorstats._tensorstats import DeviceError

CPU_INDEX = -1


@dataclass(frozen=True)
class Device:
    """A place to compute. Pass it, or its name, as `device=`."""

    name: str
    """"cpu", "vulkan:0", "vulkan:1" and so on."""
    description: str
    kind: str
    """"cpu", or for Vulkan "discrete", "integrated", "virtual", "other" or "software"."""

    def __str__(self) -> str:
        return f"{self.name}: {self.description} [{self.kind}]"


def vulkan_devices() -> list[Device]:
    """Best first. Raises DeviceError, with the cause, when there is none."""
    return [
        Device(f"vulkan:{index}", description, kind)
        for index, (description, kind) in enumerate(_tensorstats.vulkan_devices())
    ]


def devices() -> list[Device]:
    """The CPU, then the Vulkan devices from best to worst. `show_config` says why there is none."""
    found = [Device("cpu", f"{os.uname().machine}, {_tensorstats.get_isa()} kernels", "cpu")]
    with contextlib.suppress(DeviceError):
        found += vulkan_devices()
    return found


def device_index(device: object) -> int:
    """What the extension calls a device: -1 for the CPU, else its place among the Vulkan ones."""
    name = device.name if isinstance(device, Device) else device
    if not isinstance(name, str):
        raise TypeError(f"device must be a name such as 'cpu' or 'vulkan', not {device!r}")
    key = name.lower()
    if key == "cpu":
        return CPU_INDEX
    if key.partition(":")[0] != "vulkan":
        raise DeviceError(f"unknown device {name!r}; use 'cpu', 'vulkan' or 'vulkan:N'")
    names = [f"vulkan:{index}" for index in range(len(_tensorstats.vulkan_devices()))]
    if key != "vulkan" and key not in names:
        raise DeviceError(f"there is no device {name!r}; use one of: cpu, {', '.join(names)}")
    return 0 if key == "vulkan" else names.index(key)


atexit.register(_tensorstats.shut_down_vulkan)
