"""`python -m tensorstats --check-devices`."""

import itertools
import textwrap

import numpy as np
import pytest
import torch
from checks import run_python
from reference import DTYPES

import tensorstats as ts
from tensorstats._device_check import cases, report, timings
from tensorstats._device_check.cases import LAYOUTS, OPERATIONS, Case, all_cases, run_case
from tensorstats._inputs.types import TYPES

TYPE_NAMES = [dtype.name for dtype in TYPES]


def test_each_combination_comes_once_and_each_name_in_the_first_round():
    every = list(all_cases())
    wanted = {
        Case(*names)
        for names in itertools.product(OPERATIONS, TYPE_NAMES, LAYOUTS)
        if names[0] != "quantized_mean" or names[1] in ("int8", "uint8")
        if names[0] != "arange" or names[1] in {d.name for d in DTYPES} - {"bool"}
    }
    assert sorted(every) == sorted(wanted)
    assert set().union(*every[: len(OPERATIONS)]) == {*OPERATIONS, *TYPE_NAMES, *LAYOUTS}


def test_every_function_that_takes_a_device_is_covered():
    takers = {name for name in ts.__all__ if "device" in (getattr(ts, name).__doc__ or "")}
    functions = {name for name in takers if name.islower()}
    built_on_others = {"calibrate", "describe", "devices", "diff", "show_config", "watch"}
    assert "sum" in functions
    assert functions - built_on_others - set(OPERATIONS) == {"to_device"}  # which each case calls


@pytest.mark.slow
def test_the_cpu_answers_nearly_every_case():
    """Two equal refusals would pass for agreement."""
    some = list(all_cases())[: len(OPERATIONS) * len(TYPES)]
    refused = [case for case in some if cases.expected_of(case)[0].dtype.kind == "U"]
    assert [case for case in refused if case.layout != "empty" and "nanarg" not in str(case)] == []


@pytest.mark.parametrize(
    ("operation", "steps", "noticed"), [("sum", 1, True), ("prod", 1, False), ("prod", 2, True)]
)
def test_a_wrong_bit_is_noticed(monkeypatch, operation, steps, noticed):
    def spoiled(x, axis, where, device):
        result = getattr(ts, operation)(np.asarray(x), axis)
        result.view("u4")[5] += steps * isinstance(x, ts.DeviceArray)
        return result

    monkeypatch.setitem(OPERATIONS, operation, spoiled)
    difference = run_case(Case(operation, "float32", "rows"), "vulkan")
    assert str(difference).startswith("from a DeviceArray, output 5 is ") == noticed


@pytest.mark.slow
def test_pytorchs_tensors_serve_in_each_operation_and_type():
    for case in itertools.islice(all_cases(), 3 * len(OPERATIONS)):
        assert run_case(case, "cpu", torch) is None, case


def test_pytorch_is_timed_on_the_same_elements():
    x = np.arange(24).reshape(2, 3, 4).astype("bfloat16")
    results = timings.five_statistics(torch, x, timings.PER_CHANNEL, "cpu")()
    assert results[:3].tolist() == [[0, 1, 2, 3], [20, 21, 22, 23], [10, 11, 12, 13]]


def test_twins_and_software_beside_a_gpu_are_left_out(monkeypatch):
    first, twin, other, software = (
        ts.Device(f"vulkan:{i}", description, "software" if i == 3 else "discrete")
        for i, description in enumerate("AABC")
    )
    monkeypatch.setattr(report, "devices_of", lambda i: [first, twin, other, software] * (i == 1))
    assert report._chosen_devices() == ([first, other], [twin, software])


@pytest.fixture
def small_check(tmp_path):
    """Runs the command on one case, whose operation first runs a statement on the device."""

    def run(statement, seconds=170):
        script = f"""
            import os, sys, time, numpy as np, tensorstats as ts
            from tensorstats import _command_line
            from tensorstats._device_check import cases, report, timings

            def operation(x, axis, where, device):
                if device != "cpu":
                    {statement}
                return ts.sum(x, axis, device=device)

            cases.OPERATIONS.clear(), cases.LAYOUTS.clear()
            cases.OPERATIONS["sum"], cases.LAYOUTS["whole"] = operation, cases.Layout((999,))
            cases.TYPES = report.TYPES = [np.dtype("float32")]
            cases._TYPE_NAMES = ["float32"]
            timings.batches = lambda sample, _: np.resize(sample, (1, 16, 16))
            timings._BASELINE_STEPS = (4,)
            report.SECONDS = {seconds}
            if __name__ == "__main__":
                sys.exit(_command_line.main())
        """
        (tmp_path / "check.py").write_text(textwrap.dedent(script))
        result = run_python(tmp_path / "check.py", "--check-devices", check=False)
        return result.returncode, result.stdout

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [
        ("pass", 0, ["**Passed**", "1 of the 1 comb", "not a GPU's", "bfloat16, per channel | "]),
        ("x = np.asarray(x)[1:]", 1, ["**FAILED**", "float32, whole: from a host array, output 0"]),
        (
            "raise ts.DeviceError('\\x1b[2Jlost')",
            1,
            ["**FAILED**", "whole: DeviceError: \\x1b[2Jlost"],
        ),
        ("os._exit(9)", 1, ["None had sum", "float32, whole: the process ended with status 9"]),
    ],
    ids=["sound", "wrong", "refusing", "crashing"],
)
def test_the_report(small_check, statement, status, words):
    actual_status, output = small_check(statement)
    assert actual_status == status, output
    assert [part for part in words if part not in output] == [], output


@pytest.mark.slow
def test_a_device_that_hangs_is_given_up(small_check):
    status, output = small_check("time.sleep(999)", seconds=4)
    assert status == 2
    assert "**Incomplete**" in output
    assert "The time ran out during this step" in output


def test_with_no_device_nothing_passes(tmp_path):
    absent = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(tmp_path / "absent.json"))
    result = run_python("-m", "tensorstats", "--check-devices", check=False, **absent)
    assert result.returncode == 2
    assert "no Vulkan driver was found" in result.stdout
    assert "**Nothing was checked**" in result.stdout


@pytest.mark.slow
@pytest.mark.full_only
def test_the_whole_check_passes():
    assert "**Passed**" in run_python("-m", "tensorstats", "--check-devices").stdout
