"""A user's program, which test_help.py runs, and checks with mypy --strict."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tensorstats as ts
from tensorstats import testing

Array = NDArray[Any]
Number = np.floating[Any] | np.integer[Any]
x = np.arange(6, dtype=np.float32).reshape(2, 3)

assert isinstance(assert_type(ts.sum(x), Number), np.number)
assert isinstance(assert_type(ts.sum(x, 0, overflow="wrap"), Array), np.ndarray)
assert isinstance(assert_type(ts.mean(x, keepdims=True), Array), np.ndarray)
assert isinstance(assert_type(ts.max(x, out=np.empty((), np.float32)), Array), np.ndarray)
assert isinstance(assert_type(ts.argmax(x, where=x > 1), np.int64), np.int64)
assert assert_type(ts.argmin(x, 1), NDArray[np.int64])[0] == 0
assert float(assert_type(ts.std(x, ddof=1), Number)) + ts.norm(x, ord=1) > 15
assert_type(ts.minmax(x), tuple[Number, Number])
assert_type(ts.minmax(x, 0), tuple[Array, Array])

assert isinstance(assert_type(ts.stats(x).mean, float), float)
assert isinstance(assert_type(ts.stats(x).nan_count, int), int)
assert isinstance(assert_type(ts.stats(x, 0).std, NDArray[np.float64]), np.ndarray)
assert isinstance(assert_type(ts.compare(x, x).sqnr_db, float), float)
assert isinstance(assert_type(ts.compare(x, x, 0).worst_index, NDArray[np.int64]), np.ndarray)

assert isinstance(assert_type(ts.median(x), Number), np.number)
assert isinstance(assert_type(ts.quantile(x, 0.5, method="lower"), Number), np.number)
assert isinstance(assert_type(ts.nanquantile(x, [0.25, 0.75]), Array), np.ndarray)
assert isinstance(assert_type(ts.arange(3), Array), np.ndarray)
assert isinstance(assert_type(ts.to_device(x), ts.DeviceArray), ts.DeviceArray)
assert_type(ts.quantized_mean(x.astype(np.int8), 0, scale=0.5, zero_point=0), Array)
assert_type(ts.histogram(x)[0], NDArray[np.int64])

accumulator = ts.Accumulator(distribution=True)
accumulator.update(x)
assert_type(accumulator.quantile([0.5]), NDArray[np.float64])
totals: list[ts.Stats] = [accumulator.stats(), ts.stats(x), ts.stats(x, 0)]
assert_type(ts.cast_report(x, "int8").sqnr_db, float)
assert_type(ts.fake_quantize(x, ts.calibrate(x)), NDArray[np.float32])
assert_type(ts.describe(x)[""].shape, tuple[int, ...])
assert_type(ts.diff(x, x)[""].max_abs, float)
assert_type(ts.Run().findings(), list[ts.Finding])
assert_type(testing.interval("sum", x, 0), tuple[Array, Array])


def mistakes() -> None:
    """With --strict, an ignore that is not needed is an error."""
    ts.sum(x, ddof=1)  # type: ignore[call-overload]
    ts.argmax(x, dtype=np.int32)  # type: ignore[call-overload]
    ts.median(x, method="lower")  # type: ignore[call-overload]
    _ = ts.stats(x).median  # type: ignore[attr-defined]


def lazily() -> None:
    class Lazy:
        def __dask_graph__(self) -> None: ...

    assert_type(ts.sum(Lazy(), 0), Lazy)
