"""Timers, and the read limit."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import tensorstats as ts
from tensorstats._device_check.timings import best_times as best_times

# Streams, and the prefetch distance in bytes. The limit is the best of these.
WAYS_TO_READ = ((1, 0), (1, 4096), (1, 16384), (4, 0), (4, 1024))


@functools.cache
def _read_bytes():
    source = Path(__file__).with_name("read_limit.c")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "read_limit.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-pthread"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).read_bytes
    function.argtypes = [ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_int] * 3]
    return function


def readers(x):
    """Calls that only read the bytes of x, which are contiguous in some order."""
    return {
        f"read {way}": functools.partial(
            _read_bytes(), x.ctypes.data, x.nbytes, ts.get_num_threads(), *way
        )
        for way in WAYS_TO_READ
    }
