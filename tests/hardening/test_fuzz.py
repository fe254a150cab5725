"""Fuzzes DLPack descriptors, and every kind of call on random views."""

import math
import warnings

import dot_reference
import numpy as np
import pytest
import reference
import stand_in_cuda
from checks import ISAS, assert_same_bits, assert_same_stats, settings
from fuzzing import EDGE_WORDS, seeded_rounds
from samples import CODED_FLOATS, SAMPLES, sample
from stand_ins import capsule_of, describe
from workloads import accumulated, plain

import tensorstats as ts

pytestmark = pytest.mark.fuzz


class Producer:
    def __init__(self, x):
        self.array, self.descriptor = x, describe(x, x.ctypes.data, self.__dlpack_device__())
        self.extents, self.steps = self.descriptor.shape, self.descriptor.strides

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, max_version=None):
        return capsule_of(self.descriptor)


def random_view(rng, dtype, shape, kind):
    """With any strides that stay inside the buffer: overlapping, negative or zero."""
    steps = [
        rng.choice([0, 1, 1, -1, 2, 3, -5, *shape, math.prod(shape[i + 1 :])])
        for i in range(len(shape))
    ]
    spans = [step * max(extent - 1, 0) for step, extent in zip(steps, shape, strict=True)]
    buffer = sample(kind, dtype, sum(map(abs, spans)) + 1, rng.randrange(2**32))
    first = buffer[-sum(span for span in spans if span < 0) :]
    return np.lib.stride_tricks.as_strided(
        first.view(f"u{dtype.itemsize}"), shape, [step * dtype.itemsize for step in steps]
    ).view(dtype)


def random_array(rng):
    shape = [3000]
    while math.prod(shape) > 2000:
        shape = rng.choices([0, 1, 1, 2, 2, 3, 3, 5, 8, 17, 64, 70, 300], k=rng.randrange(6))
    return random_view(rng, rng.choice(reference.DTYPES), shape, rng.choice(list(SAMPLES)))


def spoil(rng, producer):
    """In a way that can be told from the descriptor alone, or that does no harm."""
    descriptor, axis = producer.descriptor, rng.randrange(max(producer.array.ndim, 1))
    match rng.randrange(7):
        case 0:
            field = rng.choice(["major", "minor", "flags", "device_type", "code", "lanes"])
            setattr(descriptor, field, rng.choice([*EDGE_WORDS, *range(20)]))
        case 1:
            descriptor.bits = rng.choice([0, 1, 4, 7, 24, 128, 255])
        case 2:
            descriptor.ndim = rng.choice([-1, 65, 2**31 - 1, -(2**31)])
        case 3:
            producer.extents[axis] = rng.choice([-1, -(2**63), 2**63 - 1, 2**60])
        case 4:
            producer.steps[axis] = rng.choice([2**56, -(2**61), 2**63 - 1, -(2**63)])
        case 5:
            descriptor.byte_offset = rng.choice([2**56, 2**63, 2**64 - 1])
        case 6:
            setattr(descriptor, *rng.choice([("data", 0), ("shape", None)]))


def test_dlpack_descriptors():
    refused = 0
    for rng in seeded_rounds(3000):
        producer = Producer(random_array(rng))
        expected = ts.stats(producer.array)
        assert ts.stats(producer) == expected
        spoil(rng, producer)
        try:
            assert ts.stats(producer).size == expected.size
        except (BufferError, TypeError, ValueError):
            refused += 1
    assert refused > 1500


def test_the_planner():
    for rng in seeded_rounds(200):
        x = random_array(rng)
        axes = [axis for axis in range(x.ndim) if rng.random() < 0.6]
        axis = tuple(rng.sample(axes, len(axes)))
        if ts.count_nonzero(x, axis).size > 100:
            axis = None
        where = rng.choice([None, random_view(rng, np.dtype(bool), x.shape, "ordinary")])
        options = {
            "where": where,
            "device": rng.choice(["cpu"] * 9 + ["vulkan"] * (x.dtype == "f4")),
        }
        with settings(rng.choice(ISAS), shortcuts=rng.random() < 0.8):
            found = ts.stats(x, axis, **options)
            assert_same_stats(found, reference.stats(x, axis, where=where), rng.round)
            if np.all(found.size) and all(x.shape[i] for i in axis or ()):
                expected = reference.reduce("argmin", x, axis, where=where)
                assert_same_bits(ts.argmin(x, axis, **options), expected, rng.round)


