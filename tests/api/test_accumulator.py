import contextlib
import copy
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import torch
from checks import (
    ISAS,
    allocated_bytes,
    assert_same_bits,
    assert_same_stats,
    counting,
    every_place,
    settings,
)
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from reference import DTYPES, FLOATS
from samples import SAMPLES, cancelling, sample
from stand_ins import Accelerator

import tensorstats as ts
from tensorstats._inputs import pages as _pages

FRACTIONS = np.linspace(0, 1, 41)


def accumulated(batches, channel_axis=None, distribution=True, **arguments):
    accumulator = ts.Accumulator(channel_axis, distribution)
    for batch in batches:
        accumulator.update(batch, **arguments)
    return accumulator


def lower_quantiles(x):
    values = reference.numbers(x).astype(float)
    return np.quantile(values[np.isfinite(values)], FRACTIONS, method="lower")


def assert_within_one_percent(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=np.finfo(float).tiny)


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(d, marks=[pytest.mark.every_driver] * (d == np.float32)) for d in DTYPES],
    ids=str,
)
@pytest.mark.parametrize("channel_axis", [None, 0])
def test_any_batching_order_and_device_gives_the_same_bytes(dtype, channel_axis):
    x = np.stack([sample(kind, dtype, 3000) for kind in SAMPLES])
    whole = accumulated([x], channel_axis)
    assert_same_stats(whole.stats(), ts.stats(x, None if channel_axis is None else 1).to_dict())
    for part in (x, x[:, :1], np.array([[np.nan], [0]])):
        stored = accumulated([part], channel_axis).to_bytes()
        assert ts.Accumulator.from_bytes(stored).to_bytes() == stored
    batches = np.split(x, [0, 1, 70, 2900], axis=1)[::-1]
    for place in every_place():
        parts = [ts.Accumulator(channel_axis, distribution=True) for _ in range(2)]
        for i, batch in enumerate(batches):
            place(parts[i % 2].update, np.asfortranarray(batch) if i % 3 else batch)
        assert (parts[1] + parts[0]).to_bytes() == whole.to_bytes(), place

    if channel_axis == 0:
        assert_within_one_percent(whole.quantile(FRACTIONS).T, list(map(lower_quantiles, x)))
        assert whole.pooled().stats() == ts.stats(x)
    assert_within_one_percent(whole.pooled().quantile(FRACTIONS), lower_quantiles(x))
    if channel_axis is None and dtype.itemsize <= 2:
        assert whole.quantile(FRACTIONS).tolist() == lower_quantiles(x).tolist()
        for actual, expected in zip(whole.histogram(19), ts.histogram(x, 19), strict=True):
            np.testing.assert_array_equal(actual, expected)


@given(
    calls([0, 1, 3, 17, 70, 2100], 30_000), st.integers(0, 3), st.sampled_from(["cpu", "vulkan"])
)
def test_any_layout(call, axis, device):
    x, _, args = call
    channel_axis = axis if axis < x.ndim and x.shape[axis] < 100 else None
    others = tuple(i for i in range(x.ndim) if i != channel_axis)
    accumulator = accumulated([x], channel_axis, where=args["where"], device=device)
    expected = ts.stats(x, others, where=args["where"], ddof=1)
    assert_same_stats(accumulator.stats(ddof=1), expected.to_dict())
    assert_same_bits(accumulator.histogram()[0].sum(axis=-1), expected.count)
    assert copy.copy(accumulator).to_bytes() == accumulator.to_bytes()


