"""vecdot gives the bits of exact fractions, rounded once, on every path."""

import itertools

import dask.array as da
import dot_reference
import ml_dtypes
import numpy as np
import pytest
import reference
import stand_in_cuda
from checks import ISAS, assert_same_bits, counting, device_limits, gpu, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import views
from reference import DTYPES, INTEGERS, is_float
from samples import SAMPLES, cancelling, sample

import tensorstats as ts
from tensorstats._inputs.types import TYPES

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def cpu_results(a, b, **options):
    for isa, shortcuts in itertools.product(ISAS if gpu() != "cuda" else (), (True, False)):
        with settings(isa, shortcuts=shortcuts):
            yield f"{isa}, {shortcuts=}", ts.vecdot(a, b, **options)


def device_results(a, b, where=None, **options):
    """From the host, and from the device's own memory."""
    move = ts.to_device if gpu() == "vulkan" else stand_in_cuda.tensor_like
    moved = [x if x is None else move(x) for x in (a, b, where)]
    for name, (x, y, mask) in {"host": (a, b, where), "device": moved}.items():
        with counting() as taken:
            result = ts.vecdot(x, y, where=mask, device=gpu(), **options)
        assert taken["shader_elements"] == result.size * a.shape[options.get("axis", -1)]
        yield f"{gpu()}, from the {name}", result


def check(a, b, dtype=None, on_device=True, **options):
    dtype = dtype or reference.result_dtype("sum", a.dtype.newbyteorder("="))
    expected = dot_reference.vecdot(a, b, dtype, **options)
    results = [*cpu_results(a, b, dtype=dtype, **options)]
    results += device_results(a, b, dtype=dtype, **options) if on_device and gpu() else []
    for path, result in results:
        assert_same_bits(result, expected, f"{a.dtype}{a.shape} by {b.dtype}{b.shape} on {path}")


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(each, marks=[pytest.mark.every_driver] * (each == "f4")) for each in DTYPES],
    ids=str,
)
def test_every_kind_of_data(dtype):
    """In rows and in columns. Wrapping shows the low bits of integers, and float64 the high."""
    a, b = (np.vstack([sample(kind, dtype, (2, 37), seed) for kind in SAMPLES]) for seed in (1, 2))
    check(a, b, overflow="wrap")
    check(a.T.copy(), b.T.copy(), np.float64, axis=0)
    check(a.T.copy(), b[::-1].T.copy(), axis=0, overflow="wrap")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_pair_of_types(dtype):
    kinds = ("ordinary", "limits", "random_bits", "with_specials")
    a = np.vstack([sample(kind, dtype, 19) for kind in kinds])
    for i, other in enumerate(DTYPES):
        b = np.vstack([sample(kind, other, 19, 1) for kind in kinds])
        check(a, b, ("f4", "f8")[i % 2], on_device=i % 3 == 0)


@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype not in DTYPES], ids=str)
def test_coded_types(dtype):
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    a, b = np.random.default_rng(0).integers(0, 2**bits, (2, 30, 5), np.uint8).view(dtype)
    result = {"int4": "i8", "uint4": "u8"}.get(dtype.name, "f4")
    assert ts.vecdot(a, b).dtype == result
    expected = dot_reference.vecdot(a.astype("f8"), b.astype("f8"), result)
    for device in ("cpu", gpu()):
        assert_same_bits(ts.vecdot(a, b, device=device), expected)


@st.composite
def calls(draw):
    """Each operand may lack leading axes, and have others of length 1."""
    extents = st.sampled_from([0, 1, 2, 3, 3, 8, 17, 70])
    outer = draw(st.lists(extents, max_size=3).filter(lambda shape: np.prod(shape) <= 220))
    length = draw(extents)
    shapes = [
        [draw(st.sampled_from([n, n, 1])) for n in outer][draw(st.integers(0, len(outer))) :],
        outer,
    ]
    axis = draw(st.integers(-len(shapes[0]) - 1, len(shapes[0])))

    def whole(shape):
        return np.moveaxis(np.empty((*shape, length)), -1, axis).shape

    dtype = st.shared(st.sampled_from(DTYPES))
    a, b = (
        draw(views(draw(dtype), draw(st.sampled_from(list(SAMPLES))), whole(shape)))
        for shape in draw(st.permutations(shapes))
    )
    mask_shape = [draw(st.sampled_from([n, 1])) for n in whole(outer)][draw(st.integers(0, 1)) :]
    return a, b, axis, draw(st.none() | views(np.dtype(bool), "ordinary", mask_shape))


