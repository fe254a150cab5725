"""Seeded fuzzing: a fixed number of rounds, or as many as fit in TENSORSTATS_FUZZ_SECONDS."""

import itertools
import os
import random
import time

EDGE_WORDS = [
    0,
    1,
    2,
    0x7F,
    0x80,
    0xFF,
    2**15,
    2**16 - 1,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**48,
    2**63,
    2**64 - 1,
]


def seeded_rounds(least):
    """A generator for each round. Its seed is the round's number, which a failure shows."""
    end = time.monotonic() + float(os.environ.get("TENSORSTATS_FUZZ_SECONDS", 0))
    for number in itertools.count():
        if number >= least and time.monotonic() > end:
            return
        rng = random.Random(number)
        rng.round = number
        yield rng


def mutated(rng, data):
    """A few bytes or words changed, dropped or repeated, most often near the start."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        place, size = int(len(data) * rng.random() ** 3), rng.choice([1, 2, 4, 8])
        word = (rng.choice(EDGE_WORDS) % 256**size).to_bytes(size, "little")
        piece = data[place : place + size]
        data[place : place + size] = rng.choice([word, word, rng.randbytes(size), b"", piece * 2])
    return bytes(data)
