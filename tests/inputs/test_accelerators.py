"""Tensors on another accelerator reach the host in pages. Stand-ins take the place of hardware."""

import numpy as np
import pytest
import torch
from checks import assert_same_bits, extra_memory
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from samples import cancelling, sample
from stand_ins import Accelerator

import tensorstats as ts
from tensorstats._inputs import pages as _pages

PAGE = 1000
every_device = pytest.mark.parametrize("device", ["cpu", "vulkan"])


@pytest.fixture(autouse=True, scope="module")
def _small_pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pages, "PAGE_ELEMENTS", PAGE)
        yield


@given(
    calls([1, 2, 3, 17, 70, 333, 2500], 30_000, [np.dtype("f4"), np.dtype("i1")]),
    st.sampled_from(["cpu", "vulkan"]),
    st.booleans(),
)
def test_any_layout_comes_in_pages(call, device, mask_is_there_too):
    x, axis, args = call
    x = x.astype(x.dtype.newbyteorder("="))
    expected = ts.stats(x, axis, **args)
    positions = ts.argmax(x, axis, **args) if np.all(expected.size) else None
    tensor = Accelerator(x)
    if mask_is_there_too and args["where"] is not None:
        args["where"] = Accelerator(args["where"].astype(bool))
    assert ts.stats(tensor, axis, **args, device=device) == expected
    if positions is not None:
        assert_same_bits(ts.argmax(tensor, axis, **args, device=device), positions)
    assert max(tensor.copies) <= PAGE


@every_device
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_that_are_read_again(device, axis):
    half = cancelling(np.float32, 3000).reshape(60, 100)
    x = np.block([[half, -half], [-half, half]])
    assert ts.stats(Accelerator(x), axis, device=device) == ts.stats(x, axis)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_ordinary_data_is_copied_once(axis):
    tensor = Accelerator(sample("ordinary", np.float32, (300, 200)))
    ts.stats(tensor, axis)
    assert 60_000 <= sum(tensor.copies) < 60_010


def test_to_device_and_a_mask_alone():
    x = sample("ordinary", np.float32, (70, 90))
    tensor, mask = Accelerator(x), Accelerator(x > 0)
    resident = ts.to_device(tensor)
    assert_same_bits(np.asarray(resident), x)
    expected = ts.stats(x, 0, where=x > 0)
    assert ts.stats(resident, 0, where=mask) == ts.stats(x, 0, where=mask) == expected
    hidden = np.ma.array(x, mask=x > 1)
    assert ts.stats(hidden, 0, where=mask) == ts.stats(hidden, 0, where=x > 0)
    assert max(tensor.copies + mask.copies) <= PAGE


class TorchAccelerator(torch.Tensor):
    is_cpu = False

    def cpu(self):
        assert self.numel() <= PAGE
        return self.as_subclass(torch.Tensor).clone()


@every_device
@pytest.mark.parametrize("axis", [None, 1, (0, 2)])
def test_torch_tensors(device, axis):
    x = torch.randn(20, 30, 40, generator=torch.manual_seed(0)).bfloat16().requires_grad_()
    x, where = torch._neg_view(x).permute(2, 0, 1), x[0, :, 0] > 0
    tensor = x.as_subclass(TorchAccelerator)
    assert ts.stats(tensor, axis, where=where, device=device) == ts.stats(x, axis, where=where)


@every_device
def test_a_failed_copy_is_raised_and_leaves_out_alone(device):
    class Failing(Accelerator):
        def __getitem__(self, index):
            if len(self.copies) == 3:
                raise RuntimeError("the accelerator fell off the bus")
            return super().__getitem__(index)

    out = np.full(9, 7.0)
    with pytest.raises(RuntimeError, match="fell off the bus"):
        ts.sum(Failing(np.ones((9, PAGE))), 1, out=out, device=device)
    assert out.tolist() == [7] * 9


@pytest.mark.slow
def test_extra_memory_stays_under_256_mib():
    x = "from stand_ins import Accelerator; x = Accelerator(np.broadcast_to(1.0, (8192, 16384)))"
    assert extra_memory(x, "assert ts.sum(x, 0)[0] == 8192") < 256 * 2**20


@every_device
def test_vecdot_copies_its_operands_whole(device):
    x = sample("ordinary", np.float32, (3, 2 * PAGE))
    a, b, where = tensors = Accelerator(x), Accelerator(x[0]), Accelerator(x > 0)
    result = ts.vecdot(a, b, where=where, device=device)
    assert_same_bits(result, ts.vecdot(x, x[0], where=x > 0))
    assert [tensor.copies for tensor in tensors] == [[x.size], [2 * PAGE], [x.size]]


def test_matmul_and_cumsum_bring_their_inputs_to_the_host():
    x = sample("ordinary", np.float32, (3, 2 * PAGE))
    assert_same_bits(ts.matmul(Accelerator(x), ts.to_device(x.T)), ts.matmul(x, x.T))
    assert_same_bits(ts.cumsum(Accelerator(x), 1), ts.cumsum(x, 1))
