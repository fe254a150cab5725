"""Arguments, results and errors."""

import array
import gc
import inspect
import pickle
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import reference
from checks import assert_same_bits, check, check_all
from samples import sample

import tensorstats as ts

X = np.arange(12, dtype=np.float32).reshape(3, 4)
N = np.arange(12).reshape(3, 4)
FUNCTIONS = [*reference.REDUCTIONS, "minmax", "stats"]


@pytest.mark.parametrize(
    ("x", "total"),
    [
        ([[1, 2], [3, 4]], np.int64(10)),
        ((0.5, 1), np.float64(1.5)),
        (range(5), np.int64(10)),
        (2.5, np.float64(2.5)),
        (True, np.int64(1)),
        ([], np.float64(0)),
        (np.float16(3), np.float16(3)),
        (ml_dtypes.bfloat16(3), ml_dtypes.bfloat16(3)),
        (np.array([1, 2], np.longlong), np.int64(3)),
        (np.array([1, 2], np.ulonglong), np.uint64(3)),
        (b"\x01\xff", np.uint64(256)),
        (bytearray(b"\x01\xff"), np.uint64(256)),
        (array.array("f", [1, 2]), np.float32(3)),
        (memoryview(np.int16([1, 2, 3]))[::2], np.int64(4)),
        (pd.Series([1.0, 2.0]), np.float64(3)),
        (np.ma.masked, np.float64(0)),
    ],
)
def test_things_that_are_not_plain_arrays(x, total):
    result = ts.sum(x)
    assert type(result) is type(total)
    assert result == total


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_scalars_and_empty_arrays(dtype):
    check_all(np.ones((), dtype))
    assert ts.sum(np.ones(0, dtype), where=[]) == 0
    assert ts.sum(np.ones(0, dtype), where=np.ones(0, object)) == 0  # as an empty pandas.Series is
    for axis in (None, 0, 1, ()):
        check_all(np.ones((0, 3), dtype), axis)
    assert type(ts.max(np.ones(3, dtype))) is dtype.type


@pytest.mark.parametrize("op", reference.REDUCTIONS)
def test_agrees_with_numpy_where_that_is_exact(op):
    x = np.array([[1, 5, 3, 7], [2, -2, 4, 0]], np.float32)
    ours = getattr(ts, op)(x, 0, keepdims=True)
    stand_ins = {
        "sumsq": lambda x, **args: np.sum(x * x, **args),
        "absmax": lambda x, **args: np.max(abs(x), **args),
        "norm": np.linalg.norm,
    }
    assert_same_bits(ours, (stand_ins.get(op) or getattr(np, op))(x, axis=0, keepdims=True))


def test_minmax_is_min_and_max():
    x = sample("with_specials", np.float16, (30, 9))
    for ours, op in zip(ts.minmax(x, 1), ("min", "max"), strict=True):
        assert_same_bits(ours, reference.reduce(op, x, 1))
    assert ts.minmax(N[:0], initial=(5, -5)) == (5, -5)
    out = (np.empty(4, np.float32), np.empty(8)[::2])
    assert all(a is b for a, b in zip(ts.minmax(X, 0, out=out), out, strict=True))
    assert [list(a) for a in out] == [[0, 1, 2, 3], [8, 9, 10, 11]]


@pytest.mark.parametrize("op", ["min", "max", "absmax", "nanmin", "nanmax"])
@pytest.mark.parametrize("initial", [0.0, -0.0, 0.3, -np.inf, np.inf, np.nan, 1 + 2**-8 + 2**-40])
def test_initial(op, initial):
    x = sample("with_specials", ml_dtypes.bfloat16, (40, 3))
    check(op, x, 1, initial=initial, where=sample("ordinary", bool, x.shape))


def test_integer_initial():
    assert ts.max(np.uint64([1]), initial=2**64 - 1) == 2**64 - 1
    assert ts.absmax(np.int8([1]), initial=200) == 200
    assert ts.min(N, initial=-2.0) == -2
    assert ts.max([1.0], initial=10**30) == 1e30
    assert ts.min(N + 1, initial=-0.0) == 0


@pytest.mark.parametrize(
    "out",
    [
        np.empty(4, "f4"),
        np.empty(4, ">f8"),
        np.empty(8, "f2")[::-2],
        np.empty(4, ml_dtypes.bfloat16),
    ],
)
@pytest.mark.parametrize("op", ["sum", "std", "max", "count_nonzero"])
def test_out_names_the_result_type(op, out):
    x = sample("ordinary", np.float64, (300, 4))
    native = out.dtype.newbyteorder("=")
    assert getattr(ts, op)(x, 0, out=out) is out
    assert_same_bits(out.astype(native), reference.reduce(op, x, 0, dtype=native))


