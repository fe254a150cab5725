"""A driver that fails gives an exception, and never a wrong number."""

import subprocess
import textwrap
from pathlib import Path

import pytest
from checks import run_script

pytestmark = pytest.mark.slow

PRELUDE = """
import ctypes, itertools, os, pytest
loader = ctypes.CDLL("libvulkan.so.1")
ctypes.c_void_p.in_dll(loader, "real_loader").value = ctypes.CDLL(os.environ["REAL_LOADER"])._handle
countdown, failure, allocations = (
    ctypes.c_int.in_dll(loader, name)
    for name in ("calls_until_failure", "failure", "live_allocations")
)
OUT_OF_DEVICE_MEMORY, DEVICE_LOST = -2, -4
x = np.arange(60_000, dtype="f4").reshape(3, -1)
"""


@pytest.fixture(scope="module")
def run_with_faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    source = Path(__file__).with_name("faulty_loader.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libvulkan.so.1"], check=True)
    real = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True).strip()

    def run(script):
        script = PRELUDE + textwrap.dedent(script)
        return run_script(script, LD_LIBRARY_PATH=str(folder), REAL_LOADER=real).stdout

    return run


def test_each_call_in_turn_runs_out_of_memory(run_with_faults):
    output = run_with_faults("""
        ts._tensorstats.shrink_limits(block_bytes=2**17, staging_bytes=2**16)
        failure.value = OUT_OF_DEVICE_MEMORY

        def work():
            resident = ts.to_device(x)
            return ts.sum(resident, 1).tolist(), np.asarray(resident).tolist()

        # Up to the first success, what was built stays built. Then all the other calls are tried.
        for _ in range(2):
            for calls in itertools.count(1):
                countdown.value = calls
                try:
                    assert work() == (ts.sum(x, 1).tolist(), x.tolist())
                    break
                except ts.DeviceError as error:
                    assert "ran out of memory" in str(error)
                assert allocations.value in (0, 3)  # the device's own buffers
        print(calls > 50, countdown.value, allocations.value)
    """)
    assert output == "True 1 3\n"


def test_each_call_of_a_count_or_an_update_in_turn_runs_out_of_memory(run_with_faults):
    output = run_with_faults("""
        failure.value = OUT_OF_DEVICE_MEMORY
        resident, expected = ts.to_device(x[:, :99]), ts.Accumulator(0, True)
        expected.update(x[:, :99])
        for calls in itertools.count(1):
            countdown.value, accumulator = calls, ts.Accumulator(0, True)
            try:
                assert ts.histogram(resident)[0].sum() == 297
                accumulator.update(resident)
                assert accumulator.to_bytes() == expected.to_bytes()
                break
            except ts.DeviceError as error:
                assert "ran out of memory" in str(error)
            assert accumulator.stats().size.sum() in (0, 297)
        del accumulator
        countdown.value = 0
        print(calls > 30, ts.max(resident), allocations.value)
    """)
    assert output == "True 40098.0 4\n"


@pytest.mark.parametrize(
    "loss",
    [
        "failure.value, countdown.value = DEVICE_LOST, 4",
        "ctypes.c_bool.in_dll(loader, 'drops_commands').value = True",
    ],
    ids=["reported", "silent"],
)
def test_a_lost_device_stays_lost(run_with_faults, loss):
    output = run_with_faults(f"""
        resident = ts.to_device(x)
        ts.sum(resident)
        {loss}
        for call in (ts.sum, np.asarray, lambda _: ts.to_device(x)):
            with pytest.raises(ts.DeviceError, match="the device was lost.*restart Python"):
                call(resident)
        del resident
        print(ts.max(x))
    """)
    assert output == "59999.0\n"


@pytest.mark.parametrize(
    "fault",
    [
        "failure.value, countdown.value = DEVICE_LOST, 1",
        "ctypes.c_bool.in_dll(loader, 'drops_last_group').value = True; update(resident)",
    ],
    ids=["lost", "cut short"],
)
def test_an_accumulator_with_incomplete_totals_cannot_be_read(run_with_faults, fault):
    run_with_faults(f"""
        accumulator, resident = ts.Accumulator(0), ts.to_device(x)
        update = accumulator.update
        update(resident)
        {fault}
        for read in (accumulator.stats, accumulator.to_bytes, lambda: accumulator + accumulator):
            with pytest.raises(ts.DeviceError, match="was lost|totals are incomplete"):
                read()
    """)


def test_a_shader_that_is_cut_short_is_noticed(run_with_faults):
    output = run_with_faults("""
        for axis in (None, 0, 1):
            ctypes.c_bool.in_dll(loader, "drops_last_group").value = True
            with pytest.raises(ts.DeviceError, match="did not run the whole shader"):
                ts.sum(x, axis, device="vulkan")
        print(ts.sum(x, device="vulkan") == ts.sum(x))
    """)
    assert output == "True\n"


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
