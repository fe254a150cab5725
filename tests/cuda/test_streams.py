"""Order, waiting, capture and contexts. The stand-in runs work as late as it may."""

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import device_limits
from samples import sample
from stand_in_cuda import (
    Stream,
    StreamTensor,
    Tensor,
    call,
    controls,
    create,
    no_waiting,
    on_device,
)

import tensorstats as ts

X = sample("ordinary", np.float32, (20, 16))
every_stream = pytest.mark.parametrize("side", [False, True], ids=["default", "side"])


@pytest.fixture(autouse=True)
def _devices_are_open():
    for device in ("cuda:0", "cuda:1"):
        ts.stats(X, device=device)


@every_stream
@pytest.mark.parametrize("producer", [Tensor, StreamTensor])
@pytest.mark.parametrize("distribution", [False, True])
def test_a_tensor_may_be_overwritten_or_freed_right_after_an_update(side, producer, distribution):
    stream, mask_stream = Stream(side=side), Stream(side=True)
    ours, expected = (ts.Accumulator(distribution=distribution) for _ in range(2))
    tensor, mask = producer(X, stream), producer(X > 0, mask_stream)
    for x in (X + 1, X - 1):
        tensor.overwrite(x.tobytes())
        mask.overwrite((x > 0).tobytes())
        ours.update(tensor, mask)
        expected.update(x, x > 0)
    del tensor, mask
    stream.synchronize()
    mask_stream.synchronize()
    assert ours.to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("channel_axis", [None, 1])
def test_updates_only_enqueue(channel_axis):
    tensors = [StreamTensor(X, Stream(device, side)) for device in (0, 1) for side in (False, True)]
    ours, expected = (ts.Accumulator(channel_axis, distribution=True) for _ in range(2))
    with no_waiting():
        for i in range(40):  # more tasks than a batch of Vulkan's holds
            where = i / 40 < X if i % 3 else None
            ours.update(tensors[i % 4], where)
            expected.update(X, where)
        ours.update(StreamTensor(X[:0]))
        ts.Accumulator().update(tensors[0])  # which is freed at once
    assert ours.to_bytes() == expected.to_bytes()


def test_masks_from_the_host_are_kept_until_they_are_read():
    tensor, ours, expected = StreamTensor(X), ts.Accumulator(), ts.Accumulator()
    with device_limits(staging_bytes=2**10):
        for threshold in np.linspace(-1, 1, 12):
            ours.update(tensor, threshold < X)
            expected.update(X, threshold < X)
    assert ours.stats() == expected.stats()


def test_threads_on_their_own_streams_and_devices():
    shared = ts.Accumulator()

    def work(thread):
        stream = Stream(thread % 2, side=True)
        for _ in range(5):
            shared.update(StreamTensor(X + thread, stream))
            assert ts.stats(StreamTensor(X * thread, stream)) == ts.stats(X * thread)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert shared.stats() == ts.stats([X + thread for thread in range(4)] * 5)


@pytest.mark.parametrize("blocking", [False, True])
def test_a_capture_is_refused_and_left_intact(blocking):
    stream = Stream(side=True, blocking=blocking)
    tensor, accumulator, doomed = StreamTensor(X, stream), ts.Accumulator(), ts.Accumulator()
    on_default_stream = StreamTensor(X)
    accumulator.update(tensor)
    doomed.update(tensor)
    with stream.capture():
        for function in (ts.stats, accumulator.update):
            for each in [tensor] + [on_default_stream] * blocking:
                with pytest.raises(ts.DeviceError, match="CUDA graph is being captured"):
                    function(each)
        del doomed
        assert accumulator.stats() == ts.stats(X, device="cuda")
    accumulator.update(tensor)
    assert accumulator.stats() == ts.stats([X, X])


@pytest.mark.parametrize("current", [None, 0, 1])
def test_the_callers_context_and_capture_mode_stay(current):
    tensor = StreamTensor(X, Stream(1))
    with contextlib.nullcontext() if current is None else on_device(current):
        before = create("CtxGetCurrent")
        ts.Accumulator().update(tensor)
        assert ts.stats(tensor) == ts.stats(X)
        assert create("CtxGetCurrent") == before
    call("ThreadExchangeStreamCaptureMode", ctypes.byref(mode := ctypes.c_int()))
    assert mode.value == 0


@pytest.mark.parametrize("distribution", [False, True])
def test_each_call_of_the_driver_may_fail(distribution):
    tensor, failures = StreamTensor(X), 0
    while True:
        accumulator, controls().calls_to_fail = ts.Accumulator(None, distribution), failures + 1
        try:
            accumulator.update(tensor)
            assert accumulator.stats() == ts.stats(X)
            break
        except ts.DeviceError as error:
            assert "out of memory" in str(error)  # noqa: PT017
            failures += 1
    assert controls().calls_to_fail > 0
    controls().calls_to_fail = 0
    assert failures > 10
