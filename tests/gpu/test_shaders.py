"""Work that is cut up, spilled and stretched to the shaders' bounds still gives the CPU's bits."""

import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from checks import (
    VULKAN_PATHS,
    assert_same_bits,
    assert_same_stats,
    check,
    counting,
    device_limits,
)
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from samples import cancelling, sample

import tensorstats as ts

ROUND = 128  # elements that a thread takes between two looks at its window
DISPATCH = 32 * ROUND  # and at most in one dispatch
SOME_DTYPES = [np.dtype(d) for d in ("i1", "bfloat16", "f4", "f8")]


def check_against_cpu(op, x, axis=None, **args):
    """Returns the counters of the call on resident data."""
    expected = getattr(ts, op)(x, axis, **args)
    for path in VULKAN_PATHS:
        with counting() as taken:
            actual = path(op, x, axis, **args)
        if op == "stats":
            assert_same_stats(actual, expected.to_dict(), path)
        else:
            assert_same_bits(actual, expected, path)
    return taken


small_limits = st.fixed_dictionaries(
    {
        "block_bytes": st.sampled_from([0, 2**10, 2**14]),
        "staging_bytes": st.sampled_from([0, 2**9, 2**13]),
        "batch_elements": st.sampled_from([0, 2**9, 2**13]),
        "threads": st.sampled_from([0, 1, 2**4, 2**8]),
        "lanes": st.sampled_from([0, 1, 2]),
    }
)


@pytest.mark.every_driver
@given(calls([1, 2, 3, 8, 17, 64, 300, 1100, 5000], 40_000, SOME_DTYPES), small_limits)
def test_any_layout_under_any_limits(call, limits):
    x, axis, args = call
    with device_limits(**limits):
        if np.all(ts.stats(x, axis, **args).size):
            check_against_cpu("argmax", x, axis, **args)
        check_against_cpu("stats", x, axis, **args)


@pytest.mark.parametrize("limit", ["block_bytes", "staging_bytes", "batch_elements"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_each_limit_forces_more_batches(limit, axis):
    x = sample("with_specials", np.float32, (200, 333))
    signs = np.where(x < 0, -1, 1).astype(np.int8)
    roomy = check_against_cpu("stats", x, axis)
    with device_limits(**{limit: 1024}):
        assert check_against_cpu("stats", x, axis)["submissions"] > 2 * roomy["submissions"]
        check_against_cpu("prod", signs, axis)
        check_against_cpu("nanargmin", x, axis, where=x != 0)


def test_a_host_array_crosses_once_in_pieces():
    x = sample("ordinary", np.float32, (2000, 999))
    with device_limits(staging_bytes=2**18), counting() as taken:
        ts.sum(x.T, 0, device="vulkan")
    assert taken["bytes_to_device"] == x.nbytes
    assert taken["submissions"] >= x.nbytes // 2**18


@pytest.mark.slow
def test_an_array_larger_than_a_binding():
    x = np.resize(sample("with_specials", np.float32, 1_000_003), (2**12 + 3, 2**13 + 1))
    x[-1, -1] = 1e30
    assert x.nbytes > 128 * 2**20  # lavapipe's limit, and the least that Vulkan allows
    for axis in (None, 0, 1):
        check_against_cpu("stats", x, axis)


@pytest.mark.slow
def test_a_million_short_rows_are_rounded_on_the_device():
    x = sample("long_tailed", np.float32, (2**20 + 5, 3))
    assert check_against_cpu("std", x, 1)["shader_results"] == len(x)


def test_lazy_negation():
    x = sample("with_specials", np.float32, (30, 40))
    check_against_cpu("stats", torch._neg_view(torch.from_numpy(x)), 1)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64], ids=str)