def test_pairs_of_views():
    for rng in seeded_rounds(200):
        a = np.atleast_1d(random_array(rng))
        axis, dtype = rng.randrange(a.ndim), rng.choice([a.dtype, rng.choice(reference.DTYPES)])
        b = random_view(rng, dtype, a.shape, rng.choice(list(SAMPLES)))
        where = rng.choice([None, random_view(rng, np.dtype(bool), a.shape, "ordinary")])
        options = {"axis": axis, "where": where, "dtype": rng.choice(reference.FLOATS)}
        if math.prod(np.delete(a.shape, axis)) <= 400:
            with settings(rng.choice(ISAS), shortcuts=rng.random() < 0.8):
                found = ts.vecdot(a, b, **options)
            assert_same_bits(found, dot_reference.vecdot(a, b, **options), rng.round)


def test_matmul_and_cumsum_of_views():
    for rng in seeded_rounds(100):
        a = np.atleast_2d(random_array(rng))
        shape = (*a.shape[:-2][rng.randrange(2) :], a.shape[-1], rng.choice([1, 2, 5, 13, 30]))
        b = random_view(rng, rng.choice(reference.DTYPES), shape, rng.choice(list(SAMPLES)))
        axis, dtype = rng.choice([None, *range(a.ndim)]), rng.choice(reference.FLOATS)
        with settings(rng.choice(ISAS)):
            found = ts.matmul(a, b, dtype=dtype), ts.cumsum(a, axis, dtype=dtype)
        with settings(shortcuts=False):
            assert_same_bits(found[0], ts.matmul(a.copy(), b.copy(), dtype=dtype), rng.round)
            assert_same_bits(found[1], ts.cumsum(a.copy(), axis, dtype=dtype), rng.round)


FORMATS = [*ts._tensorstats.BLOCK_FORMATS, "int8", "uint4", "float8_e4m3fn", "float16"]


def random_call(rng, x):
    """A function of an array like x. Many are refused, as for an axis that x lacks."""
    axis, format_ = rng.choice([None, 0, -1]), rng.choice(FORMATS)
    cast = rng.choice([{}, {"channel_axis": axis}, {"block_size": rng.choice([1, 5, 32, 2048])}])
    q, method = [0, rng.random(), 1], rng.choice(["linear", "lower", "midpoint"])
    bins, other = rng.choice([1, 7, 300]), sample("with_specials", "f4", x.shape, rng.round)
    return rng.choice(
        [
            lambda x: ts.stats(x, axis),
            lambda x: ts.histogram(x, bins),
            lambda x: ts.nanquantile(x, q, axis, method=method),
            lambda x: accumulated(x, axis),
            lambda x: ts.compare(x, other, axis),
            lambda x: repr(ts.cast_report(x, format_, **cast)),
            lambda x: ts.fake_quantize(x, format_, **cast),
        ]
    )


def outcome(call, x):
    with warnings.catch_warnings(action="ignore"):
        try:
            return plain(call(x))
        except (ValueError, TypeError, OverflowError) as error:
            return type(error)


def test_distributions_casts_and_comparisons_of_views():
    refused = 0
    for rng in seeded_rounds(600):
        x = random_array(rng)
        x = x.view(rng.choice([x.dtype, *CODED_FLOATS, "int4", "uint4"])) if x.itemsize == 1 else x
        call = random_call(rng, x)
        with settings("generic", shortcuts=False):
            expected = outcome(call, x.copy())
        with settings(rng.choice(ISAS)):
            assert outcome(call, x) == expected, rng.round
        refused += isinstance(expected, type)
    assert refused < rng.round / 2


def test_views_of_cuda_tensors(monkeypatch):
    """The stand-in complains of a read outside a tensor."""
    monkeypatch.setenv("TENSORSTATS_CUDA", "1")
    for rng in seeded_rounds(20):
        x = random_array(rng)
        call, tensor = random_call(rng, x), stand_in_cuda.tensor_like(x, rng.randrange(9))
        assert outcome(call, tensor) == outcome(call, x), rng.round
        assert stand_in_cuda.take_complaint() == "", rng.round


def test_long_runs_of_changing_data():
    """The fast kernels choose their arithmetic for each block, from the blocks before it."""
    for rng in seeded_rounds(60):
        dtype, columns = rng.choice(reference.FLOATS), rng.choice([1, 2, 7, 16, 130, 4099])
        kinds = rng.choices(["ordinary"] * 5 + list(SAMPLES), k=rng.randrange(1, 9))
        runs = [sample(kind, dtype, int(4099 * 30 ** rng.random()), rng.round) for kind in kinds]
        x = np.concatenate(runs)
        x = x[x.size % columns :].reshape(-1, columns)
        op = rng.choice([ts.stats, ts.sum, ts.var, accumulated])
        axis = rng.choice([None, 1] if op is accumulated else [None, 0, 1])
        with settings(shortcuts=False):
            expected = plain(op(x, axis))
        with settings(rng.choice(ISAS), rng.choice([1, 3])):
            assert plain(op(x, axis)) == expected, rng.round