@given(calls())
def test_any_layout_and_broadcast(call):
    a, b, axis, where = call
    check(a, b, axis=axis, where=where, overflow="wrap")
    for keepdims in (False, True):
        shape = np.vecdot(np.zeros(a.shape), np.zeros(b.shape), axis=axis, keepdims=keepdims).shape
        assert ts.vecdot(a, b, axis=axis, keepdims=keepdims, overflow="wrap").shape == shape


LARGE = {
    "one vector": ((300_007,), (300_007,), -1),
    "long rows": ((3, 140_001), (140_001,), -1),
    "rows": ((301, 1001), (301, 1001), -1),
    "short rows": ((70_001, 5), (70_001, 5), -1),
    "columns": ((131, 4211), (131, 4211), 0),
    "few columns": ((90_001, 3), (90_001, 3), 0),
    "weighted columns": ((277,), (277, 1103), 0),
    "few weighted columns": ((90_001,), (90_001, 3), 0),
    "all pairs": ((70, 1, 67), (71, 67), -1),
    "short lines": ((20_001, 3, 5), (20_001, 1, 5), -1),
    "middle axis": ((9, 131, 261), (131, 261), -2),
}


@pytest.mark.parametrize("dtype", ["f4", "bfloat16", "f8", "i2"])
@pytest.mark.parametrize("layout", LARGE)
def test_every_pair_counts_once_among_threads_and_panels(layout, dtype):
    """With small integers NumPy is exact too, and no output needs a second reading."""
    *shapes, axis = LARGE[layout]
    a, b = (sample("ordinary", "i1", shape, seed) | 1 for seed, shape in enumerate(shapes))
    where = sample("ordinary", bool, a.shape if a.size >= b.size else b.shape)
    x, y = a.astype(dtype), b.astype(dtype, order="F" if dtype == "i2" else "C")
    for mask in (None, where):
        masked = (a * where, b) if a.size >= b.size else (a, b * where)
        expected = np.vecdot(*((a, b) if mask is None else masked), axis=axis, dtype="i8")
        for isa, threads in zip(ISAS, itertools.cycle((3, 1))):
            with settings(isa, threads), counting() as taken:
                result = ts.vecdot(x, y, axis=axis, where=mask, dtype="f4")
            assert_same_bits(result, expected.astype("f4"), isa)
            assert taken["read_again"] == 0


@pytest.mark.parametrize("dtype", ["f4", "bfloat16", "f8"])
def test_a_long_cancellation_leaves_its_last_term(dtype):
    a = np.append(cancelling(dtype, 150_000), np.ones(1, dtype))
    for isa in ISAS:
        with settings(isa, 3), counting() as taken:
            assert ts.vecdot(a, abs(a)) == 1
        assert taken["read_again"] == 1


@pytest.mark.parametrize(("shape", "axis"), [((200_000,), 0), ((2000, 50), 1), ((300, 200), 0)])
def test_ordinary_values_that_cancel_need_no_exact_fallback(shape, axis):
    a, b = (sample("ordinary", "f4", shape, seed) for seed in (1, 2))
    for isa in ISAS:
        with settings(isa, 3), counting() as taken:
            result = ts.vecdot(np.concat([a, -a], axis), np.concat([b, b], axis), axis=axis)
        assert not result.view("u4").any()
        assert taken["read_again"] == 0


