"""compare, against exact fractions, on every device and for any split of the data."""

import itertools

import dask.array as da
import numpy as np
import pytest
from checks import ISAS, counting, device_limits, every_place, extra_memory, settings
from hypothesis import given
from layouts import calls
from recipes import exact_comparison
from reference import DTYPES
from samples import SAMPLES, sample
from stand_ins import Accelerator

import tensorstats as ts
from tensorstats._inputs import chunk_pairs, pages

SMALL_DEVICE = {"block_bytes": 1024, "staging_bytes": 2**15, "threads": 64}


def assert_same(found, expected):
    np.testing.assert_equal(vars(found), vars(expected))


def check(actual, reference, where=None):
    expected = exact_comparison(actual, reference, True if where is None else where)
    if abs(expected["sqnr_db"]) > 2700:  # a ratio that no double holds is taken in two parts
        expected["sqnr_db"] = pytest.approx(expected["sqnr_db"], rel=1e-15)
    for place in every_place():
        assert vars(place(ts.compare, actual, reference, where=where)) == expected, place


@pytest.mark.parametrize("dtype", [*DTYPES, *map(np.dtype, ["float4_e2m1fn", "int4"])], ids=str)
def test_every_pair_of_types(dtype):
    kinds = itertools.cycle(itertools.permutations(["random_bits", "limits", "ordinary"], 2))
    for other, (own_kind, other_kind) in zip(DTYPES, kinds, strict=False):
        own = sample(own_kind, dtype, 37) if dtype in DTYPES else np.arange(37).astype(dtype)
        check(own, sample(other_kind, other, 37, seed=1))


@pytest.mark.parametrize("dtype", [pytest.param("f4", marks=pytest.mark.every_driver), "f8"])
def test_each_kind_of_data_against_its_rounding(dtype):
    for kind in SAMPLES:
        reference = sample(kind, dtype, 150)
        with np.errstate(all="ignore"):
            actual = reference.astype("bfloat16" if dtype == "f4" else "f4")
        check(actual, reference, sample("ordinary", bool, 150) if "_" in kind else None)


@pytest.mark.parametrize("span", [0, 35, 36, 37, 38, 45])
def test_a_difference_far_below_the_sums_is_not_lost(span):
    """The widest span that the CPU adds in one round is among these."""
    reference = np.full(1100, 2 - 2**-23, "f4")
    reference[1::100] = np.float32(1 + 2**-23) * 2.0**-span
    actual = reference.copy()
    actual[1] = np.nextafter(actual[1], np.float32(2))
    check(actual, reference)


def test_a_gap_is_rounded_once():
    tie = 2**62 + 2**9  # halfway between two doubles
    for a, b in itertools.product([tie, tie + 1, tie + 2**10, -(2**63)], [0, 1e-300, -1e-300, 0.5]):
        check(np.int64([a]), np.float64([b]))
    check(np.uint64([2**64 - 1, 2**63]), np.int64([-(2**63), 2**63 - 1]))
    check(np.float64([1e308, 1.7e308, 1, 5e-324]), np.float64([-1e308, -1.7e308, 0, 0]))
    check(np.float64([5e-324, 1]), np.float64([1.5e-323, 1]))


def test_special_values():
    nan, inf = np.nan, np.inf
    found = ts.compare([nan, inf, inf, nan, 1, 5, 3], [nan, inf, -inf, 1, inf, 4, 3])
    assert (found.nonfinite_mismatch_count, found.max_abs, found.worst_index) == (3, 1, 5)
    assert found.rel_l2 == 0.2
    assert ts.compare([2**63 - 1], [2**63 - 4]).max_abs == 3
    for same, device in itertools.product(([], [nan], [0.0]), ("cpu", "vulkan")):
        found = ts.compare(same, same, device=device)
        assert (found.max_abs, found.rel_l2, found.sqnr_db, found.cosine) == (0, 0, inf, 1)
        assert found.worst_index == (0 if same == [0] else -1)
    assert ts.compare([1], [0]).cosine == 0


@pytest.mark.parametrize("axis", [0, 1, (0, 2)])
def test_an_output_has_the_figures_of_its_slice(axis):
    reference = sample("with_specials", "f4", (5, 7, 40))
    actual = reference.astype("float8_e5m2")
    a, b = (np.moveaxis(x, axis, range(-np.size(axis), 0)) for x in (actual, reference))
    for place in every_place():
        found = vars(place(ts.compare, actual, reference, axis))
        for index in np.ndindex(found["max_abs"].shape):
            assert {k: v[index] for k, v in found.items()} == vars(ts.compare(a[index], b[index]))


@given(calls([0, 1, 2, 17, 70, 2100], 5000))
def test_no_figure_depends_on_the_layout_or_the_device(call):
    x, axis, args = call
    where, other = args["where"], sample("few_values", np.float32, x.shape)
    clean = np.array(x, x.dtype.newbyteorder("="), order="C")
    mask = False if where is None else ~np.broadcast_to(where, x.shape)
    expected = ts.compare(clean, np.ma.array(other, mask=mask), axis)
    assert_same(ts.compare(x, other, axis, where=where), expected)
    assert_same(ts.compare(np.ma.array(x, mask=mask), other, axis, device="vulkan"), expected)
    with device_limits(**SMALL_DEVICE):
        flags = None if where is None else ts.to_device(where)
        assert_same(ts.compare(x, ts.to_device(other), axis, where=flags), expected)


