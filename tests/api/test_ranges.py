"""Every element of a range is the exact value, rounded once, on every device."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from checks import ISAS, assert_same_bits, counting, device_limits, gpu, settings
from hypothesis import given
from hypothesis import strategies as st
from reference import FLOATS, INTEGERS

import tensorstats as ts

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
every_device = pytest.mark.parametrize("device", ["cpu", "vulkan"])


def exact_element(start, step, index, dtype, scale=None, zero_point=0):
    """Raises OverflowError if it is outside the type."""
    value = Fraction(start) + int(index) * Fraction(step)
    if scale is not None:
        value = round(value / Fraction(scale) + zero_point)
    element = reference.store(value, np.dtype(dtype))
    if not math.isfinite(element):
        raise OverflowError
    return element


def check_range(start, stop, step, dtype, threads=None, **quantization):
    """A long range is compared with fractions at some places, and between devices at all."""
    args = {"start": start, "stop": stop, "step": step, "dtype": dtype, **quantization}
    length = max(math.ceil((Fraction(stop) - Fraction(start)) / Fraction(step)), 0)
    if not all(isinstance(number, int) for number in (start, stop, step)):
        steps = (stop - start) / step
        length = max(math.ceil(steps), 0) if math.isfinite(steps) and steps else length
    places = np.unique(np.linspace(0, length - 1, min(length, 1500)).round().astype(int))
    try:
        expected = [exact_element(start, step, i, dtype, **quantization) for i in places]
    except OverflowError:
        for function in (ts.arange, ts.arange_length):
            with pytest.raises(ValueError, match=r"^(start|stop) is .* outside"):
                function(**args)
        return None
    assert ts.arange_length(**args) == length
    with counting() as taken:
        result = np.asarray(ts.arange(**args, device=gpu()))
    assert (taken["shader_results"], len(result)) == (length if gpu() else 0, length)
    assert_same_bits(result[places], np.array(expected, dtype), f"{args} on {gpu()}")
    for isa in ISAS:
        with settings(isa, threads):
            assert_same_bits(ts.arange(**args), result, f"{args} with {isa}")
    return result


def test_a_tiny_step_down_from_a_power_of_two():
    """Some software fma() ignores such a product."""
    for step in (-3e-17, -4e-17, -7e-17):
        check_range(1.0, 1 - 2.0**-50, step, np.dtype("f8"))


@st.composite
def float_ranges(draw):
    """Around the type's own binades, with start and step near each other or very far apart."""
    dtype = draw(st.sampled_from(FLOATS))
    info = ml_dtypes.finfo(dtype)
    larger = draw(st.integers(info.minexp - info.nmant - 3, min(info.maxexp, 1010)))
    smaller = larger - draw(st.integers(0, 12) | st.integers(0, 130) | st.integers(0, 2000))
    exponents = draw(st.permutations([larger, max(smaller, -1073)]))

    def number(exponent):
        bits = draw(st.sampled_from([1, 3, info.nmant + 1, min(info.nmant + 2, 53), 53]))
        significand = draw(st.integers(2 ** (bits - 1), 2**bits - 1))
        size = max(math.ldexp(significand, exponent - bits), 5e-324)
        return draw(st.sampled_from([size, -size]))

    start, step = map(number, exponents)
    return start, start + draw(st.integers(0, 600)) * step, step, dtype


@pytest.mark.every_driver
@given(st.lists(float_ranges(), min_size=5, max_size=5))
def test_any_float_range(ranges):
    for arguments in ranges:
        check_range(*arguments)


@pytest.mark.every_driver
@every_float
@pytest.mark.parametrize("nudge", [0, 2.0**-700, -(2.0**-700), 5e-324])
@pytest.mark.parametrize("sign", [1, -1])
def test_ties_that_a_distant_start_breaks(dtype, nudge, sign):
    step = sign * (1 + float(ml_dtypes.finfo(dtype).eps))  # 3 * step ties, and rounds outwards
    result = check_range(nudge, 100 * step, step, dtype)
    plain = ts.arange(0, 100 * step, step, dtype=dtype)
    assert np.array_equal(result[1:], plain[1:]) == (nudge * sign >= 0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "bfloat16"])
@pytest.mark.parametrize("step", [1, -1, 3])
@pytest.mark.parametrize("binades", [0, 50, 112, 113, 114, 900])
def test_ties_that_a_distant_step_breaks(dtype, step, binades):
    """Integer arguments have an exact length, however far apart they are."""
    tie = (2 ** (ml_dtypes.finfo(dtype).nmant + 1) + 1) << binades
    result = check_range(tie, tie + 40 * step, step, dtype)
    assert result is None or (result[1] > result[0]) == (step > 0)


@every_float
def test_every_value_and_midpoint_near_zero(dtype):
    unit = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    step = max(unit / 4, 5e-324)
    check_range(-700 * step, 700 * step, step, dtype)


