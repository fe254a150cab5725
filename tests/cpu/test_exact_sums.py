"""An accumulator's sums, to their last bit, for inputs at the edges of the kernels' bounds."""

import ml_dtypes
import numpy as np
import pytest
import reference
from checks import ISAS, assert_same_stats, counting, settings
from samples import sample

import tensorstats as ts

RUN_BYTES = 16384
windowed = pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])


def stored_sums(x):
    """The two sums of finite elements as docs/formats.md stores them, from exact fractions."""
    info = ml_dtypes.finfo(x.dtype)
    unit, top = info.minexp - info.nmant, info.maxexp + 1
    values, counts = np.unique(reference.numbers(x), return_counts=True)
    ratios = map(float.as_integer_ratio, values.tolist())
    units = np.array([(above << -unit) // below for above, below in ratios], object)
    stored = b""
    for power in (1, 2):
        scale, shift = divmod(power * unit, 32)
        total = int((units**power * counts.astype(object)).sum()) << shift
        limbs = (power * top + 48) // 32 + 1 - scale
        stored += total.to_bytes(4 * limbs, "little", signed=True)
    return stored


def check_sums(x, channel_axis=None, where=None, threads=1, read_again=0):
    """Also checks stats, against the accumulator and against the exact fallback."""
    kept = np.where(np.isfinite(x) & (True if where is None else where), x, x.dtype.type(0))
    channels = [kept] if channel_axis is None else np.moveaxis(kept, channel_axis, 0)
    sums = [stored_sums(channel) for channel in channels]
    others = tuple(axis for axis in range(x.ndim) if axis != channel_axis)
    with settings(shortcuts=False):  # a mask takes the counts and extrema another way
        padded = np.ones(x.shape, bool) if where is None else where
        expected = ts.stats(
            np.stack([x, x], -1), (*others, -1), where=np.stack([padded, padded & False], -1)
        ).to_dict()
    for isa in ISAS:
        accumulator = ts.Accumulator(channel_axis)
        with settings(isa, threads):
            assert_same_stats(ts.stats(x, others, where=where), expected, isa)
            with counting() as taken:
                accumulator.update(x, where=where)
        assert_same_stats(accumulator.stats(), expected, isa)
        stored, at = accumulator.to_bytes(), 0
        for channel, wanted in enumerate(sums):
            at = stored.find(wanted, at)
            assert at >= 0, f"channel {channel} on {isa}"
        assert taken["read_again"] == read_again


def full_significands(dtype, exponents, rng):
    """Odd ones, whose last bit is lost if anything rounds."""
    bits = ml_dtypes.finfo(dtype).nmant
    odd = rng.integers(2 ** (bits - 1), 2**bits, np.shape(exponents)) * 2 + 1
    return np.ldexp(odd.astype(float), exponents - bits).astype(dtype)


def binades(dtype):
    info = ml_dtypes.finfo(dtype)
    return np.arange(info.minexp - info.nmant, info.maxexp)


@windowed
@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("growth", [1.3, 2.6, 5.2])
def test_every_binade_beside_the_greatest_losses(dtype, deep, growth):
    """One element takes a run near or past its limit, and one in each binade tries its floor.

    The rest are equal, so whatever a level loses of them adds up and never cancels.
    """
    rng = np.random.default_rng(0)
    length, top = RUN_BYTES // np.dtype(dtype).itemsize, 12
    below = binades(dtype)[binades(dtype) < top - 4][-56:]
    runs = np.empty((48, 2, length), dtype)
    for gap, (before, run) in enumerate(runs):
        before[:] = 2.0 ** (top - 28) if deep else 0
        before[0] = 2.0**top
        run[:] = full_significands(dtype, top - gap - 5, rng)
        run[rng.choice(length, len(below), False)] = full_significands(dtype, below, rng)
        run[0] = growth * 2**top
    check_sums(runs.ravel())


@windowed
@pytest.mark.parametrize("gap", [9, 12, 19, 26, 45, 90])
def test_runs_of_nothing_but_the_largest_tiny_elements(dtype, gap):
    """They fill the next window down, and smaller ones try its floor."""
    rng = np.random.default_rng(gap)
    length = RUN_BYTES // np.dtype(dtype).itemsize
    exponents = np.full((8, 2, length), 15)
    exponents[:, 1] -= gap + np.arange(8)[:, None]
    exponents[:, 1, ::64] -= np.arange(length // 64) % 50
    check_sums(full_significands(dtype, exponents, rng).ravel())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("masked", [False, True])
def test_a_tiny_element_at_each_distance_and_place_in_a_block(dtype, masked):
    """The large ones fill a block's sums to just under a power of two, or to just over it."""
    rng = np.random.default_rng(0)
    large = rng.uniform(1, 4, (700, 1)) * rng.uniform(0.98, 1, (700, 256))
    x = (2.0**12 * large).astype(dtype)
    x[np.arange(700), rng.integers(0, 256, 700)] = full_significands(
        dtype, rng.integers(-14, 10, 700), rng
    )
    check_sums(x.ravel(), where=rng.random(x.size) < 0.99 if masked else None)


@windowed
def test_every_length_of_a_last_vector(dtype):
    rng = np.random.default_rng(0)
    for length in range(1, 67):
        x = full_significands(dtype, rng.choice(binades(dtype), length), rng)
        x[rng.random(length) < 0.1] = rng.choice([0, -0.0, np.nan])
        check_sums(-x if length % 2 else x)


@windowed
@pytest.mark.parametrize("special", [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], ids=repr)
@pytest.mark.parametrize("sign", [1, -1])
def test_special_values_that_come_and_go(dtype, special, sign):
    x = (sign * np.abs(sample("ordinary", np.float32, 90_000)) + sign * 2**-20).astype(dtype)
    x[[3, 20_000, 20_001]] = x[40_000:60_000] = special
    check_sums(x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [((30_000,), None), ((700, 67), 1), ((9000, 3), 1), ((70, 200), 0), ((6, 9, 1100), 1)],
    ids=["along", "across", "packed", "transposed", "interleaved"],
)
@pytest.mark.parametrize("masked", [False, True])
def test_sums_that_outgrow_their_balls_are_read_once(dtype, shape, channel_axis, masked):
    rng = np.random.default_rng(0)
    x = full_significands(dtype, rng.choice(binades(dtype).clip(-80, 80), shape), rng)
    x[rng.random(shape) < 0.5] *= -1
    x.flat[[5, -5]] = np.nan, np.inf
    check_sums(x, channel_axis, rng.random(shape) < 0.9 if masked else None)


@pytest.mark.parametrize(("shape", "channel_axis"), [((300_000,), None), ((9000, 33), 1)], ids=str)
def test_threads_merge_their_tails(shape, channel_axis):
    check_sums(sample("finite_bits", np.float32, shape), channel_axis, threads=3)


@pytest.mark.parametrize("reach", [290, 400])
def test_sums_that_outgrow_their_tails_are_read_again(reach):
    rng = np.random.default_rng(0)
    x = full_significands("float64", rng.integers(-reach, reach, (500, 9)), rng)
    check_sums(x, read_again=1)
    check_sums(x, 1, read_again=9)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_whole_runs_of_each_float8(dtype):
    """The largest of each band fills its integer sums as far as they go."""
    patterns = np.arange(256, dtype="u1").view(dtype)
    check_sums(np.repeat(patterns[:, None], 8192 + 5, 1), 0)
    check_sums(np.repeat(np.sort(patterns.astype("f4")).astype(dtype), 1000))
    check_sums(np.tile(patterns[np.isfinite(patterns)], 50))
