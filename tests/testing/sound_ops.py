"""Correct kernels for the composed operations, written as fast kernels are.

`SOUND` maps a name to the operation, the kernel, its input types and the keywords that describe it.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

F32 = np.float32
FLOATS = ("float32", "float16", "bfloat16")
LOG2_E = F32(math.log2(math.e))
EPS = 1e-5


class Sound(NamedTuple):
    op: str
    fn: object
    dtypes: tuple = FLOATS
    keywords: dict = {}  # noqa: RUF012


def widened(kernel):
    """It computes in float32, or float64 for such inputs, and rounds its result once."""

    @functools.wraps(kernel)
    def wrapper(*inputs, **args):
        wide = np.float64 if inputs[0].dtype == np.float64 else F32
        values = (x if x.dtype.kind == "i" else x.astype(wide) for x in inputs)
        return np.asarray(kernel(*values, **args)).astype(inputs[0].dtype)

    return wrapper


def blocks(n, width):
    """Wider for long rows, so that Python's loops stay short."""
    width = max(width, n // 40)
    return [slice(start, start + width) for start in range(0, n, width)]


def as_matrices(kernel):
    def wrapper(a, b):
        result = kernel(np.atleast_2d(a), b[:, None] if b.ndim == 1 else b)
        return result.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))

    return wrapper


@widened
@as_matrices
def split_k(a, b):
    parts = [a[..., part] @ b[..., part, :] for part in blocks(a.shape[-1], 48)]
    return sum(reversed(parts), a[..., :0] @ b[..., :0, :])


def to_tf32(x, half=0):
    cut = ((x.view(np.uint32) + np.uint32(half)) & np.uint32(0xFFFFE000)).view(F32)
    return np.where(np.isfinite(x), cut, x)


def truncated(total):
    nearest = total.astype(F32)
    return np.where(np.abs(nearest) > np.abs(total), np.nextafter(nearest, F32(0)), nearest)


@widened
@as_matrices
def tensor_core(a, b):
    """It adds a group of products to the total, and truncates."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    total = a[..., :0] @ b[..., :0, :]
    for part in blocks(a.shape[-1], 4):
        total = truncated(total + a[..., part] @ b[..., part, :])
    return total


def stored_products(a, b):
    return (a * b).astype(F32).sum(-1).astype(a.dtype)


@widened
def doubling_scan(x):
    """Hillis and Steele's."""
    for step in (2**j for j in range(x.shape[-1].bit_length())):
        x[..., step:] = x[..., step:] + x[..., :-step]
    return x


@widened
def chained_scan(x):
    carry = 0
    for part in blocks(x.shape[-1], 32):
        x[..., part] = np.cumsum(x[..., part], -1) + carry
        carry = x[..., part][..., -1:]
    return x


def online(x):
    """The maximum and the sum of the exponentials below it, in one pass."""
    top, total = np.full((*x.shape[:-1], 1), -np.inf, x.dtype), 0
    for part in blocks(x.shape[-1], 8):
        new = np.maximum(top, x[..., part].max(-1, keepdims=True))
        shift = np.where(new == -np.inf, 0, new)
        total = total * np.exp(top - shift) + np.exp(x[..., part] - shift).sum(-1, keepdims=True)
        top = new
    return top, total


@widened
def online_softmax(x):
    top, total = online(x)
    return np.exp(x - top) * (1 / total)


@widened
def online_logsumexp(x):
    top, total = online(x)
    return (top + np.log(total))[..., 0]


@widened
def exp2_softmax(x):
    terms = np.exp2(x * LOG2_E - x.max(-1, keepdims=True) * LOG2_E)
    return terms / np.cumsum(terms, -1)[..., -1:]


def stored_softmax(x):
    """Every step but the sum is in the input's type."""
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.astype(F32).sum(-1, keepdims=True).astype(x.dtype)


@widened
def log_softmax(x):
    return x - online_logsumexp(x)[..., None]


@widened
def cross_entropy(logits, target):
    return online_logsumexp(logits) - np.take_along_axis(logits, target[..., None], -1)[..., 0]


@widened
def rms_norm(x, weight):
    return x * weight / np.sqrt(np.cumsum(x * x, -1)[..., -1:] / x.shape[-1] + EPS)


def llama_rms_norm(x, weight):
    """It rounds the normalised x before the weight."""
    wide = x.astype(F32)
    return weight * (wide * (np.mean(wide**2, -1, keepdims=True) + EPS) ** -0.5).astype(x.dtype)


@widened
def two_pass_layer_norm(x, weight, bias):
    centred = x - np.cumsum(x, -1)[..., -1:] / x.shape[-1]
    return centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + EPS) * weight + bias


