"""cast_report and compare, against the same figures from whole float64 arrays."""

import ml_dtypes
import numpy as np
import pytest
import torch
from checks import ISAS, extra_memory, settings
from hypothesis import given
from layouts import calls
from reference import DTYPES, is_float
from samples import sample

import tensorstats as ts

TARGETS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int8", "uint8"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:test_deviation")


def decibels(signal, error, axis=None):
    noise = np.sum(error**2, axis)
    return np.where(noise == 0, np.inf, 10 * np.log10(np.sum(signal**2, axis) / noise))


def cast_by_numpy(x, dtype, scale=1.0, zero_point=0):
    """The counts and the errors, for values that float32 holds after scaling."""
    x = np.where(np.isfinite(x), x, 0).astype(float)
    wanted = x / scale + zero_point
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        top, least_normal = float(info.max), float(info.smallest_normal)
        overflowed = ~np.isfinite(wanted.astype(dtype))
        level = wanted.clip(-top, top).astype(dtype).astype(float)
    else:
        info, least_normal = np.iinfo(dtype), 0
        level = np.rint(wanted).clip(info.min, info.max)
        overflowed, level = level != np.rint(wanted), level - zero_point
    flushed = (level == 0) & (x != 0) & ~overflowed
    subnormal = (level != 0) & (np.abs(level) < least_normal)
    return [overflowed.sum(), flushed.sum(), subnormal.sum()], x, level * scale - x


def assert_report(report, counts, x, errors):
    assert [report.overflow_count, report.flushed_count, report.subnormal_count] == counts
    assert report.sqnr_db == pytest.approx(decibels(x, errors), abs=1e-6)


@pytest.mark.parametrize("source", DTYPES, ids=str)
@pytest.mark.parametrize("dtype", TARGETS)
def test_every_pair_of_types(source, dtype):
    kinds = ["with_specials", "few_values"] + ["random_bits"] * (
        source.itemsize <= 2 or source == "f4"
    )
    zero_point = 0 if is_float(dtype) else 3
    for kind in kinds:
        x = sample(kind, source, 4999)
        report = ts.cast_report(x, dtype, scale=0.5, zero_point=zero_point)
        assert_report(report, *cast_by_numpy(x, dtype, 0.5, zero_point))


def test_a_scale_for_each_channel_saves_the_ordinary_ones():
    x = sample("ordinary", np.float32, (4, 300, 64))
    x[..., 7] *= 200
    x[..., 9] /= 2
    scale = np.abs(x).max().item() / 127
    report = ts.cast_report(x, "int8", scale=scale, channel_axis=-1)
    assert_report(ts.cast_report(x, torch.int8), *(expected := cast_by_numpy(x, "int8", scale)))
    assert report.worst_channel == 9
    assert report.worst_channel_sqnr_db == pytest.approx(decibels(*expected[1:], (0, 1))[9])
    scales = np.abs(x).max((0, 1)).astype(float) / 127
    for given_scale in (None, scales, torch.tensor(scales)[None, None]):
        report = ts.cast_report(x, "int8", scale=given_scale, channel_axis=2)
        assert_report(report, *cast_by_numpy(x, "int8", scales))
        assert report.worst_channel_sqnr_db > 35


