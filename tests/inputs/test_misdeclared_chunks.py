"""A Dask array's chunks need not be what it declares. Results follow the chunks as they are."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import reference
from checks import assert_same_bits
from samples import sample

import tensorstats as ts
from tensorstats import _tensorstats


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def declared_as(dtype, chunks, axis=0):
    """An array that claims this type, whatever its chunks hold."""
    parts = [da.from_delayed(dask.delayed(chunk), chunk.shape, dtype) for chunk in chunks]
    return da.concatenate(parts, axis)


def test_the_array_that_dask_select_makes():
    x = da.arange(64, chunks=16, dtype="i2")
    selected = da.select([x > 1], [x], np.nan)
    assert selected.dtype != selected.blocks[0].compute().dtype
    assert ts.nansum(selected).compute() == 2015
    assert ts.nanmean(selected).compute() == 32.5
    assert ts.nanargmin(selected).compute() == 2
    assert ts.stats(selected).compute().nan_count == 2


@pytest.mark.parametrize(
    ("declared", "types"),
    [
        ("i2", ["f8"] * 3),
        ("f8", ["i1"] * 3),
        ("bool", ["f4"] * 3),
        ("i2", ["i2", "f8", "f4"]),
        ("f4", ["f8", "f2", "u1"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("axis", [None, 0])
def test_every_reduction_gives_the_bits_of_the_joined_chunks(declared, types, axis):
    chunks = [sample("ordinary", dtype, (4, 3))[i:] for i, dtype in enumerate(types)]
    lazy, joined = declared_as(declared, chunks), np.concatenate(chunks)
    for op in reference.REDUCTIONS:
        function = getattr(ts, op)
        options = {"overflow": "wrap"} if "prod" in op else {}
        expected = function(joined, axis, **options)
        assert_same_bits(function(lazy, axis, **options).compute(), expected, op)
    assert_same_bits(ts.norm(lazy, axis, ord=1).compute(), ts.norm(joined, axis, ord=1))
    assert ts.stats(lazy, axis).compute() == ts.stats(joined, axis)


@pytest.mark.parametrize("width", [1, 2], ids=["merged", "direct"])
class TestSeveralBlocksOfResults:
    """Dask would cast each to the type of the first."""

    @staticmethod
    def rows(width, *rows):
        return declared_as("i2", [row[None] for row in rows]).rechunk({1: width})

    @pytest.mark.parametrize("function", [ts.sum, ts.prod, ts.max])
    @pytest.mark.parametrize("second", [np.float64([0.5, 2.25]), np.float32([1, np.nan])], ids=str)
    def test_a_block_that_would_change_is_refused(self, width, function, second):
        lazy = self.rows(width, np.uint8([1, 2]), second)
        with pytest.raises(TypeError, match=r"several types.*astype"):
            function(lazy, 1).compute()

    def test_a_negative_sum_does_not_wrap(self, width):
        with pytest.raises(TypeError, match="several types"):
            ts.sum(self.rows(width, np.uint8([1, 2]), np.int8([1, -2])), 1).compute()

    def test_a_sum_that_was_rounded_to_a_narrower_type_is_refused(self, width):
        lazy = self.rows(width, np.float64([1, 2]), np.float32([2**30, 1]))
        with pytest.raises(TypeError, match="several types"):
            ts.sum(lazy, 1).compute()
        assert ts.sum(lazy, 1, dtype="f8").compute().tolist() == [3, 2**30 + 1]
        assert ts.max(lazy, 1).compute().tolist() == [2, 2**30]

    def test_a_slice_has_the_type_of_the_whole(self, width):
        lazy = self.rows(width, np.float64([0.5, 1]), np.int8([1, 2]), np.float64([0.5, 2]))
        assert_same_bits(ts.sum(lazy, 1)[1:].compute(), np.float64([3, 2.5]))

    def test_blocks_of_one_undeclared_type_stay_as_they_are(self, width):
        lazy = self.rows(width, np.float32([0.5, 1]), np.float32([np.nan, 2]))
        assert_same_bits(ts.nansum(lazy, 1).compute(), np.float32([1.5, 2]))


@pytest.mark.parametrize("channel_axis", [None, 0, 1])
def test_an_accumulator_takes_the_chunks_as_they_are(channel_axis):
    chunks = [np.int16([[1, 2]]), np.float64([[2.5, np.nan]])]
    actual, expected = ts.Accumulator(channel_axis), ts.Accumulator(channel_axis)
    actual.update(declared_as("i2", chunks))
    expected.update(np.concatenate(chunks))
    assert actual.to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("function", [ts.sum, ts.argmax, ts.stats])
def test_chunks_that_do_not_line_up_are_refused(function):
    parts = [da.from_delayed(dask.delayed(np.ones((2, n))), (2, 3), "f8") for n in (3, 4000)]
    with pytest.raises(ValueError, match=r"do not line up.*4000"):
        function(da.concatenate(parts), 0).compute()


def test_chunks_that_line_up_may_have_another_shape_than_declared():
    x = np.arange(24).reshape(4, 6)
    filtered = da.from_array(x.ravel(), 5).map_blocks(lambda chunk: chunk[chunk % 2 == 0])
    accumulator = ts.Accumulator()
    accumulator.update(filtered)
    assert ts.mean(filtered).compute() == accumulator.stats().mean == 11
    narrower = da.from_array(x, (2, 6)).map_blocks(lambda chunk: chunk[:, :2])
    assert ts.sum(narrower, 0).compute().tolist() == [36, 40]


def test_the_library_checks_each_partial_result_that_it_is_handed():
    def totals(x, of_magnitudes=False):
        made = _tensorstats.Accumulator(0, False)
        made.update(x, None, None, 0, of_magnitudes)
        return pickle.loads(pickle.dumps(made))  # as between workers

    narrow = totals(np.int8([[1, 2]]))
    with pytest.raises(ValueError, match=r"has 2 channels.* cannot take 3"):
        narrow.merge(totals(np.ones((1, 3))))
    with pytest.raises(TypeError, match="only an Accumulator"):
        narrow.merge(np.zeros(2))
    narrow.merge(totals(np.float64([[1e300, 0.5]])))
    assert ts.sum(narrow).tolist() == [1e300, 2.5]
    assert ts.norm(totals(np.float32([[-1], [2]]), True), ord=1).tolist() == [3]
