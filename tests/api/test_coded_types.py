"""The types that are widened through a table: every bit pattern, in everything that reads one."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from checks import assert_same_bits
from samples import CODED_FLOATS

import tensorstats as ts
from tensorstats import testing
from tensorstats._inputs import pages

EXTREMA = [ts.min, ts.max, ts.absmax, ts.nanmin, ts.nanmax]
OTHERS = [ts.sum, ts.nansum, ts.nanmean, ts.nanvar, ts.norm, ts.sumsq, ts.count_nonzero]
OTHERS += [ts.argmin, ts.nanargmax, ts.median]

every_type = pytest.mark.parametrize("dtype", [*CODED_FLOATS, "int4", "uint4"])


def patterns(dtype):
    """All 256 bytes, also those with unused bits set."""
    return np.arange(256, dtype=np.uint8).view(dtype)


def plain(x):
    """The same values, as ml_dtypes reads them, in a type whose sums have the same type."""
    values = x.astype({"int4": np.int8, "uint4": np.uint8}.get(x.dtype.name, np.float32))
    return np.where(np.isnan(values), abs(values), values)


def sample(dtype, shape):
    codes = patterns(dtype)
    return np.random.default_rng(0).choice(codes[~np.isnan(plain(codes))], shape)


@every_type
@pytest.mark.parametrize("place", ["cpu", "vulkan", "resident"])
def test_every_bit_pattern(dtype, place):
    x = patterns(dtype)[:, None]
    given, device = (ts.to_device(x), None) if place == "resident" else (x, place)
    found, expected = ts.stats(given, 1, device=device), ts.stats(plain(x), 1)
    for field, values in expected.to_dict().items():
        assert_same_bits(getattr(found, field), values)
    greatest = ts.max(given, 1, device=device)
    assert greatest.dtype == dtype
    assert_same_bits(plain(greatest), plain(x[:, 0]))
    assert_same_bits(plain(np.asarray(given)), plain(x))


@every_type
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions_in_any_layout(dtype, axis):
    x = sample(dtype, (70, 4200))
    x[3, 5] = patterns(dtype)[128 if "fnuz" in dtype else 255]  # NaN, if there is one
    for part, where in [(x, None), (x[::-2, ::3], plain(x[::-2, ::3]) != 1), (x[:, :9].T, None)]:
        for function in OTHERS:
            expected = function(plain(part), axis, where=where)
            assert_same_bits(function(part, axis, where=where), expected)
        for function in EXTREMA:
            found = function(part, axis, where=where)
            assert found.dtype == ("uint4" if (function, dtype) == (ts.absmax, "int4") else dtype)
            assert_same_bits(plain(found), function(plain(part), axis, where=where))
    assert_same_bits(ts.prod(x[:4, :3], axis), ts.prod(plain(x[:4, :3]), axis))


@every_type
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_quantiles_and_histograms(dtype, device):
    x = sample(dtype, (3, 3000))
    picked = ts.quantile(x, [0, 0.3, 1], 1, method="lower", device=device)
    assert picked.dtype == dtype
    assert_same_bits(plain(picked), ts.quantile(plain(x), [0, 0.3, 1], 1, method="lower"))
    assert_same_bits(ts.quantile(x, 0.301, device=device), ts.quantile(plain(x), 0.301))
    for found, expected in zip(ts.histogram(x, device=device), ts.histogram(plain(x)), strict=True):
        assert_same_bits(found, expected)


@every_type
def test_an_accumulator_is_the_same_from_any_device_and_when_stored(dtype):
    x = sample(dtype, 1000)
    here, there = ts.Accumulator(distribution=True), ts.Accumulator(distribution=True)
    here.update(x)
    there.update(ts.to_device(x))
    assert here.to_bytes() == there.to_bytes()
    loaded = pickle.loads(pickle.dumps(here))
    assert loaded.stats() == ts.stats(plain(x))
    assert loaded.quantile(0.5) == ts.quantile(plain(x), 0.5, method="lower")
    assert np.array_equal(loaded.histogram()[0], ts.histogram(x)[0])
    loaded.update(np.float16([0.1]))
    assert loaded.stats() == ts.stats([*plain(x).tolist(), float(np.float16(0.1))])


@every_type
def test_dask_gives_the_same_results_and_types(dtype):
    import dask.array as da

    x = sample(dtype, (6, 5))
    for function in (ts.sum, ts.std, ts.max, ts.absmax, ts.argmin):
        found, expected = function(da.from_array(x, 2), 0).compute(), function(x, 0)
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


@every_type
def test_errors_are_measured_on_the_values(dtype):
    x = sample(dtype, (4, 64))
    other = plain(x) * np.float32(0.75)
    assert ts.compare(other, x).rel_l2 == ts.compare(other, plain(x)).rel_l2
    assert ts.compare(x, other).max_abs == ts.compare(plain(x), other).max_abs
    assert ts.cast_report(x, "float16").sqnr_db == ts.cast_report(plain(x), "float16").sqnr_db


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_steps_are_those_of_the_type_itself(device):
    x = np.array([0.5, 4], "float4_e2m1fn")
    assert ts.compare(x, np.float32([0.625, 5]), device=device).max_ulp == 0.5


@pytest.mark.parametrize("dtype", [*CODED_FLOATS[:3], "int4", "uint4"])
def test_pytorch_tensors(dtype):
    x = patterns(dtype).reshape(16, 16)
    tensor = torch.from_numpy(x.view(np.uint8)).view(getattr(torch, dtype))
    assert_same_bits(ts.max(tensor.T, ()), ts.max(x.T, ()))


def test_pytorch_packs_float4_low_half_first():
    pairs = torch.arange(256, dtype=torch.uint8).reshape(16, 16).view(torch.float4_e2m1fn_x2)
    values = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]
    expected = np.float32([[[low, high] for high in values] for low in values]).reshape(16, 32)
    assert_same_bits(plain(ts.max(pairs.T, ())), expected)
    assert ts.sum(pairs[2, 7]) == 6 + 1
    with ts.watch(model := torch.nn.Identity()) as run:
        model(pairs)
    assert run.stats("") == ts.stats(expected)
    assert "16x32  float4_e2m1fn " in str(run)


def test_a_large_tensor_on_an_accelerator_comes_in_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ELEMENTS", 1000)
    monkeypatch.setattr(pages, "is_on_accelerator", lambda x: isinstance(x, torch.Tensor))
    x = sample("float8_e5m2fnuz", (70, 90))
    tensor = torch.from_numpy(x.view(np.uint8)).view(torch.float8_e5m2fnuz)
    assert ts.stats(tensor, 0, where=plain(x) > 1) == ts.stats(plain(x), 0, where=plain(x) > 1)
    assert np.array_equal(ts.to_device(tensor), x)


@every_type
def test_the_oracle_judges_kernels_that_read_them(dtype):
    x = sample(dtype, (3, 50))
    testing.assert_reduction(ts.sum(x, 1), "sum", x, 1)
    testing.assert_reduction(ts.max(x, 1), "max", x, 1)
    with pytest.raises(AssertionError):
        testing.assert_reduction(ts.min(x, 1), "max", x, 1)
    with pytest.raises(TypeError, match=f"{dtype}, not one of"):
        testing.cases("sum", dtype)


def test_initial_and_out():
    x = np.array([[1.5, -3], [0.5, 6]], "float4_e2m1fn")
    assert ts.max(x, 1, initial=2).tolist() == [2, 6]
    least, greatest = ts.minmax(x, 0, out=(np.empty(2, x.dtype), np.empty(2, np.float32)))
    assert (least.tolist(), greatest.tolist()) == ([0.5, -3], [1.5, 6])
    assert ts.norm(x, ord=np.inf) == np.float32(6)


E2M1, INT4 = np.ones(2, "float4_e2m1fn"), np.ones(2, "int4")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: ts.sum(E2M1, dtype=E2M1.dtype), TypeError, "cannot be rounded to float4"),
        (lambda: ts.max([1], out=np.empty((), "int4")), TypeError, "cannot be rounded to int4"),
        (lambda: ts.max(E2M1, initial=5), OverflowError, "does not fit float4_e2m1fn"),
        (lambda: ts.max(E2M1, initial=np.nan), OverflowError, "does not fit float4_e2m1fn"),
        (lambda: ts.max(INT4, initial=8), OverflowError, "does not fit int4"),
        (lambda: ts.quantile(E2M1[:0], 0.5, method="lower"), ValueError, "no element|empty"),
        (lambda: ts.arange(3, dtype=ml_dtypes.int4), TypeError, "cannot have the type int4"),
        (lambda: ts.arange(3, dtype="float8_e8m0fnu"), TypeError, "cannot have the type float8"),
        (lambda: ts.quantized_mean(INT4, scale=1, zero_point=0), TypeError, "not int4"),
        (lambda: ts.sum([1, 2], where=INT4), TypeError, "not int4"),
    ],
)
def test_what_such_a_type_cannot_be(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
