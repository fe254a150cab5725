"""Kernels for products, scans, softmax, norms and attention, with one realistic fault each.

They were written from the bugs that such kernels have, with no regard to the oracle's inputs. Each
works in float32 and returns its input's type.
"""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

BF16 = ml_dtypes.bfloat16
EPS = np.float32(1e-5)


class BrokenOp(NamedTuple):
    op: str
    compute: Any
    dtype: str = "float32"
    keywords: dict = {}  # noqa: RUF012

    def fn(self, *inputs):
        if self.op == "matmul" and min(x.ndim for x in inputs) == 1:  # vectors take another path
            return np.matmul(*(x.astype("f4") for x in inputs)).astype(inputs[0].dtype)
        wide = (x if x.dtype.kind == "i" else x.astype("f4") for x in inputs)
        return np.asarray(self.compute(*wide)).astype(inputs[0].dtype)


def stored(x, dtype):
    return np.asarray(x).astype(dtype).astype("f4")


def chopped(x, bits):
    """Without the low bits of each significand: 13 leave a tf32, and 16 a bfloat16."""
    return (np.array(x, "f4").view("u4") >> bits << bits).view("f4")


def blocks(n, width):
    return [slice(start, start + width) for start in range(0, n, width)]


def whole(n, width):
    """The elements in full vectors; rows shorter than one take a scalar path."""
    return slice(n // width * width or n)


def padded(x, width, value=0):
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % width)], constant_values=value)


def total(x):
    return x.sum(-1, keepdims=True)


def top(x):
    return x.max(-1, keepdims=True, initial=-np.inf)


def mean(x):
    return total(x) / np.float32(x.shape[-1])


def product_over(pick):
    """`pick(K)` lists the parts of the inner axis that are multiplied."""

    def kernel(a, b):
        return sum(
            (a[..., k] @ b[..., k, :] for k in pick(a.shape[-1])), a[..., :0] @ b[..., :0, :]
        )

    return kernel


