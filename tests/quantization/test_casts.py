"""fake_quantize against the recipes, and cast_report against its values, on every device."""

import itertools

import numpy as np
import pytest
import recipes
import torch
from checks import ISAS, assert_same_bits, counting, device_limits, every_place, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from recipes import BLOCK_SIZES, FLOAT_TARGETS, INTEGER_TARGETS, MX_ELEMENTS
from reference import DTYPES
from samples import sample
from stand_ins import Accelerator

import tensorstats as ts
from tensorstats._inputs import pages

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(x, dtype, **options):
    """x holds only values of float32. Per-channel arguments lie along its last axis."""
    single = x.astype("f4")
    finite = np.isfinite(single)
    clean = np.where(finite, single, 0)
    y, overflowed, subnormal = recipes.quantize(clean, dtype, **options)
    options["channel_axis"] = -1 if np.ndim(options.get("scale")) else None
    for isa in ISAS:
        with settings(isa):
            found = ts.fake_quantize(x, dtype, **options)
        assert_same_bits(found[finite], y[finite], f"{dtype} {options} on {isa}")
        np.testing.assert_array_equal(found[~finite], single[~finite])
    flushed = (y == 0) & (clean != 0) & ~overflowed
    counts = [(overflowed | np.isinf(y)).sum(), flushed.sum(), subnormal.sum()]
    ratio = -np.inf if np.isinf(y).any() else ts.compare(y, clean).sqnr_db
    for place in every_place():
        report = place(ts.cast_report, x, dtype, **options)
        assert list(vars(report).values())[:4] == [*counts, ratio], (dtype, options, place)


def hard_rows(length=100):
    """Rows of every size, of every bit pattern, and with ties."""
    rows = (
        sample("ordinary", "f4", (24, length))
        * np.exp2(np.linspace(-150, 126, 24, dtype="f4"))[:, None]
    )
    kinds = ["random_bits", "limits", "denormals", "with_specials", "long_tailed"]
    ties = (np.arange(4 * length).reshape(4, -1) - 2 * length) / np.float32([[1], [4], [32], [128]])
    return np.vstack(
        [rows, *(sample(k, "f4", length) for k in kinds), ties, 0 * ties[0]], dtype="f4"
    )


@pytest.mark.parametrize("dtype", FLOAT_TARGETS + INTEGER_TARGETS)
def test_each_type_with_given_scales_and_in_blocks(dtype):
    x = hard_rows()
    zero = 0 if dtype in FLOAT_TARGETS else 3
    for scale in (1, 0.3, 3e-42, 2e38):
        check(x, dtype, scale=scale, zero_point=zero)
    scales = np.abs(sample("finite_bits", "f4", 100))
    check(x, dtype, scale=scales, zero_point=np.arange(100) % (zero + 1))
    check(x, dtype, block_size=24)


@pytest.mark.every_driver
def test_each_block_format():
    x = hard_rows()
    for name in BLOCK_SIZES:
        check(x, name)
    for name in MX_ELEMENTS:
        check(x, name, scale_rounding="up")
    for row in x[[0, 1, 2, 3, 12, 23, -1]]:  # NVFP4's scale is that of the whole tensor
        check(row, "nvfp4")


@pytest.mark.parametrize("source", [*DTYPES, np.dtype("float6_e2m3fn")], ids=str)
def test_each_source_type(source):
    kind = "random_bits" if source.itemsize <= 2 else "with_specials"
    x = sample(kind, source, 999).astype("f4").astype(source)
    check(x, "int8", scale=0.5, zero_point=3)
    check(x, "mxfp6_e3m2")


