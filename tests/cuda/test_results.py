"""Each operation on CUDA has the CPU's bits. `pytest --cuda tests/api` checks many more cases."""

import numpy as np
import pytest
from checks import CUDA_PATHS, assert_same_bits, counting, device_limits
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from reference import DTYPES
from samples import SAMPLES, sample
from stand_in_cuda import StreamTensor, tensor_like

import tensorstats as ts


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_and_kind_of_data(dtype):
    x = np.stack([sample(kind, dtype, 600) for kind in SAMPLES])
    for path in CUDA_PATHS:
        assert path("stats", x) == ts.stats(x)
        assert path("stats", x[:, 1:], 1) == ts.stats(x[:, 1:], 1)


@given(
    calls([0, 1, 2, 3, 8, 17, 64, 300], 6000, list(map(np.dtype, ["i1", "bfloat16", "f8"]))),
    st.integers(0, 16),
    st.sampled_from([0, 2**9]),
)
def test_any_layout_is_read_in_place_and_within_bounds(call, offset, block_bytes):
    x, axis, args = call
    expected = ts.stats(x, axis, **args)
    extents = [x.shape[i] for i in np.ravel([] if axis is None else axis)]
    positions = ts.argmax(x, axis, **args) if np.all(expected.size) and all(extents) else None
    tensor = tensor_like(x, offset)
    if args["where"] is not None:
        args["where"] = tensor_like(args["where"], offset)
    with device_limits(block_bytes=block_bytes), counting() as taken:
        assert ts.stats(tensor, axis, **args) == expected
        if positions is not None:
            assert_same_bits(ts.argmax(tensor, axis, **args), positions)
    assert taken["shader_elements"] >= x.size
    assert taken["bytes_to_device"] == tensor.host_copies == 0


OPERATIONS = {
    "var": lambda x: ts.var(x, 0, ddof=1),
    "minmax": lambda x: ts.minmax(x, 1),
    "histogram": lambda x: ts.histogram(x, 20),
    "quantile": lambda x: ts.quantile(x, [0.1, 0.5], axis=1),
    "host mask": lambda x: ts.sum(x, 0, where=np.arange(70) % 3 > 0),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_operations_in_place(operation):
    x = sample("ordinary", np.float32, (140, 9))[::-2].T
    tensor = StreamTensor(x, offset=1)
    with counting() as taken:
        np.testing.assert_equal(operation(tensor), operation(x))
    assert taken["dispatches"] > 0
    assert tensor.host_copies == 0


def test_products_quantized_means_and_ranges():
    q = sample("ordinary", np.int8, (30, 40))
    signs = np.where(q < 0, -1, 1).astype(np.int8)
    assert_same_bits(ts.prod(StreamTensor(signs), 0), ts.prod(signs, 0))
    mean = ts.quantized_mean(StreamTensor(q), 1, scale=0.5, zero_point=3)
    assert_same_bits(mean, ts.quantized_mean(q, 1, scale=0.5, zero_point=3))
    values = ts.arange(0, 9, 0.01, dtype="float16", device="cuda:1")
    assert values.device == "cuda:1"
    assert_same_bits(np.asarray(values), ts.arange(0, 9, 0.01, dtype="float16"))


@pytest.mark.parametrize("channel_axis", [None, -1])
def test_accumulators(channel_axis):
    ours, expected = (ts.Accumulator(channel_axis, distribution=True) for _ in range(2))
    for seed, dtype in enumerate(["bfloat16", "float32", "bfloat16"]):
        x = sample("with_specials", dtype, (200, 5), seed)
        ours.update(StreamTensor(x), StreamTensor(x[:, :1] != 0))
        expected.update(x, x[:, :1] != 0)
    assert ours.to_bytes() == expected.to_bytes()


def test_a_host_array_passes_through_both_staging_buffers():
    x = sample("ordinary", np.float32, (100, 99))
    with device_limits(staging_bytes=2**12), counting() as taken:
        assert ts.stats(x, 1, device="cuda") == ts.stats(x, 1)
        assert_same_bits(np.asarray(ts.to_device(x, "cuda")), x)
    assert taken["submissions"] > 20


def test_a_type_that_has_to_be_widened_goes_by_way_of_the_host(monkeypatch):
    x = np.arange(5).astype("float8_e4m3fnuz")
    tensor = StreamTensor(x)
    monkeypatch.setattr(StreamTensor, "__array__", lambda *_, **__: x, raising=False)
    assert ts.stats(tensor) == ts.stats(tensor, device="cuda") == ts.stats(x)
    assert tensor.host_copies == 2
