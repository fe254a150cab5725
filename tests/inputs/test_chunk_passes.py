"""Histograms, quantiles and descriptions of Dask arrays have the bits of the single call."""

import dask
import dask.array as da
import numpy as np
import pytest
from checks import assert_same_bits, extra_memory
from samples import sample

import tensorstats as ts
from tensorstats import _tensorstats
from tensorstats._inputs import chunks

DATA = [("with_specials", "float32"), ("few_values", "bfloat16"), ("random_bits", ">i8")]


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set({"scheduler": "sync", "array.chunk-size": "1KiB"}):
        yield


@pytest.fixture(params=["joined", "in passes"])
def _either_route(request, monkeypatch):
    monkeypatch.setattr(chunks, "SHORT_OUTPUT", 10**9 if request.param == "joined" else 0)


def assert_same_histogram(lazy, x, *arguments, **options):
    both = (ts.histogram(each, *arguments, **options) for each in (lazy, x))
    for ours, theirs in zip(*both, strict=True):
        assert_same_bits(ours, theirs, arguments)


@pytest.mark.parametrize(("kind", "dtype"), DATA)
def test_histograms(kind, dtype):
    x = sample(kind, dtype, (12, 30))
    lazy, where = da.from_array(x, ((1, 0, 11), 20)), sample("ordinary", bool, 30)
    for arguments in ((), (7, (-1, 2)), ([0, 1, 2**62],), ("auto",), ("doane", (-2, 2))):
        assert_same_histogram(lazy, x, *arguments, where=where)
    assert_same_histogram(lazy[:0], x[:0])


@pytest.mark.usefixtures("_either_route")
@pytest.mark.parametrize(("kind", "dtype"), DATA)
@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), ()], ids=str)
def test_quantiles(kind, dtype, axis):
    x = sample(kind, dtype, (12, 3, 10))
    lazy, where = da.from_array(x, ((1, 0, 11), -1, 6)), sample("ordinary", bool, x.shape)
    for function, q, options in (
        (ts.nanquantile, [[0.001, 0.5], [0.9, 1]], {"where": where}),
        (ts.quantile, 0.3, {"method": "nearest", "keepdims": True}),
    ):
        assert_same_bits(function(lazy, q, axis, **options), function(x, q, axis, **options))


@pytest.mark.usefixtures("_either_route")
def test_masks_devices_and_odd_shapes():
    x = np.ma.masked_greater(sample("ordinary", "f4", (40, 2)), 1)
    lazy = da.from_array(x, (25, 2))
    assert ts.median(lazy, where=lazy > 0, device="vulkan") == ts.median(x, where=x > 0)
    assert_same_bits(ts.median(lazy[:0], 0), ts.median(x[:0], 0))
    assert_same_bits(ts.quantile(lazy, [], 0), ts.quantile(x, [], 0))
    assert_same_bits(ts.median(da.from_array(np.array(3))), ts.median(3))
    with pytest.raises(ValueError, match="no element is selected"):
        ts.quantile(da.arange(4, chunks=2), 0, where=False)


def test_more_outputs_than_one_pass_counts(monkeypatch):
    monkeypatch.setattr(chunks, "SHORT_OUTPUT", 0)
    x = sample("ordinary", "f2", (6, 9000))
    assert_same_bits(ts.median(da.from_array(x, (4, -1)), 0), ts.median(x, 0))


@pytest.mark.usefixtures("_either_route")
@pytest.mark.parametrize(("types", "read_as"), [(("f4", "f4"), "f4"), (("i2", "f4"), "f8")])
def test_chunks_of_other_types_than_declared(types, read_as):
    parts = [(np.arange(9) * 1.5).astype(dtype) for dtype in types]
    lazy = da.concatenate([da.from_delayed(dask.delayed(part), (9,), "i2") for part in parts])
    whole = np.concatenate(parts, dtype=read_as)
    assert_same_bits(ts.quantile(lazy, 0.3), ts.quantile(whole, 0.3))
    assert_same_histogram(lazy, whole)


@pytest.mark.usefixtures("_either_route")
def test_errors():
    broken = da.arange(4, chunks=2).map_blocks(lambda _: 1 // 0, dtype=int)
    with pytest.raises(ZeroDivisionError):
        ts.median(broken)
    with pytest.raises(ValueError, match="q must lie"):
        ts.quantile(broken, 2)
    with pytest.raises(ValueError, match="bins must give"):
        ts.histogram(broken, 0)
    with pytest.raises(ValueError, match="do not line up"):
        ts.median(da.ones((4, 2), chunks=2).map_blocks(lambda chunk: chunk[:, :1]), 0)


def test_a_pass_is_checked():
    words, bins = np.uint64([0, 1, 1, 0, 4, 0]), 17  # one output and one slot, of 16 digits
    assert _tensorstats.count_pass(np.uint8([16, 31]), None, words, bins)[1] == 2
    for index in range(5):
        with pytest.raises(ValueError, match="does not suit"):
            _tensorstats.count_pass(
                np.uint8([1]), None, words + np.eye(6, dtype="u8")[index] * 8, bins
            )
    with pytest.raises(ValueError, match="does not suit"):
        _tensorstats.count_pass(np.uint8([1]), None, words[:3], bins)


def test_describe():
    x = sample("with_specials", "f4", (12, 30))
    assert str(ts.describe({"w": da.from_array(x, 7)})) == str(ts.describe({"w": x}))
    ours, theirs = ts.describe(da.from_array(x, 7))[""], ts.describe(x)[""]
    assert (ours.stats, ours.histogram.tolist()) == (theirs.stats, theirs.histogram.tolist())


@pytest.mark.slow
def test_the_array_is_never_whole_in_memory():
    set_up = """
import dask, dask.array as da
dask.config.set({"scheduler": "sync", "array.chunk-size": "8MiB"})
x = da.zeros((2**12, 2**14), chunks=(2**8, -1), dtype="u2").map_blocks(lambda chunk: chunk + 1)
ts.median(x[:2])
"""
    call = "ts.median(x); ts.median(x[:, :2**13], 0); ts.histogram(x); ts.describe(x)"
    assert extra_memory(set_up, call) < 2**26 * 0.75
