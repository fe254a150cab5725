import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from checks import assert_same_bits, counting, device_limits, every_place, extra_memory
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from reference import DTYPES
from samples import SAMPLES, sample

import tensorstats as ts

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
FRACTIONS = np.array([0, 0.001, 1 / 3, 0.5, 0.75, 1])


def sorted_quantile(values, q, method, dtype):
    if not values or any(value != value for value in values):
        return reference.store(math.nan, dtype)
    values = sorted(values, key=lambda value: (value, math.copysign(1, value)))
    position = q * (len(values) - 1)
    position = {"lower": math.floor, "higher": math.ceil, "nearest": round}.get(method, float)(
        position
    )
    low, high = values[math.floor(position)], values[math.ceil(position)]
    if repr(low) == repr(high):
        return reference.store(low, dtype)
    if math.isinf(low) or math.isinf(high):
        return reference.store(low + high, dtype)
    weight = Fraction(1, 2) if method == "midpoint" else Fraction(position % 1)
    return reference.store(Fraction(low) + weight * (Fraction(high) - Fraction(low)), dtype)


def expected_quantiles(x, axis, method, skips_nan=False, where=None):
    x = x.astype(x.dtype.newbyteorder("="))
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = [n for i, n in enumerate(x.shape) if i not in axes]
    dtype = np.dtype("f8") if method in ("linear", "midpoint") else x.dtype
    values, selected = (
        np.moveaxis(array, axes, range(-len(axes), 0))
        for array in (
            reference.numbers(x).reshape(x.shape),
            np.broadcast_to(True if where is None else where, x.shape),
        )
    )
    results = np.empty((len(FRACTIONS), *shape), dtype)
    for index in np.ndindex(*shape):
        row = values[(*index, ...)][selected[(*index, ...)]].tolist()
        row = [value for value in row if value == value or not skips_nan]
        if not row and not reference.is_float(dtype):
            return None
        for i, q in enumerate(FRACTIONS.tolist()):
            results[(i, *index)] = sorted_quantile(row, q, method, dtype)
    return results


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(d, marks=[pytest.mark.every_driver] * (d == np.float32)) for d in DTYPES],
    ids=str,
)
@pytest.mark.parametrize("length", [50, 2500])
def test_every_type_and_kind_of_data(dtype, length):
    x = np.stack([sample(kind, dtype, length) for kind in SAMPLES])
    for method, function in (("linear", ts.nanquantile), ("higher", ts.quantile)):
        expected = expected_quantiles(x, 1, method, function is ts.nanquantile)
        for place in every_place():
            assert_same_bits(place(function, x, FRACTIONS, 1, method=method), expected, place)


@given(calls([0, 1, 2, 5, 17, 2100], 5000), st.sampled_from(METHODS), st.booleans())
def test_any_layout(call, method, skips_nan):
    x, axis, args = call
    if ts.count_nonzero(x, axis).size > 100:
        axis = None
    expected = expected_quantiles(x, axis, method, skips_nan, args["where"])
    function = ts.nanquantile if skips_nan else ts.quantile
    shape = np.shape(ts.count_nonzero(x, axis, **args))
    for device in ("cpu", "vulkan"):
        if expected is None:
            with pytest.raises(ValueError, match="no element is selected"):
                function(x, FRACTIONS, axis, method=method, device=device, **args)
        else:
            actual = function(x, FRACTIONS, axis, method=method, device=device, **args)
            assert_same_bits(actual, expected.reshape(len(FRACTIONS), *shape), device)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u1"])
@pytest.mark.parametrize(
    "q",
    [0.25, 1, True, [0, 1], np.uint8(1), [0.25, 0.5], np.float32(0.5), [[0.5], [0.75]]],
    ids=str,
)
def test_types_and_shapes_are_numpys(method, dtype, q):
    x = np.arange(70).reshape(2, 5, 7).astype(dtype)
    for axis, keepdims in ((None, False), (1, False), ((0, 2), True)):
        actual, expected = (
            xp.quantile(x, q, axis, method=method, keepdims=keepdims) for xp in (ts, np)
        )
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_many_fractions_of_many_elements():
    x = sample("ordinary", np.float32, 300_000)
    q = np.random.default_rng(0).random(600)
    expected = np.quantile(x, q, method="lower")
    assert_same_bits(ts.quantile(x, q, method="lower"), expected)
    with device_limits(staging_bytes=2**16, block_bytes=2**18), counting() as taken:
        assert_same_bits(ts.quantile(ts.to_device(x), q[:9], method="lower"), expected[:9])
    assert taken["shader_elements"] >= 2 * x.size


def test_extremes_do_not_overflow_or_lose_digits():
    for select in (ts.quantile, ts.nanquantile):
        assert_same_bits(select(np.int64([2**53 + 1]), 0), np.int64(9007199254740993))
        assert select(np.uint64([2**64 - 1, 2**64 - 3]), [0, 1]).tolist() == [2**64 - 3, 2**64 - 1]
    assert ts.median([-1.7e308, 1.7e308]) == 0
    assert ts.median([2**63 - 1, 2**63 - 3, 0, 2**63 - 2, 2**63 - 1]) == 2.0**63
    assert ts.quantile([2**63 - 1, 2**63 - 2], 0.5, method="lower") == 2**63 - 2
    assert ts.quantile([1, 2, np.inf], [0.5, 0.75, 1]).tolist() == [2, np.inf, np.inf]
    assert ts.median(np.append(np.ones(9999), 1e300)) == 1


def test_tensors_and_masked_arrays():
    x = torch.arange(9, dtype=torch.bfloat16, requires_grad=True)
    assert_same_bits(ts.median(x._neg_view()), np.array(-4, ml_dtypes.bfloat16))
    assert ts.quantile(x, torch.tensor([0.5])).dtype == np.float32
    assert ts.median(x.to(torch.float8_e4m3fn)).dtype == np.float32
    assert ts.median(np.ma.masked_greater([1, 2, 3, 50, 60], 9)) == 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"q": 1.5}, ValueError, "q must lie between 0 and 1, not at 1.5"),
        ({"q": [0.5, -0.1]}, ValueError, "not at -0.1"),
        ({"q": np.nan}, ValueError, "not at nan"),
        ({"q": "half"}, TypeError, "q must be a number"),
        ({"method": "hazen"}, ValueError, "method must be one of"),
        ({"axis": 1}, np.exceptions.AxisError, "axis 1"),
        ({"axis": 0.0}, TypeError, "axis must be None, an int or a tuple"),
        ({"x": [1j]}, TypeError, "complex128"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ts.quantile(**{"x": [1.0, 2.0], "q": 0.5} | arguments)


@pytest.mark.slow
def test_the_input_is_not_copied():
    set_up = "x = np.random.default_rng(0).standard_normal((2**13, 2**12), 'f4')"
    call = "ts.quantile(x, [0.01, 0.5, 0.99]); ts.histogram(x.T[::-1], 256)"
    assert extra_memory(set_up, call) < 2**24
