"""Real activations give the same bits everywhere."""

import ml_dtypes
import pytest
import reference
from activations import activations
from checks import ISAS, VULKAN_PATHS, assert_same_stats, counting, settings

import tensorstats as ts


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["hidden states", "attention weights"])
@pytest.mark.slow
def test_the_same_bits_on_every_device(name, dtype):
    tensor = activations(dtype, batch=2, tokens=128)[name]
    widened = tensor.float().numpy()
    expected = reference.stats(
        widened if dtype == "float32" else widened.astype(ml_dtypes.bfloat16)
    )
    channels = tuple(range(tensor.ndim - 1))
    per_channel = ts.stats(widened, channels).to_dict()
    for isa in ISAS:
        for threads in (1, 2, 5):
            with settings(isa, threads), counting() as taken:
                assert_same_stats(ts.stats(tensor), expected, f"{isa} on {threads} threads")
                assert_same_stats(ts.stats(tensor, channels), per_channel)
            assert (taken["pool_jobs"] > 0) == (threads > 1)
    for path in VULKAN_PATHS:
        assert_same_stats(path("stats", tensor), expected, path)
        assert_same_stats(path("stats", tensor, channels), per_channel, path)
