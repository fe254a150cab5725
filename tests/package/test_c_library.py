"""The library without Python: the manual's C program, and the checks that only C callers reach."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checks import run_python

import tensorstats as ts

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Through `ccache`, if CC names it, the library's objects are those of the extension."""
    folder = tmp_path_factory.mktemp("library")
    log = run_python("setup.py", "build_library", "-b", folder, "-t", folder, cwd=ROOT)
    compilations = [line for line in (log.stdout + log.stderr).splitlines() if " -c " in line]
    assert len(compilations) > 50
    assert {flag for line in compilations for flag in re.findall(r" -I(\S+)", line)} <= {
        "csrc",
        "shaders",
        str(folder),
    }

    def run(source):
        (folder / "example.c").write_text(source)
        flags = ["-Wall", "-Werror", f"-I{ROOT}/csrc", "-pthread"]
        command = ["cc", *flags, "example.c", "libtensorstats.a", "-lm", "-ldl", "-o", "example"]
        subprocess.run(command, cwd=folder, check=True)
        return subprocess.check_output(["./example"], cwd=folder, text=True), folder

    return run


def test_the_program_in_the_manual(build):
    page = (ROOT / "docs" / "architecture.md").read_text()
    output, folder = build(re.search("```c\n(.*?)```", page, re.DOTALL)[1])
    x = np.float32([[1e30, 1, 2], [3, 4, -1e30]])
    assert output.splitlines() == [
        f"{device} {name} {value:.17g}"
        for device in ("cpu", "vulkan")
        for name, value in (("mean", 10 / 6), ("std", ts.std(x, dtype="f8")))
    ]
    expected = ts.Accumulator(distribution=True)
    expected.update(np.stack([x, x]))
    assert (folder / "totals.bin").read_bytes() == expected.to_bytes()


def test_a_bad_request_is_refused_with_its_cause(build):
    output, _ = build(Path(__file__).with_name("bad_requests.c").read_text())
    causes = [
        "cannot have these outputs",
        "cannot have these outputs",
        "needs a float result type",
        "no device number 999",
        "negative or too large",
        "needs a known type",
        "has 1 channels, not 5",
        "no positions or products",
        "no channels, and cannot take 2",
        "do not fit int8",
        "do not fit float64",
        "fits the device memory",
    ]
    for line, cause in zip(output.splitlines(), causes, strict=True):
        assert cause in line
