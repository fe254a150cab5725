"""Inputs that defeat each of the kernels' shortcuts, with proof that they did."""

import math
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from checks import ISAS, assert_same_bits, check, check_all, counting, settings
from samples import sample

import tensorstats as ts

OPS = ("stats", "sum", "var", "norm", "nansum")


def steady(dtype, shape):
    """Between 1 and 2, so that every guess holds."""
    return (1 + np.random.default_rng(0).random(shape) * 0.99).astype(dtype)


def events(counter, op, x, axis=None, **args):
    """For each instruction set."""
    found = []
    for isa in ISAS:
        with settings(isa, threads=1), counting() as taken:
            getattr(ts, op)(x, axis, **args)
        found.append(taken[counter])
    return np.array(found)


SURPRISES = {
    "a larger value": 2.0**40,
    "a value too small for a plain sum": 1.5 * 2.0**-70,
    "a zero": 0.0,
    "a negative zero": -0.0,
    "a NaN": np.nan,
    "an infinity": -np.inf,
}


@pytest.mark.parametrize("surprise", SURPRISES.values(), ids=SURPRISES)
@pytest.mark.parametrize(
    ("shape", "axis", "place"),
    [((20_000,), 0, (9000,)), ((100, 600), 0, (70, 333)), ((200, 100), 1, (150, 70))],
    ids=["along", "across", "transposed"],
)
def test_a_surprise_repeats_the_pass(surprise, shape, axis, place):
    x = steady(np.float32, shape)
    ops = {"stats": {}, "var": {"dtype": np.float64}}  # a narrower one takes rough sums
    if surprise == 0:
        del ops["var"]  # which does not count zeros
    expected = {op: events("misspeculations", op, x, axis, **args) for op, args in ops.items()}
    x[place] = surprise
    for op, args in ops.items():
        assert (expected[op] <= 1).all()  # a run's first block has no bound to guess from
        assert (events("misspeculations", op, x, axis, **args) > expected[op]).all()
    for dtype in (ml_dtypes.bfloat16, np.float32, np.float64):
        check_all(x.astype(dtype), axis, ops=OPS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_scales_that_change_from_block_to_block(dtype, seed):
    rng = np.random.default_rng(seed)
    reach = 60 if dtype == np.float32 else 330
    scales = 2.0 ** rng.integers(-reach, reach, (80, 1)) * rng.integers(0, 4, (80, 1))
    x = (sample("ordinary", np.float64, (80, 300), seed) * scales).astype(dtype)
    assert (events("misspeculations", "stats", x, 1) > 20).all()
    for axis in (None, 0, 1):
        check_all(x, axis, ops=OPS)


@pytest.mark.parametrize("gap", range(14, 80, 3))
@pytest.mark.parametrize("length", [3, 33, 4096])
def test_around_the_widest_span_that_sums_exactly(gap, length):
    # The large values cancel, leaving the small one's every bit in the result.
    x = np.full(length, 2 - 2**-23, np.float32)
    x[length // 2 :] *= -1
    x[length // 2 - 1 + length % 2] = (1 + 2**-23) * 2.0**-gap
    x[-1] *= length % 2
    check("stats", x)
    check("sum", np.tile(x[:, None], 8), 0, dtype=np.float64)


def test_a_plain_estimate_of_the_variance_that_cancels():
    x = sample("offset", np.float32, (200, 3))
    check_all(x, 1, ops=("var", "std"))
    assert (events("read_again", "var", x, 1) == 0).all()


def test_a_variance_that_even_the_balls_lose():
    x = 1e12 + sample("ordinary", np.float64, (70, 30))
    for axis, outputs in ((None, 1), (0, 30), (1, 70)):
        check_all(x, axis, ops=("var", "std"))
        assert (events("read_again", "var", x, axis) == outputs).all()


def test_a_tie_that_only_the_radius_hides():
    x = np.float32([2**100, 1, 2**-24, 2**-140, -(2**100)])
    assert ts.sum(x) == 1 + 2**-23
    check("sum", x)
    assert (events("read_again", "sum", x) == 1).all()


@pytest.mark.parametrize("huge", [2.0**300, 2.0**301, 1e160, 1e308, -(2**62)])
@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (10, 300), (70, 70)])
def test_a_huge_value_does_not_spoil_the_zeros_after_it(huge, shape):
    x = np.zeros(shape, type(huge))
    x[0, 0] = huge
    for axis in (None, 0, 1):
        check_all(x, axis, ops=(*OPS, "mean"))


PLAIN_LAYOUTS = pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((100, 70), 0),
        ((6, 200), 0),
        ((200, 6), 1),
        ((200, 16), 1),
        ((130, 37), 1),
        ((70, 256), 1),
        ((3, 4500), 1),
    ],
    ids=str,
)
ROUGH_OPS = ("var", "std", "norm", "sumsq")


