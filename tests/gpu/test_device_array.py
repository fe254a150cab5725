"""Arrays that stay on the device."""

import copy
import pickle

import numpy as np
import pytest
import reference
import torch
from checks import assert_same_bits, counting, device_limits, run_script
from samples import sample

import tensorstats as ts

X = sample("with_specials", np.float32, (30, 40, 7))


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7, 501)])
def test_every_bit_comes_back(dtype, shape):
    x = sample("random_bits", dtype, shape)
    with device_limits(block_bytes=1024, staging_bytes=256):
        resident = ts.to_device(x, "vulkan")
        assert_same_bits(np.asarray(resident), x)
    assert (resident.shape, resident.dtype, resident.device) == (shape, dtype, "vulkan:0")
    assert (resident.ndim, resident.size, resident.nbytes) == (x.ndim, x.size, x.nbytes)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (X.T[::-1, ::3], X.T[::-1, ::3]),
        (X.astype(">f4"), X),
        (np.broadcast_to(X[0], X.shape), np.broadcast_to(X[0], X.shape)),
        (torch._neg_view(torch.from_numpy(X)), -X),
        (torch.ones(3, dtype=torch.bfloat16, requires_grad=True), np.ones(3, "bfloat16")),
        ([[1, 2]], np.array([[1, 2]])),
    ],
)
def test_any_input_can_be_moved(source, expected):
    assert_same_bits(np.asarray(ts.to_device(source)), expected)


def test_the_copy_is_independent_of_its_source():
    x = np.ones(5)
    resident = ts.to_device(x)
    x[:] = np.asarray(resident)[:] = 0
    assert ts.sum(resident) == 5


def test_reshape_shares_the_memory():
    resident = ts.to_device(X)
    with counting() as taken:
        reshaped = resident.reshape(-1, 7).reshape((7, 1200))
        assert ts.to_device(reshaped) is reshaped
    assert taken["submissions"] == 0
    with pytest.raises(ValueError, match="cannot reshape"):
        resident.reshape(11, -1)
    del resident
    assert ts.stats(reshaped, 0) == ts.stats(X.reshape(7, 1200), 0)


def test_a_reduction_moves_only_its_results():
    resident, where = ts.to_device(X), ts.to_device(X[:, :, :1] > 0)
    with counting() as taken:
        result = ts.var(resident, 2, where=where)
    assert (taken["bytes_to_device"], taken["bytes_from_device"]) == (0, result.nbytes)
    assert (taken["shader_elements"], taken["shader_results"]) == (X.size, result.size)
    with counting() as taken:
        ts.stats(resident)
    assert taken["bytes_to_device"] == 0
    assert 0 < taken["bytes_from_device"] < 300


@pytest.mark.parametrize("device", [None, "cpu", "vulkan"])
@pytest.mark.parametrize("x_moves", [False, True])
@pytest.mark.parametrize("where_moves", [False, True])
def test_data_and_masks_in_any_place(device, x_moves, where_moves):
    where = sample("ordinary", bool, (40, 1))
    expected = ts.stats(X, 0, where=where)
    x, where = (
        ts.to_device(a) if moves else a for a, moves in [(X, x_moves), (where, where_moves)]
    )
    with counting() as taken:
        assert ts.stats(x, 0, where=where, device=device) == expected
    on_vulkan = device == "vulkan" or (device is None and x_moves)
    assert taken["shader_elements"] == X.size * on_vulkan


def test_it_behaves_as_an_object_should():
    resident = ts.to_device(X)
    assert repr(resident) == "DeviceArray(shape=(30, 40, 7), dtype=float32, device='vulkan:0')"
    assert (len(resident), bool(ts.to_device(0)), bool(ts.to_device([2]))) == (30, False, True)
    assert np.asarray(resident, np.float64).dtype == np.float64
    assert_same_bits(ts.to_device(resident, "cpu"), X)
    for twin in (pickle.loads(pickle.dumps(resident)), copy.deepcopy(resident)):
        assert isinstance(twin, ts.DeviceArray)
        assert_same_bits(np.asarray(twin), X)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda _: ts.DeviceArray(X), TypeError, "made by tensorstats.to_device"),
        (lambda _: ts.to_device(np.ones(2, complex)), TypeError, "complex128"),
        (lambda _: ts.to_device(np.ma.masked_less(X, 0)), TypeError, "masked array"),
        (lambda _: ts.to_device(X, "tpu"), ts.DeviceError, "unknown device 'tpu'"),
        (lambda d: np.asarray(d, copy=False), ValueError, "without a copy"),
        (lambda d: ts.sum(d, where=d), TypeError, "where must be boolean"),
        (lambda d: ts.sum(d, where=ts.to_device([True] * 3)), ValueError, "does not broadcast"),
        (lambda d: ts.sum(X, (), out=d), TypeError, "out must be a NumPy array"),
    ],
)
def test_errors(call, error, cause):
    with pytest.raises(error, match=cause):
        call(ts.to_device(X))


@pytest.mark.slow
def test_memory_is_freed_with_the_last_array_and_running_out_does_no_harm():
    result = run_script("""
        import pytest
        with pytest.raises(ts.DeviceError, match="out of memory"):
            ts.to_device(np.broadcast_to(1.0, 2**44))
        ts._tensorstats.shrink_limits(memory_bytes=2**20)
        x = np.ones(200_000, "f4")
        kept = ts.to_device(x).reshape(2, -1)
        with pytest.raises(ts.DeviceError, match="it has 1.0 MiB, arrays hold 0.8 MiB"):
            ts.to_device(x)
        print(ts.sum(kept))
        del kept
        print(sum(ts.sum(ts.to_device(x)) for _ in range(5)))
    """)
    assert result.stdout == "200000.0\n1e+06\n"
