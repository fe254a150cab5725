"""One call down each path that takes memory or threads. Each returns something that `==` suits."""

import dataclasses

import numpy as np
from samples import cancelling

import tensorstats as ts

X = cancelling(np.float32, 200_000).reshape(-1, 40)


def plain(result):
    result = dataclasses.astuple(result) if dataclasses.is_dataclass(result) else result
    return (
        [plain(part) for part in result]
        if isinstance(result, tuple)
        else np.asarray(result).tobytes()
    )


def accumulated(x, channel_axis):
    """A failed update must leave nothing behind."""
    accumulator = ts.Accumulator(channel_axis, distribution=True)
    try:
        accumulator.update(x)
    except MemoryError:
        assert not np.any(accumulator.stats().size)
        raise
    return accumulator.to_bytes()


def workloads(x=X):
    calls = {
        "sum": lambda: ts.sum(x),
        "stats": lambda: ts.stats(x, 0, where=x[:, :1] > 0),
        "argmax": lambda: ts.argmax(x, 1),
        "prod": lambda: ts.prod(np.sign(x), 0),
        "histogram": lambda: ts.histogram(x, 100),
        "quantile": lambda: ts.quantile(x, [0.1, 0.5]),
        "median": lambda: ts.median(x, 1),
        "accumulator": lambda: accumulated(x, None),
        "channels": lambda: accumulated(x, 1),
        "cast_report": lambda: ts.cast_report(x, "int8", channel_axis=1),
        "fake_quantize": lambda: ts.fake_quantize(x, "nvfp4"),
        "compare": lambda: ts.compare(x, x[::-1], 0),
        "vecdot": lambda: ts.vecdot(x.ravel(), abs(x.ravel())),
        "matmul": lambda: ts.matmul(x[:4000].T, x[:4000]),
        "cumsum": lambda: ts.cumsum(x)[::999],
        "arange": lambda: ts.arange(0, 3e6, dtype="f4")[::999],
    }
    return {name: lambda call=call: plain(call()) for name, call in calls.items()}