def test_no_figure_depends_on_threads_or_on_the_order():
    reference = sample("long_tailed", np.float32, (300_007, 2))
    actual = reference.astype("f2")
    whole, columns = ts.compare(actual, reference), ts.compare(actual, reference, 0)
    assert whole.worst_index == np.abs(actual - reference).argmax()
    for isa, threads in zip(ISAS, itertools.cycle([3, 1]), strict=False):
        with settings(isa, threads):
            assert_same(ts.compare(actual, reference), whole)
            assert_same(ts.compare(actual, reference, 0), columns)
    turned = ts.compare(actual.T[::-1], reference.T[::-1])
    assert vars(turned) | {"worst_index": whole.worst_index} == vars(whole)


def test_resident_arrays_stay_on_their_device():
    reference = sample("ordinary", np.float32, (64, 64, 64))
    actual, where = reference.astype("bfloat16"), reference[0] > -1
    resident = [ts.to_device(x) for x in (actual, reference, where)]
    for axis in (None, (0, 1), (1, 2)):
        with counting() as taken:
            found = ts.compare(*resident[:2], axis, where=resident[2])
        assert_same(found, ts.compare(actual, reference, axis, where=where))
        assert (taken["shader_elements"], taken["bytes_to_device"]) == (actual.size, 0)
        assert taken["bytes_from_device"] < actual.nbytes / 20
    for pair in [(resident[0], reference), (actual, resident[1])]:
        with counting() as taken:
            assert_same(ts.compare(*pair), ts.compare(actual, reference))
        assert taken["bytes_from_device"] < 2000


def test_a_thread_whose_terms_all_miss_its_window_is_not_cut_short():
    reference = sample("finite_bits", "f8", (2, 4000))
    with device_limits(threads=2):
        found = ts.compare(reference[::-1], reference, 1, device="vulkan")
    assert_same(found, ts.compare(reference[::-1], reference, 1))


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_tensors_on_an_accelerator_are_read_once_in_pages(monkeypatch, device):
    monkeypatch.setattr(pages, "PAGE_ELEMENTS", 5000)
    reference = sample("with_specials", np.float32, (2900, 7))
    actual, where = reference.astype("f2"), reference < 1
    for axis in (None, 0, 1):
        expected = ts.compare(actual, reference, axis, where=where)
        for paged in ([0], [1], [0, 1, 2]):
            a, b, flags = (
                Accelerator(x) if i in paged else x
                for i, x in enumerate((actual, reference, where))
            )
            with device_limits(staging_bytes=2**13):
                assert_same(ts.compare(a, b, axis, where=flags, device=device), expected)
            copies = (a if 0 in paged else b).copies
            assert max(copies) <= 5000
            assert sum(copies) < actual.size + 10


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_dask_arrays_have_the_bits_of_one_call(axis, monkeypatch):
    reference = sample("with_specials", np.float64, (6, 5, 8)).round(1)  # with equal gaps
    actual, where = reference.astype("float8_e5m2"), sample("ordinary", bool, (5, 1), seed=1)
    expected = ts.compare(actual, reference, axis, where=where)
    a, b = da.from_array(actual, (4, 2, 3)), da.from_array(reference, (3, 5, 8))
    for pair in [(a, b), (a, reference), (actual, b)]:
        assert_same(ts.compare(*pair, axis, where=where), expected)
    assert_same(ts.compare(a, b, axis, where=da.from_array(where, 2), device="vulkan"), expected)
    monkeypatch.setattr(chunk_pairs, "MOST_STATES", 0)
    assert_same(ts.compare(a, b, axis, where=where), expected)


def test_odd_dask_arrays():
    x = da.arange(64, chunks=16, dtype="i2")
    misdeclared = da.select([x > 1], [x], np.nan)
    assert_same(ts.compare(x, misdeclared), ts.compare(x.compute(), misdeclared.compute()))
    hidden = np.ma.masked_greater(np.arange(64.0)[::-1], 9)
    assert_same(ts.compare(x, hidden), ts.compare(x.compute(), hidden))
    assert ts.compare(x[:0], x[:0]).worst_index == -1
    assert ts.compare(x[3], x[5]).max_abs == 2
    with pytest.raises(ValueError, match="do not line up"):
        ts.compare(x, x.map_blocks(lambda chunk: chunk[1:]))
    with pytest.raises(ValueError, match="unknown sizes"):
        ts.compare(x[x > 1], x)
    with pytest.raises(TypeError, match="only with arrays on the host"):
        ts.compare(x, ts.to_device(x.compute()))


@pytest.mark.parametrize("kind", [np.asarray, da.from_array, ts.to_device])
def test_other_shapes_are_refused(kind):
    with pytest.raises(
        ValueError, match=r"actual has shape \(2,\), but reference has shape \(1,\)"
    ):
        ts.compare(kind(np.ones(2)), kind(np.ones(1)))


@pytest.mark.slow
def test_there_is_no_temporary_of_the_inputs_size():
    set_up = "x = np.ones((2**12, 2**12), 'f4'); y = x.astype('f2')"
    call = "ts.compare(y.T, x, 0); ts.cast_report(x, 'float8_e4m3fn', block_size=32)"
    assert extra_memory(set_up, call) < 2**23
    assert extra_memory(set_up, "ts.fake_quantize(y.T, 'nvfp4')") < 2**26 + 2**23
