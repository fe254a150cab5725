"""Fuzzes DLPack descriptors, and the planner against the reference."""

import ctypes
import math

import numpy as np
import pytest
import reference
from checks import ISAS, assert_same_bits, assert_same_stats, settings
from fuzzing import EDGE_WORDS, seeded_rounds
from samples import SAMPLES, sample

import tensorstats as ts

pytestmark = pytest.mark.fuzz

Int64s = ctypes.POINTER(ctypes.c_int64)
CODES = {"i": 0, "u": 1, "f": 2, "b": 6, "bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


class Descriptor(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = [
        *((name, ctypes.c_uint32) for name in ("major", "minor")),
        *((name, ctypes.c_uint64) for name in ("context", "deleter", "flags", "data")),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, Int64s) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    ]


class Producer:
    def __init__(self, x):
        self.array, self.extents = x, (ctypes.c_int64 * 64)(*x.shape)
        self.steps = (ctypes.c_int64 * 64)(*(stride // x.itemsize for stride in x.strides))
        code = CODES.get(x.dtype.name, CODES.get(x.dtype.kind))
        self.descriptor = Descriptor(
            1,
            0,
            0,
            0,
            0,
            x.ctypes.data - 5,
            1,
            0,
            x.ndim,
            code,
            8 * x.itemsize,
            1,
            self.extents,
            self.steps,
            5,
        )

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, max_version=None):
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(
            ctypes.addressof(self.descriptor), b"dltensor_versioned", None
        )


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
            if np.all(found.size):
                expected = reference.reduce("argmin", x, axis, where=where)
                assert_same_bits(ts.argmin(x, axis, **options), expected, rng.round)
