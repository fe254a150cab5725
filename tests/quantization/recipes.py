"""The recipes of docs/quantization.md in NumPy, and error figures from exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
from reference import binade, spacing

F32 = np.float32
MX_ELEMENTS = {
    "mxfp4": "float4_e2m1fn",
    "mxfp6_e2m3": "float6_e2m3fn",
    "mxfp6_e3m2": "float6_e3m2fn",
    "mxfp8_e4m3": "float8_e4m3fn",
    "mxfp8_e5m2": "float8_e5m2",
    "mxint8": "mxint8",
}
BLOCK_SIZES = dict.fromkeys(MX_ELEMENTS, 32) | {"nvfp4": 16, "nf4": 64}
FLOAT_TARGETS = ["float32", "float16", "bfloat16", "float8_e4m3fnuz", "float8_e5m2fnuz"]
FLOAT_TARGETS += list(MX_ELEMENTS.values())[:-1]
INTEGER_TARGETS = ["int16", "uint16", "int8", "uint8", "int4", "uint4"]
NF4 = F32(
    "-1 -0.6961928 -0.52507305 -0.3949175 -0.28444138 -0.18477343 -0.091050036 0 "  # noqa: SIM905
    "0.0795803 0.1609302 0.2461123 0.33791524 0.44070983 0.562617 0.72295684 1".split()
)


def ends_of(name):
    if name == "mxint8":
        return -2.0, 127 / 64
    info = ml_dtypes.finfo(name) if "float" in name else ml_dtypes.iinfo(name)
    return float(info.min), float(info.max)


def nearest(values, name, zero_point=0):
    """The levels, which of them overflowed, and which are subnormal. Exact, in float64."""
    values, (lowest, highest) = values.astype(float).clip(-1e60, 1e60), ends_of(name)
    unit, least_normal = 2.0**-6 if name == "mxint8" else 1, 0
    if "float" in name:
        info = ml_dtypes.finfo(name)
        unit = np.exp2(np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
        least_normal = 2.0**info.minexp
    rounded = np.rint(values / unit) * unit
    levels = rounded.clip(lowest - zero_point, highest - zero_point)
    levels = levels if "float" in name and "uz" not in name else levels + 0.0
    return levels.astype(F32), levels != rounded, (levels != 0) & (abs(levels) < least_normal)


@np.errstate(all="ignore")
def quantize(x, name, scale=1, zero_point=0, block_size=None, scale_rounding="floor"):
    """As `nearest`, but with the scaled results, for finite float32 elements."""
    scale, size = F32(scale), block_size or BLOCK_SIZES.get(name)
    top = np.inf if name in BLOCK_SIZES else np.finfo(F32).max
    if size:
        peaks = np.maximum.reduceat(abs(x), np.arange(0, x.shape[-1], size), axis=-1)
        peaks = np.repeat(peaks, size, axis=-1)[..., : x.shape[-1]]
    if name == "nf4":
        wanted = x * (1 / np.maximum(peaks, F32(1e-38)))
        never = np.zeros(x.shape, bool)
        return NF4[np.searchsorted((NF4[:-1] + NF4[1:]) / 2, wanted)] * peaks, never, never
    if name == "nvfp4":
        whole, name = abs(x).max() / F32(2688), "float4_e2m1fn"
        own = nearest(np.fmax(peaks / 6 / whole, F32(2**-6)), "float8_e4m3fn")[0]
        wanted, scale = np.where(x == 0, x, x * (1 / whole / own)), whole * own
    elif name in MX_ELEMENTS:
        name = MX_ELEMENTS[name]
        highest = F32(ends_of(name)[1])
        exponents = np.where(peaks == 0, -127, np.frexp(peaks)[1] - np.frexp(highest)[1])
        if scale_rounding == "up":
            fractions, exponents = np.frexp(peaks / highest)
            exponents = np.where(fractions == 0, -127, exponents - (fractions == 0.5))
        scale = np.ldexp(F32(1), exponents.clip(-127, 127))
        wanted = x / scale
    elif size:
        highest = F32(ends_of(name)[1])
        scale = peaks / highest
        is_short = scale < (1 if name == "float32" else 2.0**-126)
        scale = np.where(is_short, np.nextafter(scale, F32(2)), scale)
        wanted = x / scale
    else:
        wanted = x / scale
    levels, overflowed, subnormal = nearest(wanted, name, zero_point)
    return (levels * scale).clip(-top, top), overflowed, subnormal


@np.errstate(invalid="ignore")  # some NaNs are signalling
def _numbers(x):
    return x.astype(float if "float" in x.dtype.name else object).ravel().tolist()


def _as_double(value):
    """Rounded once."""
    return math.inf if value >= 2**1024 - 2**970 else float(value)


def _rounded(value):
    """To 53 bits, with no limit on the exponent."""
    unit = Fraction(2) ** (binade(abs(value)) - 52) if value else 1
    return round(value / unit) * unit


def _root(value):
    """As the double arithmetic of an unbounded exponent would take it."""
    half = binade(value) // 2 if value else 0
    return Fraction(math.sqrt(value / Fraction(4) ** half)) * Fraction(2) ** half


def exact_decibels(signal, noise):
    if not noise or not signal:
        return -math.inf if noise else math.inf
    ratio = signal / noise
    if abs(binade(ratio)) < 900:
        return 10 * math.log10(ratio)
    return 10 * (math.log10(ratio.numerator) - math.log10(ratio.denominator))


def exact_comparison(actual, reference, where=True):
    """The fields of a Comparison. Each sum is exact and rounded once, as is each later step."""
    selected = np.broadcast_to(where, actual.shape).ravel()
    pairs, mismatches = {}, 0
    for i, (a, b) in enumerate(zip(_numbers(actual), _numbers(reference), strict=True)):
        if selected[i] and math.isfinite(a) and math.isfinite(b):
            pairs[i] = Fraction(a), Fraction(b)
        elif selected[i]:
            mismatches += a != b and (a == a or b == b)
    gaps = {i: _as_double(abs(a - b)) for i, (a, b) in pairs.items()}

    def in_ulps(i):
        if "float" not in actual.dtype.name or gaps[i] == math.inf:
            return gaps[i]
        size = abs(pairs[i][1])
        return _as_double(
            Fraction(gaps[i]) / spacing(binade(size) if size else -2000, actual.dtype)
        )

    signal, noise, squares, products = (
        _rounded(sum((term(a, b) for a, b in pairs.values()), Fraction(0)))
        for term in (
            lambda a, b: b * b,
            lambda a, b: (a - b) ** 2,
            lambda a, b: a * a,
            Fraction.__mul__,
        )
    )
    cosine = products and float(_rounded(products / _root(_rounded(squares * signal))))
    return {
        "max_abs": max(gaps.values(), default=0),
        "max_ulp": max(map(in_ulps, gaps), default=0),
        "rel_l2": noise and (_as_double(_root(_rounded(noise / signal))) if signal else math.inf),
        "sqnr_db": exact_decibels(signal, noise),
        "cosine": min(max(cosine, -1), 1) if noise else 1,
        "worst_index": max(gaps, key=gaps.get, default=-1),
        "nonfinite_mismatch_count": mismatches,
    }