@pytest.mark.parametrize("kind", ["ordinary", "finite_bits", "long_tailed", "with_specials"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(1, 600_000), (5, 120_000), (120_000, 5), (1500, 400)], ids=str)
def test_batches_that_threads_share(kind, dtype, shape):
    x = sample(kind, dtype, shape)
    channel_axis = int(np.argmin(shape))
    with settings(threads=5):
        actual = accumulated([x, x], channel_axis, distribution=False).stats()
    assert_same_stats(actual, ts.stats(np.stack([x, x]), (0, 2 - channel_axis)).to_dict())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_data_whose_range_widens_and_narrows(dtype):
    rng = np.random.default_rng(0)
    spans = np.repeat([0, 20, 34, 38, 0, 60, 20, 0], 21 * 1024)  # in binades
    x = (rng.standard_normal(spans.shape) * 2 ** -(spans * rng.random(spans.shape))).astype(dtype)
    x[rng.integers(0, len(x), 9)] = np.nan
    mask = rng.random(len(x)) < 0.9
    with settings(shortcuts=False):
        expected = accumulated(np.array_split(x[mask], 300), distribution=False)
    assert_same_stats(expected.stats(), reference.stats(x, where=mask))
    for isa in ISAS:
        with settings(isa):
            assert accumulated([x], None, False, where=mask).to_bytes() == expected.to_bytes()
            assert accumulated([x[mask]], None, False).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f4"])
def test_a_sketch_finds_the_one_element_outside_its_pages(dtype):
    known = np.resize([1, 1.99, 2, 3.9, 16], (64, 2)).astype(dtype)
    for isa in ISAS:
        for sign in (1, -1):
            for stranger in (0.99, 4, 15.9, 32, -1, 0.0, -0.0, 2**-20, np.inf):
                batches = sign * known, sign * known
                batches[1][40, 1] = sign * stranger
                apart, together = (ts.Accumulator(1, distribution=True) for _ in range(2))
                with settings(isa):
                    apart.update(batches[0])
                    apart.update(batches[1])
                    together.update(np.concatenate(batches))
                assert apart.to_bytes() == together.to_bytes(), (isa, sign, stranger)


def test_sums_cancel_across_batches():
    assert accumulated(np.split(cancelling(np.float64, 5000), 100)).stats().sum == 0


@pytest.mark.parametrize("channel_axis", [None, -1])
@pytest.mark.slow
def test_mixed_types(channel_axis):
    batches = [sample("with_specials", dtype, (200, 3)) for dtype in DTYPES]
    joined = np.concatenate([batch.astype(float) for batch in batches])
    forward = accumulated(batches, channel_axis)
    assert forward.stats() == ts.stats(joined, channel_axis and 0)
    assert (
        forward.to_bytes() == accumulated(map(ts.to_device, batches[::-1]), channel_axis).to_bytes()
    )
    assert_within_one_percent(forward.pooled().quantile(FRACTIONS), lower_quantiles(joined))
    assert accumulated([np.int64(2**62 + 1), np.float32(-(2**62))]).stats().sum == 1


def test_ragged_masked_batches_of_tensors():
    accumulator, kept = ts.Accumulator(-1), []
    for tokens in (3, 9, 1):
        x = torch.randn(2, tokens, 5, requires_grad=True).bfloat16()
        mask = torch.arange(2 * tokens).reshape(2, tokens) % 3 > 0
        accumulator.update(x, mask[..., None])
        kept.append(x[mask])
    assert accumulator.stats() == ts.stats(torch.cat(kept), 0)


def test_tensors_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(_pages, "PAGE_ELEMENTS", 1000)
    x = sample("with_specials", np.float32, (900, 7))
    assert accumulated([Accelerator(x)], 1).to_bytes() == accumulated([x], 1).to_bytes()
    assert_same_bits(ts.nanquantile(Accelerator(x), 0.3, 0), ts.nanquantile(x, 0.3, 0))
    assert vars(ts.compare(Accelerator(x), Accelerator(2 * x))) == vars(ts.compare(x, 2 * x))


