"""More elements, axes and bytes than fit."""

import mmap

import numpy as np
import pytest
from checks import extra_memory, run_script

import tensorstats as ts

pytestmark = pytest.mark.slow


def test_past_2_to_the_32_elements_along_one_axis():
    size = 2**32 + 9
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)  # which cost nothing until they are written
    pages.madvise(mmap.MADV_HUGEPAGE)
    x = np.frombuffer(pages, np.int8)
    x[[5, -2]] = -3, 7
    accumulator = ts.Accumulator(channel_axis=0)
    accumulator.update(x[np.newaxis])
    found = accumulator.stats()
    assert (found.size, found.zero_count, found.sum, found.mean) == (size, size - 2, 4, 4 / size)
    assert ts.argmax(x) == size - 2
    assert ts.histogram(x, 3, (-4, 8))[0].tolist() == [1, size - 2, 1]


def test_64_axes_everywhere():
    x = np.arange(24.0).reshape(2, *[1] * 61, 3, 4)
    accumulator = ts.Accumulator(63, distribution=True)
    accumulator.update(x)
    assert accumulator.stats() == ts.stats(x.reshape(6, 4), 0)
    for device in ("cpu", "vulkan"):
        assert ts.median(x, (0, 62), keepdims=True, device=device).ravel().tolist() == [
            10,
            11,
            12,
            13,
        ]
        assert ts.histogram(x, 2, device=device)[0].tolist() == [12, 12]
    assert ts.compare(x, x + 1, 63).max_abs.shape == x.shape[:-1]
    assert ts.cast_report(x, "int8", channel_axis=62).overflow_count == 0


def test_a_mapped_file_larger_than_the_memory_allowed(tmp_path):
    result = run_script(f"""
        import pytest, re, resource
        stored = np.lib.format.open_memmap("{tmp_path}/x.npy", "w+", "f4", (2**15, 2**12))
        stored[-1] = 2**15
        del stored
        ts.set_num_threads(2)
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + 2**26, -1))
        x = np.load("{tmp_path}/x.npy", mmap_mode="r")
        with pytest.raises(MemoryError):
            x.copy()
        print(ts.stats(x).mean, ts.max(x.T, 1)[0], ts.median(x), ts.histogram(x)[0][-1])
    """)
    assert result.stdout == "1.0 32768.0 0.0 4096\n"


def test_scratch_memory_does_not_grow_with_the_input():
    call = "ts.stats(x); ts.var(x, 0); ts.median(x); ts.Accumulator(1, True).update(x)"
    small, large = (
        extra_memory(f"x = np.broadcast_to(np.arange(512, dtype='f4'), ({rows}, 512))", call)
        for rows in (20_000, 200_000)
    )
    assert large < small + 2**20


@pytest.mark.parametrize("function", [ts.sum, ts.median, ts.histogram, ts.Accumulator().update])
def test_past_2_to_the_48_elements_is_refused_at_once(function):
    with pytest.raises(ValueError, match=r"the limit is 2\*\*48"):
        function(np.broadcast_to(np.int8(1), (2**25, 2**24)))
