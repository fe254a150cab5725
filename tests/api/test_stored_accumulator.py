import contextlib
import itertools
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from checks import run_script
from fuzzing import mutated, seeded_rounds

import tensorstats as ts

FIXTURES = Path(__file__).parents[1] / "fixtures"
BODY = slice(24, -4)


def example(name):
    """What the fixtures hold."""
    channel_axis, types = {
        "channels": (-1, ["float32"]),
        "mixed": (None, ["int8", "bfloat16", "float32", "float64"]),
    }[name]
    accumulator = ts.Accumulator(channel_axis, distribution=True)
    for dtype in types:
        accumulator.update((np.arange(-12, 24).reshape(12, 3) * 1.5).astype(dtype))
    accumulator.update(np.float32([[np.nan, np.inf, -np.inf]]))
    return accumulator


def sealed(body, version=1, length=None):
    """A body in an envelope, as docs/formats.md has it."""
    start = b"\x89TSACC\r\n" + struct.pack("<IQ", version, len(body) if length is None else length)
    return start + struct.pack("<I", zlib.crc32(start)) + body + struct.pack("<I", zlib.crc32(body))


every_example = pytest.mark.parametrize("name", ["channels", "mixed"])


@every_example
def test_version_1_opens_whole(name):
    stored = ts.Accumulator.from_bytes((FIXTURES / f"accumulator_v1_{name}.bin").read_bytes())
    assert stored.to_bytes() == example(name).to_bytes()
    assert np.sum(stored.stats().sum) == {"channels": 297, "mixed": 1185}[name]
    assert np.min(stored.quantile(0)) == -18


@every_example
def test_pickles_hold_the_stored_form_and_public_names(name):
    accumulator = example(name)
    pickled = pickle.dumps(accumulator)
    assert accumulator.to_bytes() in pickled
    assert b"tensorstats._" not in pickled
    assert pickle.loads(pickled).stats() == accumulator.stats()


def test_every_cut_and_every_changed_byte_is_named():
    data = example("channels").to_bytes()
    assert sealed(data[BODY]) == data
    for i in range(len(data)):
        with pytest.raises(ValueError, match="cut short"):
            ts.Accumulator.from_bytes(data[:i])
        with pytest.raises(ValueError, match="altered"):
            ts.Accumulator.from_bytes(data[:i] + bytes([data[i] ^ 16]) + data[i + 1 :])
    with pytest.raises(ValueError, match="1 more follow"):
        ts.Accumulator.from_bytes(data + b"\n")
    with pytest.raises(ValueError, match=r"version 2, which is newer.*upgrade it$"):
        ts.Accumulator.from_bytes(sealed(data[BODY], version=2))


def test_a_forged_length_asks_for_no_memory(tmp_path):
    body = example("channels").to_bytes()[BODY]
    first_block = 12 + 3 * 184
    forgeries = [sealed(body, length=2**60)] + [
        sealed(body[:place] + struct.pack("<I", length) + body[place + 4 :])
        for place in (4, 8, first_block + 4)  # the numbers of channels, of blocks and of rows
        for length in (4000, 2**24, 2**32 - 1)
    ]
    (tmp_path / "forgeries").write_bytes(pickle.dumps(forgeries))
    script = """
        import pickle, pytest, resource
        forgeries = pickle.load(open("forgeries", "rb"))
        size = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (size * resource.getpagesize() + 2**18, -1))
        for forgery in forgeries:
            with pytest.raises(ValueError, match="altered|cut short"):
                ts.Accumulator.from_bytes(forgery)
    """
    run_script(script, cwd=tmp_path)


@pytest.mark.fuzz
@pytest.mark.filterwarnings("ignore:.*mask sentinel")
def test_fuzzed_bodies_with_valid_checksums():
    bodies = [example(name).to_bytes()[BODY] for name in ("channels", "mixed")]
    for dtype, channel_axis in itertools.product(["bool", "u8", "float8_e5m2", "f2"], [None, 1]):
        accumulator = ts.Accumulator(channel_axis, distribution=dtype != "u8")
        accumulator.update(np.arange(6).reshape(2, 3).astype(dtype))
        bodies.append(accumulator.to_bytes()[BODY])
    accepted = 0
    for rng in seeded_rounds(500):
        try:
            accumulator = ts.Accumulator.from_bytes(sealed(mutated(rng, rng.choice(bodies))))
        except ValueError as error:
            assert "altered" in str(error)  # noqa: PT017
            continue
        accepted += 1
        assert pickle.loads(pickle.dumps(accumulator)).stats() == accumulator.stats()
        if accumulator.distribution:
            accumulator.pooled().quantile([0, 0.5, 1])
            accumulator.quantile([0, 0.5, 1])
            accumulator.histogram(3, (-1, 1))
        with contextlib.suppress(ValueError, OverflowError):  # past a limit, or of other channels
            accumulator.merge(accumulator + accumulator)
            accumulator.update(np.ones((2, 3), rng.choice(["i1", "f2", "f4", "f8"])))
        assert pickle.loads(pickle.dumps(accumulator)).stats() == accumulator.stats()
    print(f"{rng.round + 1:,} bodies, of which {accepted:,} were accepted")
    assert accepted > 0


def test_a_buffer_with_gaps_is_a_type_error():
    spaced = np.frombuffer(ts.Accumulator().to_bytes(), np.uint8).repeat(2)[::2]
    for data in (spaced, memoryview(spaced)):
        with pytest.raises(TypeError, match="contiguous"):
            ts.Accumulator.from_bytes(data)
