"""No false alarm: correct kernels pass every case, on every seed."""

import functools
import math

import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
import valid_kernels as valid
from frameworks import jax_kernel, numpy_kernel, torch_kernel
from seeds import LARGE, SEEDS, SMALL

import tensorstats as ts
from tensorstats import testing

OPS = [*reference.REDUCTIONS, "minmax", "arange"]
STRICT = testing.Conventions(signed_zeros="ordered", overflow="raise")


def assert_passes(fn, op, dtype, seed, /, only=SMALL, **keywords):
    report = testing.check(fn, op, dtype, seed=seed, only=only, **keywords)
    assert not report.failures + report.implausible, report
    assert len(report.passed) > len(report.left_out) + len(report.weaknesses)
    return report


def in_turn(dtypes, op, seed):
    """The types take turns, so that more seeds cover every pair of operation and type."""
    return np.dtype(dtypes[(OPS.index(op) + seed) % len(dtypes)]).name


@pytest.mark.parametrize("op", OPS)
def test_tensorstats_has_neither_failure_nor_weakness(op):
    for seed in SEEDS:
        dtype = in_turn(
            reference.DTYPES[:0:-1] if op == "arange" else reference.DTYPES,
            op,
            5 * seed + seed // 3,
        )
        report = assert_passes(getattr(ts, op), op, dtype, seed, conventions=STRICT, order="tree")
        assert not report.weaknesses, report


@pytest.mark.parametrize("op", OPS)
def test_numpy(op):
    # np.square and np.abs wrap around in their input's integer type.
    others = ["f8"] if op in ("sumsq", "absmax") else ["f8", "i1", "u2", "i4", "i8"]
    for seed in SEEDS:
        assert_passes(numpy_kernel(op), op, in_turn(["f4", "f4", *others], op, seed), seed)


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[pytest.mark.full_only] * (op != "var")) for op in OPS[:-1]]
)
def test_numpy_on_millions_of_elements(op):
    assert len(assert_passes(numpy_kernel(op), op, "float32", 0, only=LARGE).passed) >= 5


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("var", {"ddof": 1}),
        ("norm", {"ord": 1}),
        ("norm", {"ord": math.inf}),
        ("max", {"initial": 0.5, "keepdims": True}),
        ("sum", {"dtype": "float64"}),
    ],
    ids=str,
)
def test_numpy_with_arguments(op, args):
    for seed in SEEDS:
        assert_passes(numpy_kernel(op, **args), op, "float32", seed, **args)


def test_numpy_adds_float16_columns_in_float16():
    assert np.ones((4096, 2), "f2").sum(0).tolist() == [2048, 2048]
    assert not testing.check(np.sum, "sum", "float16", only=SMALL).ok
    for seed in SEEDS:
        assert_passes(np.sum, "sum", "float16", seed, accumulate="float16")


@pytest.mark.parametrize(
    "op", ["sum", "mean", "var", "std", "norm", "prod", "max", "argmin", "count_nonzero", "arange"]
)
def test_torch(op):
    # These three keep partial results in a 16-bit input's own type, as the survey shows.
    narrow = [] if op in ("sum", "prod", "arange") else ["float16", "bfloat16"]
    integers = [] if op in ("mean", "var", "std", "norm") else ["int32"]
    for seed in SEEDS:
        dtype = in_turn(["float32", *narrow, "float64", *integers], op, seed)
        assert_passes(torch_kernel(op), op, dtype, seed, conventions="torch")


def test_torch_multiplies_float16_in_float16():
    x = torch.tensor([2**10, 2**10, 2**-10, 2**-10], dtype=torch.float16)
    assert x.prod() == math.inf
    assert_passes(
        torch_kernel("prod"), "prod", "float16", 0, conventions="torch", accumulate="float16"
    )


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("sum", "bfloat16"), pytest.param("var", "float32", marks=pytest.mark.full_only)],
)
@pytest.mark.slow
def test_jax(op, dtype):
    """Few operations, since it compiles each shape anew. The survey runs the others."""
    for seed in SEEDS:
        assert_passes(jax_kernel(op), op, dtype, seed, conventions="jax")


def test_jax_results_have_32_bits():
    x = np.full(3, 2**31 - 1, "i4")
    testing.assert_reduction(jnp.sum(x), "sum", x, conventions="jax")
    testing.assert_reduction(jnp.mean(x), "mean", x)
    with pytest.raises(AssertionError, match="wrapped"):
        testing.assert_reduction(jnp.sum(x), "sum", x)


LOOPS = [
    *(
        pytest.param(functools.partial(valid.built_on, add), ops, order, id=add.__name__)
        for add, order in valid.ORDERS.items()
        for ops in [("sum", "var", "mean", "norm", "std", "sumsq")]
    ),
    pytest.param(valid.welford, ("var", "mean", "std"), "any", id="welford"),
]


@pytest.mark.parametrize(("make", "ops", "order"), LOOPS)
@pytest.mark.slow
def test_textbook_loops(make, ops, order):
    for seed in SEEDS:
        for op, dtype in zip(
            np.roll(ops, -2 * seed), ("float32", "float64")[:: (-1) ** (seed // 3)], strict=False
        ):
            report = assert_passes(valid.by_rows(make(op)), str(op), dtype, seed, order=order)
            assert {weak.case.family for weak in report.weaknesses} <= {"scales", "infinities"}


def test_a_variance_from_the_mean_of_squares_is_weak():
    report = assert_passes(valid.by_rows(valid.mean_of_squares), "var", "float32", 0)
    causes = {weak.cause for weak in report.weaknesses if weak.case.family == "offsets"}
    assert causes == {"cancellation, as when a variance is taken from the mean of squares"}


def test_a_norm_is_weak_unless_it_is_scaled():
    plain = assert_passes(numpy_kernel("norm"), "norm", "float32", 0)
    assert {weak.cause for weak in plain.weaknesses} == {
        "overflow on the way",
        "underflow on the way",
    }
    scaled = assert_passes(valid.by_rows(valid.scaled_norm), "norm", "float32", 0)
    assert "scales" not in {weak.case.family for weak in scaled.weaknesses}
