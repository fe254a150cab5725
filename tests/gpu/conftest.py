import textwrap

import pytest
from checks import build_faulty_loader, run_script

PRELUDE = """
import ctypes, itertools, os, pytest
loader = ctypes.CDLL("libvulkan.so.1")
ctypes.c_void_p.in_dll(loader, "real_loader").value = ctypes.CDLL(os.environ["REAL_LOADER"])._handle
countdown, failure, allocations = (
    ctypes.c_int.in_dll(loader, name)
    for name in ("calls_until_failure", "failure", "live_allocations")
)
OUT_OF_DEVICE_MEMORY, DEVICE_LOST = -2, -4
x = np.arange(60_000, dtype="f4").reshape(3, -1)
OP_DECORATE, OP_FADD, OP_FSUB, NO_CONTRACTION, RELAXED_PRECISION = 71, 129, 131, 42, 0

def switch_on(name):
    ctypes.c_bool.in_dll(loader, name).value = True

def on_each_instruction(visit):
    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint32), ctypes.c_size_t)
    def edit(words, count):
        words, at = np.ctypeslib.as_array(words, [count]), 5
        while at < count:
            visit(words[at] & 0xFFFF, words[at : (at := at + int(words[at] >> 16))])

    loader.edit = edit  # keeps it alive
    ctypes.c_void_p.in_dll(loader, "edit_shader").value = ctypes.cast(edit, ctypes.c_void_p).value
"""


@pytest.fixture(scope="session")
def run_with_faults(tmp_path_factory):
    """Runs a script with faulty_loader.c between the package and Vulkan, and gives its output."""
    with_loader = build_faulty_loader(tmp_path_factory.mktemp("loader"))

    def run(script, **environment):
        script = PRELUDE + textwrap.dedent(script)
        return run_script(script, **environment, **with_loader).stdout

    return run
