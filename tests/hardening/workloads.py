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


def merged(x):
    """A failed merge must leave nothing behind. The two types have to be widened to one."""
    batches = x[:50], x[:50].view(f"u{x.itemsize}")
    left, right = (ts.Accumulator.from_bytes(accumulated(batch, 1)) for batch in batches)
    before = left.to_bytes()
    try:
        left.merge(right)
    except MemoryError:
        assert left.to_bytes() == before
        raise
    return left.pooled().quantile([0.1, 0.9]), left.histogram(9, (0, 1)), left.stats()


def workloads(x=X):
    """Views give the other types, so that the calls see any change to x."""
    int8, coded = x.view("i1"), x.view("float8_e4m3fnuz")[::4]
    calls = {
        "sum": lambda: ts.sum(x),
        "stats": lambda: ts.stats(x, 0, where=x[:, :1] > 0),
        "16 bits": lambda: ts.stats(x.view("bfloat16")),
        "float8": lambda: ts.stats(x.view("float8_e4m3fn"), 0),
        "coded": lambda: (ts.max(coded, 1), ts.nanquantile(coded, 0.5, method="lower")),
        "byte-swapped": lambda: ts.var(x.view(x.dtype.newbyteorder())[:, ::2], 0),
        "many outputs": lambda: ts.stats(x.reshape(-1, 8), 1),
        "argmax": lambda: ts.argmax(x, 1),
        "prod": lambda: ts.prod(np.sign(x), 0),
        "histogram": lambda: ts.histogram(x, 100),
        "quantile": lambda: ts.quantile(x, [0.1, 0.5]),
        "median": lambda: ts.median(x, 1),
        "accumulator": lambda: accumulated(x, None),
        "channels": lambda: accumulated(x, 1),
        "merge": lambda: merged(x),
        "cast_report": lambda: ts.cast_report(x, "int8", channel_axis=1),
        "blocks": lambda: ts.cast_report(x, "mxfp4"),
        "fake_quantize": lambda: ts.fake_quantize(x, "nvfp4"),
        "compare": lambda: ts.compare(x, x[::-1], 0),
        "vecdot": lambda: ts.vecdot(x.ravel(), abs(x.ravel())),
        "matmul": lambda: ts.matmul(x[:4000].T, x[:4000]),
        "cumsum": lambda: ts.cumsum(x)[::999],
        "quantized_mean": lambda: ts.quantized_mean(int8, 0, scale=0.5, zero_point=3),
        "arange": lambda: ts.arange(0, 3e6, dtype="f4")[::999],
    }
    return {name: lambda call=call: plain(call()) for name, call in calls.items()}
