"""Shapes, axes, strides, byte orders and masks change no result."""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import pytest
import reference
from checks import ISAS, assert_same_bits, assert_same_stats, check, check_all, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from reference import DTYPES
from samples import cancelling, sample

import tensorstats as ts


@given(calls([0, 1, 2, 3, 5, 9, 33, 70], 1500))
def test_any_small_layout_matches_the_reference(call):
    x, axis, args = call
    before = x.tobytes()
    check_all(x, axis, ops=("stats", "nansum", "prod", "min", "argmax", "nanargmin"), **args)
    assert x.tobytes() == before


def one_output_at_a_time(op, x, axis, where):
    """From dense copies, by the simplest path, which test_exactness.py holds to the truth."""
    axes = sorted(
        range(x.ndim) if axis is None else np.atleast_1d(axis).astype(int) % max(x.ndim, 1)
    )
    order = [a for a in range(x.ndim) if a not in axes] + axes
    length = int(np.prod([x.shape[a] for a in axes]))
    rows = x.transpose(order).astype(x.dtype.newbyteorder("="), order="C").reshape(-1, length)
    masks = np.broadcast_to(True if where is None else where, x.shape).transpose(order)
    masks = masks.reshape(-1, length)
    chosen = np.unique(np.linspace(0, len(rows) - 1, 300).astype(int))
    with settings(threads=1):
        return chosen, [getattr(ts, op)(rows[i], where=masks[i]) for i in chosen]


@given(
    calls([2, 3, 8, 17, 64, 100, 777, 1100, 5000, 70_000], 1_500_000),
    st.sampled_from(ISAS),
    st.sampled_from([1, 2, 5, 64]),
)
def test_any_large_layout_matches_dense_rows(call, isa, threads):
    x, axis, args = call
    chosen, rows = one_output_at_a_time("stats", x, axis, args["where"])
    with settings(isa, threads):
        result = ts.stats(x, axis, **args)
    for name, values in result.to_dict().items():
        assert_same_bits(np.ravel(values)[chosen], [getattr(row, name) for row in rows], name)
    if np.all(result.size):
        chosen, rows = one_output_at_a_time("argmax", x, axis, args["where"])
        with settings(isa, threads):
            assert_same_bits(np.ravel(ts.argmax(x, axis, **args))[chosen], rows)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1031, 3), 0),
        ((2, 517, 5), 1),
        ((300, 70), 0),
        ((3, 4, 600), (0, 2)),
        ((40, 9, 2), (0, 2)),
        ((3, 2, 1100), (0, 2)),
    ],
)
def test_common_layouts(dtype, shape, axis):
    check_all(sample("few_values", dtype, shape), axis)
    check_all(sample("with_specials", dtype, shape), axis, ops=("stats", "argmin", "nanargmax"))


@pytest.mark.parametrize(("shape", "axis"), [((400_001,), 0), ((100_003, 3), 0), ((4001, 70), 0)])
def test_outputs_shared_among_threads(shape, axis):
    x = sample("with_specials", np.float32, shape)
    threads = (1, 2, 5)
    check_all(x, axis, ops=("stats", "argmax", "nanargmin", "count_nonzero"), threads=threads)
    signs = np.where(x < 0, -1, 1).astype(np.int32)
    check("prod", signs, axis, threads=threads)
    check("sum", cancelling(np.float32, x.size)[: x.size].reshape(shape), axis, threads=threads)


@pytest.mark.parametrize("dtype", ["f2", "u2", "f4", "f8"])
def test_short_rows_of_every_length(dtype):
    x = sample("with_specials", dtype, (131, 260))
    for length in (*range(1, 70), 127, 128, 129, 255, 256, 257):
        rows = np.ascontiguousarray(x[:, :length])
        columns = np.ascontiguousarray(rows.T)
        expected = ts.stats(columns, 0), ts.argmax(columns, 0)
        for isa in ISAS:
            for view in (rows, x[:, :length]):
                with settings(isa):
                    assert ts.stats(view, 1) == expected[0]
                    assert_same_bits(ts.argmax(view, 1), expected[1])


@pytest.mark.parametrize("kind", ["ordinary", "long_tailed", "with_specials"])
def test_rows_wider_than_a_strip(kind):
    check_all(sample(kind, np.float32, (35, 4200)), 0, ops=("sum", "max"))