@pytest.mark.parametrize(("row", "block"), [(96, 32), (100, 32), (7, 16), (5000, 2048), (90, 3)])
def test_a_scale_for_each_block(row, block):
    x = sample("long_tailed", np.float64, (3, 300_000 // row, row))
    peaks = np.maximum.reduceat(x, np.arange(0, row, block), axis=-1)
    scales = np.repeat(peaks / 127, block, axis=-1)[..., :row]
    for channel_axis in (None, 0, 1):
        report = ts.cast_report(
            np.asfortranarray(x), "int8", block_size=block, channel_axis=channel_axis
        )
        assert_report(report, *cast_by_numpy(x, "int8", scales))


def test_overflow_with_and_without_saturation():
    x = np.float32([1, 464, 465, np.inf, np.nan])
    assert ts.cast_report(x, "float8_e4m3fn").overflow_count == 1
    assert ts.cast_report(x, "float8_e4m3fn").sqnr_db > 20
    assert ts.cast_report(x, "float8_e4m3fn", saturate=False).sqnr_db == -np.inf
    assert ts.cast_report(x, "float16", saturate=False).sqnr_db == np.inf
    assert ts.cast_report(x, "float8_e4m3fn", where=x < 465).overflow_count == 0


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_float64_of_any_size(size):
    x = sample("ordinary", np.float64, 1000)
    assert ts.cast_report(x * size, "int8").sqnr_db == pytest.approx(
        ts.cast_report(x, "int8").sqnr_db
    )
    assert ts.compare(x * size * 1.1, x * size).rel_l2 == pytest.approx(0.1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_compare(dtype, axis):
    reference = np.abs(sample("ordinary", np.float64, (40, 333))) + 0.01
    actual = reference.astype(dtype)
    a = actual.astype(float)
    gaps = np.abs(a - reference)
    unit = 1
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        unit = np.exp2(np.maximum(np.floor(np.log2(reference)), info.minexp) - info.nmant)
    found = ts.compare(actual, reference, axis)
    norms = [np.sqrt(np.sum(array**2, axis)) for array in (gaps, reference, a)]
    np.testing.assert_array_equal(found.max_abs, gaps.max(axis))
    np.testing.assert_array_equal(found.max_ulp, (gaps / unit).max(axis))
    np.testing.assert_array_equal(found.worst_index, gaps.argmax(axis))
    np.testing.assert_allclose(found.rel_l2, norms[0] / norms[1])
    np.testing.assert_allclose(found.sqnr_db, decibels(reference, gaps, axis))
    np.testing.assert_allclose(found.cosine, np.sum(a * reference, axis) / norms[1] / norms[2])
    assert not np.any(found.nonfinite_mismatch_count)


def test_compare_special_values():
    nan, inf = np.nan, np.inf
    found = ts.compare([nan, inf, inf, nan, 1, 5, 3], [nan, inf, -inf, 1, inf, 4, 3])
    assert (found.nonfinite_mismatch_count, found.max_abs, found.worst_index) == (3, 1, 5)
    assert found.rel_l2 == 0.2
    assert ts.compare([2**63 - 1], [2**63 - 4]).max_abs == 3
    for same in ([], [nan], [0.0]):
        found = ts.compare(same, same)
        assert (found.max_abs, found.rel_l2, found.sqnr_db, found.cosine) == (0, 0, inf, 1)
    assert (ts.compare([], []).worst_index, ts.compare([1], [0]).cosine) == (-1, 0)


@given(calls([0, 1, 2, 17, 70, 2100], 30_000))
def test_no_figure_depends_on_the_layout(call):
    x, axis, args = call
    where, other = args["where"], sample("ordinary", np.float32, x.shape)
    clean = np.array(x, x.dtype.newbyteorder("="), order="C")
    hidden = np.ma.array(other, mask=False if where is None else ~np.broadcast_to(where, x.shape))
    np.testing.assert_equal(
        vars(ts.compare(x, other, axis, where=where)), vars(ts.compare(clean, hidden, axis))
    )
    options = {"where": where, "channel_axis": 0 if x.ndim else None}
    assert vars(ts.cast_report(x, "int8", **options)) == vars(
        ts.cast_report(clean, "int8", **options)
    )


def test_no_figure_depends_on_threads_or_instruction_set():
    x = sample("long_tailed", np.float32, 1_000_003)
    found = set()
    for isa in ISAS:
        for threads in (1, 3):
            with settings(isa, threads):
                found.add(repr((ts.cast_report(x, "float8_e5m2"), ts.compare(x.astype("f2"), x))))
    assert len(found) == 1
    assert ts.compare(x.astype("f2"), x).worst_index == np.abs(x.astype("f2") - x).argmax()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dtype": "int2"}, TypeError, "dtype must be one of"),
        ({"scale": 0}, ValueError, "scale must be finite and above 0"),
        ({"scale": "auto"}, TypeError, "scale must be a number"),
        ({"scale": [1, 2]}, ValueError, "no channel_axis"),
        ({"scale": [1, 2], "channel_axis": 1}, ValueError, "the channel axis has 3"),
        ({"zero_point": 128}, ValueError, "from -128 to 127"),
        ({"zero_point": 1, "dtype": "float16"}, ValueError, "0 for floats"),
        ({"channel_axis": (0, 1)}, TypeError, "channel_axis must be None or one int"),
        ({"block_size": 0}, ValueError, "block_size must be 1 to 2048"),
        ({"block_size": 2, "scale": 1}, ValueError, "not both"),
        ({"block_size": 2, "channel_axis": -1}, ValueError, "must be another one"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ts.cast_report(**{"x": np.ones((2, 3)), "dtype": "int8"} | arguments)


def test_compare_refuses_other_shapes_and_devices():
    with pytest.raises(
        ValueError, match=r"actual has shape \(2,\), but reference has shape \(1,\)"
    ):
        ts.compare([1, 2], [1])
    with pytest.raises(ts.DeviceError, match="no kernel for vulkan"):
        ts.compare([1], [1], device="vulkan")


@pytest.mark.slow
def test_there_is_no_temporary_of_the_inputs_size():
    set_up = "x = np.ones((2**12, 2**12), 'f4'); y = x.astype('f2')"
    call = "ts.compare(y.T, x, 0); ts.cast_report(x, 'float8_e4m3fn', block_size=32)"
    assert extra_memory(set_up, call) < 2**23
