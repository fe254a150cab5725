"""`assert_reduction` and `interval`: what they take, what they say and what they refuse."""

import math
import re
import warnings

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from checks import extra_memory, run_python

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing import Conventions, assert_reduction, interval

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).standard_normal((4, 100)).astype("f4")
NAN, INF = math.nan, math.inf


def assert_fails(cause, *args, **keywords):
    with pytest.raises(AssertionError, match=f"likely cause +.*{cause}"):
        assert_reduction(*args, **keywords)


def test_a_failure_gives_every_figure():
    x = np.float32([[1, 2, 3], [0.1, -0.2, 0.4]])
    with pytest.raises(AssertionError) as caught:
        assert_reduction(np.float32([6, x[1, :2].sum()]), "sum", x, 1)
    title, *lines = str(caught.value).splitlines()
    figures = dict(re.split(r"\s{2,}", line.strip()) for line in lines)
    exact = math.fsum(x[1])
    assert title == "sum of float32[2, 3] over axis 1 is wrong in 1 of 2 outputs"
    assert figures["index"] == "(1,)"
    assert (float(figures["exact"]), float(figures["actual"])) == (exact, -x[1, 0])
    assert figures["distance"] == f"{0.4 * 2**25:.3g} ULP"
    assert figures["share of the bound"].startswith("2.")  # 0.4 / (4 * 2**-24 * 0.7)
    assert figures["condition number"] == "2.33"
    assert figures["likely cause"] == "a lost tail: the last element of 3"


