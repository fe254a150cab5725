"""matmul against exact fractions, on every instruction set."""

import math

import dask.array
import dot_reference
import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from checks import ISAS, assert_same_bits, check_on_the_cpu, counting, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import views
from samples import SAMPLES, sample

import tensorstats as ts


def expected(a, b, dtype=None, overflow="raise"):
    dtype = dtype or reference.result_dtype("sum", a.dtype.newbyteorder("="))
    rows, columns = np.atleast_2d(a), (b[:, None] if b.ndim == 1 else b).mT
    pairs = rows[..., None, :], columns[..., None, :, :]
    exact = dot_reference.vecdot(*pairs, dtype, overflow=overflow)
    return exact.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


def check(a, b, **args):
    check_on_the_cpu(ts.matmul, expected, a, b, **args)


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_every_type_and_kind_of_data(dtype):
    for kind in SAMPLES:
        check(sample(kind, dtype, (5, 9)), sample(kind, dtype, (9, 7), 1), overflow="wrap")


@pytest.mark.parametrize("result", reference.DTYPES, ids=str)
def test_mixed_operands_and_every_result_type(result):
    pairs = [("i1", "u1"), ("i4", "u4"), ("u8", "i2")]
    pairs += [("f4", "i8"), ("f2", ml_dtypes.bfloat16), ("f8", "f4")] * reference.is_float(result)
    for first, second in pairs:
        for kind in ("ordinary", "limits", "with_specials"):
            a, b = sample(kind, first, (3, 4)), sample(kind, second, (4, 3), 1)
            check(a, b, dtype=result, overflow="wrap")
            check(a[:2, :2], b[:2, :2], dtype=result)


@st.composite
def operands(draw):
    stack = draw(st.lists(st.sampled_from([1, 2, 2, 3, 0]), max_size=2))
    extents = st.tuples(*[st.sampled_from([1, 2, 3, 4, 5, 13, 25, 130, 0])] * 3)
    m, k, n = draw(extents.filter(lambda e: e[0] * e[2] < 140 and math.prod(e) < 4000))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f4", "f8", "f2", "i1", "i4"])))
    kind = draw(st.sampled_from(list(SAMPLES)))

    def operand(*matrix):
        own = [draw(st.sampled_from([extent, 1])) for extent in stack][draw(st.integers(0, 2)) :]
        return draw(views(dtype, kind, draw(st.sampled_from([[*own, *matrix]] * 4 + [[k]]))))

    return operand(m, k), operand(k, n)


@given(operands())
def test_any_shape_and_layout(pair):
    check(*pair, overflow="wrap")


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_blocks_and_threads(dtype, isa):
    # Whole numbers, whose products and sums int64 holds and either type must round.
    a = np.ldexp(sample("ordinary", dtype, (2, 130, 260)), 24).round()
    b = np.ldexp(sample("ordinary", dtype, (260, 245), 1), 24).round()
    exact = (a.astype("i8") @ b.astype("i8")).astype(dtype)
    for threads, order in [(1, "C"), (3, "F")]:
        with settings(isa, threads):
            found = ts.matmul(np.asarray(a, order=order), np.asarray(b, order=order))
        assert_same_bits(found, exact)


def common_pairs(dtype):
    a, b = sample("ordinary", dtype, (50, 300)), sample("ordinary", dtype, (300, 50), 1)
    basis = np.linalg.qr(b.astype("f8"))[0].astype("f4").astype(dtype)
    return {
        "normal": (a, b),
        "zeros": (np.zeros_like(a), b),
        "constants": (np.full_like(a, 0.1), np.full_like(b, 0.3)),
        "constant and signs": (np.full_like(a, 0.1), np.sign(b)),
        "small integers": (a.round(), b.round()),
        "triangles": (np.triu(a), np.triu(b)),
        "sparse": (a * (a > 2), b * (b > 2)),
        "orthogonal": (basis.T, basis),
        "specials": (sample("with_specials", dtype, a.shape), b),
    }


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_common_data_needs_few_exact_dot_products(dtype, isa):
    for name, (a, b) in common_pairs(dtype).items():
        with settings(isa), counting() as taken:
            found = ts.matmul(a, b)
        assert taken["read_again"] < 10, name
        with settings(shortcuts=False):
            assert_same_bits(found, ts.matmul(a, b), name)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_at_and_beside_a_tie(dtype):
    """Large products cancel, and leave a midpoint, plus or minus a term of every size."""
    large, half = sample("ordinary", dtype, (3, 70)), np.finfo(dtype).eps / 2
    nudges = [0, *(sign * 2.0**-k for k in range(26, 140, 8) for sign in (1, -1))]
    b = np.tile(sample("ordinary", dtype, (70, len(nudges)), 1), (2, 1))
    for scale in (0, 2.0**-20, 1, 2.0**30):
        a = np.hstack([large * scale, np.ones((3, 3), dtype), -large * scale])
        middle = np.array([[1, half, nudge] for nudge in nudges], dtype).T
        with counting() as taken:
            ts.matmul(a, operand := np.vstack([b[:70], middle, b[70:]]))
        assert taken["read_again"] > 0
        check(a, operand)