@every_float
def test_the_ends_of_the_type(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    assert check_range(-largest, largest, largest / 50.5, dtype)[0] == -largest
    assert check_range(largest, -largest, -largest / 7, dtype)[0] == largest


def test_there_is_no_double_rounding():
    assert ts.arange(1 + 2**-11 + 2**-40, 2, dtype="f2")[0] == 1 + 2**-10
    assert float(ts.arange(1 + 2**-8 + 2**-40, 2, dtype="bfloat16")[0]) == 1 + 2**-7


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_64_bit_integers_as_floats(dtype):
    check_range(2**60 + 1, 2**60 + 3000, 3, dtype)
    check_range(-(2**63) - 1, 2**70, 2**60 + 1, dtype)


@pytest.mark.every_driver
@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=str)
def test_integers_from_end_to_end(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for step in (high - low, (high - low) // 3, (high - low) // 200 + 1):
        assert check_range(low, high + 1, step, dtype)[0] == low
        assert check_range(high, low - 1, -step, dtype)[0] == high
    for length in range(20):
        assert len(check_range(high - length + 1, high + 1, 1, dtype)) == length
    assert check_range(high - 3, high + 2, 1, dtype) is None
    assert check_range(low - 1, low + 2, 1, dtype) is None
    check_range(3.0, 100.0, 7.0, dtype)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u8"])
def test_long_ranges_on_several_threads_and_in_blocks(dtype):
    step = 0.001 if np.dtype(dtype).kind == "f" else 7
    with device_limits(block_bytes=2**20, batch_elements=2**16):
        check_range(5, 5 + 2_200_003 * step, step, dtype, threads=5)


@pytest.mark.every_driver
@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("zero_point", [100, 101])
@pytest.mark.parametrize(
    ("start", "stop", "step", "scale"),
    [
        (-20, 5, 0.125, 0.25),  # ties
        (5, -20, -0.125, 0.25),
        (2.0**-900, -20, -0.125, 0.25),
        (-3, 1, 0.1, 0.1),
        (-3, 1, 1.3e-6, 0.04),
        (1, -3, -1.3e-6, 0.04),
        (-1e300, 1e299, 3e298, 2e298),
        (-90, 28, 9, 1),
        (-110, 0, 1, 1),  # below uint8
        (0, 29, 1, 1),  # above int8
        (1, 1, 1, 1e-300),
        (1, 2, 1, 1e-300),
    ],
)
def test_quantized_ranges(dtype, zero_point, start, stop, step, scale):
    check_range(start, stop, step, dtype, threads=3, scale=scale, zero_point=zero_point)


@pytest.mark.parametrize(
    "args",
    [
        (5,),
        (0,),
        (-3,),
        (2.5,),
        (2, 7),
        (7, 2),
        (7, 2, -2),
        (1, 1.3, 0.1),
        (0, 0.3, 0.1),
        (0, 1e-300, 1e300),
        (0, 1e-300, -1e300),
        (np.int8(-100), np.int64(100)),
        (np.array(3), np.array(9.0)),
        (np.float32(1), np.float32(1.3), np.float32(0.1)),
        (0, np.float32(0.3), 0.1),
        (0, 3, None),
    ],
)
def test_lengths_and_types_are_numpys(args):
    result, expected = ts.arange(*args), np.arange(*args)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_reported_faults():
    assert ts.arange(2, 2.6, 0.2).tolist() == [2, 2.2, 2.4, 2.6]
    assert ts.arange(0, 1000, 0.1, dtype="f4")[-1] == np.float32(999.9)
    with pytest.raises(ValueError, match=r"step is 1\.5, a fraction"):
        ts.arange(1, 7, 1.5, dtype="i8")


def test_lengths_that_floats_would_get_wrong():
    assert ts.arange_length(2**62 + 1) == 2**62 + 1
    assert ts.arange_length(0, 2**62 + 1, 2**31) == 2**31 + 1
    assert ts.arange_length(-1e308, 1e308, 2.0**1020) == 18


def test_arguments_from_torch():
    result = ts.arange(torch._neg_view(torch.tensor(2)), torch.tensor(1.0), dtype=torch.bfloat16)
    assert_same_bits(result, np.array([-2, -1, 0], "bfloat16"))


def test_a_device_range_is_reduced_where_it_is():
    with counting() as taken:
        resident = ts.arange(1_000_000, dtype="i4", device="vulkan")
        assert ts.sum(resident) == 499_999_500_000
    assert isinstance(resident, ts.DeviceArray)
    assert taken["bytes_to_device"] == 0
    assert taken["bytes_from_device"] < 300


@every_device
@pytest.mark.parametrize(
    "out",
    [
        np.empty(7, "f2"),
        np.empty(7, ">f8"),
        np.empty(14, "i2")[::-2],
        np.empty(29, "u1")[1:].view("f4"),
    ],
)
def test_out_on_the_host(out, device):
    out[:] = 0
    assert ts.arange(3, 10, out=out, device=device) is out
    assert out.tolist() == list(range(3, 10))


@pytest.mark.parametrize("length", range(10))
def test_nothing_is_written_past_out(length):
    for isa in ISAS:
        memory = np.full(30, -1, "f4")
        with settings(isa):
            ts.arange(length, out=memory[:length])
        assert memory.tolist() == [*range(length), *[-1] * (30 - length)]


def test_out_on_a_device():
    table = ts.to_device(np.zeros((2, 3), "u1"))
    out = table.reshape(-1)
    assert ts.arange(0, 3, 0.5, scale=0.25, zero_point=9, out=out) is out
    assert np.asarray(table).tolist() == [[9, 11, 13], [15, 17, 19]]
    with pytest.raises(ValueError, match=r"out has shape \(6,\), but the range has 5"):
        ts.arange(5, out=out)
    with pytest.raises(ValueError, match="out is on vulkan:0"):
        ts.arange(6, out=out, device="cpu")


@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        ({"out": np.zeros(4)}, ValueError, r"out has shape \(4,\)"),
        ({"out": np.broadcast_to(0, 5)}, ValueError, "out is read-only"),
        ({"out": np.zeros(5), "dtype": "f4"}, TypeError, "out has type float64"),
        ({"out": [0] * 5}, TypeError, "out must be a NumPy array"),
        ({"stop": 2**50}, MemoryError, "the range needs"),
        ({"stop": 2**50, "device": "vulkan"}, ts.DeviceError, "out of memory"),
        ({"stop": 2**62, "device": "vulkan"}, ValueError, "too big"),
    ],
)
def test_errors_about_the_destination(args, error, cause):
    with pytest.raises(error, match=cause):
        ts.arange(**{"start": 0, "stop": 5} | args)