@pytest.mark.parametrize(
    ("cause", "actual", "op", "x"),
    [
        ("lost tail: the last 4 elements", X[0, :96].sum(), "sum", X[0]),
        ("lost tail: the last element", X[0, :99].mean(), "mean", X[0]),
        ("lost element: perhaps index 40", np.delete(X[0], 40).sum(), "sum", X[0]),
        ("accumulate='float16'", np.cumsum(np.ones(3000, "f2"))[-1], "sum", np.ones(3000, "f2")),
        ("accumulate='float16'", np.cumsum(X[1], dtype="f2")[-1].astype("f4"), "sum", X[1]),
        ("dtype='float16'", X[0, :9].sum().astype("f2"), "sum", X[0, :9]),
        ("ddof=1", X.std(ddof=1), "std", X),
        ("dropped NaN", 9, "max", np.float32([4, NAN, 9])),
        ("dropped NaN", 2, "argmax", np.float32([4, NAN, 9])),
        ("start value: 0", 0, "max", -np.abs(X)),
        ("wrapped", np.int8(-56), "sum", np.int8([100, 100])),
        ("float type", float(2**60), "sum", np.int64([2**60, 1])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_likely_cause(cause, actual, op, x):
    assert_fails(cause, actual, op, x)


@pytest.mark.parametrize(
    ("op", "dtype", "fault"),
    [
        ("sum", "f4", lambda x: x.sum() * 0.99),
        ("sum", "f4", lambda x: x.sum() + 0.3),
        ("sum", "f2", lambda x: x.sum() * 0.9),
        ("mean", "f4", lambda x: x.mean() * 1.02),
        ("norm", "f4", lambda x: np.linalg.norm(x) * 1.01),
        ("var", "f4", lambda x: x.var() * 0.98),
        ("max", "f4", lambda x: x.max() + 1),
    ],
)
def test_no_cause_is_invented(op, dtype, fault):
    for seed in range(6):
        x = np.random.default_rng(seed).standard_normal(2000).astype(dtype)
        x = x[:1000] if seed % 2 else x[::2]
        assert_fails("none of the usual", fault(x), op, x, order="tree")


def test_the_lost_element_is_the_one_that_all_rows_lack():
    x = np.random.default_rng(0).integers(1, 100, (4, 5000)).astype("f4")
    assert_fails("index 4321 of", np.delete(x, 4321, 1).sum(1), "sum", x, 1)


def test_overflow_takes_every_rule():
    x = np.int64([2**62] * 2)
    assert_reduction(2**63 - 1, "sum", x, overflow="saturate")
    assert_fails("overflow='wrap'", x.sum(), "sum", x, overflow="saturate")
    with pytest.warns(testing.InconclusiveWarning):
        assert_reduction(7, "prod", x, overflow="any")
    with pytest.raises(ValueError, match="overflow is 'clip', not one of"):
        assert_reduction(7, "sum", x, overflow="clip")


@pytest.mark.parametrize("op", ["sum", "mean", "var", "std", "norm", "sumsq", "prod", "max"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_ends_of_the_interval_pass_and_their_neighbours_fail(op, dtype):
    x = (1 + X[0, :20] / 2).astype(dtype)
    for end, outwards in zip(interval(op, x), (-INF, INF), strict=True):
        stored = ts.sum(end, dtype=dtype)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            assert_reduction(stored, op, x)
        assert_fails("", np.nextafter(stored, np.array(outwards, dtype)), op, x)


def test_results_as_frameworks_give_them():
    tensor = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    for actual in (tensor.mean(1), tensor.mean(1).float(), tensor.mean(1).tolist()):
        assert_reduction(actual, "mean", tensor, 1, conventions="torch")
    assert_reduction(tensor.aminmax(dim=0), "minmax", tensor, 0)
    assert_reduction(tensor.sum(()), "sum", tensor, (), conventions="torch")
    assert_reduction(tensor.var(), "var", tensor, ddof=1, accumulate=torch.float32)
    assert_reduction(jnp.argmin(X, 1), "argmin", jnp.asarray(X), 1, conventions="JAX")
    assert_reduction(-2.0, "sum", torch.tensor([1 + 2j]).conj().imag)
    assert_reduction(X.sum(0).astype(">f4"), "sum", X.astype(">f4"), -2)
    assert_reduction(X.sum(), "sum", ts.to_device(X))
    assert_fails("", tensor.mean(1).float() * 1.1, "mean", tensor, 1)


def test_a_wider_result_is_held_to_its_own_precision():
    x = X.astype("f2")
    assert_reduction(x.sum(dtype="f4"), "sum", x)
    assert_fails("", x.sum(dtype="f4") * np.float32(1.001), "sum", x, order="tree")
    assert_fails("", X.sum(dtype="f8") + 1e-9, "sum", X, accumulate="float64")


def test_masks_and_kept_axes():
    masked = np.ma.masked_less(X, 0)
    assert_reduction(masked.mean(1).data, "mean", masked, 1)
    assert_reduction(
        X.var(1, where=X[0] > 0, keepdims=True), "var", X, 1, where=X[0] > 0, keepdims=True
    )
    assert_reduction(masked.argmin(1), "argmin", masked, 1)
    assert_fails("", X.mean(1), "mean", masked, 1)
    assert_fails("", X.argmin(1), "argmin", X, 1, where=X > 0, conventions={"ties": "any"})


@pytest.mark.parametrize(
    ("op", "x", "rule", "allowed", "refused"),
    [
        ("argmax", [1, 7, 7, 7], {}, [1], [0, 2, 3]),
        ("argmax", [1, 7, 7, 7], {"ties": "last"}, [3], [1, 2]),
        ("argmax", [1, 7, 7, 7], {"ties": "any"}, [1, 2, 3], [0, 4, -1, 1.5]),
        ("argmin", [1, NAN, 0, NAN], {"ties": "any"}, [1, 3], [2]),
        ("argmin", [1, NAN, 0, NAN], {"nan": "skip"}, [2], [1]),
        ("max", [1, NAN], {"nan": "skip"}, [1.0], [NAN]),
        ("max", [0.0, -0.0], {}, [0.0, -0.0], [1e-300]),
        ("min", [0.0, -0.0], {"signed_zeros": "ordered"}, [-0.0], [0.0]),
        ("max", np.zeros(0, "i1"), {"empty": "identity"}, [-128], [0]),
        ("sum", [2**62] * 2, {}, [-(2**63)], [2**63 - 1]),
        ("sum", [2**62] * 2, {"overflow": "saturate"}, [2**63 - 1], [-(2**63)]),
        ("sum", [2**62] * 2, {"overflow": "raise"}, [], [-(2**63), 2**63 - 1]),
        ("sum", np.int8([100, 100]), {"integer_bits": 8}, [-56, 200], [127]),
        ("var", [1.0], {}, [0.0], [NAN, 1e-10]),
        ("sum", [INF, 1], {}, [INF], [-INF, 1.0]),
    ],
)
def test_conventions(op, x, rule, allowed, refused):
    for actual in allowed:
        assert_reduction(actual, op, x, conventions=Conventions(**rule))
    for actual in refused:
        assert_fails("", actual, op, x, conventions=rule)


@pytest.mark.parametrize(
    ("op", "actual"), [("sum", 0.0), ("max", 0.0), ("argmax", 0), ("count_nonzero", 0)]
)
def test_flushing_denormals_must_be_declared(op, actual):
    x = np.float32([0, 1e-40])
    assert_fails("flush_denormals=True", actual, op, x)
    with warnings.catch_warnings(action="ignore", category=testing.InconclusiveWarning):
        assert_reduction(actual, op, x, flush_denormals=True)
    assert_fails("", actual, op, x * 1e4, flush_denormals=True)


def test_a_float8_result_that_overflows():
    x = np.full(4, 256, ml_dtypes.float8_e4m3fn)
    for actual in (np.float32(1024), x.dtype.type(NAN), x.dtype.type(448)):
        assert_reduction(actual, "sum", x)
    assert_fails("", x.dtype.type(416), "sum", x)


def test_ranges():
    ends = {"start": 200, "stop": 460, "step": 0.1}
    for actual in (np.arange(**ends), np.arange(**ends, dtype="f4"), torch.arange(200, 460, 0.1)):
        assert_reduction(actual, "arange", None, **ends)
    assert_fails(
        "longer chain", np.arange(**ends, dtype="f4"), "arange", None, **ends, order="tree"
    )
    assert_fails("start value", np.arange(1, 6), "arange", None, stop=5)
    assert_reduction(
        [6, 8, 9], "arange", None, start=-1, stop=0, step=0.375, scale=0.25, zero_point=10
    )
    lo, hi = interval("arange", None, stop=3, step=0.5, dtype="float32")
    assert lo.tolist() == hi.tolist() == [0, 0.5, 1, 1.5, 2, 2.5]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_max_ulp_counts_from_the_correctly_rounded_result(dtype):
    x = X.astype(dtype)
    for direction in (-INF, INF):
        actual = ts.sum(x, 1)
        for steps in range(3):
            assert_reduction(actual, "sum", x, 1, max_ulp=steps)
            actual = np.nextafter(actual, np.array(direction, dtype))
            assert_fails("", actual, "sum", x, 1, max_ulp=steps)


def test_a_weakness_warns():
    with pytest.warns(testing.WeaknessWarning, match="overflow on the way") as caught:
        assert_reduction(np.float32(INF), "norm", np.float32([5, 12]) * np.float32(2**70))
    assert caught[0].filename == __file__
    with pytest.warns(testing.WeaknessWarning, match="mean of squares"):
        assert_reduction(np.float32(8), "var", np.float32([9000, 9001, 9002]))
    assert_fails("", np.float32(INF), "norm", np.float32([5, 12]))
    assert_fails("", np.float32(8), "var", np.float32([0, 1, 2]))


def test_a_wide_interval_warns_and_names_the_keyword():
    x = np.random.default_rng(0).standard_normal(2**16).astype("f4")
    with pytest.warns(testing.InconclusiveWarning, match="order='tree'"):
        assert_reduction(x.sum(), "sum", x)
    with pytest.warns(testing.ImplausibleWarning), pytest.warns(testing.InconclusiveWarning):
        assert_reduction(np.float32(0), "sum", x)
    assert_reduction(x.sum(), "sum", x, order="tree")
    assert_fails("", np.float32(0), "sum", x, order="tree")
    with pytest.warns(testing.InconclusiveWarning, match="kernel, accumulate='float64'"):
        assert_reduction(np.float32(0), "sum", np.float32([1e8, 1, -1e8]))
    with pytest.warns(testing.InconclusiveWarning, match="conventions="):
        assert_reduction(1.0, "max", [1, NAN], conventions="onnx")


def test_a_result_beyond_float64():
    for op in ("sum", "sumsq", "prod"):
        assert_reduction(INF, op, [1e308, 1e308])
    assert_fails("", 1.0, "sum", [1e308, 1e308])
    with pytest.warns(testing.WeaknessWarning):
        assert_reduction(1.0, "var", [1e308, -1e308])
    with pytest.warns(testing.InconclusiveWarning):
        assert_reduction(1.0, "var", [1e308, -1e308] * 9)


def test_intervals_of_special_results():
    np.testing.assert_equal(interval("mean", [1, NAN]), (NAN, NAN))
    np.testing.assert_equal(interval("minmax", [[1, 2], [4, 3]], 1), ([[1, 3], [2, 4]],) * 2)
    assert interval("sum", np.uint64([2**64 - 2, 1])) == (2**64 - 1, 2**64 - 1)
    assert interval("norm", np.float32([2**70]))[1] == INF


@pytest.mark.parametrize(
    ("error", "message", "op", "keywords"),
    [
        (ValueError, "op is 'summ'", "summ", {}),
        (ValueError, r"shape \(\), but .* has shape \(4,\)", "sum", {"axis": 1}),
        (ValueError, "pair", "minmax", {}),
        (np.exceptions.AxisError, "axis 2", "sum", {"axis": 2}),
        (TypeError, "axis", "sum", {"axis": 1.5}),
        (TypeError, "sum takes no keyword 'ddof'", "sum", {"ddof": 1}),
        (TypeError, "'rtol'", "sum", {"rtol": 1e-3}),
        (TypeError, "dtype", "mean", {"dtype": "int32"}),
        (ValueError, "ord", "norm", {"ord": 3}),
        (ValueError, "where", "sum", {"where": [True, False]}),
        (ValueError, "accumulate is int32", "sum", {"accumulate": "int32"}),
        (TypeError, "accumulate is 'float33'", "sum", {"accumulate": "float33"}),
        (ValueError, "order is 'up'", "sum", {"order": "up"}),
        (ValueError, "order is 0", "sum", {"order": 0}),
        (TypeError, "flush_denormals", "sum", {"flush_denormals": "no"}),
        (ValueError, "conventions is 'keras'", "sum", {"conventions": "keras"}),
        (ValueError, "ties is 'middle'", "sum", {"conventions": {"ties": "middle"}}),
        (TypeError, "no rule 'tie'", "sum", {"conventions": {"tie": "any"}}),
        (ValueError, "max_ulp is -1", "sum", {"max_ulp": -1}),
        (ValueError, "max_ulp replaces", "sum", {"max_ulp": 1, "order": "tree"}),
        (TypeError, "x and axis must be None", "arange", {"stop": 3}),
    ],
)
def test_a_wrong_call_is_named(error, message, op, keywords):
    with pytest.raises(error, match=message):
        assert_reduction(0.0, op, X, **keywords)


def test_questions_without_an_answer():
    with pytest.raises(ValueError, match="argmax form no interval"):
        interval("argmax", X)
    with pytest.raises(ValueError, match="max of no elements"):
        interval("max", [])
    with pytest.raises(OverflowError, match="int64"):
        interval("sum", [2**62] * 2, overflow="raise")
    with pytest.raises(ValueError, match="accumulate is float32"):
        interval("sum", [1, 2], accumulate="float32")
    with pytest.raises(TypeError, match="actual is complex128"):
        assert_reduction(1j, "sum", X)


@pytest.mark.slow
def test_a_large_input_is_not_copied():
    set_up = "from tensorstats import testing; x = np.ones(2**24 - 1, 'f4')"
    call = "testing.assert_reduction(x.sum(), 'sum', x); testing.interval('var', x)"
    assert extra_memory(set_up, call) < 2**23


def test_it_is_loaded_on_request_and_needs_nothing_more():
    source = (
        "import sys, tensorstats; assert 'tensorstats.testing' not in sys.modules; "
        "before = set(sys.modules); from tensorstats import testing; "
        "assert testing.check(tensorstats.sum, 'sum', only='n33').ok; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before if 'cython' not in name} "
        "- sys.stdlib_module_names - {'numpy'}, 'libvulkan' in open('/proc/self/maps').read())"
    )
    assert run_python("-c", source).stdout == "tensorstats False\n"


def test_the_public_names_are_documented():
    assert sorted(testing.__all__) == [name for name in dir(testing) if not name.startswith("_")]
    assert all(getattr(testing, name).__doc__ for name in testing.__all__)


def test_a_where_with_a_mask_of_its_own():
    where = np.ma.array([True, True, False], mask=[False, True, False])
    testing.assert_reduction(np.float64(1), "sum", np.float64([1, 2, 4]), where=where, max_ulp=0)


def test_changed_conventions_of_jax_still_flush_denormals():
    changed = testing.Conventions.of("jax", ties="any")
    tiny = np.float32([1e-40])
    assert (
        testing.interval("sum", tiny)[0] > 0 > testing.interval("sum", tiny, conventions=changed)[0]
    )