@pytest.mark.parametrize("dtype", reference.FLOATS, ids=str)
def test_ties_and_what_lies_just_beside_them(dtype):
    """The term that breaks a tie is far below what a double would keep."""
    half = 2.0 ** -(ml_dtypes.finfo(dtype).nmant + 1)
    a = np.float32([[1, half * odd, nudge * 2**-70] for odd in (1, 3) for nudge in (-1, 0, 1)])
    b = np.float32([1, 1, 2**-70])
    expected = 1 + 2 * half * np.array([0, 0, 1, 1, 2, 2])
    assert ts.vecdot(a, b, dtype=dtype).astype("f8").tolist() == expected.tolist()
    for narrow in ("f4", BFLOAT16):
        check(a.astype(narrow), b.astype(narrow), dtype)
        check(np.tile(a.T, 30).astype(narrow), b.astype(narrow), dtype, axis=0, on_device=False)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_rounding_errors_that_add_up_are_enclosed(dtype):
    """Each small product is lost beside the first, and together they carry the sum past a tie."""
    half = 2.0 ** -(ml_dtypes.finfo(dtype).nmant + 1)
    a, b = np.full((2, 4003), 2.0**-24, dtype)
    a[:3], b[:3] = [2**14, 2**14 * half, -31 * 2.0**-22], [2**-4, 2**-4, 2.0**-19]
    check(a, b)
    check(np.tile(a[:, None], 2), b, axis=0, on_device=False)
    assert ts.vecdot(a, b) == 2**10 * (1 + 2 * half)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("f4"), np.dtype("f8")], ids=str)
def test_products_neither_overflow_nor_underflow(dtype):
    info = ml_dtypes.finfo(dtype)
    huge, tiny = float(info.max), float(info.smallest_subnormal)
    quarter_step = 2.0 ** (info.maxexp - info.nmant - 3)
    rows = [
        ([huge, quarter_step, quarter_step], [1, 1, 1], np.inf),
        ([huge, -huge, 3], [huge, huge, 5], 15),
        ([huge, huge, -huge], [1, 1, 1], huge),
        ([huge, huge, 0], [-1, -1, 0], -np.inf),
        ([tiny, tiny, 0], [0.5, tiny, 0], tiny),
        ([tiny, tiny, tiny], [0.25, 0.25, 0.25], tiny),
        ([-tiny, 0, 0], [tiny, 0, 0], -0.0),
        ([-0.0, -0.0, -0.0], [1, 1, 1], 0.0),
        ([np.inf, -huge, 0], [tiny, huge, 0], np.inf),
        ([np.inf, 1, 1], [0, 1, 1], np.nan),
        ([np.inf, np.inf, 1], [1, -1, 1], np.nan),
    ]
    for a, b, expected in rows:
        a, b = np.array(a, dtype), np.array(b, dtype)
        assert_same_bits(ts.vecdot(a, b), np.array(expected, dtype))
        check(a, b)


@pytest.mark.parametrize("dtype", ["f4", "bfloat16", "f2", "f8"])
def test_usual_data_is_read_once(dtype):
    """Rows of zeros too, and those that are not finite unless that could be an overflow."""
    a, b = (sample("ordinary", dtype, (60, 999), seed) for seed in (1, 2))
    a[::3] = 0
    a[1, 5] = np.inf if dtype in ("f4", "f2") else 1
    for isa, result in itertools.product(ISAS, (dtype, "f8")):
        with settings(isa), counting() as taken:
            ts.vecdot(a, b, dtype=result)
        assert taken["read_again"] == 0


def test_a_device_cuts_the_work_into_boxes():
    a, b = sample("with_specials", "f4", (70, 1, 9)), sample("ordinary", "f2", (3, 9))
    with device_limits(staging_bytes=2**12, block_bytes=2**9), counting() as taken:
        check(a, b, where=sample("ordinary", bool, (3, 9)))
        check(sample("finite_bits", "f8", 3001), sample("long_tailed", "f4", 3001))
    assert taken["dispatches"] > 20


@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=str)
def test_integer_overflow(dtype):
    a = np.full(2, np.iinfo(dtype).max, dtype)
    out = np.full((), 7, dtype)
    for device in ("cpu", gpu()):
        with pytest.raises(OverflowError, match=f"vecdot does not fit {dtype}; .*overflow='wrap'"):
            ts.vecdot(a, a, out=out, device=device)
        assert out == 7
        assert ts.vecdot(a, a, dtype=dtype, overflow="wrap", device=device) == 2
        assert ts.vecdot(a, np.int8([1, -1]), dtype=dtype, device=device) == 0