@pytest.mark.parametrize("function", [ts.arange, ts.arange_length])
@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        ({"step": 0}, ValueError, "^step must not be zero"),
        ({"step": -0.0, "stop": 0}, ValueError, "^step must not be zero"),
        ({"start": np.nan}, ValueError, "^start must be finite"),
        ({"start": np.inf, "stop": None}, ValueError, "^stop must be finite"),
        ({"step": np.float32("-inf")}, ValueError, "^step must be finite"),
        ({"stop": 10**400}, ValueError, "^stop is beyond"),
        ({"start": 0.5, "dtype": "i4"}, ValueError, "^start is 0.5, a fraction"),
        ({"stop": 4.5, "dtype": "u1"}, ValueError, "^stop is 4.5, a fraction"),
        ({"start": -1, "dtype": "u1"}, ValueError, "^start is -1, which puts element 0 outside"),
        ({"stop": 257, "dtype": "u1"}, ValueError, "^stop is 257, which puts element 256 outside"),
        ({"stop": 65521, "dtype": "f2"}, ValueError, "^stop .* outside float16"),
        ({"stop": 466, "dtype": "float8_e4m3fn"}, ValueError, "^stop .* outside"),
        ({"start": 2**63, "stop": 2**63 + 1}, ValueError, "^start .* outside int64"),
        ({"stop": 10**30, "step": 10**29, "dtype": "f8"}, ValueError, "^step .* pass a float"),
        ({"step": 1e-300}, ValueError, "^step is too small"),
        ({"scale": 0}, ValueError, "^scale must be one positive"),
        ({"scale": np.nan, "stop": 0}, ValueError, "^scale must be one positive"),
        ({"scale": 0.01}, ValueError, "^stop .* outside int8 at scale 0.01"),
        ({"scale": 1, "dtype": "f4"}, ValueError, "with a scale, dtype must be int8 or uint8"),
        ({"scale": 1, "zero_point": 200}, ValueError, "^zero_point must be an integer"),
        ({"zero_point": 1}, ValueError, "^zero_point is 1, but there is no scale"),
        ({"zero_point": None}, ValueError, "^zero_point is None, but there is no scale"),
        ({"start": "0"}, TypeError, "^start must be one integer or float"),
        ({"stop": [5]}, TypeError, "^stop must be one integer or float"),
        ({"step": 1j}, TypeError, "^step must be one integer or float"),
        ({"dtype": bool}, TypeError, "not bool"),
        ({"dtype": complex}, TypeError, "unsupported type complex128"),
    ],
)
def test_errors(function, args, error, cause):
    with pytest.raises(error, match=cause):
        function(**{"start": 0, "stop": 5} | args)


@pytest.mark.parametrize("dtype", [">i4", ">u2", ">f2", ">f8", "<i4"])
def test_the_byte_order_is_kept(dtype):
    assert_same_bits(ts.arange(3, dtype=dtype), np.array([0, 1, 2], dtype))
    assert np.asarray(ts.arange(3, dtype=dtype, device="vulkan")).tolist() == [0, 1, 2]
    assert ts.arange(3, dtype=dtype, out=np.empty(3, dtype[1:])).tolist() == [0, 1, 2]


def test_a_stop_by_name_is_enough():
    assert ts.arange(stop=3).tolist() == ts.arange(start=3).tolist() == [0, 1, 2]
    assert ts.arange(stop=5, step=2).tolist() == [0, 2, 4]
    assert ts.arange_length(stop=3) == 3
    with pytest.raises(TypeError, match="needs a stop"):
        ts.arange(step=2)
