"""Many threads at once. CI repeats these under ThreadSanitizer."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from checks import settings
from workloads import X, workloads

import tensorstats as ts


def test_eight_callers_share_the_pool():
    works = list(workloads().values())
    expected = [work() for work in works]
    with settings(threads=4), ThreadPoolExecutor(8) as callers:
        assert [work() for work in works] == expected
        assert list(callers.map(lambda work: work(), works * 3)) == expected * 3


@pytest.mark.slow
def test_eight_callers_share_accumulators():
    left, right, expected = (ts.Accumulator(1, distribution=True) for _ in range(3))

    def work(i):
        (left, right)[i % 2].update(X)
        first, second = (left, right)[:: 1 if i % 3 else -1]
        return copy.copy(first + second).stats().size[0] % len(X)

    with settings(threads=4), ThreadPoolExecutor(8) as callers:
        assert not any(callers.map(work, range(16)))
    for _ in range(16):
        expected.update(X)
    assert (left + right).to_bytes() == expected.to_bytes()
