"""Living inside someone else's process. cpu/test_process.py has the pool's own tests."""

import contextlib
import ctypes
import ctypes.util
import platform
import threading

import numpy as np
import pytest
import torch
from checks import run_script, settings
from samples import sample
from workloads import workloads

import tensorstats as ts

pytestmark = pytest.mark.slow

ROUNDING_UNIT = {"x86_64": 0x400, "aarch64": 0x400000}


@pytest.mark.parametrize("direction", [0, 1, 2, 3])
@pytest.mark.parametrize("kind", ["denormals", "ordinary"])
def test_no_result_depends_on_the_rounding_direction_or_on_flushing(direction, kind):
    x = sample(kind, np.float32, (3000, 9))
    works = workloads(x)
    del works["stats"], works["prod"]  # their arguments come from NumPy's own arithmetic
    works["calibrate"] = lambda: repr(ts.calibrate(x, method="mse"))
    works["stats"] = lambda: ts.stats(x, 0)
    expected = {name: work() for name, work in works.items()}
    libm, mode = (
        ctypes.CDLL(ctypes.util.find_library("m")),
        direction * ROUNDING_UNIT[platform.machine()],
    )
    assert torch.set_flush_denormal(True)
    libm.fesetround(mode)
    try:
        actual, mode_after = {name: work() for name, work in works.items()}, libm.fegetround()
    finally:
        libm.fesetround(0)
        torch.set_flush_denormal(False)
    assert mode_after == mode
    assert [name for name in works if actual[name] != expected[name]] == []


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
def test_an_array_that_another_thread_changes(dtype):
    """Any answer will do, and so will an error, but the call must end."""
    versions = [sample(kind, dtype, (6000, 40)) for kind in ("ordinary", "random_bits", "limits")]
    x, stop = versions[0].copy(), threading.Event()

    def scribble():
        while not stop.is_set():
            for version in versions:
                np.copyto(x, version)

    scribbler = threading.Thread(target=scribble)
    scribbler.start()
    try:
        with settings(threads=3), np.errstate(all="ignore"):
            for work in list(workloads(x).values()) * 5:
                with contextlib.suppress(ValueError, OverflowError):
                    work()
    finally:
        stop.set()
        scribbler.join()
    assert ts.stats(x) == ts.stats(versions[-1])


def test_data_loader_workers():
    result = run_script("""
        import torch
        x = torch.randn(8, 2**19, generator=torch.Generator().manual_seed(0))
        ts.set_num_threads(3)
        expected = ts.stats(x, device="vulkan")
        assert ts.stats(x) == expected  # the pool and Vulkan have both started

        def summarize(rows):
            accumulator = ts.Accumulator()
            accumulator.update(torch.stack(rows))
            return accumulator

        loader = torch.utils.data.DataLoader(x, 2, num_workers=2, collate_fn=summarize, timeout=300)
        print(sum(loader).stats() == expected)
    """)
    assert result.stdout == "True\n"


def test_a_fork_while_another_thread_reads_an_accumulator():
    result = run_script("""
        import os, pytest, threading
        busy, idle = ts.Accumulator(distribution=True), ts.Accumulator()
        inside, leave = threading.Event(), threading.Event()

        class Bins:
            def __array__(self, dtype=None, copy=None):
                inside.set()
                leave.wait()
                return np.array(3)

        threading.Thread(target=busy.histogram, args=[Bins()]).start()
        inside.wait()
        if os.fork() == 0:
            idle.update([1])
            with pytest.raises(RuntimeError, match="when the process forked"):
                busy.update([1])
            os._exit(7)
        leave.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]), busy.stats().size)
    """)
    assert result.stdout == "7 0\n"


def test_a_fork_while_another_thread_uses_a_run():
    result = run_script("""
        import os, pytest, signal, threading
        busy, idle = ts.Run(), ts.Run()
        inside, leave = threading.Event(), threading.Event()

        class Step:
            def __index__(self):
                inside.set()
                leave.wait()
                return 0

        busy.record("x", 1)
        threading.Thread(target=busy.stats, args=["x", Step()]).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(60)
            idle.record("x", 1)
            for use in (lambda: busy.record("x", 1), busy.step, busy.findings):
                with pytest.raises(RuntimeError, match="when the process forked"):
                    use()
            os._exit(7)
        leave.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]), busy.stats("x").size)
    """)
    assert result.stdout == "7 1\n"


def test_exit_while_a_daemon_thread_computes():
    result = run_script("""
        import threading, time
        ts.set_num_threads(3)
        endless = np.broadcast_to(np.ones(4096), (2**32, 4096))
        threading.Thread(target=ts.sum, args=[endless], daemon=True).start()
        accumulator = ts.Accumulator(distribution=True)
        accumulator.update(ts.to_device(endless[:99]))
        time.sleep(0.2)
    """)
    assert (result.stdout, result.stderr) == ("", "")


def test_a_million_calls_leak_no_memory_or_reference():
    script = """
        import gc, itertools
        from checks import allocated_bytes, mapped_bytes
        from stand_ins import OldProducer
        x, out, accumulator = np.ones((3, 4), "f4"), np.empty(4, "f4"), ts.Accumulator(1, True)
        mask, tensor, resident = x > 0, OldProducer(x), ts.to_device(x)
        often = [
            lambda: ts.sum(x), lambda: ts.minmax(x, 0), lambda: ts.mean(x, dtype=x.dtype),
            lambda: ts.argmax(x, (0, 1)), lambda: ts._tensorstats.stats(x, 1),
            lambda: ts.min(x[:0]), lambda: ts.sum(x, (0, 0)), lambda: ts.var(x, ddof="one"),
            lambda: ts.sum(x, dtype=int), lambda: ts.norm(x, order=2),
        ]
        seldom = [
            lambda: ts.max(x, 0, where=mask, out=out, initial=0), lambda: ts.stats(tensor),
            lambda: ts.sum(x, 5), lambda: ts.sum(x, out=out), lambda: ts.sum(x, device="tpu"),
            lambda: ts.histogram(x), lambda: ts.median(x), lambda: ts.quantile(x, 2),
            lambda: accumulator.update(x), lambda: accumulator.update(x.T),
            lambda: ts.compare(x, x), lambda: ts.cast_report(x, "int8"), lambda: ts.arange(3),
            lambda: ts.sum(resident), lambda: ts.to_device(x),
        ]

        def held_after(rounds):
            for call in itertools.chain(*[often * 100 + seldom] * rounds):
                try:
                    call()
                except (TypeError, ValueError, ts.DeviceError):
                    pass
            gc.collect()
            watched = (x, mask, out, tensor, x.dtype, np.dtype(np.int64), ts.DeviceError)
            references = [*map(sys.getrefcount, watched)]
            return references, sys.getallocatedblocks(), allocated_bytes(), mapped_bytes()

        before, after = held_after(100), held_after(1000)
        print(after[0] == before[0], *(after[i] - before[i] for i in (1, 2, 3)))
    """
    result = run_script(script, VK_INSTANCE_LAYERS="")  # the validation layer's own heap grows
    same_references, blocks, allocated, mapped = result.stdout.split()
    assert same_references == "True"
    assert int(blocks) < 500  # fewer than any one call was made
    assert int(allocated) < 2**18
    assert int(mapped) < 2**23