@pytest.mark.slow
def test_types_promote_as_in_pytorch():
    import torch

    for a, b in itertools.product(DTYPES, repeat=2):
        x, y = np.ones(3, a), np.ones(3, b)
        try:
            common = torch.promote_types(getattr(torch, a.name), getattr(torch, b.name))
        except RuntimeError:
            with pytest.raises(TypeError, match=f"vecdot of {a} and {b} .* pass dtype"):
                ts.vecdot(x, y)
            assert ts.vecdot(x, y, dtype="f4" if is_float(a) or is_float(b) else "i1") == 3
        else:
            assert_same_bits(ts.vecdot(x, y), ts.sum(x.astype(str(common).removeprefix("torch."))))

    tensor = torch.arange(6.0, requires_grad=True).reshape(2, 3).bfloat16()
    assert_same_bits(ts.vecdot(tensor, tensor[1]._neg_view()), np.array([-14, -50], BFLOAT16))


def test_operands_are_not_rounded_to_the_promoted_type():
    assert_same_bits(ts.vecdot(np.int32([100_001, 100_000]), np.float16([1, -1])), np.float16(1))


@pytest.mark.parametrize("on_device", [False, True])
def test_masked_arrays_hide_their_pairs(on_device):
    a = np.ma.array([[1, 2, 4, 8, np.nan]] * 2, mask=[[1, 0, 0, 0, 0], [0] * 5])
    b = np.ma.array([1, np.inf, 1, 1, 1], mask=[0, 1, 0, 0, 0])
    where = np.ma.array([True, True, True, True, False], mask=[0, 0, 1, 0, 0])
    device = gpu() if on_device else "cpu"
    assert ts.vecdot(a, b, where=where, device=device).tolist() == [8, 9]
    assert ts.vecdot(b, a, where=ts.to_device(where.data, gpu()), device=device).tolist() == [
        12,
        13,
    ]


def test_a_host_array_goes_to_the_device_that_holds_the_other():
    x = sample("ordinary", "f4", (5, 99))
    resident = ts.to_device(x, gpu())
    for pair in ((x[0], resident), (resident, x[0])):
        with counting() as taken:
            assert_same_bits(ts.vecdot(*pair), ts.vecdot(x, x[0]))
        assert (taken["shader_elements"], taken["bytes_to_device"]) == (x.size, x[0].nbytes)


def test_out_gives_the_type_and_may_be_part_of_an_input():
    x = np.float32([[1, 2**-30], [2, 3]])
    out = np.zeros(4)[::-2]
    assert ts.vecdot(x, [1, 1], out=out) is out
    assert out.tolist() == [1 + 2**-30, 5]
    assert ts.vecdot(x, [1, 1], dtype="f4", out=out).tolist() == [1, 5]
    assert ts.vecdot(x, x, out=x[1]).tolist() == [1, 13]


X = np.ones((2, 3))
HUGE = np.broadcast_to(1.0, (2**30, 1, 3))


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (X, X[:, :1], {}, ValueError, r"\(2, 3\) and b has shape \(2, 1\), which differ along"),
        (X, np.ones((4, 3)), {}, ValueError, "do not broadcast"),
        (X, 2.0, {}, ValueError, "b is a scalar"),
        (X, X[0], {"axis": 1}, np.exceptions.AxisError, "axis 1 is out of bounds"),
        (X, X, {"axis": 2**70}, np.exceptions.AxisError, "out of bounds"),
        (X, X, {"axis": (0, 1)}, TypeError, "axis must be one int"),
        (X, X, {"axis": np.arange(2)}, TypeError, "integer"),
        (X, X, {"where": [True, False]}, ValueError, "where has shape"),
        (X, X, {"where": X}, TypeError, "where must be boolean"),
        ([1], [0.5], {"dtype": int}, TypeError, "vecdot of float64 needs a float result type"),
        (X, X, {"dtype": "float4_e2m1fn"}, TypeError, "cannot be rounded to float4_e2m1fn"),
        (X, X, {"out": np.ones(3)}, ValueError, "out has shape"),
        (X, X, {"out": np.ones(2, "f4"), "dtype": "f8"}, TypeError, "cannot hold"),
        (X, X, {"overflow": "clip"}, ValueError, "overflow must be"),
        (X, X + 1j, {}, TypeError, "b has the unsupported type complex128"),
        (X, da.ones(3), {}, TypeError, r"b is a Dask array.* pass b\.compute\(\)"),
        (HUGE, HUGE[:, 0], {}, ValueError, r"the limit is 2\*\*48 pairs"),
    ],
)
def test_bad_calls(a, b, options, error, message):
    with pytest.raises(error, match=message):
        ts.vecdot(a, b, **options)