@pytest.mark.parametrize(("row", "block"), [(96, 32), (7, 16), (5000, 2048), (700, 300), (90, 1)])
def test_blocks_of_any_size_and_across_a_devices_allocations(row, block):
    x = sample("ordinary", np.float32, (3, 3000 // row + 1, row))
    with device_limits(block_bytes=4096, threads=64):
        check(np.asfortranarray(x), "int8", block_size=block)
    check(x, "nf4", block_size=block)


def test_a_wider_element_is_rounded_once_by_a_scale_that_is_a_power_of_two():
    def values(x, dtype, **options):
        y = ts.fake_quantize(x, dtype, **options)
        for place in every_place():
            assert place(ts.cast_report, x, dtype, **options).sqnr_db == ts.compare(y, x).sqnr_db
        return y.tolist()

    near_ties = 1 + np.array([2**-11 + 2**-40, 3 * 2**-11 - 2**-40, 2**-11])
    assert values(near_ties, "float16") == near_ties.astype("f2").tolist()
    assert values(near_ties, "float32") == near_ties.astype("f4").tolist()
    assert values(np.array([4, 2.5 + 2**-40]), "mxfp4") == [4, 3]
    assert values(np.array([7.5 + 2**-40]), "int8", scale=3) == [6]  # as of the nearest float32
    for dtype, top in [("i4", 30), ("i8", 62), ("u8", 63)]:
        x = np.array([2**top + 2 ** (top - 8) + 1, 2**top + 2 ** (top - 24) + 1], dtype)
        assert values(x, "bfloat16") == [2**top + 2 ** (top - 7), 2**top]
        assert values(x, "float32")[1] == 2**top + 2 ** (top - 23)


@pytest.mark.parametrize("power", [-1000, -140, 130, 1000])
def test_float64_of_any_size(power):
    x = sample("ordinary", np.float32, (4, 64)).astype(float)
    for options in ({}, {"channel_axis": 0}, {"block_size": 16}):
        expected = vars(ts.cast_report(x, "int8", **options))
        for place in every_place():
            assert vars(place(ts.cast_report, x * 2.0**power, "int8", **options)) == expected
        with pytest.raises(ValueError, match="a scale lies outside its range"):
            ts.fake_quantize(x * 2.0**power, "int8", **options)


@pytest.mark.parametrize("kind", ["finite_bits", "limits", "denormals"])
def test_devices_agree_on_what_float32_cannot_hold(kind):
    for source, dtype in itertools.product(["f8", "i8"], ["bfloat16", "int8", "mxfp4", "nf4"]):
        x = sample(kind, source, (9, 70))
        reports = [place(ts.cast_report, x, dtype, channel_axis=0) for place in every_place()]
        assert len(set(map(repr, reports))) == 1
    report = ts.cast_report([1e300, 1e-300, 1], "float32")
    assert (report.overflow_count, report.flushed_count) == (1, 1)


@pytest.mark.parametrize("size", [1e-45, 1e-43, 1e-40, 1, 3.4028234e38])
def test_a_fitted_scale_never_overflows(size):
    x = np.float32([size, -size, size / 3])
    for dtype, block in itertools.product(["int4", "int8", "int16"], [None, 3]):
        report = ts.cast_report(x, dtype, block_size=block)
        assert (report.overflow_count, report.sqnr_db > 20) == (0, True), (dtype, block)


def test_a_scale_for_each_channel_saves_the_ordinary_ones():
    x = sample("ordinary", np.float32, (4, 30, 64))
    x[..., 7] *= 200
    x[..., 9] /= 2
    report = ts.cast_report(x, torch.int8, scale=np.abs(x).max() / 127, channel_axis=-1)
    ratios = ts.compare(ts.fake_quantize(x, "int8"), x, (0, 1)).sqnr_db
    assert (report.worst_channel, report.worst_channel_sqnr_db) == (ratios.argmin(), ratios.min())
    assert report.sqnr_db == ts.cast_report(x, "int8").sqnr_db
    for axis in range(3):
        scales = np.abs(x).max(tuple({0, 1, 2} - {axis}), keepdims=True) / 127
        expected = recipes.quantize(x, "int8", scales)[0]
        for scale in (None, scales.ravel(), torch.tensor(scales)):
            assert_same_bits(ts.fake_quantize(x, "int8", scale=scale, channel_axis=axis), expected)
            report = ts.cast_report(x, "int8", scale=scale, channel_axis=axis)
            assert report.sqnr_db == ts.compare(expected, x).sqnr_db
    assert report.worst_channel_sqnr_db > 35


def test_overflow_with_and_without_saturation():
    x = np.float32([1, 464, -465, np.inf, np.nan])
    for place in every_place():
        report = place(ts.cast_report, x, "float8_e4m3fn")
        assert (report.overflow_count, report.sqnr_db > 20) == (1, True)
        for dtype, scale in [("float8_e4m3fn", None), ("int4", 1), ("mxfp4", None)]:
            assert place(ts.cast_report, x, dtype, scale=scale, saturate=False).sqnr_db == -np.inf
        assert place(ts.cast_report, x, "float16", saturate=False).sqnr_db == np.inf
        assert place(ts.cast_report, x, "float8_e4m3fn", where=x > 0).overflow_count == 0
    for dtype in FLOAT_TARGETS[:5] + FLOAT_TARGETS[-2:]:
        x = hard_rows()
        x = x[np.isfinite(x)]
        np.testing.assert_array_equal(
            ts.fake_quantize(x, dtype, saturate=False), x.astype(dtype).astype("f4")
        )
    for dtype in ("int8", "float4_e2m1fn", "mxfp8_e5m2"):
        with pytest.raises(ValueError, match=f"an infinity or a NaN, not {dtype}"):
            ts.fake_quantize(x, dtype, saturate=False)


def test_a_zero_point_is_added_after_rounding():
    for place in every_place():
        report = place(ts.cast_report, np.float32([126.5]), "int8", scale=1, zero_point=1)
        assert report.overflow_count == 0
    assert ts.fake_quantize([0.5, 1.5], "uint4", scale=1, zero_point=1).tolist() == [0, 2]


def test_masked_elements_and_nans_pass_through_and_set_no_scale():
    x = np.ma.masked_greater(np.float32([1, 0.3, 1000, 0]), 100)
    x.data.view("u4")[3] = 0xFF800123  # signalling
    for dtype in ("int4", "nvfp4", "nf4", "MXFP4"):
        y = ts.fake_quantize(x, dtype)
        assert_same_bits(y.data, np.append(ts.fake_quantize(x.data[:2], dtype), x.data[2:]))
        assert y.mask.tolist() == x.mask.tolist()


@given(calls([0, 1, 2, 17, 70, 2100], 5000), st.sampled_from(["bfloat16", "mxint8", "nf4"]))
def test_no_figure_depends_on_the_layout_or_the_device(call, dtype):
    x, _, args = call
    clean = np.array(x, x.dtype.newbyteorder("="), order="C")
    assert_same_bits(ts.fake_quantize(x, dtype), ts.fake_quantize(clean, dtype))
    options = {"where": args["where"], "channel_axis": 0 if x.ndim > 1 else None}
    expected = vars(ts.cast_report(clean, dtype, **options))
    assert vars(ts.cast_report(x, dtype, **options)) == expected
    assert vars(ts.cast_report(x, dtype, **options, device="vulkan")) == expected
    with device_limits(block_bytes=1024, staging_bytes=2**15, threads=64):
        options["where"] = None if args["where"] is None else ts.to_device(args["where"])
        assert vars(ts.cast_report(ts.to_device(x), dtype, **options)) == expected


@pytest.mark.parametrize("shape", [(600_001,), (3, 200_003), (4001, 150)])
def test_threads_take_whole_blocks_and_the_right_channels(shape):
    x = sample("ordinary", np.float32, shape)
    scales = np.linspace(0.01, 0.1, shape[0], dtype="f4")
    with settings(threads=3):
        y = ts.fake_quantize(x, "int4", block_size=48)
        assert_same_bits(y, recipes.quantize(x, "int4", block_size=48)[0])
        assert ts.cast_report(x, "int4", block_size=48).sqnr_db == ts.compare(y, x).sqnr_db
        y = ts.fake_quantize(x, "int8", scale=scales, channel_axis=0)
        assert_same_bits(y, recipes.quantize(x.T, "int8", scales)[0].T)


def test_a_resident_array_stays_on_its_device():
    x = sample("ordinary", np.float32, (16, 4096))
    resident = ts.to_device(x)
    for dtype, channel_axis in itertools.product(["int8", "nvfp4"], [None, 0]):
        with counting() as taken:
            report = ts.cast_report(resident, dtype, channel_axis=channel_axis)
        assert vars(report) == vars(ts.cast_report(x, dtype, channel_axis=channel_axis))
        assert (taken["bytes_to_device"], taken["bytes_from_device"] < x.nbytes / 20) == (0, True)


@pytest.mark.parametrize(("dtype", "channel_axis"), [("int8", 1), ("nvfp4", 0), ("nf4", None)])
def test_tensors_on_an_accelerator_are_read_in_pages(monkeypatch, dtype, channel_axis):
    monkeypatch.setattr(pages, "PAGE_ELEMENTS", 1000)
    x = sample("with_specials", np.float32, (90, 70))
    tensor, options = Accelerator(x), {"dtype": dtype, "channel_axis": channel_axis}
    assert_same_bits(ts.fake_quantize(tensor, **options), ts.fake_quantize(x, **options))
    for device in ("cpu", "vulkan"):
        report = ts.cast_report(tensor, **options, device=device)
        assert vars(report) == vars(ts.cast_report(x, **options))
    assert max(tensor.copies) <= 1000


@pytest.mark.parametrize("function", [ts.cast_report, ts.fake_quantize])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dtype": "float8_e8m0fnu"}, TypeError, "dtype must be one of .* mxfp4"),
        ({"scale": 0}, ValueError, "scale must be finite and above 0"),
        ({"scale": "auto"}, TypeError, "scale must be a number"),
        ({"scale": [1, 2]}, ValueError, "no channel_axis"),
        ({"scale": [1, 2], "channel_axis": 1}, ValueError, "the channel axis has 3"),
        ({"zero_point": 128}, ValueError, "from -128 to 127"),
        ({"zero_point": 8, "dtype": "int4"}, ValueError, "from -8 to 7"),
        ({"zero_point": 1, "dtype": "float16"}, ValueError, "0 for floats"),
        ({"zero_point": 1, "dtype": "mxint8"}, ValueError, "0 for floats and for blocks"),
        ({"channel_axis": (0, 1)}, TypeError, "channel_axis must be None or one int"),
        ({"block_size": 0}, ValueError, "block_size must be 1 to 2048"),
        ({"block_size": 2, "scale": 1}, ValueError, "not both"),
        ({"block_size": 2, "channel_axis": -1}, ValueError, "must be another one"),
        ({"dtype": "nf4", "channel_axis": 1}, ValueError, "must be another one"),
        ({"dtype": "nf4", "scale": 1}, ValueError, "pass no scale"),
        ({"dtype": "nvfp4", "scale_rounding": "up"}, ValueError, "of the MX formats"),
        ({"dtype": "mxfp4", "scale_rounding": "even"}, ValueError, "one of 'floor', 'up'"),
        ({"dtype": "mxfp4", "scale_rounding": None}, TypeError, "'floor' or 'up'"),
    ],
)
def test_bad_arguments(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(**{"x": np.ones((2, 3)), "dtype": "int8"} | arguments)