@pytest.mark.parametrize("axis", [None, 0, 1])
class TestSpills:
    def spills(self, x, axis):
        check("stats", x, axis)
        return check_against_cpu("stats", x, axis)["shader_spills"] > 0

    def steady(self, dtype):
        return (1 + np.random.default_rng(0).random((40, 600))).astype(dtype)

    @pytest.mark.parametrize("value", [0.0, -0.0, np.nan, np.inf, -3])
    def test_none_for_zeros_or_specials(self, dtype, axis, value):
        x = self.steady(dtype)
        x[20, 333] = value
        assert not self.spills(x, axis)

    @pytest.mark.parametrize("value", [2.0**40, -(2.0**-60), 2.0**-130])
    def test_a_lone_value_outside_the_window(self, dtype, axis, value):
        x = self.steady(dtype)
        x[20, 333] = value
        assert self.spills(x, axis)

    @pytest.mark.parametrize("threads", [0, 1])
    def test_a_window_that_has_to_move(self, dtype, axis, threads):
        scales = 2.0 ** (50 * (np.arange(24_000) // 500 % 4) - 100).reshape(40, 600)
        with device_limits(threads=threads):
            assert self.spills((self.steady(np.float64) * scales).astype(dtype), axis)
            assert self.spills(cancelling(dtype, 3000).reshape(10, 600), axis)


def test_a_round_that_spills_counts_once_for_its_subgroup():
    x = np.ones((32, 5 * ROUND), np.float32)  # each row is a thread's
    x[3, 9] = x[20, 50] = x[20, 51] = x[31, 3 * ROUND] = 2.0**-40
    accumulator = ts.Accumulator(0)
    with device_limits(threads=32, lanes=1), counting() as taken:
        accumulator.update(ts.to_device(x))
        accumulator.stats()
    assert (taken["shader_spills"], taken["shader_rounds"]) == (2, 5)


def test_outliers_of_a_thousand_times_the_rest_do_not_spill():
    x = np.ones(10_000, ml_dtypes.bfloat16)
    x[999::1000] = 1000
    assert check_against_cpu("stats", x)["shader_spills"] == 0


@pytest.mark.parametrize("dtype", ["float16", "float8_e4m3fn", "float8_e5m2"])
def test_every_value_of_a_narrow_float_is_read_exactly(dtype):
    """Each fills a step of its own. None spills, not even a denormal."""
    size = np.dtype(dtype).itemsize
    x = np.arange(256**size, dtype=f"u{size}").view(dtype).repeat(8).reshape(-1, 8)
    assert check_against_cpu("stats", x, 1)["shader_spills"] == 0


@pytest.mark.parametrize("dtype", reference.FLOATS, ids=str)
def test_the_edges_of_every_window_lose_nothing(dtype):
    """One thread takes a whole dispatch of elements with full significands. The first step sets
    its window, and the rest lie some binades away, on either side of its top or its base."""
    info, unsigned = ml_dtypes.finfo(dtype), np.dtype(f"u{dtype.itemsize}")
    top = 2**info.nexp - 2
    firsts = np.unique(np.linspace(0, top, 9).astype(np.int64))
    distances = np.r_[7:15, -27:-15]
    exponents = np.clip(firsts[:, None] + distances, 0, top).reshape(-1, 1)
    exponents = np.repeat(exponents, DISPATCH + ROUND, 1)
    exponents[:, :8] = np.repeat(firsts, len(distances))[:, None]
    x = (((exponents.astype(np.uint64) + 1) << info.nmant) - 1).astype(unsigned).view(dtype)
    with device_limits(threads=1):
        for signed in (x, -x):
            on_device, on_cpu = ts.Accumulator(0), ts.Accumulator(0)
            on_device.update(ts.to_device(signed))
            on_cpu.update(signed)
            assert on_device.to_bytes() == on_cpu.to_bytes()


def test_digits_that_wrap_pass_their_carries_on():
    """Every large element leaves its window, and adds nearly the most to one digit of one slot."""
    x = np.full((48, DISPATCH), 2**24 - 1, np.float32) * 2 ** np.arange(48, dtype="f4")[:, None]
    x[1::2] *= -1
    x[:, :: 2 * ROUND], x[:, ROUND :: 2 * ROUND] = 2.0**127, -(2.0**127)  # keep the window away
    with device_limits(threads=1):
        assert check_against_cpu("sum", x, 1)["shader_spills"] > 0


def test_a_device_accumulators_digits_wrap_and_carry():
    """Each update adds nearly 2^23 to a digit of each sum."""
    x = np.float32([[2**23 - 1, 1 - 2**23]]) * np.float32(2.0**-5)
    resident, on_device, on_cpu = ts.to_device(x), ts.Accumulator(1), ts.Accumulator(1)
    for _ in range(300):
        on_device.update(resident)
        on_cpu.update(x)
    assert on_device.to_bytes() == on_cpu.to_bytes()


@pytest.mark.parametrize("dtype", reference.INTEGERS[1:], ids=str)
def test_the_largest_integers_overflow_nothing(dtype):
    limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    with device_limits(threads=1):
        check_against_cpu("stats", np.repeat(limits[:, None], 3 * DISPATCH, 1), 1)


@pytest.mark.every_driver
@pytest.mark.parametrize(
    ("op", "dtype"), [("stats", "f4"), ("stats", "f8"), ("argmax", "f8"), ("prod", "f8")]
)
def test_the_longest_loops_stay_below_lavapipes_cap(op, dtype):
    """One thread, with every element refused and read again, or with many loops to step through.
    A loop that was cut short would raise, or change the result."""
    x = sample("finite_bits", np.dtype(dtype), (2, 9 * DISPATCH))
    x = np.sign(x) if op == "prod" else x
    deep = np.broadcast_to(x[0, : 2**15].reshape((2,) * 15), (2,) * 16)
    with device_limits(threads=1):
        check_against_cpu(op, x, 1, where=x != 1)
        check_against_cpu(op, deep, tuple(range(0, 16, 2)))
