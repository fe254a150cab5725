"""The work that is timed, and the target for each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from activations import activations
from samples import sample

MIB = 2**20


@dataclass(frozen=True)
class Case:
    op: str
    data: str
    make: Callable[[], np.ndarray]
    targets: dict[str, float]
    """The least speed, as a multiple of "L", of the best "peer", or of "normal" data's."""
    axis: int | tuple[int, ...] | None = None
    where: np.ndarray | None = None

    @property
    def name(self):
        return f"{self.op}, {self.data}" + ("" if self.axis is None else f", axis {self.axis}")


@functools.cache
def _normal_values(count):
    return np.random.default_rng(0).standard_normal(count, dtype=np.float32)


def normal(count):
    return _normal_values(max(count, 2**26))[:count]


def real_activations(name, dtype, count):
    """Repeated to fill `count` elements, so that they do not fit the caches."""
    return np.resize(activations(dtype, batch=4, tokens=512)[name].float().numpy(), count).astype(
        dtype
    )


def softmax(count):
    weights = np.exp(4 * normal(count).reshape(-1, 1024))
    return weights / weights.sum(1, keepdims=True)


def with_nans(count):
    return np.where(np.random.default_rng(1).random(count) < 0.01, np.nan, normal(count))


def whole_arrays(n):
    make = functools.partial(normal, n)
    yield Case("stats", "float32", make, {"L": 0.8, "NumPy and PyTorch": 10})
    for op in ("sum", "min", "max", "absmax", "argmax"):
        yield Case(op, "float32", make, {"L": 0.9})
    for dtype, count, target in (
        (ml_dtypes.bfloat16, n, 0.5),
        (np.float16, n, 0.5),
        (ml_dtypes.float8_e4m3fn, 2 * n, 0.25),
        (ml_dtypes.float8_e5m2, 2 * n, 0.25),
    ):
        make = functools.partial(
            lambda dtype, count: np.resize(normal(n).astype(dtype), count), dtype, count
        )
        yield Case("stats", np.dtype(dtype).name, make, {"L": target})
    yield Case("stats", "float64", lambda: sample("ordinary", "f8", n // 2), {"L": 0.5})
    yield Case("stats", "int8", lambda: sample("random_bits", "i1", 2 * n), {"L": 0.7})


def kinds_of_data(n):
    for data, make in {
        "ReLU output": lambda: np.maximum(normal(n), 0),
        "softmax output": lambda: softmax(n),
        "offset of 10,000": lambda: normal(n) + 10_000,
        "constant": lambda: np.full(n, 0.1, np.float32),
        "1% NaN": lambda: with_nans(n),
    }.items():
        yield Case("stats", data, make, {"normal": 0.5})
    for dtype in ("float32", "bfloat16"):
        for name in ("hidden states", "attention weights"):
            make = functools.partial(real_activations, name, dtype, n)
            yield Case("stats", f"{name} in {dtype}", make, {"normal": 0.5})
    yield Case(
        "stats", "random finite bits", lambda: sample("finite_bits", "f4", n), {"normal": 0.1}
    )


def shaped(*shape, transposed=False):
    def make():
        x = normal(np.prod(shape)).reshape(shape)
        return x.T if transposed else x

    return make


def long_axes(n):
    rows, images = n // 4096, n // (256 * 56 * 56)
    for op, target in (("sum", 0.8), ("var", 0.6)):
        for axis in (0, 1):
            yield Case(op, "(N, 4096)", shaped(rows, 4096), {"L": target}, axis)
            yield Case(op, "(N, 4096).T", shaped(rows, 4096, transposed=True), {"L": target}, axis)
        yield Case(op, "(N, 256, 56, 56)", shaped(images, 256, 56, 56), {"L": target}, (0, 2, 3))
    batch = n // (512 * 768)
    lengths = np.random.default_rng(0).integers(256, 513, batch)
    mask = (np.arange(512) < lengths[:, None])[..., None]
    yield Case(
        "stats", "(N, 512, 768) with padding", shaped(batch, 512, 768), {"L": 0.5}, (0, 1), mask
    )


def short_sides(n):
    for op, target in (("sum", 1), ("var", 2)):
        for side in (2, 3, 4, 8, 16, 32, 64):
            for axis in (0, 1):
                yield Case(op, f"(N, {side})", shaped(n // 2 // side, side), {"peer": target}, axis)
        for side in (2, 4, 8):
            yield Case(op, f"({side}, N)", shaped(side, n // 2 // side), {"peer": target}, 0)


def all_cases(mebibytes):
    """Arrays hold this many MiB, or half as many."""
    n = mebibytes * MIB // 4
    return [*whole_arrays(n), *kinds_of_data(n), *long_axes(n), *short_sides(n)]
