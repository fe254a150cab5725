"""What differs between systems. Only installed.py runs these."""

import platform
from pathlib import Path

import numpy as np
import pytest

import tensorstats as ts

ROOT = Path(__file__).parents[2]


def test_the_processor_has_its_own_kernels():
    machine = platform.machine()
    assert ts.devices()[0].description.startswith(f"{machine}, ")
    assert "generic" not in ts.devices()[0].description


@pytest.mark.parametrize("code", "iIlLqQ")
def test_each_of_cs_integer_types(code):
    largest = np.iinfo(code).max
    assert ts.max(np.array([1, largest, 2], code)) == largest


def test_a_described_file_is_no_longer_mapped(tmp_path):
    """Windows neither truncates nor deletes a file that is."""
    path = tmp_path / "weights.npy"
    np.save(path, np.ones(10**5))
    results = [ts.describe(path), ts.diff(path, path)]
    np.save(path, np.zeros(3))
    assert str(ts.describe(path)) != str(results[0])
    path.unlink()


def test_a_run_is_saved_over_the_file_that_it_came_from(tmp_path):
    path = tmp_path / "größe.tsrun"
    path.write_bytes((ROOT / "tests/fixtures/run_v3.tsrun").read_bytes())
    run = ts.Run.load(path)
    run.save(path)
    assert str(ts.Run.load(path)) == str(run)
    assert list(tmp_path.iterdir()) == [path]
