"""NumPy's files that hold more, or other things, than one plain array."""

import numpy as np
import pytest
from files import npy_bytes, npz_bytes

import tensorstats as ts


def test_arrays_saved_one_after_the_other(tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(npy_bytes(np.ones(3, "f4")) + npy_bytes([[np.nan, 2]]) + npy_bytes(7))
    description = ts.describe(path)
    assert {name: found.stats.nan_count for name, found in description.items()} == {
        "x": 0,
        "x#2": 1,
        "x#3": 0,
    }
    assert description["x#3"].stats.sum == 7


@pytest.mark.parametrize(
    ("rest", "cause"),
    [(b"\0\0\xc0\x7f", "not an array"), (npy_bytes([1.0])[:20], "cut short")],
    ids=["elements", "header"],
)
def test_bytes_after_an_array_are_reported(rest, cause, tmp_path):
    data = npy_bytes(np.ones(3, "f4")) + rest
    (tmp_path / "x.npy").write_bytes(data)
    description = ts.describe(tmp_path / "x.npy")
    assert description["x"].stats.sum == 3
    assert f"last {len(rest)} bytes were not read" in description.skipped["x#2"]
    assert cause in description.skipped["x#2"]
    (tmp_path / "x.npz").write_bytes(npz_bytes({"a.npy": data}))
    assert ts.describe(tmp_path / "x.npz").skipped == {"a": "more bytes follow its array"}


@pytest.mark.filterwarnings("ignore:Stored array in format 2.0")
def test_a_member_with_a_long_header_is_skipped(tmp_path):
    wide = np.zeros(1, [(f"field{i}", "f4") for i in range(4000)])
    np.savez(tmp_path / "x.npz", wide=wide, plain=np.ones(2))
    description = ts.describe(tmp_path / "x.npz")
    assert list(description) == ["plain"]
    assert description.skipped["wide"].endswith("the limit is 65,536")
    np.save(tmp_path / "x.npy", wide)
    with pytest.raises(ValueError, match="the limit is 65,536"):
        ts.describe(tmp_path / "x.npy")
