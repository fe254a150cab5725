"""Every result has the reference's bits, on every instruction set, the exact path and Vulkan."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import reference
from checks import (
    ISAS,
    assert_same_bits,
    assert_same_stats,
    check,
    check_all,
    counting,
    every_path,
    settings,
)
from reference import DTYPES, FLOATS, INTEGERS
from samples import SAMPLES, cancelling, sample

import tensorstats as ts

every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
every_sample = pytest.mark.parametrize("kind", SAMPLES)
ONE_OF_EACH_KERNEL = ("stats", "sum", "norm", "max", "argmin", "nanargmax")


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(d, marks=[pytest.mark.every_driver] * (d == np.float32)) for d in DTYPES],
    ids=str,
)
@every_sample
def test_every_reduction_in_both_kernel_shapes(dtype, kind):
    x = sample(kind, dtype, (9, 70))
    check_all(x)
    check_all(x, 1)
    check_all(np.ascontiguousarray(x.T), 0)


@pytest.mark.every_driver
@every_dtype
def test_statistics_of_every_kind_of_data_in_one_array(dtype):
    x = np.stack([sample(kind, dtype, 1200) for kind in SAMPLES])
    check("stats", x, 1)
    check("stats", x)


@every_dtype
@every_sample
def test_outputs_that_span_many_blocks(dtype, kind):
    check_all(sample(kind, dtype, 20_011), ops=(*ONE_OF_EACH_KERNEL, "var"))


@every_dtype
@pytest.mark.parametrize("kind", ["ordinary", "few_values", "long_tailed"])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_short_rows_which_often_tie(dtype, kind, width):
    check_all(sample(kind, dtype, (100, width)), 1, ops=("stats", "sum", "mean", "var", "std"))


@pytest.mark.parametrize("kind", SAMPLES)
def test_statistics_of_many_short_rows_match_exact_arithmetic(kind):
    for dtype, width, ddof in (
        ("f4", 2, 0),
        ("f4", 3, 1),
        ("f4", 16, 0.3),
        ("f8", 4, 0),
        ("i4", 7, 7),
    ):
        x = sample(kind, dtype, (2048, width))
        with settings(shortcuts=False):
            expected = ts.stats(x, 1, ddof=ddof).to_dict()
        for isa in ISAS:
            with settings(isa):
                assert_same_stats(ts.stats(x, 1, ddof=ddof), expected, isa)


@every_dtype
@pytest.mark.slow
def test_every_tail_length(dtype):
    x = sample("ordinary", dtype, 260)
    for length in range(len(x) + 1):
        for op in ("stats", "sum", "max", "argmax"):
            check(op, x[:length])


@every_dtype
def test_every_number_of_leftover_columns(dtype):
    x = sample("with_specials", dtype, (3, 130))
    for op in ("nansum", "nanvar", "min", "argmax", "count_nonzero"):
        expected = reference.reduce(op, x, 0)
        for path in every_path(op=op, dtype=dtype):
            for width in range(1, x.shape[1] + 1):
                assert_same_bits(path(op, x[:, :width], 0), expected[:width], path)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.itemsize <= 2], ids=str)
def test_every_bit_pattern(dtype):
    patterns = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    check_all(patterns, ops=("stats", "nansum", "nanmin", "nanargmax", "count_nonzero"))
    # Alone, each decodes to its own value. Its square fits a float64 exactly.
    values = reference.numbers(patterns).astype(np.float64)
    values[np.isnan(values)] = np.nan
    pairs = np.stack([patterns, np.zeros_like(patterns)])
    for path in every_path():
        assert_same_bits(path("sum", pairs, 0, dtype=np.float64), values + 0.0, path)
        assert_same_bits(path("sumsq", pairs, 0, dtype=np.float64), values * values, path)
        assert_same_bits(path("prod", patterns, (), dtype=np.float64), values, path)
        assert_same_bits(path("max", patterns, (), out=np.empty(len(values))), values, path)


@pytest.mark.every_driver
@pytest.mark.parametrize("dtype", [d for d in FLOATS if d.itemsize <= 2], ids=str)
def test_every_midpoint_of_the_small_result_types(dtype):
    patterns = np.arange(256**dtype.itemsize // 2).astype(f"u{dtype.itemsize}").view(dtype)
    values = reference.numbers(patterns)
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])  # the first that overflows
    midpoints = (values[:-1] + values[1:]) / 2
    below, above = patterns[: len(midpoints)], patterns[1 : len(midpoints) + 1]
    even = np.where(np.arange(len(midpoints)) % 2, above, below)
    for nudge, expected in ((-(2.0**-200), below), (0, even), (2.0**-200, above)):
        terms = np.stack([midpoints, np.full_like(midpoints, nudge)])
        for path in every_path():
            assert_same_bits(path("sum", terms, 0, dtype=dtype), expected, path)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64], ids=str)
@pytest.mark.parametrize("odd", [False, True])
@pytest.mark.parametrize("nudge", [-1, 0, 1])
@pytest.mark.parametrize("padding", [0, 61, 8189])
def test_ties_and_near_ties(dtype, odd, nudge, padding):
    info = ml_dtypes.finfo(dtype)
    unit = float(info.eps)
    terms = [1 + odd * unit, unit / 2, nudge * float(info.smallest_subnormal)]
    x = np.array(terms + [0] * padding).astype(dtype)
    rounds_up = nudge > 0 or (nudge == 0 and odd)
    assert ts.sum(x) == 1 + (odd + rounds_up) * unit
    for signed in (x, -x[::-1]):
        check_all(signed, ops=("sum", "mean", "norm", "stats"))
        check("sum", np.repeat(signed[:, None], 9, 1), 0)


@pytest.mark.parametrize("nudge", [0, 2.0**-140])
@pytest.mark.parametrize("leg", [(4097, 4096), (4099, 4098), (4098, 4099)])
def test_square_roots_on_and_near_a_tie(leg, nudge):
    m, n = leg  # a Pythagorean triple whose odd hypotenuse has 26 bits
    x = np.array([m * m - n * n, 2 * m * n, nudge])
    for scale in (1, 2.0**-20):
        check("norm", x * scale, dtype=np.float32)
        check("norm", np.stack([x, -x]) * scale, 1, dtype=np.float32)
    hypotenuse_of_25_bits = np.array([3000**2 - 2999**2, 2 * 3000 * 2999, nudge])
    assert ts.norm(hypotenuse_of_25_bits, dtype=np.float32) == 3000**2 + 2999**2 + (
        1 if nudge else -1
    )


@every_float
def test_total_cancellation(dtype):
    x = cancelling(dtype, 3000)
    check_all(x, ops=("sum", "mean", "stats"))
    assert math.copysign(1, ts.sum(x)) == 1
    x[0] = 0
    check_all(x, ops=("sum", "mean", "stats"))


@every_float
def test_the_largest_values(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    for values in ([1, 1, -1], [1] * 5000, [1, -1] * 2500, [-1, -1]):
        x = (largest * np.array(values)).astype(dtype)
        check_all(x, ops=("stats", *reference.MOMENTS))
        check("stats", np.stack([x, x]), 1)


@every_dtype
@pytest.mark.parametrize("result", DTYPES, ids=str)
def test_every_result_type(dtype, result):
    ops = ["sum", "sumsq", "prod"]
    if reference.is_float(result):
        ops += ["mean", "std", "norm"]
    elif reference.is_float(dtype):
        with pytest.raises(TypeError, match="float result type"):
            ts.sum(np.ones(3, dtype), dtype=result)
        return
    for kind in ("ordinary", "finite_bits"):
        check_all(sample(kind, dtype, (9, 2)), 1, ops=ops, dtype=result)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("result", [None, "?", "i1", "u4"])
def test_wrapping(dtype, result):
    x = sample("finite_bits", dtype, (11, 70)) | dtype.type(1)
    for axis in (None, 0, 1):
        check_all(x, axis, ops=("sum", "sumsq", "prod"), dtype=result, overflow="wrap")


@pytest.mark.parametrize(
    ("op", "values", "dtype"),
    [
        ("sum", [2**63 - 1, 1, -1], "i8"),
        ("sum", [2**63 - 1, 1], "i8"),
        ("sum", [-(2**63), -1, 1], "i8"),
        ("sum", [-(2**63), -1], "i8"),
        ("sum", [2**64 - 2, 1], "u8"),
        ("sum", [2**64 - 1, 1], "u8"),
        ("sumsq", [3037000499], "i8"),
        ("sumsq", [3037000500], "i8"),
        ("prod", [2**62, 2**62, 2**62, 0], "i8"),
        ("prod", [2**62, -2], "i8"),
        ("prod", [2**62, -2, -1], "i8"),
        ("prod", [2**32 + 1, 2**32 - 1], "u8"),
        ("prod", [2**32, 2**32], "u8"),
        ("prod", [3] * 40, "u8"),
        ("prod", [2**63 - 1, -1, -1], "i8"),
    ],
)
def test_overflow_is_judged_on_the_final_value(op, values, dtype):
    check(op, np.array(values, dtype))
    check(op, np.array([values, values], dtype), 1)


@pytest.mark.parametrize("ddof", [1, 2, 0.5, 0.1, -3, 4, 5, 1e-300])
@pytest.mark.parametrize("op", ["var", "std", "nanvar", "stats"])
def test_ddof(op, ddof):
    x = sample("with_specials", np.float32, (20, 4))
    x[0] = 7
    check(op, x, 1, ddof=ddof)


def test_products_neither_overflow_nor_underflow_on_the_way():
    x = np.array([1e300] * 400 + [5e-324] * 371 + [1e-55])
    assert 0 < ts.prod(x) < np.inf
    check("prod", x)
    check("prod", 1 + sample("ordinary", np.float64, 3000) / 64)


@pytest.mark.parametrize("isa", ISAS)
class TestEachPathIsTaken:
    def taken(self, isa, op, x, axis=None):
        check(op, x, axis)
        with settings(isa), counting() as taken:
            getattr(ts, op)(x, axis)
        return taken

    @pytest.mark.parametrize("kind", ["ordinary", "long_tailed", "finite_bits", "with_specials"])
    def test_ordinary_data_is_read_once(self, isa, kind):
        assert self.taken(isa, "stats", sample(kind, np.float32, 50_000))["read_again"] == 0

    def test_exact_ties_and_constant_rows_need_no_multiword_arithmetic(self, isa):
        x = sample("ordinary", np.float32, (500, 2))
        assert self.taken(isa, "mean", x, 1)["rounded_exactly"] == 0
        assert self.taken(isa, "std", np.full((50, 9), 0.1), 1)["rounded_exactly"] == 0

    def test_an_exact_sum_near_a_tie_is_rounded_without_a_second_read(self, isa):
        taken = self.taken(isa, "sum", np.float32([1, 2**-24, 2**-60]))
        assert (taken["rounded_exactly"], taken["read_again"]) == (1, 0)

    def test_cancellation_is_read_again(self, isa):
        taken = self.taken(isa, "sum", cancelling(np.float32, 3000))
        assert (taken["read_again"], taken["scalar_blocks"]) == (1, 0)

    @pytest.mark.parametrize(("op", "dtype"), [("mean", np.float64), ("var", np.int64)])
    def test_extreme_64_bit_values_are_added_one_by_one(self, isa, op, dtype):
        assert self.taken(isa, op, sample("finite_bits", dtype, 3000))["scalar_blocks"] == 3


def test_the_reference_rounds_as_the_hardware_does():
    rng = np.random.default_rng(0)
    for dtype in (np.float16, np.float32, np.float64):
        a, b = (np.abs(sample("finite_bits", dtype, 300, rng.integers(99))) for _ in range(2))
        with np.errstate(all="ignore"):
            for x, y, quotient, root in zip(a.tolist(), b.tolist(), a / b, np.sqrt(a), strict=True):
                assert reference.round_float(Fraction(x) / Fraction(y), dtype) == quotient
                assert reference.round_float(Fraction(x), dtype, root=True) == root


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("dtype", "length"), [("f8", 0), ("f8", 50), ("f8", 500), ("i8", 50)])
def test_the_reference_adds_as_fractions_do(power, dtype, length):
    values = reference.numbers(sample("finite_bits", dtype, length))
    assert reference.power_sum(values, power) == sum(Fraction(v) ** power for v in values.tolist())