def test_exact_dot_products_of_many_long_lines():
    """All but one product of each result cancel."""
    a, b = sample("ordinary", "f8", (26, 600)), sample("ordinary", "f8", (600, 27), 1)
    tiny = 2.0**-100 * a[:, :1]
    with counting() as taken:
        found = ts.matmul(np.hstack([a, -a, tiny]), np.vstack([b, b, b[:1]]))
    assert_same_bits(found, tiny * b[:1])
    assert taken["read_again"] == found.size


def test_products_may_leave_the_range_of_doubles():
    a = np.array([[1e300, 1e300, 1], [1e-200, 0, 0], [1e300, 0, np.inf], [2.0**-537, 2.0**-600, 0]])
    check(a, np.array([[1e300, -1e-200, 2.0**-538], [-1e300, 0, 2.0**-600], [-3, 0, 0]]))


def test_result_types_follow_pytorch():
    def result(first, second):
        return ts.matmul(np.ones((2, 2), first), np.ones((2, 2), second)).dtype

    assert result("f2", ml_dtypes.bfloat16) == result("i8", "f4") == np.float32
    assert result("?", "?") == result("i1", "u1") == np.int64
    assert type(ts.matmul([1, 2], [3.0, 4.0])) is np.float64


def test_out_may_be_an_input_and_outlasts_a_failure():
    a = sample("ordinary", "f4", (14, 14))
    exact = expected(a, a.T)
    assert ts.matmul(a, a.T, out=a) is a
    assert_same_bits(a, exact)
    out = np.full((2, 2), 7, "i1")
    with pytest.raises(OverflowError, match="matmul does not fit int8"):
        ts.matmul([[1, 0], [100, 100]], [[1, 1], [1, 0]], out=out)
    assert (out == 7).all()


def test_tensors_and_coded_types():
    a, b = sample("ordinary", "f4", (5, 70)), sample("ordinary", "f4", (70, 3), 1)
    negated = torch.from_numpy(a).requires_grad_()._neg_view()
    coded = b.astype(ml_dtypes.float6_e2m3fn)
    for shortcuts in (True, False):
        with settings(shortcuts=shortcuts):
            found = ts.matmul(negated, coded, dtype=torch.bfloat16)
        assert_same_bits(found, expected(-a, coded.astype("f4"), ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ({"b": np.ones((2, 3))}, ValueError, "a's rows have 3 elements, but b's columns have 2"),
        ({"b": np.ones((5, 3, 3))}, ValueError, "leading axes do not broadcast"),
        ({"b": 2.0}, ValueError, "b is a scalar"),
        ({"b": np.ones(3, ml_dtypes.float8_e5m2)}, TypeError, "pass dtype"),
        ({"b": np.ma.masked_equal([1, 2, 3], 2)}, TypeError, r"pass b.filled\(0\)"),
        ({"b": dask.array.ones(3)}, TypeError, r"pass b.compute\(\)"),
        ({"b": np.broadcast_to(1.0, (2**46, 1, 3, 1))}, ValueError, r"over 2\*\*48 elements"),
        ({"dtype": "i8"}, TypeError, "matmul of float64 needs a float result type"),
        ({"out": np.empty(3)}, ValueError, r"the result has shape \(4, 2\)"),
        ({"out": np.empty((4, 2), "f4"), "dtype": "f8"}, TypeError, "cannot hold every result"),
    ],
)
def test_refusals(args, error, message):
    with pytest.raises(error, match=message):
        ts.matmul(**{"a": np.ones((4, 2, 3)), "b": np.ones(3)} | args)
