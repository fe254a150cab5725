"""cumsum against exact fractions, on every instruction set."""

import itertools
import math
from fractions import Fraction

import dask.array
import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from checks import ISAS, assert_same_bits, check_on_the_cpu, counting, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import shapes, views
from samples import SAMPLES, cancelling, sample

import tensorstats as ts


def prefix_sums(values):
    total, special = Fraction(), 0
    for value in values:
        if isinstance(value, int) or math.isfinite(value):
            total += Fraction(value)
        else:
            special += value
        yield special or total


def expected(x, axis, dtype=None, overflow="raise"):
    dtype = np.dtype(dtype or reference.result_dtype("sum", x.dtype.newbyteorder("=")))
    lines = np.moveaxis(x.ravel() if axis is None else x, axis or 0, -1)
    sums = [prefix_sums(reference.numbers(lines[i]).tolist()) for i in np.ndindex(lines.shape[:-1])]
    stored = [reference.store(total, dtype, overflow=overflow) for total in itertools.chain(*sums)]
    return np.moveaxis(np.array(stored, dtype).reshape(lines.shape), -1, axis or 0)


def check(x, axis=None, **args):
    check_on_the_cpu(ts.cumsum, expected, x, axis, **args)


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_every_type_and_kind_of_data(dtype):
    for kind in SAMPLES:
        x = sample(kind, dtype, (9, 15))
        check(x, overflow="wrap")
        check(x, 0)


@pytest.mark.parametrize("result", reference.DTYPES, ids=str)
def test_every_result_type(result):
    for dtype in ["i1", "i8", "u8"] + ["f4", "f8"] * reference.is_float(result):
        for kind in ("ordinary", "limits", "with_specials"):
            x = sample(kind, dtype, 40)
            check(x, dtype=result, overflow="wrap")
            check(x[:3], dtype=result)


@st.composite
def calls(draw):
    shape = draw(shapes([0, 1, 2, 3, 5, 17, 33, 130, 515], 1100, least_axes=1))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f4", "f8", "f2", "i1", "i8"])))
    x = draw(views(dtype, draw(st.sampled_from(list(SAMPLES))), shape))
    return x, draw(st.none() | st.integers(-x.ndim, x.ndim - 1))


@given(calls())
def test_any_layout(call):
    check(*call, overflow="wrap")


@pytest.mark.parametrize("shape", [(-1,), (-1, 3), (-1, 8), (3, -1), (-1, 1200), (40, -1, 5)])
def test_threads_share_sums_and_cut_them_into_pieces(shape):
    # Whole numbers of up to 40 bits, whose sums float64 holds and float32 must round.
    x = np.ldexp(sample("ordinary", "f4", 420_000), 24).round().clip(-(2**20), 2**40).reshape(shape)
    for axis, order in itertools.product(range(x.ndim), "CF"):
        with settings(threads=3):
            found = ts.cumsum(np.asarray(x, order=order), axis)
        assert_same_bits(found, x.cumsum(axis, "f8").astype("f4"))


