"""`diff` of two checkpoints."""

import pickle

import numpy as np
import pytest
import torch
from models import mlp
from safetensors.torch import save_file

import tensorstats as ts

X = np.random.default_rng(0).normal(size=(8, 40)).astype(np.float32)


def test_each_tensor_has_the_figures_of_compare(tmp_path):
    model = mlp()
    halves = {name: x.bfloat16() for name, x in model.state_dict().items()}
    save_file(halves, tmp_path / "model.safetensors")
    d = ts.diff(tmp_path, model)
    assert d.keys() == halves.keys()
    for name, error in d.items():
        expected = ts.compare(halves[name], model.state_dict()[name])
        for field in ("max_abs", "rel_l2", "sqnr_db", "cosine", "nonfinite_mismatch_count"):
            assert getattr(error, field) == getattr(expected, field)
    assert "bfloat16  float32" in str(d)
    assert list(d.to_dataframe().index) == list(d)
    assert str(pickle.loads(pickle.dumps(d))) == str(d)


def test_the_worst_come_first_and_then_what_does_not_match():
    one_row, one_nan = X.copy(), X.copy()
    one_row[5] *= 1.5
    one_nan[0, 0] = np.nan
    actual = {"same": X, "near": X.astype("f2"), "row": one_row, "nan": one_nan, "new": X, "t": X.T}
    d = ts.diff(actual, dict.fromkeys(["old", "t", "nan", "row", "near", "same"], X))
    assert (list(d), d.changed()) == (["nan", "row", "near", "same"], ["nan", "row", "near"])
    assert (d["row"].worst_channel, round(d["row"].worst_channel_sqnr_db)) == (5, 6)
    assert (d.only_in_actual, d.only_in_reference) == (["new"], ["old"])
    assert d.shape_mismatches == {"t": ((40, 8), (8, 40))}
    lines = str(d).splitlines()
    assert lines[0] == (
        "4 tensors compared; 3 changed, worst nan in 1 NaN or infinite value; "
        "1 only in the actual; 1 only in the reference; 1 of another shape"
    )
    assert lines[-1].split(None, 1) == ["t", "shape 40x8, against 8x40"]
    labels = [label.get_text() for label in d.plot().axes[0].get_xticklabels()]
    assert labels == ["same", "near", "row", "nan"]


@pytest.mark.parametrize(
    ("actual", "reference", "differs"),
    [
        ([np.nan, np.inf, -0.0], np.float16([np.nan, np.inf, 0]), False),
        ([np.inf], [-np.inf], True),
        ([2**62], [2**62 + 1], True),
        ([1e-320], [0.0], True),
        ([], [], False),
        ([1], [[1]], True),
        (X, torch.from_numpy(X.T.copy()).T, False),
        ({"a": 1}, {}, True),
    ],
)
def test_what_counts_as_a_difference(actual, reference, differs):
    d = ts.diff(actual, reference)
    assert d.differs == differs
    assert "<table>" in d._repr_html_()


def test_tensors_that_have_no_worst_channel():
    import dask.array as da

    flat = np.zeros((2**20 + 1, 1), np.uint8)
    d = ts.diff({"lazy": da.from_array(X + 1, 4), "flat": flat}, {"lazy": X, "flat": flat + 1})
    assert [(e.worst_channel, round(e.max_abs)) for e in d.values()] == [(None, 1)] * 2


def test_lone_tensors_pair_whatever_their_files_are_called(tmp_path):
    np.save(tmp_path / "a.npy", X)
    torch.save(torch.from_numpy(X), tmp_path / "b.pt")
    assert not ts.diff(tmp_path / "a.npy", tmp_path / "b.pt").differs


@pytest.mark.parametrize("rename", [{"m.a": "a", "m.b": "b"}, lambda name: name.removeprefix("m.")])
def test_rename_and_include(rename):
    actual, reference = {"m.a": X, "m.b": X + 1, "c": X}, {"a": X, "b": X, "c": X, "d": X}
    d = ts.diff(actual, reference, rename=rename)
    assert (list(d), d.only_in_reference) == (["m.b", "m.a", "c"], ["d"])
    for include in ("m.a", "a"):
        d = ts.diff(actual, reference, rename=rename, include=include)
        assert (list(d), d.differs) == (["m.a"], False)


def test_what_cannot_be_compared_is_not_called_equal():
    d = ts.diff({"text": "a", "z": X * 1j, "w": "lost"}, {"text": "a", "z": X * 1j, "w": X})
    assert (list(d.skipped), d.unchecked()) == (["text", "z", "w"], ["z", "w"])
    assert str(d).startswith("0 tensors compared; 3 skipped\n")
    with pytest.raises(ValueError, match="nothing to plot"):
        d.plot()


def test_bad_arguments(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(ValueError, match=f"^{tmp_path}/a: it is empty"):
        ts.diff(X, tmp_path / "a")
    with pytest.raises(TypeError, match="a mapping or a function, not str"):
        ts.diff(X, X, rename="a")
    with pytest.raises(TypeError, match="gives None for 'a'"):
        ts.diff({"a": X}, X, rename={}.get)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_nested_tensor_is_unchecked():
    tensors = {"rows": torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])}
    assert ts.diff(tensors, tensors).unchecked() == ["rows"]
