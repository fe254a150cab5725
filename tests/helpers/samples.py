"""Seeded inputs, each hard in its own way."""

import ml_dtypes
import numpy as np
from reference import is_float, numbers


def random_bits(rng, dtype, shape):
    """Any bit pattern: for floats, NaNs with payloads too."""
    if dtype == np.bool:
        return rng.integers(0, 2, shape).astype(bool)
    return rng.integers(0, 256**dtype.itemsize, shape, f"u{dtype.itemsize}").view(dtype)


def finite_bits(rng, dtype, shape):
    x = random_bits(rng, dtype, shape)
    if is_float(dtype):
        x[~np.isfinite(numbers(x)).reshape(shape)] = 1
    return x


def ordinary(rng, dtype, shape):
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    low = -100 if dtype.kind == "i" else 0
    return rng.integers(low, 2 if dtype == np.bool else 100, shape).astype(dtype)


def drawn_from(values):
    def sample(rng, dtype, shape):
        choices = np.array(values(dtype), dtype)
        return np.asarray(choices[rng.integers(0, len(choices), shape)])

    return sample


def limits(dtype):
    if dtype == np.bool:
        return [False, True]
    if not is_float(dtype):
        info = np.iinfo(dtype)
        return [info.min, info.min + 1, 0, 1, info.max - 1, info.max]
    info = ml_dtypes.finfo(dtype)
    sizes = [0.0, *map(float, (info.smallest_subnormal, info.smallest_normal, 1, info.max))]
    return sizes + [-size for size in sizes]


def few_values(dtype):
    """Many equals and many exact ties."""
    return [-0.0, 0.0, 1, 1.5, -3] if is_float(dtype) else [0, 1, 1, 2]


def denormals(rng, dtype, shape):
    if not is_float(dtype):
        return ordinary(rng, dtype, shape)
    unsigned = np.dtype(f"u{dtype.itemsize}")
    kept = (1 << ml_dtypes.finfo(dtype).nmant) - 1 | 1 << 8 * dtype.itemsize - 1
    return np.asarray(random_bits(rng, unsigned, shape) & unsigned.type(kept)).view(dtype)


def offset(rng, dtype, shape):
    """A mean that dwarfs the spread."""
    if not is_float(dtype):
        return drawn_from(lambda dtype: limits(dtype)[-2:])(rng, dtype, shape)
    centre = 2.0 ** ml_dtypes.finfo(dtype).nmant / 4
    return np.asarray(centre + rng.standard_normal(shape)).astype(dtype)


def long_tailed(rng, dtype, shape):
    """Like softmax output: positive, over many binades."""
    if not is_float(dtype):
        return np.asarray(
            finite_bits(rng, dtype, shape) >> rng.integers(0, 8 * dtype.itemsize, shape, "u1")
        ).astype(dtype)
    return np.asarray(np.exp(-np.abs(15 * rng.standard_normal(shape)))).astype(dtype)


def with_specials(rng, dtype, shape):
    x = ordinary(rng, dtype, shape)
    if is_float(dtype):
        for special in (np.nan, -np.nan, np.inf, -np.inf, 0.0):
            x[rng.random(shape) < 0.02] = np.array(special).astype(dtype)
    return x


CODED_FLOATS = ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
CODED_FLOATS += ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]

SAMPLES = {
    "ordinary": ordinary,
    "random_bits": random_bits,
    "finite_bits": finite_bits,
    "limits": drawn_from(limits),
    "few_values": drawn_from(few_values),
    "denormals": denormals,
    "offset": offset,
    "long_tailed": long_tailed,
    "with_specials": with_specials,
}


def sample(kind, dtype, shape, seed=0):
    return SAMPLES[kind](np.random.default_rng(seed), np.dtype(dtype), shape)


def cancelling(dtype, half, seed=0):
    """Values of every size and their negatives, shuffled: the sum is exactly 0."""
    values = sample("finite_bits", dtype, half, seed)
    return np.random.default_rng(seed).permutation(np.concatenate([values, -values]))
