"""Quantized means match fractions, recorded TFLite outputs and the real interpreter."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import tflite
import torch
from checks import assert_same_bits, counting, device_limits, every_path, settings
from hypothesis import given
from hypothesis import strategies as st
from layouts import calls
from samples import sample

import tensorstats as ts

RECORDED = dict(np.load(Path(__file__).parents[1] / "fixtures/tflite_mean.npz"))
UNIT = {"scale": 1, "zero_point": 0}


def exact_mean(q, axis, scale, zero_point, out_scale, out_zero_point, keepdims=False):
    sums = np.asarray(q.sum(axis, np.int64, keepdims=keepdims))
    count, limits = q.size // sums.size, np.iinfo(q.dtype)

    def level(total):
        mean = (Fraction(total, count) - zero_point) * Fraction(scale) / Fraction(out_scale)
        rounded = math.floor(abs(mean) + Fraction(1, 2)) * (-1 if mean < 0 else 1)
        return min(max(rounded + out_zero_point, limits.min), limits.max)

    return np.array([level(int(s)) for s in sums.flat], q.dtype.name).reshape(sums.shape)


def check_mean(q, axis, expected, threads=(None,), **args):
    for path in every_path(threads):
        assert_same_bits(path("quantized_mean", q, axis, **args), expected, f"{path} with {args}")


def recorded(name, case, offsets):
    return RECORDED[name][RECORDED[offsets][case] : RECORDED[offsets][case + 1]]


@pytest.mark.every_driver
@pytest.mark.parametrize(
    ("outputs", "arithmetic", "threads"),
    [
        ("y_exact", "exact", 1),
        ("y_ref", "tflite-reference", 1),
        ("y_xnnpack", "xnnpack", 1),
        ("y_builtin", "tflite-optimized", 1),
        ("y_builtin_2threads", "tflite-optimized", 2),
        ("y_builtin_3threads", "tflite-optimized", 3),
    ],
)
def test_the_recorded_cases(outputs, arithmetic, threads):
    assert len(RECORDED["shape"]) == 388
    for case, shape in enumerate(RECORDED["shape"]):
        axis, keepdims = tuple(RECORDED["axes"][case]), RECORDED["keep_dims"][case]
        # TFLite chooses its optimized kernel by how the model is written.
        passed_over = arithmetic == "tflite-optimized" and not (keepdims and min(axis) > 0)
        check_mean(
            recorded("x", case, "x_offset").reshape(shape),
            axis,
            recorded(outputs, case, "y_offset").reshape(shape[0], shape[3]),
            scale=RECORDED["in_scale"][case],
            zero_point=RECORDED["in_zero_point"][case],
            out_scale=RECORDED["out_scale"][case],
            out_zero_point=RECORDED["out_zero_point"][case],
            arithmetic="tflite-reference" if passed_over else arithmetic,
            tflite_threads=threads,
        )


def random_model(rng, arithmetic):
    shape, axis = (*rng.integers(1, 9, 3), rng.integers(1, 100)), (1, 2)
    if arithmetic != "tflite-optimized" and rng.random() < 0.5:
        shape = tuple(rng.integers(1, 12, rng.integers(1, 6)))
        axis = tuple(rng.permutation(len(shape))[: rng.integers(len(shape)) + 1].tolist())
    powers = rng.uniform(-9, 0) + np.array([0, rng.choice([0, rng.uniform(-4, 4)])])
    scale, out_scale = 2.0 ** (powers.round() if rng.random() < 0.4 else powers)
    zero_point, out_zero_point = rng.integers(-128, 128, 2) // rng.choice([1, 16])
    q = (zero_point + rng.normal(0, rng.choice([3, 60]), shape)).clip(-128, 127).astype(np.int8)
    return (
        q,
        axis,
        {
            "scale": scale,
            "zero_point": zero_point,
            "out_scale": out_scale,
            "out_zero_point": out_zero_point,
            "arithmetic": arithmetic,
            "tflite_threads": int(rng.integers(1, 6)),
        },
    )


def interpret(q, axis, **args):
    interpreter = tflite.load_mean(q, axis, **args)
    interpreter.invoke()
    return interpreter.get_tensor(2)


@pytest.mark.parametrize("arithmetic", ["tflite-optimized", "tflite-reference"])
@pytest.mark.slow
def test_new_models_in_the_real_interpreter(arithmetic):
    rng = np.random.default_rng(1)
    for _ in range(500):
        q, axis, args = random_model(rng, arithmetic)
        check_mean(q, axis, interpret(q, axis, **args), keepdims=True, **args)


def xnnpack_formulas(q, axis, scale, zero_point, out_scale, out_zero_point, **_):
    """The unsaturated levels in TensorFlow 2.19.1, and in LiteRT 2.4.1."""
    sums, f32 = q.sum(axis, np.int64, keepdims=True), np.float32
    count = q.size // sums.size
    factor = f32(scale) / f32(out_scale) * (1 / f32(count))
    bias = f32(out_zero_point) - f32(count * zero_point) * factor
    fused = np.float64(f32(sums * float(factor) + float(bias)))  # exact until the cast
    return np.trunc(fused + np.copysign(0.5, fused)), np.rint(f32(sums) * factor + bias)


@pytest.mark.slow
def test_tflites_newer_xnnpack_differs_only_as_documented():
    rng, differences = np.random.default_rng(1), []
    for _ in range(500):
        q, axis, args = random_model(rng, "xnnpack")
        older, newer = (y.clip(-128, 127) for y in xnnpack_formulas(q, axis, **args))
        check_mean(q, axis, np.int8(older), keepdims=True, **args)
        assert_same_bits(interpret(q, axis, **args), np.int8(newer), args)
        differences += list(abs(older - newer).flat)
    assert max(differences) == 1
    assert 0.02 < np.mean(differences) < 0.03


scales = st.one_of(
    st.sampled_from([1, 0.5, 2, 0.1, 0.3, 3, 1 + 2**-52, 1 - 2**-53, 5e-324, 1.7e308]),
    st.floats(1e-3, 10),
)


@given(
    calls([1, 2, 3, 4, 17, 70, 300], 30_000, [np.dtype("i1"), np.dtype("u1")]),
    scales,
    scales,
    st.tuples(st.integers(0, 255), st.integers(0, 255)),
)
def test_the_exact_mean_in_any_layout(call, scale, out_scale, zero_points):
    q, axis, options = call
    zero_point, out_zero_point = (z + np.iinfo(q.dtype).min for z in zero_points)
    args = {"scale": scale, "zero_point": zero_point, "keepdims": options["keepdims"]}
    args |= {"out_scale": out_scale, "out_zero_point": out_zero_point}
    check_mean(q, axis, exact_mean(q, axis, **args), **args)


@pytest.mark.parametrize("nudge", [1 - 2**-53, 1, 1 + 2**-52])
@pytest.mark.parametrize("size", [1, 0.1, 2.0**-1000, 2.0**1000])
def test_every_tie_and_its_neighbours(nudge, size):
    levels = np.arange(-128, 127, dtype=np.int8)
    q = np.stack([levels, levels + 1] * 3)
    args = {"scale": size * nudge, "zero_point": 5, "out_scale": size, "out_zero_point": 2}
    check_mean(q, 0, exact_mean(q, 0, **args), **args)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("kind", ["limits", "offset"])
def test_large_images_on_several_threads(dtype, kind):
    q = sample(kind, dtype, (3, 70, 70, 130))
    expected = exact_mean(q, (1, 2), 0.02, 7, 0.02, 7)
    check_mean(q, (1, 2), expected, threads=(1, 2, 64), scale=0.02, zero_point=7)


@pytest.mark.slow
def test_images_too_large_for_a_cache():
    q = sample("random_bits", "i1", (5, 37, 37, 1250))
    args = {"scale": 0.5, "zero_point": -1, "out_scale": 0.02, "out_zero_point": 7}
    check_mean(q, (1, 2), exact_mean(q, (1, 2), **args), threads=(1, 2), **args)


@pytest.mark.parametrize("ratio", [2.0**22, 2.0**24])
def test_levels_beyond_32_bits_saturate(ratio):
    q = np.tile(np.arange(256, dtype=np.uint8), (2**14, 1))
    for zero_point in (0, 255):
        args = {"scale": ratio, "zero_point": zero_point, "out_scale": 1, "out_zero_point": 99}
        check_mean(q, 0, exact_mean(q, 0, **args), **args)


@pytest.mark.slow
def test_the_optimized_kernel_follows_the_channel_and_not_the_layout_or_our_threads():
    q = sample("few_values", np.int8, (40, 3, 2, 5003)) - 1
    args = UNIT | {"out_scale": 1, "out_zero_point": 0}
    args |= {"arithmetic": "tflite-optimized", "tflite_threads": 3}
    expected = interpret(q, (1, 2), **args)[:, 0, 0]
    backwards = np.ascontiguousarray(q[::-1, :, :, ::-1])[::-1, :, :, ::-1]
    for view in (q, np.asfortranarray(q), backwards):
        check_mean(view, (1, 2), expected, threads=(1, 5), **args)
    with device_limits(threads=2**8):
        assert_same_bits(ts.quantized_mean(q, (1, 2), **args, device="vulkan"), expected)


def test_it_rounds_once():
    """Rounding 73/7 to a half first, as a fixed-point kernel may, would give 11."""
    check_mean(np.int8([10, 10, 10, 10, 11, 11, 11]), None, np.int8(10), **UNIT)


def test_many_means_take_no_detour():
    q = sample("few_values", np.int8, (4, 1000))
    with settings(threads=1), counting() as taken:
        on_cpu = ts.quantized_mean(torch.from_numpy(q), 0, **UNIT)
        assert_same_bits(ts.quantized_mean(ts.to_device(q), 0, **UNIT), on_cpu)
    assert (taken["rounded_exactly"], taken["shader_results"]) == (0, 1000)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("value", [-1, 1])
@pytest.mark.parametrize("arithmetic", ["tflite-optimized", "tflite-reference"])
def test_a_shifted_sum_that_overflows_upstream(arithmetic, value, channels):
    q = np.full((1, 1, 1, channels), value, np.int8)
    args = UNIT | {"out_scale": 2.0**-27, "arithmetic": arithmetic}
    check_mean(7 * q, (1, 2), np.int8(127.5 * q[0, 0] - 0.5), **args)
    for path in every_path():
        with pytest.raises(ValueError, match=f"'{arithmetic}' .* overflows 32 bits"):
            path("quantized_mean", 9 * q, (1, 2), **args)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("arithmetic", tflite.RESOLVERS)
def test_a_sum_that_overflows_upstream(arithmetic, device):
    q = np.full((2, 4097, 4096, 1), -128, np.int8)
    args = UNIT | {"device": device, "arithmetic": arithmetic}
    assert ts.quantized_mean(q[:, 1:], (1, 2), **args).tolist() == [[-128], [-128]]
    with pytest.raises(ValueError, match="overflows 32 bits; use arithmetic='exact'"):
        ts.quantized_mean(q, (1, 2), **args)


IMAGE = np.ones((1, 2, 2, 3), np.int8)


@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        ({"q": np.ones(2, "i2")}, TypeError, "q must be int8 or uint8, not int16"),
        ({"q": np.ma.masked_equal(IMAGE, 1)}, TypeError, "masked array"),
        ({"q": IMAGE[:0]}, ValueError, r"1 to 2\*\*44 elements in each mean, not 0"),
        ({"q": np.broadcast_to(np.int8(1), 2**45)}, ValueError, r"2\*\*44"),
        ({"scale": 0}, ValueError, "^scale must be one positive"),
        ({"scale": -0.5}, ValueError, "^scale"),
        ({"scale": [1, 2]}, TypeError, "^scale"),
        ({"scale": None}, TypeError, "^scale"),
        ({"out_scale": np.nan}, ValueError, "^out_scale"),
        ({"out_scale": np.inf}, ValueError, "^out_scale"),
        ({"zero_point": 128}, ValueError, "^zero_point must be an integer from -128 to 127"),
        ({"zero_point": 0.5}, ValueError, "^zero_point"),
        ({"q": np.uint8([1]), "out_zero_point": -1}, ValueError, "^out_zero_point .* 0 to 255"),
        (
            {"arithmetic": "tflite"},
            ValueError,
            "^arithmetic .* 'exact', 'tflite-optimized'",
        ),
        ({"tflite_threads": 0}, ValueError, "^tflite_threads"),
        ({"q": np.uint8([1]), "arithmetic": "xnnpack"}, ValueError, "only for int8"),
        ({"arithmetic": "tflite-optimized"}, ValueError, "only over axes 1 and 2 of a 4-d"),
        ({"arithmetic": "xnnpack", "scale": 1e-60}, ValueError, "fit float32"),
        ({"arithmetic": "xnnpack", "scale": 1e30, "out_scale": 1e-30}, ValueError, "overflows"),
        ({"arithmetic": "tflite-reference", "out_scale": 1e-12}, ValueError, "overflows"),
        ({"axis": 4}, np.exceptions.AxisError, "axis 4"),
    ],
)
def test_errors(args, error, cause):
    with pytest.raises(error, match=cause):
        ts.quantized_mean(**{"q": IMAGE} | UNIT | args)