@pytest.mark.parametrize("lanes", [1, 5])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exact_sums_take_over_after_a_cancellation_and_hand_back(dtype, lanes):
    x = np.ones((400_000 // lanes, lanes), dtype)
    x[:600] = cancelling(dtype, 300)[:, None]
    exact = np.vstack([expected(x[:600], 0), x[600:].cumsum(0)])
    x[-4:, 0], exact[-4:, 0] = [np.inf, 1, -np.inf, 1], [np.inf, np.inf, np.nan, np.nan]
    with settings(threads=3), counting() as taken:
        assert_same_bits(ts.cumsum(x, 0), exact)
    assert 0 < taken["rounded_exactly"] < 3000 * lanes


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["f4", "f8", ml_dtypes.bfloat16, "i8"])
def test_common_data_needs_no_exact_sums(dtype, isa):
    kinds = ("ordinary", "few_values", "with_specials")
    arrays = [sample(kind, dtype, (30, 700)) for kind in kinds]
    arrays += [np.zeros_like(arrays[0]), np.full_like(arrays[0], 1.1)]
    arrays += [np.sort(sample("long_tailed", "f4", (30, 700))).astype(dtype)]
    with settings(isa), counting() as taken:
        for x, axis in itertools.product(arrays, (None, 0, 1)):
            ts.cumsum(x, axis)
    assert taken["rounded_exactly"] == 0


def test_a_tiny_term_breaks_a_tie():
    for tiny in (2.0**-30, 2.0**-70, 2.0**-140, -(2.0**-30), -(2.0**-140)):
        x = np.zeros(140, "f4")
        x[[0, 70, 71, 139]] = 1, tiny, 2.0**-24, -tiny
        check(x)
        check(x[[0, 70, 71, 139]])


def test_a_sum_may_pass_the_largest_float_and_return():
    big = np.finfo("f8").max
    assert ts.cumsum([big, big, -big, -big, 1]).tolist() == [big, np.inf, big, 0, 1]


def test_each_integer_must_fit():
    assert ts.cumsum([2**63 - 2, 1, -(2**63), -(2**63) + 1]).tolist()[1::2] == [2**63 - 1, -(2**63)]
    out = np.full(3, 7)
    with pytest.raises(OverflowError, match="cumsum does not fit int64"):
        ts.cumsum([2**63 - 1, 1, -1], out=out)
    assert out.tolist() == [7, 7, 7]


def test_out_may_be_the_input():
    x = sample("ordinary", "f4", (20, 30))
    exact = expected(x, 0)
    assert_same_bits(ts.cumsum(x, 0, dtype="f4", out=np.empty((30, 20)).T), exact.astype("f8"))
    assert ts.cumsum(x, 0, out=x) is x
    assert_same_bits(x, exact)


def test_a_new_result_lies_in_memory_as_the_input_does():
    x = sample("ordinary", "f4", (3, 4, 5)).transpose(2, 0, 1)
    assert ts.cumsum(x, 1).strides == x.strides
    check(x, 1)


def test_other_kinds_of_input():
    x = sample("ordinary", "f4", (6, 200))
    negated = torch.from_numpy(x).requires_grad_()._neg_view()
    assert_same_bits(ts.cumsum(negated, 1), expected(-x, 1))
    assert_same_bits(ts.cumsum(5), np.int64([5]))
    assert_same_bits(ts.cumsum(5, 0), np.int64([5]))
    coded = x.astype(ml_dtypes.float4_e2m1fn)
    assert_same_bits(ts.cumsum(coded, 0), expected(coded.astype("f4"), 0))
    masked = np.ma.masked_invalid(sample("with_specials", "f4", (6, 200)))
    for axis, shortcuts in itertools.product((None, 0, 1), (True, False)):
        with settings(shortcuts=shortcuts):
            assert_same_bits(ts.cumsum(masked, axis), ts.cumsum(masked.filled(0), axis))


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ({"axis": 2}, np.exceptions.AxisError, "axis 2 is out of bounds"),
        ({"axis": (0, 1)}, TypeError, "axis must be None or one int"),
        ({"axis": np.arange(2)}, TypeError, "axis must be None or one int"),
        ({"dtype": "i8"}, TypeError, "cumsum of float64 needs a float result type"),
        ({"out": np.empty((2, 3))}, ValueError, r"the result has shape \(6,\)"),
        ({"overflow": "clip"}, ValueError, "overflow must be"),
        ({"x": dask.array.ones(3)}, TypeError, r"pass x.compute\(\)"),
        ({"x": np.ones(3, complex)}, TypeError, "unsupported type"),
        ({"x": np.broadcast_to(1.0, 2**49)}, ValueError, r"limit is 2\*\*48"),
    ],
)
def test_refusals(args, error, message):
    with pytest.raises(error, match=message):
        ts.cumsum(**{"x": np.ones((2, 3))} | args)