@pytest.mark.parametrize("kind", ["ordinary", "with_specials"])
def test_channels_of_images_on_several_threads(kind):
    x = sample(kind, np.float32, (30, 20, 23, 23))
    check_all(x, (0, 2, 3), ops=("stats", "sum", "argmin"), threads=(1, 2, 64))


@pytest.mark.parametrize("mask_shape", [(4, 50, 1), (4, 1, 1), (70,), (4, 50, 70)])
@pytest.mark.parametrize("axis", [None, (0, 1), 2])
def test_padding_masks(mask_shape, axis):
    x = sample("with_specials", np.float32, (4, 50, 70))
    check_all(
        x, axis, ops=("stats", "nansum", "argmax"), where=sample("ordinary", bool, mask_shape)
    )
    check("stats", x, axis, where=np.zeros(mask_shape, bool))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_masked_arrays_count_their_mask_as_where(dtype):
    x = sample("with_specials", dtype, (12, 40))
    hidden, where, unsure = (sample("ordinary", bool, x.shape, seed) for seed in (1, 2, 3))
    masked = np.ma.array(x, mask=hidden)
    assert_same_stats(ts.stats(masked, 0), reference.stats(x, 0, where=~hidden))
    assert_same_stats(ts.stats(masked, where=where), reference.stats(x, where=where & ~hidden))
    assert_same_stats(
        ts.stats(masked, 1, where=np.ma.array(where, mask=unsure)),
        reference.stats(x, 1, where=where & ~hidden & ~unsure),
    )
    assert ts.stats(np.ma.array(x)) == ts.stats(x)


@pytest.mark.slow
def test_any_nonzero_byte_is_true():
    flags = np.array([0, 1, 2, 128, 255] * 40, np.uint8).view(bool)
    check_all(flags)
    check_all(flags.reshape(2, 100), 0)
    check("sum", np.arange(200), where=flags)


def test_memory_mapped_and_read_only(tmp_path):
    x = sample("ordinary", np.float32, (50, 60))
    np.save(tmp_path / "x.npy", x)
    assert ts.stats(np.load(tmp_path / "x.npy", mmap_mode="r"), 0) == ts.stats(x, 0)


def test_64_dimensions():
    x = sample("ordinary", np.float32, (2,) * 10)
    deep = x.reshape((2,) * 5 + (1,) * 54 + (2,) * 5)
    assert_same_bits(ts.sum(deep, (0, 63)).ravel(), reference.reduce("sum", x, (0, 9)).ravel())


def test_past_2_to_the_32_elements():
    x = np.broadcast_to(np.arange(2**16).astype(np.uint8), (2**16 + 1, 2**16))
    result = ts.stats(x)
    assert (result.size, result.zero_count) == (2**32 + 2**16, 2**24 + 2**8)
    assert (result.sum, result.mean, result.var) == (x.size * 127.5, 127.5, (256**2 - 1) / 12)
    last_row = np.arange(len(x))[:, None] == len(x) - 1
    assert ts.argmax(x, where=last_row) == 2**32 + 255


