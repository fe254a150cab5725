"""Signals during long calls on the CPU. The benchmark times how soon they are honoured."""

import contextlib
import signal

import numpy as np
import pytest
from checks import counting, run_script, settings
from endless_calls import ENDLESS_CALLS, ROWS
from samples import cancelling

import tensorstats as ts


@contextlib.contextmanager
def signals(handler=signal.default_int_handler, after=0.05, every=0):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, after, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("name", ENDLESS_CALLS)
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_call_that_would_take_hours(name, threads):
    with settings(threads=threads):
        with pytest.raises(KeyboardInterrupt), signals():
            ENDLESS_CALLS[name]()
        assert ts.sum(ROWS[:1000], dtype="f8") == pytest.approx(1000 * ROWS[0].sum(dtype="f8"))


def test_ctrl_c_ends_a_quantile_that_is_many_short_calls_on_vulkan():
    ts.median(ROWS[:2, :9], 1, device="vulkan")
    with counting() as taken, pytest.raises(KeyboardInterrupt), signals():
        ts.median(ROWS[: 2**21, :9], 1, device="vulkan")
    assert taken["shader_elements"] < 9 * 2**21  # which one of its passes would read


def test_ctrl_c_ends_a_cumsum():
    """None can take hours, since its result is as large as its work."""
    x = ROWS[: 2**15]
    stopped = pytest.raises(KeyboardInterrupt)
    with settings(shortcuts=False), counting() as taken, stopped, signals():
        ts.cumsum(x, dtype="float8_e5m2")
    assert taken["rounded_exactly"] < x.size


def test_nothing_is_left_half_done():
    out, accumulator = np.full(4096, 7, "f4"), ts.Accumulator(1, distribution=True)
    accumulator.update(ROWS[:2])
    before = accumulator.to_bytes()
    for call in (lambda: ts.sum(ROWS, 0, out=out), lambda: accumulator.update(ROWS)):
        with pytest.raises(KeyboardInterrupt), signals():
            call()
    assert (out == 7).all()
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize("threads", [1, 3])
def test_a_handler_may_compute_in_the_middle_of_a_call(threads):
    row = cancelling(np.float64, 2048)
    x, small, seen = np.broadcast_to(row, (2**13, 4096)), np.ones((999, 999)), []

    def handler(*_):
        if None not in seen:  # or on a slow machine each call would be interrupted by the next
            seen.append(None)
            seen[-1] = ts.stats(small, 0).sum[0]

    with settings(threads=threads), counting() as taken, signals(handler, 0.01, 0.04):
        assert ts.sum(x) == 0
        during = len(seen)
    assert taken["read_again"] == 1
    assert during > 0
    assert set(seen) == {999}


def test_a_child_that_a_handler_forks_gets_no_half_result():
    result = run_script("""
        import os, signal
        def handler(*_):
            if os.fork():
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        ts.set_num_threads(3)
        try:
            ts.sum(np.broadcast_to(np.ones(4096), (2**22, 2**8, 4096)), (1, 2))
        except KeyboardInterrupt:
            os.wait()
        except RuntimeError as error:
            print(error)
    """)
    assert result.stdout == "a signal handler forked in the middle of a call\n"
