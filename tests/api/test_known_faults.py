"""Inputs that other libraries have been reported to get wrong."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
from checks import assert_same_bits, check, every_path
from reference import FLOATS, INTEGERS, REDUCTIONS

import tensorstats as ts

f2, f4, bf16 = np.float16, np.float32, ml_dtypes.bfloat16

FAULTS = {
    "mean drifts across rows": ("mean", np.full((600_000, 2), 0.7, f4), 0, f4([0.7, 0.7])),
    "small terms are swallowed": ("sum", f4(np.r_[2.0**24, np.ones(4096)]), None, f4(16781312)),
    "nansum swallows them too": ("nansum", f4(np.r_[2.0**24, np.ones(4096)]), None, f4(16781312)),
    "a constant has a spread": ("std", np.full(90_000, 613.7, f4), None, f4(0)),
    "float16 overflows inside": ("var", np.tile(f2([-3, 3]), 4000), None, f2(9)),
    "bfloat16 sum stalls": ("sum", np.full(3000, 0.5, bf16), None, bf16(1500)),
    "bfloat16 mean stalls": ("mean", np.full(3000, 0.5, bf16), None, bf16(0.5)),
    "bfloat16 std stalls": ("std", np.full(3000, 0.5, bf16), None, bf16(0)),
    "squares overflow": ("norm", f4([5, 12]) * f4(2**70), None, f4(13 * 2**70)),
    "squares underflow": ("norm", f4([5, 12]) * f4(2**-100), None, f4(13 * 2**-100)),
    "norm loses digits": ("norm", np.full(6_000_000, 0.3, f4), None, f4(734.846952)),
    "an offset cancels": ("var", f4([9000, 9001, 9002]), None, f4(2 / 3)),
    "NaN is lost": ("max", f4([4, np.nan, 9]), None, f4(np.nan)),
    "zero's sign follows order": ("max", f4([0.0, -0.0]), None, f4(0.0)),
    "zero's sign, reversed": ("max", f4([0.0, -0.0])[::-1], None, f4(0.0)),
    "abs wraps": ("absmax", np.int8([5, -128, 90]), None, np.uint8(128)),
    "the mean of nothing is 0": ("mean", np.zeros((0, 3), f4), 0, f4([np.nan] * 3)),
    "no axes means all": ("sum", f4([[2, 7], [1, 8]]), (), f4([[2, 7], [1, 8]])),
    "a mean rounds twice": ("mean", np.int8([10] * 4 + [11] * 3), None, np.float64(73 / 7)),
    "float64 is not enough": ("sum", f4([2**100, 1, -(2**100)]), None, f4(1)),
}


@pytest.mark.parametrize(("op", "x", "axis", "right"), FAULTS.values(), ids=FAULTS)
def test_reported_input(op, x, axis, right):
    for path in every_path():
        assert_same_bits(path(op, x, axis), right, path)


def test_an_integer_product_does_not_wrap_silently():
    with pytest.raises(OverflowError, match="prod does not fit int64"):
        ts.prod(np.full(5, 2**13, "i8"))
    assert ts.prod(np.full(5, 2**13, "i8"), dtype=np.float64) == 2.0**65


def test_an_index_past_2_to_the_31():
    x = np.zeros(2**31 + 8, np.uint8)
    x[2**31 + 5] = 1
    assert ts.argmax(x) == 2147483653


def test_lazy_negation_is_not_dropped():
    assert ts.sum(torch.tensor([1 + 2j]).conj().imag) == -2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_or_a_signed_zero_counts_wherever_it_sits(dtype):
    marked = np.eye(150, dtype=bool)
    with_nan = np.where(marked, -np.nan, 4.0).astype(dtype)
    positive_zero = np.where(marked, 0.0, -0.0).astype(dtype)
    for path in every_path():
        for axis in (0, 1):
            for op in ("min", "max", "absmax"):
                assert_same_bits(path(op, with_nan, axis), np.full(150, math.nan).astype(dtype))
            assert_same_bits(path("argmin", with_nan, axis), np.arange(150))
            assert_same_bits(path("max", positive_zero, axis), np.zeros(150, dtype))
            assert_same_bits(path("min", -positive_zero, axis), -np.zeros(150, dtype))


@pytest.mark.parametrize("dtype", [d for d in INTEGERS if d.kind == "i"], ids=str)
def test_the_lowest_integer_has_a_magnitude(dtype):
    x = np.array([5, np.iinfo(dtype).min, 90], dtype)
    assert ts.absmax(x) == ts.stats(x).absmax == ts.norm(x, ord=np.inf) == -np.iinfo(dtype).min
    check("norm", x, ord=1)


@pytest.mark.parametrize("op", ["minmax", *(op for op in REDUCTIONS if "min" in op or "max" in op)])
def test_an_extremum_of_no_elements_is_refused_even_with_no_outputs(op):
    for path in every_path():
        for axis in (1, (1, 2)):
            with pytest.raises(ValueError, match=f"{op} of an empty"):
                path(op, np.zeros((0, 0, 2), f4), axis)
        assert np.size(path(op, np.zeros((0, 2), f4), 1)) == 0
    assert ts.max(np.zeros((0, 0)), 1, initial=0).shape == (0,)
