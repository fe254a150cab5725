"""The Vulkan back end. These tests need a driver and the validation layer, and never skip."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import torch
from checks import assert_same_bits, assert_same_stats, counting, run_script
from samples import SAMPLES, cancelling, sample

import tensorstats as ts

GROUP = 16_384  # elements in a workgroup
CHUNK = 256 * GROUP  # and in a dispatch


@pytest.fixture(autouse=True)
def _validation_is_silent(capfd):
    yield
    assert "Validation" not in capfd.readouterr().out


def check_on_vulkan(x, expected=None, **args):
    with counting() as taken:
        result = ts.stats(x, device="vulkan", **args)
    assert_same_stats(result, expected or reference.stats(x, **args))
    assert taken["shader_elements"] == np.prod(x.shape)
    return taken


def test_devices():
    cpu, best, *_ = found = ts.devices()
    assert (cpu.name, cpu.kind) == ("cpu", "cpu")
    assert [device.name for device in found[1:]] == [f"vulkan:{i}" for i in range(len(found) - 1)]
    assert best.description
    assert best.kind in ("discrete", "integrated", "virtual", "other", "software")
    x = sample("ordinary", np.float32, 100)
    for device in (*found, "vulkan:0", "Vulkan", "CPU"):
        assert ts.stats(x, device=device) == ts.stats(x)


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_kind_of_data(kind):
    check_on_vulkan(sample(kind, np.float32, 2 * GROUP + 77), ddof=1)


def test_every_tail_length():
    x = sample("with_specials", np.float32, GROUP + 5)
    for length in (*range(20), *range(508, 517), *range(GROUP - 4, GROUP + 6)):
        check_on_vulkan(x[:length])
    check_on_vulkan(np.float32(-3)[...])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0.0, -0.0, -3.4028235e38, 1e-45])
def test_constant_tensors(value):
    check_on_vulkan(np.full(GROUP + 1, value, np.float32))


def test_the_top_of_every_window_does_not_overflow_a_word():
    for exponent in range(255):
        x = np.full(GROUP, exponent << 23 | 0x7FFFFF, np.uint32).view(np.float32)
        x[:512] = 1  # the values from which the windows are placed
        check_on_vulkan(x if exponent % 2 else -x, ts.stats(x if exponent % 2 else -x).to_dict())


def test_values_outside_the_first_window_take_further_passes():
    assert check_on_vulkan(np.arange(1, 5000, dtype=np.float32))["shader_repasses"] == 0
    assert check_on_vulkan(cancelling(np.float32, GROUP))["shader_repasses"] > 1000
    check_on_vulkan(np.float32([1, 2**-53, 2**-149]))


def test_a_tensor_larger_than_a_binding():
    x = np.resize(sample("with_specials", np.float32, 1_000_003), 2**25 + CHUNK // 2 + 1)
    x[-1] = 1e30
    assert x.nbytes > 128 * 2**20
    assert check_on_vulkan(x, ts.stats(x).to_dict())["dispatches"] == 9


def test_layouts():
    x = sample("with_specials", np.float32, (30, 40, 7))
    for view in (x.T, x[::-1, ::3], x.astype(">f4"), np.broadcast_to(x[0], x.shape)):
        check_on_vulkan(view)
    check_on_vulkan(x, axis=(0, 1, 2), keepdims=True)
    check_on_vulkan(torch._neg_view(torch.from_numpy(x)), reference.stats(-x))


@pytest.mark.parametrize("op", [*reference.MOMENTS, *reference.EXTREMA, "nanvar", "count_nonzero"])
def test_reductions_that_follow_from_the_statistics(op):
    for kind in ("long_tailed", "with_specials"):
        x = sample(kind, np.float32, 999)
        assert_same_bits(getattr(ts, op)(x, device="vulkan"), reference.reduce(op, x))


@pytest.mark.parametrize(
    ("op", "args", "cause"),
    [
        ("stats", {"x": np.ones(3)}, "only float32 so far, not float64"),
        ("stats", {"axis": 0}, "only whole tensors"),
        ("stats", {"where": [True, False]}, "where"),
        ("prod", {}, "products"),
        ("argmax", {}, "positions"),
        ("norm", {"ord": 1}, "1-norms"),
        ("stats", {"device": "vulkan:99"}, "no device 'vulkan:99'; use one of: cpu, vulkan:0"),
        ("stats", {"device": "vulkan:x"}, "no device"),
    ],
)
def test_what_it_cannot_do_is_not_handed_to_the_cpu(op, args, cause):
    with pytest.raises(ts.DeviceError, match=cause):
        getattr(ts, op)(**{"x": np.ones((2, 2), np.float32), "device": "vulkan"} | args)


def test_concurrent_callers():
    inputs = [sample("ordinary", np.float32, 40_000, seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda x: ts.stats(x, device="vulkan"), inputs))
    assert results == [ts.stats(x) for x in inputs]


def test_the_validation_layer_is_loaded_and_silent_up_to_exit():
    result = run_script("""
        ts.stats(np.ones(5_000_000, "f4"), device="vulkan")
        print("libVkLayer_khronos_validation" in open("/proc/self/maps").read())
    """)
    assert result.stdout == "True\n"


def test_a_forked_child_gets_an_error_and_keeps_the_cpu():
    result = run_script("""
        import os
        x = np.ones(9, "f4")
        ts.stats(x, device="vulkan")
        if os.fork() == 0:
            try:
                ts.stats(x, device="vulkan")
            except ts.DeviceError as error:
                print("forked" in str(error), ts.sum(x), len(ts.devices()))
            sys.exit()
        print(os.wait()[1], ts.sum(x, device="vulkan"))
    """)
    assert result.stdout == "True 9.0 1\n0 9.0\n"


WITHOUT_VULKAN = """
    print([device.name for device in ts.devices()], ts.sum([1, 2]))
    ts.show_config()
    ts.stats(np.ones(3, "f4"), device="vulkan")
"""


def assert_only_the_cpu_works(result, cause):
    assert result.stdout.startswith("['cpu'] 3\n")
    assert cause in result.stdout
    assert f"tensorstats.DeviceError: {cause}" in result.stderr


def test_a_missing_driver(tmp_path):
    absent = str(tmp_path / "absent.json")
    result = run_script(
        WITHOUT_VULKAN, check=False, VK_ICD_FILENAMES=absent, VK_DRIVER_FILES=absent
    )
    assert_only_the_cpu_works(result, "no Vulkan driver was found; install")


def test_a_missing_loader(tmp_path):
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    result = run_script(WITHOUT_VULKAN, check=False, LD_LIBRARY_PATH=str(tmp_path))
    assert_only_the_cpu_works(result, "the Vulkan loader could not be opened")
