"""Threads, forks, floating-point modes and memory."""

import ctypes
import ctypes.util
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import threadpoolctl
import torch
from checks import assert_same_stats, counting, every_path, extra_memory, run_script, settings
from samples import cancelling, sample

import tensorstats as ts

LARGE = sample("ordinary", np.float32, (1000, 1000))


@pytest.mark.parametrize("axis", [None, 0, 1, ()])
def test_the_number_of_threads_changes_nothing(axis):
    with settings(threads=1):
        expected = ts.stats(LARGE, axis)
    for threads in (2, 3, 64, 1024):
        with settings(threads=threads), counting() as taken:
            assert ts.get_num_threads() == threads
            assert ts.stats(LARGE, axis) == expected
        assert taken["pool_jobs"] >= 1


def test_a_second_read_is_shared_among_threads():
    with settings(threads=5), counting() as taken:
        assert ts.sum(cancelling(np.float32, 500_000)) == 0
    assert (taken["read_again"], taken["pool_jobs"]) == (1, 2)


def test_small_inputs_never_wake_the_pool():
    with settings(threads=8), counting() as taken:
        for axis in (None, 0, 1):
            ts.stats(LARGE[:20], axis)
    assert taken["pool_jobs"] == 0


def test_concurrent_callers():
    axes = [None, 0, 1] * 30
    expected = {axis: ts.stats(LARGE, axis) for axis in set(axes)}
    with settings(threads=4), ThreadPoolExecutor(6) as callers:
        results = list(callers.map(lambda axis: ts.stats(LARGE, axis), axes))
    assert results == [expected[axis] for axis in axes]


def test_the_gil_is_released():
    # With so long a switch interval, this thread runs only when the other lets go of the GIL.
    result = run_script("""
        import threading
        sys.setswitchinterval(1000)
        done = []
        x = np.broadcast_to(np.ones(2**20, "f4"), (2**12, 2**20))
        threading.Thread(target=lambda: done.append(ts.sum(x))).start()
        print(done)
    """)
    assert result.stdout == "[]\n"


def test_an_idle_pool_sleeps():
    result = run_script(
        """
        import time
        ts.set_num_threads(8)
        ts.sum(np.ones(10**7))
        before = time.process_time() - time.thread_time()
        time.sleep(0.5)
        print(time.process_time() - time.thread_time() - before)
        """,
        OPENBLAS_NUM_THREADS="1",
    )
    assert float(result.stdout) < 0.05


def test_forks_while_another_thread_is_using_the_pool():
    result = run_script("""
        import os, signal, threading
        from tensorstats._tensorstats import counters
        ts.set_num_threads(4)
        x = np.ones(10**6)
        def keep_busy():
            while True:
                ts.sum(x)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(30):
            if os.fork() == 0:
                signal.alarm(60)
                jobs = counters()["pool_jobs"]
                os._exit(0 if ts.sum(x) == 10**6 and counters()["pool_jobs"] > jobs else 1)
            print(os.wait()[1])
    """)
    assert result.stdout.split() == ["0"] * 30


def test_a_caller_with_a_small_stack():
    result = run_script("""
        import threading
        from samples import cancelling
        x = cancelling(np.float64, 200_000).reshape(-1, 10)
        threading.stack_size(128 * 1024)
        threading.Thread(target=lambda: print(ts.stats(x).sum, ts.stats(x, 0).size[0])).start()
    """)
    assert result.stdout == "0.0 40000\n"


def test_threadpoolctl_limits_the_pool():
    with settings(threads=3):
        with threadpoolctl.threadpool_limits(1, user_api="tensorstats"):
            assert ts.get_num_threads() == 1
        assert ts.get_num_threads() == 3


ROUND_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}


@pytest.mark.parametrize("kind", ["denormals", "ordinary"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_callers_float_mode_is_neither_used_nor_changed(kind, dtype):
    x = sample(kind, dtype, (40, 50))
    expected = {axis: reference.stats(x, axis) for axis in (None, 0)}
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), ROUND_UPWARD[platform.machine()]
    tiny, one, results = 5e-324, 1.0, []
    assert torch.set_flush_denormal(True)
    libm.fesetround(upward)
    try:
        for path in every_path():
            results += [(axis, path("stats", x, axis)) for axis in expected]
        widened = ts.max(x, out=np.empty(()))
        ts.max(x, 0, out=(copied := np.empty(100)[::2]))
        ts.sum(x, 0, dtype=dtype, out=(cast := np.empty(50)))
        still_flushes, still_upward = tiny * one == 0, one + 2**-80 > one
    finally:
        libm.fesetround(0)
        torch.set_flush_denormal(False)
    assert still_flushes
    assert still_upward
    assert widened == x.max()
    assert copied.tolist() == x.max(0).tolist()
    assert cast.tolist() == reference.reduce("sum", x, 0).tolist()
    for axis, result in results:
        assert_same_stats(result, expected[axis])


@pytest.mark.parametrize(
    "call",
    [
        "ts.stats(x)",
        "ts.stats(x, 0)",
        "ts.stats(x.T[::-1, ::2], 1, where=mask.T[:, ::2])",
        "ts.stats(x.view('>f4'), 0)",
        "ts.stats(np.ma.array(x, mask=mask), 0, where=mask[:, :1])",
        "ts.sum(x.reshape(-1, 2), 1, out=out)",
        "ts.argmax(x.T)",
    ],
)
@pytest.mark.slow
def test_extra_memory_stays_under_16_mib(call):
    set_up = """
        import numpy.ma
        x = np.random.default_rng(0).random((8192, 8192), "f4")
        mask = x > 0.1
        out = np.ones(x.size // 2, "f4")
        ts.set_num_threads(1024)
    """
    assert extra_memory(set_up, call) < 16 * 2**20
