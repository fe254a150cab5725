"""compare and cast_report read CUDA tensors in place. `--cuda tests/quantization` has more."""

import numpy as np
import pytest
from checks import counting, device_limits
from samples import sample
from stand_in_cuda import Stream, StreamTensor, tensor_like

import tensorstats as ts

VIEWS = {"dense": lambda x: x, "reversed": lambda x: x[::-1, ::-2], "transposed": lambda x: x.T}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(("dtype", "block_bytes"), [("bfloat16", 0), ("f8", 2**9)])
def test_any_view_is_read_in_place(view, dtype, block_bytes):
    x = view(sample("with_specials", dtype, (11, 75)))
    other, where = sample("ordinary", "i1", x.shape), sample("ordinary", bool, x.shape[1])[::-1]
    tensors = [tensor_like(each, offset=1) for each in (x, other, where)]

    def figures(x, other, where):
        found = [ts.compare(other, x, axis, where=where) for axis in (None, 0)]
        found += [ts.cast_report(x, to, where=where, channel_axis=0) for to in ("mxfp4", "nf4")]
        return list(map(vars, found))

    with device_limits(block_bytes=block_bytes), counting() as taken:
        np.testing.assert_equal(figures(*tensors), figures(x, other, where))
    assert (taken["shader_elements"], taken["bytes_to_device"]) == (4 * x.size, 0)
    assert [tensor.host_copies for tensor in tensors] == [0, 0, 0]


@pytest.mark.parametrize("device", [None, "cuda"])
def test_a_host_array_goes_to_the_tensors_device(device):
    x = sample("ordinary", np.float32, 99)
    tensor = StreamTensor(2 * x, Stream(device=1))
    assert vars(ts.compare(x, tensor, device=device)) == vars(ts.compare(x, 2 * x))
    assert vars(ts.compare(tensor, x, device=device)) == vars(ts.compare(2 * x, x))
    assert tensor.host_copies == 0