@widened
def welford_layer_norm(x, weight, bias):
    """Element by element, and in long rows by Chan's merges. It scales before it subtracts."""
    count = mean = squares = 0
    for part in blocks(x.shape[-1], 1):
        block = x[..., part]
        n, own = block.shape[-1], block.mean(-1, keepdims=True)
        step = own - mean
        mean = mean + step * (n / (count + n))
        squares += ((block - own) ** 2).sum(-1, keepdims=True) + step**2 * (count * n / (count + n))
        count += n
    scale = 1 / np.sqrt(squares / count + EPS)
    return (x * scale - mean * scale) * weight + bias


def flash(q, k, v, causal, dtype, keys):
    """The output and the logsumexp in base 2 over these keys. It stores the weights in `dtype`."""
    scale = q.dtype.type(math.log2(math.e) / math.sqrt(q.shape[-1]))
    top, total, output = np.full((*q.shape[:-1], 1), -np.inf, q.dtype), 0, 0
    for part in (keys[part] for part in blocks(len(keys), 64)):
        scores = q @ k[..., part, :].mT * scale
        if causal:
            scores[..., np.arange(q.shape[-2])[:, None] < part] = -np.inf
        new = np.maximum(top, scores.max(-1, keepdims=True))
        shift = np.where(new == -np.inf, 0, new)
        weights, rescale = np.exp2(scores - shift), np.exp2(top - shift)
        total = total * rescale + weights.sum(-1, keepdims=True)
        output = output * rescale + weights.astype(dtype).astype(q.dtype) @ v[..., part, :]
        top = new
    return output / np.where(total == 0, 1, total), top + np.log2(total)


def flash_attention(q, k, v, causal=False, splits=1):
    """With splits, as in decoding, the parts are merged by their logsumexp."""

    @widened
    def kernel(*inputs):
        parts = [keys for keys in np.array_split(np.arange(k.shape[-2]), splits) if keys.size]
        outputs, logs = zip(*(flash(*inputs, causal, q.dtype, keys) for keys in parts), strict=True)
        return np.sum(np.exp2(logs - np.logaddexp2.reduce(logs)) * outputs, 0)

    return kernel(q, k, v)


def stored_attention(q, k, v):
    """The scaled queries, the scores and the probabilities are all in the input's type."""
    matmul = widened(np.matmul)
    scaled = (q.astype(F32) / math.sqrt(q.shape[-1])).astype(q.dtype)
    return matmul(online_softmax(matmul(scaled, k.mT)), v)


def tf32_attention(q, k, v):
    scores = tensor_core(to_tf32(q * q.shape[-1] ** -0.5), to_tf32(k).mT)
    return tensor_core(to_tf32(online_softmax(scores)), to_tf32(v))


ALL = (*FLOATS, "float64")
TF32 = {"operands": "tf32"}
TRUNCATE = {"rounding": "truncate"}
SOUND = {
    "split-K": Sound("matmul", split_k, ALL),
    "tf32, rounded": Sound(
        "matmul", lambda a, b: to_tf32(a, 0x1000) @ to_tf32(b, 0x1000), ("float32",), TF32
    ),
    "tf32, truncated": Sound(
        "matmul", lambda a, b: tensor_core(to_tf32(a), to_tf32(b)), ("float32",), TF32 | TRUNCATE
    ),
    "truncating accumulator": Sound("matmul", tensor_core, FLOATS, TRUNCATE),
    "BLAS dot": Sound("vecdot", widened(np.vecdot), ALL),
    "stored products": Sound("vecdot", stored_products),
    "doubling scan": Sound("cumsum", doubling_scan, ALL, {"order": "tree"}),
    "chained scan": Sound("cumsum", chained_scan, ALL),
    "online logsumexp": Sound("logsumexp", online_logsumexp, ALL),
    "online softmax": Sound("softmax", online_softmax, ALL),
    "exp2 softmax": Sound("softmax", exp2_softmax),
    "stored softmax": Sound("softmax", stored_softmax),
    "x less its logsumexp": Sound("log_softmax", log_softmax, ALL),
    "online cross entropy": Sound("cross_entropy", cross_entropy, ALL),
    "RMS norm in a loop": Sound("rms_norm", rms_norm, ALL),
    "Llama's RMS norm": Sound("rms_norm", llama_rms_norm),
    "two-pass layer norm": Sound("layer_norm", two_pass_layer_norm, ALL),
    "Welford's layer norm": Sound("layer_norm", welford_layer_norm, ALL),
    "flash attention": Sound("attention", flash_attention, ALL),
    "causal flash attention": Sound(
        "attention", functools.partial(flash_attention, causal=True), ALL, {"causal": True}
    ),
    "flash decoding": Sound("attention", functools.partial(flash_attention, splits=3), ALL),
    "stored attention": Sound("attention", stored_attention),
    "tf32 attention": Sound("attention", tf32_attention, ("float32",), TF32 | TRUNCATE),
}
