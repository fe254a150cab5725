"""The stand-in notices each kind of misuse. Without that, the other tests would prove little."""

import ctypes

import numpy as np
import pytest
from checks import run_script
from stand_in_cuda import Stream, Tensor, call, create, environment, on_device, take_complaint

import tensorstats as ts


def test_it_needs_the_right_context():
    with pytest.raises(OSError, match="no current context"):
        create("EventCreate", 0)
    other = Stream(1, side=True)
    with on_device(0):
        with pytest.raises(OSError, match="different contexts"):
            call("EventRecord", create("EventCreate", 0), other.handle)
        with pytest.raises(OSError, match="of another context"):
            call("StreamSynchronize", other.handle)


def test_it_knows_what_has_ended():
    stream = Stream(side=True)
    address = stream.allocate(4)
    stream.enqueue("MemFreeAsync", address)
    with pytest.raises(OSError, match="no such allocation"):
        stream.enqueue("MemFreeAsync", address)
    stream.enqueue("StreamDestroy")
    with pytest.raises(OSError, match="destroyed"):
        stream.synchronize()


def test_work_runs_only_when_it_is_waited_for():
    stream, other = Stream(side=True), Stream(side=True)
    with on_device(0):
        host = create("MemHostAlloc", 4, 2)
        address = create("MemHostGetDevicePointer_v2", host, 0)
    word = ctypes.c_uint32.from_address(host)
    stream.enqueue("MemsetD32Async", address, 7, 1)
    other.synchronize()
    assert word.value == 0xA5A5A5A5
    stream.precede(other.handle)
    other.synchronize()
    assert word.value == 7


def test_an_owner_that_names_the_wrong_stream_is_caught():
    class Careless(Tensor):
        __cuda_array_interface__ = {"stream": 1}  # noqa: RUF012

    tensor = Careless(np.ones(4, np.float32), Stream(side=True))
    tensor.stream.synchronize()
    tensor.overwrite(np.zeros(4, np.float32).tobytes())
    assert ts.stats(tensor).sum == 4


@pytest.mark.parametrize(
    "misuse", [lambda s: Stream().allocate(4), lambda s: s.synchronize(), lambda s: s.precede(1)]
)
def test_a_capture_is_easily_spoilt(misuse):
    stream = Stream(side=True)
    with pytest.raises(OSError, match="error 901"), stream.capture(), pytest.raises(OSError):  # noqa: PT011
        misuse(stream)
    take_complaint()


@pytest.mark.parametrize(
    "fault",
    [
        "tensor.start += 4",
        "tensor.start -= 4",
        "tensor.stream.enqueue('MemFreeAsync', tensor.allocation)",
        "tensor.stream = cuda.Stream(1)",
    ],
)
def test_a_kernel_that_strays_ruins_its_context_and_no_other(fault):
    script = f"""
        import os, pytest, stand_in_cuda as cuda
        tensor = cuda.StreamTensor(np.ones(100, np.float32), offset=2)
        {fault}
        home = tensor.stream.device
        with pytest.raises(ts.DeviceError, match="error 700.*lost"):
            ts.stats(tensor, device="cuda")
        assert "cuEventSynchronize" in cuda.take_complaint()
        with pytest.raises(ts.DeviceError, match="lost in an earlier call"):
            ts.sum([1], device=f"cuda:{{home}}")
        assert ts.stats(np.float32([1]), device=f"cuda:{{1 - home}}").sum == 1
    """
    run_script(script, **environment())