@PLAIN_LAYOUTS
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_rough_sums_settle_ordinary_data(shape, axis, dtype):
    x = sample("ordinary", np.float32, shape)
    for op in ROUGH_OPS:
        check(op, x, axis, dtype=dtype)
        assert (events("read_again", op, x, axis, dtype=dtype) == 0).all()


@PLAIN_LAYOUTS
@pytest.mark.parametrize(
    "spoil",
    [lambda x: x + 10_000, lambda x: np.rint(100 * x), lambda x: np.where(x > 2, np.inf, x)],
    ids=["cancelling", "coarse", "infinite"],
)
def test_rough_sums_give_way(shape, axis, spoil):
    x = sample("ordinary", np.float32, shape)
    x[shape[0] // 3 :] = spoil(x[shape[0] // 3 :])
    check_all(x, axis, ops=(*ROUGH_OPS, "sum"))
    x = spoil(sample("ordinary", np.float32, shape))
    assert (events("misspeculations", "var", x, axis) > 0).all()
    assert (events("read_again", "var", x, axis) == 0).all()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_tie_that_rough_sums_cannot_settle(axis):
    """The squares add up to just past a float32 midpoint, by less than the radius."""
    row = np.zeros(32, np.float32)
    row[[0, 9, 18]] = 1, 2**-12, 2**-26
    x = np.moveaxis(np.tile(row, (64, 1)), 1, axis).copy()
    check("sumsq", x, axis)
    assert (events("read_again", "sumsq", x, axis) == 64).all()


@pytest.mark.parametrize("axis", [0, 1])
def test_rough_sums_that_round_to_the_wrong_side_of_a_midpoint(axis):
    """Each small square is lost beside the 1, but together they pass the midpoint."""
    row = np.full(32, 0.99 * 2**-26.5, np.float32)
    row[:3] = 1, 2**-12 * (1 - 2**-24), math.sqrt(2**-47 - 2**-51)
    x = np.moveaxis(np.tile(row, (64, 1)), 1, axis).copy()
    assert np.float32(np.cumsum(row.astype(np.float64) ** 2)[-1]) == 1
    assert (ts.sumsq(x, axis) == np.float32(1 + 2**-23)).all()
    check("sumsq", x, axis)


def test_a_rough_run_that_rounds_to_the_wrong_side_of_a_midpoint():
    """The same, with all the small squares lost in one lane."""
    x = np.zeros(4000, np.float32)
    x[::32] = 0.99 * 2**-26.5
    x[[0, 32]] = 1, 2**-12 * (1 - 2**-24)
    assert np.float32(np.cumsum(x.astype(np.float64) ** 2)[-1]) == 1
    assert ts.sumsq(x) == np.float32(1 + 2**-23)
    assert (events("read_again", "sumsq", x) == 1).all()


@pytest.mark.parametrize("gap", range(17, 34, 4))
@pytest.mark.parametrize("length", [16, 40, 256])
def test_short_rows_around_the_widest_span_that_sums_exactly(gap, length):
    row = np.full(length, 2 - 2**-23, np.float32)
    row[length // 2 :] *= -1
    row[[1, -1]] = (1 + 2**-23) * 2.0**-gap, 0
    check("sum", np.tile(row, (70, 1)), 1, dtype=np.float64)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 8, 33, 70])
