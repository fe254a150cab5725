"""`describe` of tensors, mappings and files."""

import json
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from checks import extra_memory
from files import npy_bytes, safetensors_bytes
from huggingface_hub import hf_hub_download
from models import mlp

import tensorstats as ts
from tensorstats._tensorstats import DTYPE_NAMES

X = np.random.default_rng(0).uniform(0, 100, (20, 30)).astype(np.float32)
PACKED = {"float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "int4", "uint4"}


def test_every_element_is_counted():
    x = np.zeros(3_000_000, np.float32)
    x[[5, 1_234_567, -1, -2, -3]] = np.nan, 1600, np.inf, -np.inf, 150
    summary = ts.describe(torch.from_numpy(x).bfloat16())[""]
    assert (summary.shape, summary.dtype, summary.stats) == (x.shape, "bfloat16", ts.stats(x))
    assert summary.histogram.tolist() == [2_999_995, 1, *[0] * 13, 1]
    assert str(ts.describe(x)).splitlines()[1].split() == [
        *["3000000", "float32", "0", "1600", "0.0005833", "0.9278", "2,999,995", "1", "1", "1"],
        *["█▁", "▁"],
    ]


@pytest.mark.parametrize(
    "x",
    [
        [],
        3,
        [np.nan],
        [True, False],
        [2**63 - 1, 2**63 - 2],
        [2**53 + 1, 2**60 + 1, -(2**60) - 1],
        [-1.7e308, 1.7e308],
        [1, 1 + 2**-52],
        [0, 5e-324],
        np.ma.masked_greater(X, 50),
    ],
)
def test_the_histogram_holds_all_finite_elements(x):
    description = ts.describe(x)
    assert description[""].histogram.sum() == ts.stats(x).count
    assert "<svg" in description._repr_html_()


def test_a_nested_mapping():
    state = {"model": mlp().state_dict(), "epoch": 3, "note": "text", "z": torch.ones(2) * 1j}
    description = ts.describe(state)
    assert list(description)[2:] == ["model.2.weight", "model.2.bias", "epoch"]
    assert description["model.0.bias"].stats == ts.stats(state["model"]["0.bias"])
    assert list(description.skipped) == ["note", "z"]
    assert "complex64" in description.skipped["z"]
    assert list(ts.describe(state, include="*.bias")) == ["model.0.bias", "model.2.bias"]
    state["self"] = state
    with pytest.raises(ValueError, match="cycle"):
        ts.describe(state)


def test_a_model_and_a_tuple_of_tensors():
    assert str(ts.describe(mlp())) == str(ts.describe(mlp().state_dict()))
    shapes = [each.shape for each in ts.describe((torch.ones(2).bfloat16(), X)).values()]
    assert shapes == [(2,), X.shape]


def test_a_thousand_tensors_are_abridged_but_for_the_bad_one():
    description = ts.describe({f"t{i}": [np.nan if i == 567 else 1.0] for i in range(1000)})
    assert description.nonfinite() == ["t567"]
    assert len(repr(description).splitlines()) < 30
    assert "\nt567 " in repr(description)
    assert len(str(description).splitlines()) == 1002
    assert description._repr_html_().count("<svg") == len(description.to_dataframe()) == 1000


@pytest.mark.parametrize("dtype", sorted(set(DTYPE_NAMES) - PACKED))
def test_every_type_in_every_format(dtype, tmp_path):
    x = X.astype(dtype)
    tensors = {"x": torch.from_numpy(x.view(np.uint8)).view(getattr(torch, dtype))}
    tensors |= {
        "odd": torch.ones(3, dtype=torch.int8),
        "none": torch.ones(0, 2),
        "one": torch.ones(()),
    }
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors", {"format": '"pt{[\\'})
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    np.savez_compressed(tmp_path / "y.npz", x=x)
    for path in tmp_path.iterdir():
        description = ts.describe(path)
        if "fn" in dtype and path.suffix != ".safetensors":  # NumPy drops the type
            assert "raw bytes" in description.skipped["x"]
            assert description.unchecked() == ["x"]
        else:
            summary = description["x"]
            assert (summary.shape, summary.dtype, summary.stats) == (x.shape, dtype, ts.stats(x))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_order_byte_order_version_and_suffix_make_no_difference(version, tmp_path):
    with (tmp_path / "X.NPY").open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(X.astype(">f4")), version)
    assert str(ts.describe(str(tmp_path / "X.NPY"))) == str(ts.describe({"X": X}))


def test_a_checkpoint_is_listed_in_the_order_of_its_layers(tmp_path):
    tensors = {"h.1.w": torch.ones(1), "h.2.w": torch.ones(1), "h.10.w": torch.ones(1).double()}
    safetensors.torch.save_file(tensors, tmp_path / "a")
    assert list(ts.describe(tmp_path / "a")) == list(tensors)


def test_unsupported_tensors_are_skipped(tmp_path):
    np.savez(tmp_path / "a", x=X, text=["a"], objects=np.array([None]), z=X * 1j)
    tensors = {"x": torch.ones(2), "z": torch.ones(2, dtype=torch.complex64)}
    safetensors.torch.save_file(tensors, tmp_path / "b")
    assert list(ts.describe(tmp_path / "a.npz").skipped) == ["text", "objects", "z"]
    assert ts.describe(tmp_path / "a.npz").unchecked() == ["objects", "z"]
    assert ts.describe(tmp_path / "b").skipped == {"z": "it has the unsupported type C64"}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "text")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: path.write_bytes(pickle.dumps(Trap())), "pickled"),
        (lambda path: path.write_bytes(npy_bytes(np.array([Trap()]))), "pickled"),
        (lambda path: torch.save({"x": Trap()}, path), "pickled"),
        (lambda path: path.write_bytes(npy_bytes(X)[:-1]), "cut short"),
        (lambda path: path.write_bytes(npy_bytes(X)[:20]), "cut short"),
        (lambda path: path.write_bytes(safetensors.torch.save({"x": torch.ones(2)})[:-1]), "cut"),
        (lambda path: path.write_bytes(b"PK\x03\x04 and no more"), "cut short"),
        (lambda path: path.write_text("a,b\n1,2\n"), "unknown format"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        (write_zip, "unknown format"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(write, words, tmp_path):
    write(path := tmp_path / "file")
    with pytest.raises(ValueError, match=f"^{path}: .*{words}"):
        ts.describe(path)


def entry(begin, end, shape=(1,)):
    return {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "length"),
    [
        ({"a": entry(0, 4), "b": entry(0, 4)}, 4),
        ({"a": entry(4, 8)}, 8),
        ({"a": entry(0, 4)}, 5),
        ({"a": entry(4, 0)}, 4),
        ({"a": entry(-4, 0)}, 4),
        ({"a": entry(0, 4, [2])}, 4),
        ({"a": entry(0, 4, [-1, -1])}, 4),
        ({"a": entry(0, 0, [2**32, 2**32])}, 0),
        ({"a": entry(0, 4, [1.0])}, 4),
        ({"a": None}, 0),
    ],
)
def test_what_the_safetensors_package_refuses_is_refused(header, length, tmp_path):
    (path := tmp_path / "file").write_bytes(safetensors_bytes(json.dumps(header), bytes(length)))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.load_file(path)
    with pytest.raises(ValueError, match="damaged"):
        ts.describe(path)


def test_a_repeated_name_is_refused_as_the_specification_says(tmp_path):
    text = json.dumps({"a": entry(0, 4), "b": entry(0, 4)}).replace('"b"', '"a"')
    (tmp_path / "file").write_bytes(safetensors_bytes(text, bytes(4)))
    with pytest.raises(ValueError, match="'a' stands twice"):
        ts.describe(tmp_path / "file")


def test_a_real_file_agrees_with_the_safetensors_package():
    path = hf_hub_download("microsoft/resnet-50", "model.safetensors")
    expected = {name: ts.stats(x) for name, x in safetensors.torch.load_file(path).items()}
    assert {name: each.stats for name, each in ts.describe(path).items()} == expected


@pytest.mark.slow
def test_an_npz_file_is_read_a_member_at_a_time(tmp_path):
    member = np.ones(1 << 22, np.float32)
    np.savez_compressed(tmp_path / "a.npz", *[member] * 10)
    assert extra_memory("", f"ts.describe({str(tmp_path / 'a.npz')!r})") < 3 * member.nbytes


def test_float8_counts_its_nans():
    x = np.float32([1, 500, -0.0]).astype(ml_dtypes.float8_e4m3fn)
    stats = ts.describe(torch.from_numpy(x.view(np.uint8)).view(torch.float8_e4m3fn))[""].stats
    assert (stats.nan_count, stats.zero_count, stats.max) == (1, 1, 1)


def test_lists_of_lists_of_tensors_are_not_stacked():
    x = np.ones(3)
    assert len(ts.describe([[x, x], [x, x[:2]]])) == 4
    assert len(ts.describe((None, x))) == 1
    assert ts.describe([[1, 2], [3, 4]])[""].shape == (2, 2)


def test_a_nan_in_a_list_that_is_no_array_is_unchecked():
    lists = {"gaps": [None, np.nan], "ragged": [[1.0], [2.0, np.inf]], "finite": [None, 1.0]}
    assert ts.describe(lists).unchecked() == ["gaps", "ragged"]