def four_splits(n):
    return [slice(n)] if n < 256 else blocks(n, n // 4)[:4]


def overlapping_splits(n):
    return [slice(part.start, part.stop + 1) for part in blocks(n, 1024)]


def narrow_partials(a, b):
    parts = (stored(a[..., k] @ b[..., k, :], BF16) for k in blocks(a.shape[-1], 512))
    return sum(parts, a[..., :0] @ b[..., :0, :])


def edge_tile_unwritten(a, b):
    c = a @ b
    c[..., whole(c.shape[-1], 64).stop :] = 0
    return c


def uncleared_accumulator(a, b):
    c = a @ b
    c[..., 128:, :] += c[..., :-128, :].copy()
    return c


def first_of_batch(x):
    return x[(slice(1),) * (x.ndim - 2)]


def scan_in_blocks(width, carried):
    """`carried(carry, block)` gives the next carry from a block's own prefix sums."""

    def kernel(x):
        y, carry = np.empty_like(x), np.float32(0)
        for part in blocks(x.shape[-1], width):
            own = x[..., part].cumsum(-1)
            y[..., part], carry = own + carry, carried(carry, own)
        return y

    return kernel


def softmax(x, top=top, exp=np.exp, total=total):
    terms = exp(x - top(x))
    return terms / total(terms)


def logsumexp(x, exp=np.exp, total=total, log=np.log):
    m = np.nan_to_num(top(x), nan=np.nan, posinf=0, neginf=0)
    return m + log(total(exp(x - m)))


def online(x, rescale=np.exp, start=-3e38):
    """The maximum and the sum of the terms, a block at a time."""
    m, s = np.float32(start), np.float32(0)
    for part in blocks(x.shape[-1], 128):
        new = np.maximum(m, top(x[..., part]))
        m, s = new, s * rescale(m - new) + total(np.exp(x[..., part] - new))
    return m, s


def online_softmax(x, **fault):
    m, s = online(x, **fault)
    return np.exp(x - m) / s


def cubic_exp(x):
    """A power of two times a polynomial that is good to 1e-4."""
    t = np.maximum(x, -200) * np.float32(math.log2(math.e))
    f = t - np.floor(t)
    return np.exp2(np.floor(t)) * (1 + f * (0.695502 + f * (0.226270 + f * 0.078024)))


def at_target(x, target):
    return np.take_along_axis(x, target[..., None], -1)[..., 0]


def loss(x, target, **fault):
    return logsumexp(x, **fault)[..., 0] - at_target(x, target)


def rms_norm(x, weight, mean=mean, scale=lambda square: 1 / np.sqrt(square + EPS)):
    return x * scale(mean(x * x)) * weight


def rough_rsqrt(square):
    """The magic constant, and two steps of Newton's method."""
    x = square + EPS
    y = (0x5F3759DF - (x.view("u4") >> 1)).view("f4")
    for _ in range(2):
        y = y * (1.5 - 0.5 * x * y * y)
    return y


def layer_norm(x, weight, bias, variance=lambda c: mean(c * c), root=lambda v: np.sqrt(v + EPS)):
    centred = x - mean(x)
    return centred / root(variance(centred)) * weight + bias


def within_blocks(c):
    """Chan's merge without the term for the distance between the means."""
    parts = (c[..., part] - mean(c[..., part]) for part in blocks(c.shape[-1], 256))
    return sum(total(part * part) for part in parts) / np.float32(c.shape[-1])


def padded_variance(x, weight, bias):
    """The lanes past the end hold 0, from which the mean is subtracted too."""
    squares = total((padded(x, 32) - mean(x)) ** 2) / np.float32(x.shape[-1])
    return layer_norm(x, weight, bias, lambda _: squares)


def scores_of(q, k, size=None):
    return q @ k.mT * np.float32((size or q.shape[-1]) ** -0.5)


def attend(scores, v, **fault):
    return softmax(scores, **fault) @ v


def causal(sees):
    """`sees(i, j, extra)` tells whether query i sees key j, with so many more keys than queries."""

    def kernel(q, k, v):
        i, j = np.ogrid[: q.shape[-2], : k.shape[-2]]
        return attend(np.where(sees(i, j, j.size - i.size), scores_of(q, k), -np.inf), v)

    return kernel, "float32", {"causal": True}


def flash(rescale_output=lambda factor: factor, keep=lambda output: output):
    def kernel(q, k, v):
        m, s, output = np.float32(-np.inf), np.float32(0), np.float32(0)
        for part in blocks(k.shape[-2], 64):
            scores = scores_of(q, k[..., part, :])
            new = np.maximum(m, top(scores))
            terms, factor = np.exp(scores - new), np.exp(m - new)
            output = keep(output * rescale_output(factor) + terms @ v[..., part, :])
            m, s = new, s * factor + total(terms)
        return output / s

    return kernel


def averaged_splits(q, k, v):
    parts = blocks(k.shape[-2], 512)
    return sum(attend(scores_of(q, k[..., j, :]), v[..., j, :]) for j in parts) / len(parts)


def whole_key_blocks(q, k, v):
    keys = whole(k.shape[-2], 64)
    return attend(scores_of(q, k[..., keys, :]), v[..., keys, :])


# A kernel, or a tuple of a kernel, its type and its keywords.
_FAULTS = {
    "matmul": {
        "loses the last partial tile of K": product_over(lambda n: [whole(n, 32)]),
        "loses the remainder of a split K": product_over(four_splits),
        "overlaps the splits of K": product_over(overlapping_splits),
        "loses the last term of a long K": product_over(lambda n: [slice(n - (n >= 4096))]),
        "leaves the edge tile of N unwritten": edge_tile_unwritten,
        "does not clear the accumulator between tiles of M": uncleared_accumulator,
        "ignores the batch stride of B": lambda a, b: (
            a @ np.broadcast_to(first_of_batch(b), b.shape)
        ),
        "uses tf32 unasked": lambda a, b: chopped(a, 13) @ chopped(b, 13),
        "keeps 16 bits of each operand": lambda a, b: chopped(a, 8) @ chopped(b, 8),
        "stores split sums in bfloat16": (narrow_partials, "bfloat16"),
        "truncates its result": (lambda a, b: chopped(a @ b, 16), "bfloat16"),
    },
    "vecdot": {
        "loses the tail after the vectors": lambda a, b: (a * b)[..., whole(a.shape[-1], 8)].sum(
            -1
        ),
        "reads the last vector twice": lambda a, b: (
            (a * b).sum(-1)
            + (a * b)[..., -8 : whole(a.shape[-1], 8).stop].sum(-1) * (a.shape[-1] > 8)
        ),
        "merges only 1,024 blocks": lambda a, b: (a * b)[..., : 1024 * 256].sum(-1),
        "adds in float16": (
            lambda a, b: (a * b).astype("f2").cumsum(-1)[..., -1:].sum(-1),
            "float16",
        ),
    },
    "cumsum": {
        "is exclusive": lambda x: x.cumsum(-1) - x,
        "carries only the block before": scan_in_blocks(1024, lambda _, own: own[..., -1:]),
        "carries an exclusive total": scan_in_blocks(
            256, lambda c, own: c + own[..., -2:][..., :1]
        ),
        "keeps the carry in bfloat16": (
            scan_in_blocks(128, lambda c, own: stored(c + own[..., -1:], BF16)),
            "bfloat16",
        ),
    },
    "softmax": {
        "gives zeros for long rows": (lambda x: softmax(x) * (x.shape[-1] <= 8192), "bfloat16"),
        "pads with 0": lambda x: softmax(padded(x, 32))[..., : x.shape[-1]],
        "leaves the tail out of the sum": lambda x: softmax(
            x, total=lambda terms: total(terms[..., whole(x.shape[-1], 4)])
        ),
        "does not rescale its sum": lambda x: online_softmax(x, rescale=np.ones_like),
        "starts its maximum at -inf": lambda x: online_softmax(x, start=-np.inf),
        "adds 1e-6 to the sum": lambda x: softmax(x, total=lambda terms: total(terms) + 1e-6),
        "clamps the exponent at -20": lambda x: softmax(
            x, exp=lambda t: np.exp(np.maximum(t, -20))
        ),
        "has a cubic for exp": lambda x: softmax(x, exp=cubic_exp),
    },
    "log_softmax": {
        "is log(softmax + 1e-12)": lambda x: np.log(softmax(x) + 1e-12),
        "has log2(e) to 5 digits": lambda x: x - logsumexp(x, lambda t: np.exp2(t * 1.4427)),
        "sums only 4,096 terms": lambda x: x - logsumexp(x, total=lambda t: total(t[..., :4096])),
    },
    "logsumexp": {
        "skips terms below 1e-4": lambda x: logsumexp(x, total=lambda t: total(t * (t > 1e-4)))[
            ..., 0
        ],
        "has ln 2 to 4 digits": lambda x: logsumexp(x, log=lambda s: np.log2(s) * 0.6931)[..., 0],
        "merges blocks by their maximum": lambda x: np.max(
            [logsumexp(x[..., part])[..., 0] for part in blocks(x.shape[-1], 2048)], 0
        ),
    },
    "cross_entropy": {
        "keeps the target in 8 bits": lambda x, target: loss(x, target % 256),
        "ignores class 0": lambda x, target: loss(x, target) * (target != 0),
        "clamps the probability at 1e-7": lambda x, target: np.minimum(loss(x, target), 16.118),
        "counts a padded vocabulary": lambda x, target: loss(padded(x, 64), target),
    },
    "rms_norm": {
        "never sums the squares": (
            lambda x, w: rms_norm(x, w, lambda s: np.ones_like(s)),
            "bfloat16",
        ),
        "looks at the first 1,024 only": (
            lambda x, w: rms_norm(x, w, lambda squares: mean(squares[..., :1024])),
            "bfloat16",
        ),
        "divides by the padded length": lambda x, w: rms_norm(x, w, lambda s: mean(padded(s, 8))),
        "adds eps after the root": lambda x, w: rms_norm(x, w, scale=lambda s: 1 / (s**0.5 + EPS)),
        "has its own eps": lambda x, w: rms_norm(x, w, scale=lambda s: 1 / np.sqrt(s + 1e-6)),
        "has a rough rsqrt": lambda x, w: rms_norm(x, w, scale=rough_rsqrt),
        "repeats the first 2,048 weights": lambda x, w: rms_norm(x, np.resize(w[:2048], w.shape)),
    },
    "layer_norm": {
        "divides by n - 1": lambda *xs: layer_norm(
            *xs, lambda c: total(c * c) / np.float32(max(c.shape[-1] - 1, 1))
        ),
        "adds eps after the root": lambda *xs: layer_norm(*xs, root=lambda v: np.sqrt(v) + EPS),
        "merges variances without their means": lambda *xs: layer_norm(*xs, within_blocks),
        "centres its padding": padded_variance,
        "adds the bias before the weight": lambda x, w, b: layer_norm(x, w, b * w),
        "keeps the deviation in float16": lambda *xs: layer_norm(
            *xs, root=lambda v: stored(np.sqrt(v + EPS), "f2")
        ),
    },
    "attention": {
        "does not rescale its output": flash(rescale_output=np.ones_like),
        "keeps its output in float16": flash(keep=lambda output: stored(output, "f2")),
        "averages its splits": averaged_splits,
        "loses the last partial block of keys": (whole_key_blocks, "bfloat16"),
        "counts padded keys": lambda q, k, v: attend(
            padded(scores_of(q, k), 16), padded(v.mT, 16).mT
        ),
        "scales by the padded head size": lambda q, k, v: attend(
            scores_of(q, k, 2 ** (q.shape[-1] - 1).bit_length()), v
        ),
        "shares the first head's values": lambda q, k, v: attend(
            scores_of(q, k), first_of_batch(v)
        ),
        "clamps its scores at 50": lambda q, k, v: attend(np.clip(scores_of(q, k), -50, 50), v),
        "ignores the scale": (
            lambda q, k, v: attend(scores_of(q, k), v),
            "float32",
            {"scale": 0.1},
        ),
        "sees one key ahead": causal(lambda i, j, _: j <= i + 1),
        "masks by whole blocks": causal(lambda i, j, _: j // 16 <= i // 16),
        "aligns its mask to the last key": causal(lambda i, j, extra: j <= i + max(extra, 0)),
        "has a window of 512 keys": causal(lambda i, j, _: (j <= i) & (i - j < 512)),
    },
}
BROKEN_OPS = {
    f"{op} {name}": BrokenOp(op, *(fault if isinstance(fault, tuple) else (fault,)))
    for op, faults in _FAULTS.items()
    for name, fault in faults.items()
}