def test_out_in_other_forms():
    scalar = np.empty(())
    assert ts.sum(X, out=scalar) is scalar
    assert scalar == 66
    assert ts.argmax(X, 1, out=np.empty(3, np.uint8)).tolist() == [3, 3, 3]
    assert ts.mean([0.1], dtype=np.float32, out=scalar) == np.float32(0.1)
    table = np.ones((4, 3))
    ts.sum(table[:, :2], 1, out=table[:, 2])  # interleaved with x, but sharing no element
    assert table.tolist() == [[1, 1, 2]] * 4


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda out: ts.sum([[1, 1], [2**62, 2**62]], 1, out=out), OverflowError),
        (lambda out: ts.max([[1], [2]], 1, where=[[True], [False]], out=out), ValueError),
        (lambda out: ts.max(np.uint64([[1], [2**63]]), 1, out=out), OverflowError),
        (lambda out: ts.nanargmax([[1], [np.nan]], 1, out=out), ValueError),
    ],
)
def test_a_failed_call_leaves_out_alone(call, error):
    out = np.full(2, -7)
    with pytest.raises(error):
        call(out)
    assert out.tolist() == [-7, -7]


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize(
    ("x", "args", "error", "cause"),
    [
        (np.ones(2, np.complex64), {}, TypeError, "complex64"),
        (np.ones(2, np.longdouble), {}, TypeError, str(np.dtype(np.longdouble))),
        (np.ones(2, ml_dtypes.float8_e3m4), {}, TypeError, "float8_e3m4"),
        (np.ones(2, "m8[s]"), {}, TypeError, "timedelta64"),
        (np.ma.array(np.ones(2, "f4,f4")), {}, TypeError, "unsupported type"),
        ("text", {}, TypeError, "U4"),
        (np.bytes_(b"ab"), {}, TypeError, "S2"),
        (None, {}, TypeError, "NoneType"),
        ([2**70], {}, TypeError, "object"),
        ([[1], [2, 3]], {}, ValueError, "inhomogeneous"),
        (np.broadcast_to(np.int8(1), 2**48 + 1), {}, ValueError, "limit is 2\\*\\*48"),
        (X, {"axis": 2}, np.exceptions.AxisError, "axis 2 is out of bounds"),
        (X, {"axis": -(10**30)}, np.exceptions.AxisError, "out of bounds"),
        (X, {"axis": (1, -1)}, ValueError, "axis 1 is repeated"),
        (X, {"axis": 1.0}, TypeError, "axis must be"),
        (X, {"axis": "0"}, TypeError, "axis must be"),
        (X, {"axis": [[0]]}, TypeError, "axis must be"),
        (X, {"where": np.ones(3, bool)}, ValueError, "where has shape \\(3,\\)"),
        (X, {"where": np.ones((2, 3, 4), bool)}, ValueError, "does not broadcast"),
        (X, {"where": np.ones(4, int)}, TypeError, "where must be boolean"),
        (X, {"device": "tpu"}, ts.DeviceError, "unknown device 'tpu'"),
        (X, {"device": 0}, TypeError, "device must be"),
        (X, {"axes": 0}, TypeError, "unexpected keyword argument 'axes'"),
    ],
)
def test_errors_common_to_all(op, x, args, error, cause):
    with pytest.raises(error, match=cause):
        getattr(ts, op)(x, **args)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: ts.sum(), TypeError, "missing its argument x"),
        (lambda: ts.sum(X, 0, True), TypeError, "only x and axis by position"),
        (lambda: ts.sum(X, 0, axis=1), TypeError, "multiple values"),
        (lambda: ts.max(X, dtype="f4"), TypeError, "unexpected keyword argument 'dtype'"),
        (lambda: ts.sum(X, dtype=complex), TypeError, "dtype has the unsupported type complex128"),
        (lambda: ts.mean(N, dtype=int), TypeError, "needs a float result type"),
        (lambda: ts.norm(N, ord=np.inf, dtype=int), TypeError, "needs a float result type"),
        (lambda: ts.max(X, out=np.empty((), int)), TypeError, "needs a float result type"),
        (lambda: ts.argmax(X, out=np.empty(())), TypeError, "needs an integer result type"),
        (lambda: ts.sum(X, dtype="f8", out=np.empty((), "f4")), TypeError, "cannot hold"),
        (lambda: ts.sum(X, out=[0.0]), TypeError, "out must be a NumPy array"),
        (lambda: ts.sum(X, out=np.empty((), complex)), TypeError, "out has the unsupported"),
        (lambda: ts.sum(X, 0, out=np.ma.masked_all(4)), TypeError, "masked array"),
        (lambda: ts.sum(X, 0, out=np.empty(3)), ValueError, "out has shape \\(3,\\)"),
        (lambda: ts.sum(X, 0, out=np.broadcast_to(0.0, 4)), ValueError, "read-only"),
        (lambda: ts.sum(X, 0, out=np.ndarray(4, "f8", bytearray(8), 0, 0)), ValueError, "itself"),
        (
            lambda: ts.sum(X, (), out=np.ndarray((3, 4), "f8", bytearray(48), 0, (8, 8))),
            ValueError,
            "itself",
        ),
        (lambda: ts.sum(X, 0, out=X[1]), ValueError, "out overlaps x"),
        (lambda: ts.sum(X, 0, where=True, out=X[1]), ValueError, "out overlaps x"),
        (lambda: ts.minmax(X, out=np.empty(())), TypeError, "pair"),
        (lambda: ts.minmax(X, out=(np.empty(()),) * 2), ValueError, "overlap"),
        (lambda: ts.minmax(X, initial=0), TypeError, "pair"),
        (lambda: ts.max(X, initial=[1, 2]), TypeError, "one number"),
        (lambda: ts.max(X, initial="1"), TypeError, "initial has the unsupported type"),
        (lambda: ts.max(N, initial=0.5), ValueError, "whole number"),
        (lambda: ts.max(N, initial=-np.inf), OverflowError, "does not fit int64"),
        (lambda: ts.max(np.int8(N), initial=128), OverflowError, "does not fit int8"),
        (lambda: ts.max(X[:0]), ValueError, "empty slice.*initial"),
        (lambda: ts.argmax(X, 1, where=X > 4), ValueError, "empty slice"),
        (lambda: ts.nanargmin([np.nan]), ValueError, "all-NaN"),
        (lambda: ts.sum(N, overflow="clip"), ValueError, "'raise' or 'wrap'"),
        (lambda: ts.norm(X, ord=3), ValueError, "ord must be"),
        (lambda: ts.norm(X, ord="fro"), ValueError, "ord must be"),
        (lambda: ts.var(X, ddof=np.nan), ValueError, "ddof must be"),
        (lambda: ts.stats(X, ddof="1"), TypeError, "ddof must be"),
        (lambda: ts.set_num_threads(0), ValueError, "number of threads"),
        (lambda: ts.set_num_threads(1.5), TypeError, "integer"),
    ],
)
def test_other_errors(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
    assert X.ravel().tolist() == list(range(12))


@pytest.mark.parametrize(
    ("axis", "plain"),
    [(True, 1), ([0], 0), ([1, 0], None), (np.array(-1), 1), (np.array([0]), 0), ([], ())],
    ids=repr,
)
def test_every_function_reads_an_axis_alike(axis, plain):
    for function in (ts.sum, ts.argmax, ts.median, lambda x, a: ts.compare(x, N, a).worst_index):
        assert_same_bits(function(X, axis), function(X, plain))


@pytest.mark.parametrize("function", [ts.sum, ts.median, lambda x, axis: ts.compare(x, x, axis)])
def test_every_function_refuses_an_axis_alike(function):
    with pytest.raises(np.exceptions.AxisError) as raised:
        function(X, (0, 2))
    assert (raised.value.axis, raised.value.ndim) == (2, 2)
    with pytest.raises(ValueError, match="axis 0 is repeated"):
        function(X, [0, -2])


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_describe_themselves_truly_and_pickle(op):
    function = getattr(ts, op)
    assert function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function
    defaults = {name: p.default for name, p in inspect.signature(function).parameters.items()}
    assert function(**defaults | {"x": X}) == function(X)


def test_calls_leak_no_reference():
    x, where, out = X.copy(), X > 3, np.empty(4, np.float32)
    watched = (x, where, out, x.dtype, np.dtype(np.int64))

    def call_many_times():
        for _ in range(100):
            ts.stats(x, 0, where=where)
            ts.max(x, 0, where=where, out=out, initial=0)
            ts.sum(x, dtype=x.dtype)
            with pytest.raises(ValueError, match="empty"):
                ts.argmax(x, 1, where=where)
        gc.collect()  # other tests leave garbage that holds these dtypes
        return [sys.getrefcount(value) for value in watched]

    assert call_many_times() == call_many_times()


class TestStats:
    def test_a_whole_tensor_gives_python_numbers(self):
        fields = ts.stats(X).to_dict()
        assert [type(value) for value in fields.values()] == [int] * 6 + [float] * 9

    def test_an_axis_gives_a_table_for_pandas(self):
        frame = pd.DataFrame(ts.stats(X, 0).to_dict())
        assert frame.shape == (4, 15)
        assert frame["mean"].tolist() == [4, 5, 6, 7]

    def test_repr_is_one_line(self):
        assert repr(ts.stats([3, 4, np.nan])) == (
            "Stats(size=3, min=3, max=4, mean=3.5, std=0.5, norm=5, nan_count=1)"
        )

    def test_repr_with_an_axis_is_a_short_table(self):
        assert repr(ts.stats([[3, 4], [6, 8]], 1)).splitlines() == [
            "Stats of shape (2,)",
            "index  size  min  max  mean  std  norm",
            "    0     2    3    4   3.5  0.5     5",
            "    1     2    6    8     7    1    10",
        ]
        lines = repr(ts.stats(np.ones((30, 40, 2)), 2)).splitlines()
        assert len(lines) == 11
        assert lines[-1].startswith("29,39")
        assert len(repr(ts.stats(np.ones((0, 2)), 1)).splitlines()) == 2

    def test_a_result_is_what_the_constructor_makes(self):
        result = ts.stats(X)
        assert pickle.dumps(result) == pickle.dumps(ts.Stats(**result.to_dict()))
        with pytest.raises(AttributeError, match="cannot assign"):
            result.mean = 0

    def test_equality_and_pickling(self):
        result = ts.stats([[np.nan, 1]], 0)
        assert pickle.loads(pickle.dumps(result)) == result
        assert result != ts.stats([[np.nan, 2]], 0)
