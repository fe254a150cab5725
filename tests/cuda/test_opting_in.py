"""When CUDA is used and on which device, what it refuses, and its life in a process."""

import ctypes

import numpy as np
import pytest
from checks import counting, run_script
from stand_in_cuda import LENT, Stream, StreamTensor, environment

import tensorstats as ts

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("setting", "device", "in_place"),
    [
        (None, None, False),
        ("0", None, False),
        ("1", None, True),
        ("0", "cuda", True),
        ("0", "CUDA", True),
        ("0", "cuda:1", True),
        ("1", "cuda:0", False),
        ("1", "cpu", False),
    ],
)
def test_a_tensor_on_the_second_device(setting, device, in_place, monkeypatch):
    monkeypatch.delenv("TENSORSTATS_CUDA")
    if setting:
        monkeypatch.setenv("TENSORSTATS_CUDA", setting)
    tensor = StreamTensor(X, Stream(1))
    with counting() as taken:
        assert ts.stats(tensor, device=device) == ts.stats(X)
    assert tensor.host_copies == (not in_place)
    assert bool(taken["dispatches"]) == (in_place or device == "cuda:0")


def test_devices_and_device_arrays(monkeypatch, capfd):
    assert [device.name for device in ts.devices()[-2:]] == ["cuda:0", "cuda:1"]
    assert str(ts.devices()[-1]) == "cuda:1: Stand-in for an H100 (sm_90) [discrete]"
    monkeypatch.setenv("TENSORSTATS_CUDA", "0")
    assert not [device for device in ts.devices() if "cuda" in device.name]
    ts.show_config()
    assert "unless TENSORSTATS_CUDA=1" in capfd.readouterr().out
    assert ts.to_device(X, "cuda").device == "cuda:0"
    resident = ts.to_device(StreamTensor(X), "cuda:1")
    with counting() as taken:
        found = ts.stats(resident, where=StreamTensor(X > 4, Stream(1)), device="cuda")
    assert (found, taken["bytes_to_device"]) == (ts.stats(X, where=X > 4), 0)
    with pytest.raises(ts.DeviceError, match="use one of: cpu, cuda:0, cuda:1"):
        ts.sum(X, device="cuda:2")
    monkeypatch.setenv("TENSORSTATS_CUDA", "yes")
    with pytest.raises(ValueError, match="must be 0 or 1, not 'yes'"):
        ts.devices()


def test_a_capsule_is_renamed_and_its_deleter_called():
    tensor = StreamTensor(X)
    operands = ts._tensorstats.check_input(tensor)
    is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
    assert is_named(("PyCapsule_IsValid", ctypes.pythonapi))(
        tensor.capsule, b"used_dltensor_versioned"
    )
    assert len(LENT) == 1
    del operands
    assert not LENT


def test_tensors_that_are_refused():
    tensor = StreamTensor(X)
    with pytest.raises(TypeError, match="where must be boolean"):
        ts.sum(tensor, where=tensor)
    tensor.start += 1
    with pytest.raises(ValueError, match="multiples of their size"):
        ts.sum(tensor)


def test_nothing_is_opened_until_it_is_asked_for_and_all_is_freed_at_exit():
    script = """
        from pathlib import Path
        from stand_ins import Accelerator
        ts.sum(Accelerator(np.ones(3)))
        assert "libcuda" not in Path("/proc/self/maps").read_text()
        accumulator = ts.Accumulator()
        accumulator.update(kept := ts.to_device(np.float32([1, 2]), "cuda:1"))
        import stand_in_cuda as cuda
        assert cuda.controls().objects > 0
        ts._tensorstats.shut_down()
        del accumulator, kept
        assert (cuda.controls().objects, cuda.take_complaint()) == (0, "")
    """
    run_script(script, **environment(), TENSORSTATS_CUDA="0")


def test_opening_may_fail_at_any_call():
    script = """
        import itertools, stand_in_cuda as cuda
        for failing in itertools.count(1):
            cuda.controls().calls_to_fail = failing
            try:
                ts.to_device(np.float32([]), "cuda")
                break
            except ts.DeviceError as error:
                assert "out of memory" in str(error), error
        cuda.controls().calls_to_fail = 0
        assert failing > 10 and ts.stats(np.float32([1, 2]), device="cuda").sum == 3
        ts._tensorstats.shut_down()
        assert (cuda.controls().objects, cuda.take_complaint()) == (0, "")
    """
    run_script(script, **environment())


@pytest.mark.parametrize("start", ["accumulator.update(tensor)", "pass"], ids=["ours", "theirs"])
def test_a_forked_child_gets_an_error_and_keeps_the_cpu(start):
    script = f"""
        import os, pytest, stand_in_cuda as cuda
        tensor, accumulator = cuda.StreamTensor(np.float32([1, 2])), ts.Accumulator()
        {start}
        if os.fork() == 0:
            with pytest.raises(ts.DeviceError, match="forked.*spawn"):
                ts.sum(tensor)
            del accumulator
            assert ts.sum([1, 2]) == 3 and cuda.take_complaint() == ""
            os._exit(0)
        assert os.wait()[1] == 0
        assert ts.stats(tensor).sum == 3
    """
    run_script(script, **environment())


def test_a_machine_without_the_driver(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    script = """
        import pytest
        assert not [device for device in ts.devices() if "cuda" in device.name]
        with pytest.raises(ts.DeviceError, match="libcuda could not be opened.*install NVIDIA's"):
            ts.sum([1], device="cuda")
    """
    run_script(script, LD_LIBRARY_PATH=str(tmp_path))