def test_column_sums_that_round_or_are_not_finite_give_way(rows):
    x = steady(np.float32, (rows, 100))
    x[:, 7] = -0.0
    check_all(x, 0, ops=("sum", "mean"))
    assert (events("misspeculations", "sum", x, 0) == 0).all()
    x[-1, 98] = 2.0**-80  # in a double, the sum loses it
    if rows > 2:
        x[:-1, 98] = 1, 2**-24, *[0] * (rows - 3)  # and would then round to even
        assert ts.sum(x, 0)[98] == 1 + 2**-23
    check("sum", x, 0)
    for special in (np.inf, np.nan):
        x[0, 50] = special
        check_all(x, 0, ops=("sum", "nansum"))


def same_as_in_float64(op, x, axis):
    """float64 elements never take plain sums. The reference would be too slow for these sizes."""
    expected = getattr(ts, op)(x.astype(np.float64), axis, dtype=x.dtype.newbyteorder("="))
    for isa in ISAS:
        with settings(isa, threads=2):
            assert_same_bits(getattr(ts, op)(x, axis), np.asarray(expected), f"{op} with {isa}")


def trap(x, column):
    """Makes a column's plain sum lose its last term, and then round to even."""
    x[:, column] = 0
    x[-3:, column] = 1, 2**-24, 2**-80


SPACINGS = {
    "dense": lambda x: x,
    "swapped": lambda x: x.astype(">f4"),
    "alternate": lambda x: np.stack([-x, x], -1)[..., 1],
    "strided": lambda x: np.stack([-x, -x, x], -1)[..., 2],
}


@pytest.mark.parametrize("lay_out", SPACINGS.values(), ids=SPACINGS)
@pytest.mark.parametrize("shape", [(4, 300), (70, 333), (66, 4200)], ids=str)
def test_plain_sums_of_any_spacing_give_way(lay_out, shape):
    x = steady(np.float32, shape)
    for axis in (None, 0, 1):
        same_as_in_float64("sum", lay_out(x), axis)
        assert (events("misspeculations", "sum", lay_out(x), axis) <= (axis != 0)).all()
    trap(x, 200)
    trap(x.T, 0)
    assert ts.sum(lay_out(x), 0)[200] == ts.sum(lay_out(x), 1)[0] == 1 + 2**-23
    spoiled = steady(np.float32, shape)
    spoiled[-1, 150], spoiled[0, 260] = np.nan, np.inf
    for op, each, axis in product(("sum", "nansum"), (x, spoiled), (None, 0, 1)):
        same_as_in_float64(op, lay_out(each), axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(2, 5000), (70, 1100), (20_001, 100)], ids=str)
def test_plain_columns_hand_over_only_the_lanes_that_do_not_suit(dtype, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[:, 17] += 1000
    x[-1, 70] = np.inf
    for op in ("mean", "var", "norm"):
        same_as_in_float64(op, x.astype(dtype), 0)


def test_plain_sums_of_panels_that_round_when_joined():
    x = steady(np.float32, (192, 64))
    x[64:128] *= 2**-40
    x[128:] = -x[:64]
    check("sum", x, 0)


@pytest.mark.parametrize("gap", [17, 22, 25, 31])
@pytest.mark.parametrize(("shape", "axis"), [((8192,), 0), ((64, 64), 0)], ids=["along", "across"])
def test_around_the_widest_span_of_plain_float8_squares(gap, shape, axis):
    x = np.full(shape, 1.75 * 2**15)
    x[5] = 1.25 * 2.0 ** (15 - gap)
    x = x.astype(ml_dtypes.float8_e5m2)
    where = np.arange(x.size).reshape(shape) % 16 < 15  # which keeps runs out of the bands
    check("stats", x, axis, where=where)
    assert (events("misspeculations", "stats", x, axis, where=where) == (gap > 17)).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_64_bit_integers_are_summed_in_one_pass(dtype, axis):
    x = sample("random_bits", dtype, (300, 70))
    x[::7], x[::11] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for op, args in (("mean", {}), ("sum", {"overflow": "wrap"}), ("norm", {"ord": 1})):
        check(op, x, axis, **args)
        assert (events("read_again", op, x, axis, **args) == 0).all()