def test_a_histogram_misplaces_only_elements_near_an_edge():
    x = sample("ordinary", np.float32, (50_000, 3))
    counts, edges = accumulated([x], 1).histogram(16)
    assert_same_bits(edges, ts.histogram(x, 16)[1])
    for below, column in zip(counts.cumsum(axis=1), np.sort(x.T), strict=True):
        slack = 0.01 * np.abs(edges[1:])
        assert np.all(np.searchsorted(column, edges[1:] - slack) <= below)
        assert np.all(below <= np.searchsorted(column, edges[1:] + slack))


@pytest.mark.parametrize("channel_axis", [None, 0])
def test_an_accumulator_of_nothing(channel_axis):
    empty = ts.Accumulator(channel_axis, distribution=True)
    assert empty.stats() == ts.stats(np.zeros((0, 0)), None if channel_axis is None else 1)
    assert np.isnan(empty.quantile(0.5)).all()
    assert empty.histogram()[0].sum() == 0
    full = accumulated([np.float32([[1, 2]])], channel_axis)
    assert (copy.copy(empty) + full + empty).to_bytes() == full.to_bytes()


@pytest.mark.parametrize("channel_axis", [None, 1])
def test_updates_on_a_device_move_nothing_until_the_first_read(channel_axis):
    x = sample("with_specials", np.float32, (300, 600))
    resident, mask = ts.to_device(x), ts.to_device(x > -1)
    with counting() as updating:
        accumulator = accumulated([resident] * 3, channel_axis, where=mask)
    del resident, mask  # while the device may still be reading them
    with counting() as first_read:
        stored = accumulator.to_bytes()
    with counting() as later_reads:
        accumulator.stats(), accumulator.quantile(0.5)
    assert updating["bytes_from_device"] == updating["bytes_to_device"] == 0
    assert first_read["bytes_from_device"] > 0 == later_reads["submissions"]
    assert stored == accumulated([x] * 3, channel_axis, where=x > -1).to_bytes()


def test_a_failed_copy_from_an_accelerator_adds_nothing(monkeypatch):
    class Failing(Accelerator):
        def __getitem__(self, index):
            if len(self.copies) == self.failure:
                raise RuntimeError("the accelerator fell off the bus")
            return super().__getitem__(index)

    monkeypatch.setattr(_pages, "PAGE_ELEMENTS", 1000)
    accumulator = ts.Accumulator(0, distribution=True)
    for failure in (2, 6, 10):  # in each of the three passes
        tensor = Failing(np.ones((4, 1000)))
        tensor.failure = failure
        with pytest.raises(RuntimeError, match="fell off the bus"):
            accumulator.update(tensor)
    assert accumulator.to_bytes() == ts.Accumulator(0, distribution=True).to_bytes()
    accumulator.update(np.ones((2, 5)))  # nor has it fixed the channels
    assert accumulator.quantile(0.5).tolist() == [1, 1]


def test_concurrent_updates_merges_and_reads():
    x = sample("ordinary", np.float32, (64, 2000, 4))
    shared = ts.Accumulator(-1, distribution=True)

    def work(i):
        if i % 4 == 0:
            shared.merge(accumulated([x[i]], -1))
        else:
            shared.update(ts.to_device(x[i]) if i % 16 == 1 else x[i])
        return copy.copy(shared).stats().size[0] % 2000

    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(work, range(64)))
    assert shared.to_bytes() == accumulated([x], -1).to_bytes()


