"""Naming devices, and living in a process with threads, forks and signals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import counting, extra_memory, run_script
from samples import sample

import tensorstats as ts

pytestmark = pytest.mark.slow


def test_devices():
    cpu, best, *_ = found = ts.devices()
    assert (cpu.name, cpu.kind) == ("cpu", "cpu")
    assert [device.name for device in found[1:]] == [f"vulkan:{i}" for i in range(len(found) - 1)]
    assert best.description
    assert best.kind in ("discrete", "integrated", "virtual", "other", "software")
    x = sample("ordinary", np.float32, 100)
    for device in (*found, "vulkan:0", "Vulkan", "CPU"):
        assert ts.stats(x, device=device) == ts.stats(x)


@pytest.mark.parametrize("name", ["vulkan:99", "vulkan:x", "vulkan:-1"])
def test_a_device_that_is_not_there(name):
    with pytest.raises(ts.DeviceError, match=f"no device '{name}'; use one of: cpu, vulkan:0"):
        ts.stats(1, device=name)


def test_pipelines_are_built_on_demand_and_kept():
    result = run_script("""
        from checks import counting
        resident = ts.to_device(np.ones(9, "f4"))
        print(ts._tensorstats.counters()["pipelines"])
        for _ in range(2):
            with counting() as taken:
                ts.sum(resident)
            print(taken["pipelines"], taken["submissions"])
    """)
    assert result.stdout == "0\n1 1\n0 1\n"


def test_concurrent_callers():
    shared = ts.to_device(sample("ordinary", np.float32, (100, 400)))

    def work(seed, device="vulkan"):
        x = sample("ordinary", np.float32, 40_000, seed)
        moved = ts.to_device(x, device)
        return ts.stats(x, device=device), ts.stats(moved), ts.stats(shared, 0, device=device)

    with ThreadPoolExecutor(8) as callers, counting() as taken:
        results = list(callers.map(work, range(48)))
    assert taken["shader_elements"] == 48 * 3 * 40_000
    assert results == [work(seed, "cpu") for seed in range(48)]


def test_exit_with_live_arrays_under_the_validation_layer():
    result = run_script("""
        kept = ts.to_device(np.ones(5_000_000, "f4"))
        cycle = [kept.reshape(5, -1), ts.to_device([1])]
        cycle.append(cycle)
        print(ts.sum(kept), "libVkLayer_khronos_validation" in open("/proc/self/maps").read())
    """)
    assert (result.stdout, result.stderr) == ("5e+06 True\n", "")


def test_exit_while_a_daemon_thread_is_on_the_device():
    result = run_script("""
        import threading, time
        ts.sum(np.ones(9, "f4"), device="vulkan")
        endless = np.broadcast_to(np.ones(4096, "f4"), (2**32, 4096))
        threading.Thread(target=ts.sum, args=[endless], kwargs={"device": "vulkan"}, daemon=True
        ).start()
        time.sleep(0.3)
    """)
    assert result.stdout == ""


def test_a_forked_child_gets_an_error_and_keeps_the_cpu():
    result = run_script("""
        import os, pytest
        x = np.ones(9, "f4")
        resident = ts.to_device(x)
        if os.fork() == 0:
            for call in (ts.sum, np.asarray, lambda _: ts.sum(x, device="vulkan")):
                with pytest.raises(ts.DeviceError, match="forked"):
                    call(resident)
            del resident
            print(ts.sum(x), len(ts.devices()))
            sys.exit()
        print(os.wait()[1], ts.sum(resident))
    """)
    assert result.stdout == "9.0 1\n0 9.0\n"


def test_ctrl_c_ends_a_call_that_would_take_hours():
    result = run_script("""
        import os, pytest, signal, threading
        endless = np.broadcast_to(np.ones(4096, "f4"), (2**32, 4096))
        out = np.full((), 7, "f4")
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            ts.sum(endless, out=out, device="vulkan")
        print(out, ts.sum(endless[0], device="vulkan"))
    """)
    assert result.stdout == "7.0 4096.0\n"


def test_a_signal_handler_cannot_deadlock_the_device():
    result = run_script("""
        import pytest, signal
        signal.signal(signal.SIGALRM, lambda *_: ts.sum([1], device="vulkan"))
        ts.devices()
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(ts.DeviceError, match="a signal handler cannot use Vulkan"):
            ts.sum(np.broadcast_to(np.ones(4096, "f4"), (2**32, 4096)), device="vulkan")
        print(ts.sum([1], device="vulkan"))
    """)
    assert result.stdout == "1\n"


@pytest.mark.parametrize(
    "call",
    [
        "ts.stats(x.T[::-1], 0, where=mask.T, device='vulkan')",
        "ts.sum(x.reshape(-1, 64), 1, device='vulkan')",
        pytest.param(
            "ts.var(x.view('>f8').reshape(64, -1)[:, : 2**17], 0, device='vulkan')",
            marks=pytest.mark.full_only,
        ),
    ],
)
def test_extra_memory_stays_under_256_mib(call):
    """Counted from before Vulkan starts, so with the driver, its compiler and the layer."""
    x = "x = np.random.default_rng(0).random((16384, 8192), 'f4'); mask = x > 0.1"
    assert extra_memory(x, call) < 256 * 2**20