@pytest.fixture(scope="module")
def fenced():
    """Bytes between two pages that fault when touched."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 34 * page), np.uint8)
    for start in (0, 33 * page):
        fence = ctypes.c_void_p(memory.ctypes.data + start)
        size, no_access, before = ctypes.c_size_t(page), 1, ctypes.byref(ctypes.c_ulong())
        if sys.platform == "win32":
            assert ctypes.windll.kernel32.VirtualProtect(fence, size, no_access, before)
        else:
            assert ctypes.CDLL(None).mprotect(fence, size, 0) == 0
    return memory[page:-page]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("isa", ISAS)
def test_nothing_is_read_outside_an_array(fenced, dtype, isa):
    shapes = [(1, n) for n in range(1, 140)] + [
        (n, k) for n in (3, 70, 128, 131) for k in (2, 3, 4, 17, 65)
    ]
    for shape in shapes:
        x = sample("with_specials", dtype, shape)
        for memory in (fenced[: x.nbytes], fenced[-x.nbytes :]):
            guarded = memory.view(dtype).reshape(shape)
            guarded[...] = x
            for axis in (None, 0, 1):
                with settings(isa):
                    assert ts.stats(guarded, axis) == ts.stats(x, axis)
                    for op in (ts.sum, ts.argmax):
                        assert_same_bits(op(guarded, axis), op(x, axis))
                    assert_same_bits(
                        ts.prod(guarded, axis, dtype="f8"), ts.prod(x, axis, dtype="f8")
                    )


@pytest.mark.parametrize("dtype", ["i1", "u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("isa", ISAS)
def test_no_dot_product_reads_outside_an_array(fenced, dtype, isa):
    for shape in [(n, k) for n in (1, 3, 200, 601) for k in (1, 3, 16, 17)] + [(3, 4099)]:
        x = sample("with_specials", dtype, shape)
        for memory in (fenced[: x.nbytes], fenced[-x.nbytes :]):
            guarded = memory.view(dtype).reshape(shape)
            guarded[...] = x
            for part, axis in itertools.product((..., np.s_[::-1], np.s_[:, 1:]), (0, 1)):
                with settings(isa):
                    a, b = guarded[part], x[part]
                    assert_same_bits(ts.vecdot(a, a, axis=axis), ts.vecdot(b, b, axis=axis))


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
@pytest.mark.parametrize("isa", ISAS)
def test_cumsum_and_matmul_stay_inside_an_array(fenced, dtype, isa):
    for shape in [(1, 135), (1, 1024), (2, 136), (8, 5), (256, 4), (128, 8), (3, 520), (13, 13)]:
        x = sample("finite_bits", dtype, shape)
        guarded = fenced[-x.nbytes :].view(dtype).reshape(shape)
        guarded[...] = x
        with settings(isa):
            for axis in (0, 1):
                assert_same_bits(ts.cumsum(guarded, axis), ts.cumsum(x, axis))
            assert_same_bits(ts.matmul(guarded[-9:], guarded[-9:].T), ts.matmul(x[-9:], x[-9:].T))


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("step", [1, 2, 3, -2])
def test_long_gathers_stay_inside_an_array(fenced, dtype, step):
    for shape in [(1, n) for n in range(62, 99)] + [(20, 257), (9, 513), (3, 1100)]:
        x = sample("ordinary", dtype, shape)
        span = ((x.size - 1) * abs(step) + 1) * x.itemsize
        for memory in (fenced[:span], fenced[-span:]):
            spread = memory.view(dtype)[::step].reshape(shape)
            spread[...] = x
            for axis in (None, 0):
                assert_same_bits(ts.sum(spread, axis), ts.sum(x.astype(dtype[1:]), axis))


@pytest.mark.parametrize("dtype", ["i1", "bfloat16", "f4", "f8"])
@pytest.mark.parametrize("isa", ISAS)
def test_results_that_are_written_in_place_stay_inside_out(fenced, dtype, isa):
    x = sample("with_specials", dtype, (3, 128))
    for op, result in (("sum", "f2"), ("var", "f4"), ("max", "f2"), ("max", "f8"), ("prod", "f8")):
        size = 128 * np.dtype(result).itemsize
        expected = [getattr(ts, op)(column, out=np.empty((), result)) for column in x.T]
        for memory in (fenced[:size], fenced[-size:]):
            with settings(isa):
                assert_same_bits(getattr(ts, op)(x, 0, out=memory.view(result)), expected, op)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
@pytest.mark.parametrize("isa", ISAS)
def test_no_tile_reaches_outside_an_array(fenced, dtype, isa):
    def results(x):
        accumulator = ts.Accumulator(1, distribution=True)
        accumulator.update(x)
        report = ts.cast_report(x, "int8", block_size=5)
        figures = ts.histogram(x), ts.median(x, 0), vars(ts.compare(x, x[::-1], 0)), vars(report)
        return accumulator.to_bytes(), *figures

    for shape in [(n, k) for n in (1, 8, 33, 64) for k in (1, 2, 3, 8, 17, 40)] + [(2056, 3)]:
        x = sample("with_specials", dtype, shape)
        for memory in (fenced[: x.nbytes], fenced[-x.nbytes :]):
            guarded = memory.view(dtype).reshape(shape)
            guarded[...] = x
            with settings(isa):
                np.testing.assert_equal(results(guarded), results(x))