def test_an_interrupted_update_is_whole_or_absent():
    x = sample("ordinary", np.float32, (100, 20))
    accumulator = ts.Accumulator(1, distribution=True)
    fired, caught = [], 0

    def interrupt(*_):
        fired.append(True)  # Python drops an exception that is raised inside a finalizer
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for microseconds in range(20, 2000, 7):
            fired.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
                while not fired:
                    accumulator.update(x)
            except KeyboardInterrupt:
                caught += 1
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert caught > 200
    updates = accumulator.stats().size[0] // 100
    assert updates > 0
    assert accumulator.to_bytes() == accumulated([np.tile(x, (updates, 1))], 1).to_bytes()


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.slow
def test_a_signal_handler_cannot_spoil_an_update(device):
    x, accumulator, done = ts.to_device(np.ones(100, "f4"), device), ts.Accumulator(), []

    def handler(*_):
        with contextlib.suppress(() if device == "cpu" else ts.DeviceError):
            accumulator.stats()
            accumulator.update([1])
            done.append(1)
        signal.setitimer(signal.ITIMER_REAL, 1e-4)

    previous = signal.signal(signal.SIGALRM, handler)
    handler()
    try:
        for _ in range(3000):
            accumulator.update(x)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert accumulator.stats().sum == 300_000 + len(done)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.update(np.ones((2, 4))), ValueError, "has 3 channels along axis 1.*take 4"),
        (lambda a: a.update(ts.to_device(np.ones((2, 4)))), ValueError, "has 3 channels"),
        (lambda a: a.update(np.ones(3)), np.exceptions.AxisError, "channel_axis"),
        (lambda a: a.update(np.ones((2, 3), complex)), TypeError, "complex128"),
        (lambda a: a.update(np.ones((2, 3)), [1, 0, 1]), TypeError, "where must be boolean"),
        (lambda a: a.update(np.ones((2, 3)), device="tpu"), ts.DeviceError, "unknown device"),
        (lambda a: a.update(np.broadcast_to(1, (1, 2**30))), ValueError, "the limit is 16777216"),
        (lambda a: a.merge(accumulated([np.ones((2, 4))], 1)), ValueError, "has 3 channels"),
        (lambda a: a.merge(ts.Accumulator(0, True)), ValueError, "channel_axis=1 cannot merge"),
        (lambda a: a + ts.Accumulator(1), ValueError, "distribution=True cannot merge"),
        (lambda a: a.merge(3), TypeError, "only an Accumulator"),
        (lambda a: a.quantile(2), ValueError, "q must lie between"),
        (lambda a: a.histogram(0), ValueError, "bins must give"),
        (lambda _: ts.Accumulator().quantile(0.5), ValueError, "distribution=True"),
        (lambda _: ts.Accumulator().histogram(), ValueError, "distribution=True"),
    ],
)
def test_a_refusal_changes_nothing(call, error, message):
    accumulator = accumulated([np.float32([[1, 2, 3]])], 1)
    before = accumulator.to_bytes()
    with pytest.raises(error, match=message):
        call(accumulator)
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_total_overflows_up_to_the_limit_of_2_to_the_48(dtype):
    x = np.sort(sample("limits", dtype, 100))[[0, -1], np.newaxis]
    accumulator = accumulated([x], 0)
    for _ in range(48):
        accumulator.merge(accumulator)
    found, once = copy.copy(accumulator).stats(), ts.stats(x, 1)
    assert (found.size.tolist(), found.var.tolist()) == ([2**48] * 2, [0, 0])
    assert (found.mean.tolist(), found.rms.tolist()) == (once.mean.tolist(), once.rms.tolist())
    assert accumulator.histogram(2)[0].tolist() == [[2**48, 0], [0, 2**48]]
    with pytest.raises(OverflowError, match=r"at most 2\*\*48"):
        accumulator.update(x)


@pytest.mark.parametrize(("distribution", "mebibytes"), [(False, 4), (True, 128)])
def test_memory_of_4096_channels(distribution, mebibytes):
    rng, held = np.random.default_rng(0), []
    before = allocated_bytes()
    accumulator = ts.Accumulator(1, distribution)
    for batches in (4, 36):
        for _ in range(batches):
            accumulator.update(rng.standard_normal((256, 4096), "f4"))
        held.append(allocated_bytes() - before)
    assert held[1] < min(mebibytes * 2**20, 1.25 * held[0])
    with_it = allocated_bytes()
    del accumulator
    assert with_it - allocated_bytes() >= 4096 * 184  # so the measure does see its totals
