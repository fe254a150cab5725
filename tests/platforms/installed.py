"""Tests the installed package in a Python that has only pytest and Hypothesis besides.

It takes pytest's arguments. A test is left out if its name, its case or its body mentions
something that this Python lacks.
"""

import builtins
import inspect
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path
from unittest.mock import MagicMock, patch

import pytest

import tensorstats as ts

TESTS = Path(__file__).resolve().parents[1]
FILES = [
    *(path for path in sorted(TESTS.glob("api/test_*.py")) if "activations" not in path.name),
    *(TESTS / f"cpu/test_{name}.py" for name in ("exact_sums", "process", "speculation")),
    TESTS / "released/test_released.py",
    TESTS / "platforms/on_target.py",
]
LIBRARIES = ["torch", "dask", "jax", "pandas", "tflite"]
HAS_VULKAN = len(ts.devices()) > 1


def lacking_words():
    words = [*LIBRARIES, "allocated_bytes", "extra_memory"]  # which measure with glibc 2.33
    words += ["MagicMock", "NOTSET"]  # a stand-in, and the case of a test whose cases come from one
    if sys.platform != "linux":
        words += ["/proc/"]
    if sys.platform == "win32":
        words += ["fork", "SIGALRM"]
    if not HAS_VULKAN:
        words += ["vulkan", "to_device", "resident", "device_limits", "device_results"]
        words += ["DeviceArray"]
    if os.environ.get("EMULATED"):  # qemu 7.2 itself aborts when such a child starts a thread
        words += ["forks_while_another_thread"]
    return words


@cache
def body_of(function):
    """With its strategies, if Hypothesis draws its cases."""
    return re.split(r"(?m)^ *(?:@given|def )", inspect.getsource(function), maxsplit=1)[1]


def words_of(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = [name for f in values if inspect.isfunction(f) for name in f.__code__.co_names]
    used = list(map(item.function.__globals__.get, item.function.__code__.co_names))
    stand_ins = re.findall("MagicMock", repr(used))
    return " ".join([item.name, repr(values), *names, *stand_ins, body_of(item.function)])


def import_or_stand_in(name, *arguments, real=builtins.__import__, **keywords):
    """Test files import the libraries at their top. The package must not see the stand-ins."""
    is_lacking = name.partition(".")[0] in LIBRARIES
    return MagicMock() if is_lacking else real(name, *arguments, **keywords)


class Selection:
    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        import checks

        if not HAS_VULKAN:
            checks.leave_out_gpus()
        with patch.object(builtins, "__import__", import_or_stand_in):
            return (yield)

    def pytest_collection_modifyitems(self, config, items):
        lacking = re.compile("|".join(lacking_words()))
        left_out = {item for item in items if lacking.search(words_of(item))}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


if __name__ == "__main__":
    assert Path(ts.__file__).parents[1] != TESTS.parent, "this is the checkout's package"
    print(platform.platform(), *ts.devices(), sep="\n", flush=True)
    options = ["-q", "-p", "no:cacheprovider", "--sample", "-m", "not full_only"]
    sys.exit(pytest.main([*options, *map(str, FILES), *sys.argv[1:]], [Selection()]))
