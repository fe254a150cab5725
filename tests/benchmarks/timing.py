"""Timers, and the read limit."""

import ctypes
import functools
import math
import subprocess
import tempfile
import timeit
from pathlib import Path

import tensorstats as ts

# Streams, and the prefetch distance in bytes. The limit is the best of these.
WAYS_TO_READ = ((1, 0), (1, 4096), (1, 16384), (4, 0), (4, 1024))


def best_times(calls, rounds, budget=math.inf):
    """Each call's least time. They take turns, so that a slow spell of the machine hits them all.

    Each is warmed up first, and is dropped once it has used its budget of seconds.
    """
    timers, times = {}, {}
    for name, call in calls.items():
        call()
        timer = timeit.Timer(call)
        times[name] = [timer.timeit(1)]
        timers[name] = (timer, math.ceil(1e-3 / times[name][0]))
    for _ in range(rounds):
        for name, (timer, repeats) in timers.items():
            if sum(times[name]) * repeats < budget:
                times[name].append(timer.timeit(repeats) / repeats)
    return {name: min(taken) for name, taken in times.items()}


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
