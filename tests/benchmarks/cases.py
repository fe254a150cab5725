"""The work that is timed, and the target for each."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from activations import IMAGE_MODEL, MODEL, activations, layer_outputs
from samples import sample

from tensorstats import _tensorstats

MIB = 2**20
REAL_KINDS = ("distilgpt2's layers", "ResNet-50's layers", "GELU outputs", "attention weights")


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


@functools.cache
def real_tensors():
    """Lists of float32 tensors, with the channels on axis 1."""
    text = {name: x.flatten(0, -2) for name, x in layer_outputs(MODEL, 999).items()}
    kinds = {
        "distilgpt2's layers": list(text.values())[::5],
        "ResNet-50's layers": layer_outputs(IMAGE_MODEL, 24).values(),
        "GELU outputs": [x for name, x in text.items() if name.endswith(".act")],
        "attention weights": activations("float32", batch=2, tokens=256)["attention weights"],
    }
    return {kind: [x.numpy() for x in tensors] for kind, tensors in kinds.items()}


def repeated(kind, dtype, count):
    """Normal or real values, repeated to fill `count` elements so that they outgrow the caches."""
    tensors = [normal(2**22)] if kind == "normal" else real_tensors()[kind]
    return np.resize(np.concatenate([x.ravel().astype(dtype) for x in tensors]), count)


def softmax(count):
    weights = np.exp(4 * normal(count).reshape(-1, 1024))
    return weights / weights.sum(1, keepdims=True)


def with_nans(count):
    return np.where(np.random.default_rng(1).random(count) < 0.01, np.nan, normal(count))


def float_types(n):
    """With the targets for AVX-512, or else those for AVX2."""
    for dtype, count, targets in (
        ("float32", n, (0.9, 0.75)),
        ("bfloat16", n, (0.75, 0.55)),
        ("float16", n, (0.75, 0.55)),
        ("float8_e4m3fn", 2 * n, (0.5, 0.35)),
        ("float8_e5m2", 2 * n, (0.5, 0.35)),
    ):
        target = {"L": targets[_tensorstats.get_isa() != "avx512"]}
        peers = {"NumPy and PyTorch": 10} if dtype == "float32" else {}
        yield Case(
            "stats", dtype, functools.partial(repeated, "normal", dtype, count), target | peers
        )
        for kind in REAL_KINDS if count == n else ():
            make = functools.partial(repeated, kind, dtype, count)
            yield Case("stats", f"{kind} in {dtype}", make, target)


def whole_arrays(n):
    for op in ("sum", "min", "max", "absmax", "argmax"):
        yield Case(op, "float32", functools.partial(normal, n), {"L": 0.9})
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
        yield Case("stats", data, make, {"normal": 0.75})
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


def chosen_cases(pattern, mebibytes):
    """Those whose name or group matches. Arrays hold this many MiB, or half as many."""
    n = mebibytes * MIB // 4
    groups = {
        "arithmetic": [*float_types(n), *kinds_of_data(n), *long_axes(n)],
        "others": [*whole_arrays(n), *short_sides(n)],
    }
    return [
        case
        for group, cases in groups.items()
        for case in cases
        if re.search(pattern, case.name) or re.search(pattern, group)
    ]
