"""The files of PyTorch, GGUF and ONNX, and the narrow types of safetensors."""

import argparse
import json
import os
import re
import struct
import sys
import zipfile

import gguf
import numpy as np
import onnx
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from checks import extra_memory
from files import onnx_model, safetensors_bytes, write_gguf
from onnx import helper, numpy_helper

import tensorstats as ts

X = np.random.default_rng(0).normal(size=(6, 256)).astype(np.float32)


def assert_describes(path, expected):
    """`expected` has the elements under each name."""
    description = ts.describe(path)
    found = {name: (each.shape, each.stats) for name, each in description.items()}
    assert found == {name: (np.shape(x), ts.stats(x)) for name, x in expected.items()}
    assert not ts.diff(path, expected, include=list(expected)).differs
    return description


def test_safetensors_packs_float4_as_pytorch_does(tmp_path):
    pairs = torch.arange(256, dtype=torch.uint8).reshape(4, 64).view(torch.float4_e2m1fn_x2)
    safetensors.torch.save_file({"w": pairs}, tmp_path / "a")
    assert assert_describes(tmp_path / "a", {"w": ts.max(pairs, ())})["w"].dtype == "float4_e2m1fn"


def test_a_row_of_float4_may_start_inside_a_byte_and_float6_is_not_guessed(tmp_path):
    header = {
        "a": {"dtype": "F4", "shape": [2, 3], "data_offsets": [0, 3]},
        "b": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [3, 6]},
    }
    (tmp_path / "a").write_bytes(safetensors_bytes(json.dumps(header), b"\x21\x43\xf5abc"))
    description = assert_describes(tmp_path / "a", {"a": np.float32([[0.5, 1, 1.5], [2, 3, -6]])})
    assert description.unchecked() == ["b"]
    assert "Not checked for NaN or infinity: b." in str(description)


# PyTorch


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["mapped", "old", "compressed"])
def test_whatever_torch_saves(form, tmp_path):
    x, path = torch.from_numpy(X), tmp_path / "a.pt"
    quantized = torch.quantize_per_tensor(x, 0.1, 3, torch.qint8)
    state = {"model": {"w": torch.nn.Parameter(x), "tied": x, "part": x.T[1:].bfloat16()}}
    state |= {0: [x[0], "text"], "sparse": x.relu().to_sparse_csr(), "q": quantized, "step": 7}
    state |= {"options": (None, "adam"), "meta": x.to("meta"), "hidden": [["a"], [x]]}
    torch.save(state, path, _use_new_zipfile_serialization=form != "old")
    if form == "compressed":
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(path := tmp_path / "b", "w", 8) as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))
    expected = {"model.w": X, "model.tied": X, "model.part": x.T[1:].bfloat16(), "0.0": X[0]}
    expected |= {"sparse": x.relu(), "q": quantized.dequantize(), "step": 7}
    description = assert_describes(path, expected)
    assert description["q"].dtype == "qint8"
    assert list(description.skipped) == ["0.1", "options", "meta", "hidden"]
    assert description.unchecked() == ["meta", "hidden"]


def test_a_bare_tensor_has_the_name_of_its_file(tmp_path):
    torch.save(torch.from_numpy(X), tmp_path / "logits.pth")
    assert_describes(tmp_path / "logits.pth", {"logits": X})


def forged_sparse():
    return torch.sparse_coo_tensor([[10**9]], [1.0], (2,), check_invariants=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: torch.save(torch.nn.ReLU(), path), "pickled torch.nn.*ReLU.*state_dict"),
        (lambda path: torch.save(argparse.Namespace(), path), "pickled argparse.Namespace"),
        (lambda path: torch.jit.script(torch.nn.ReLU()).save(path), "TorchScript"),
        (lambda path: torch.save(forged_sparse(), path), "cannot read it: .*index"),
        (lambda path: (torch.save(torch.ones(99), path), os.truncate(path, 500)), "cut short"),
    ],
)
def test_torch_files_that_are_refused(write, words, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    write(path := tmp_path / "a.bin")
    with pytest.raises(ValueError, match=f"^{path}: .*{words}"):
        ts.describe(path)


def test_a_lazy_module_shows_what_it_has_built():
    description = ts.describe(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.LazyLinear(2)))
    assert (list(description), description.unchecked()) == (["0.weight", "0.bias"], [])


# GGUF


def test_gguf_is_dequantized_and_shows_the_stored_type(tmp_path):
    kinds = gguf.GGMLQuantizationType
    tensors = {k: (gguf.quantize(X, kinds[k]), k) for k in ("Q4_0", "Q8_0", "MXFP4", "BF16")}
    tensors["Q4_K"] = np.random.default_rng(0).integers(256, size=(9000, 144), dtype="u1"), "Q4_K"
    with np.errstate(all="ignore"):  # some of its scales are NaN or infinite
        expected = {name: gguf.dequantize(data, kinds[name]) for name, (data, _) in tensors.items()}
    plain = {"f16": X.astype("f2"), "f64": X.astype("f8"), "i32": np.int32([[[1, 2]], [[3, 4]]])}
    write_gguf(tmp_path / "a", tensors | plain | {"odd": (np.zeros((1, 292), "u1"), "Q8_K")})
    description = assert_describes(tmp_path / "a", expected | plain)
    types = ["Q4_0", "Q8_0", "MXFP4", "bfloat16", "Q4_K", "float16", "float64", "int32"]
    assert [each.dtype for each in description.values()] == types
    assert (description.nonfinite(), description.unchecked()) == (["Q4_K"], ["odd"])


def test_big_endian_gguf(tmp_path):
    halves = X.astype("bfloat16")
    tensors = {"x": X.copy(), "b": (halves.view("u2").copy(), "BF16")}
    tensors["q"] = gguf.quantize(X, gguf.GGMLQuantizationType.Q8_0), "Q8_0"
    write_gguf(tmp_path / "a", tensors, endianess=gguf.GGUFEndian.BIG)
    assert assert_describes(tmp_path / "a", {"x": X, "b": halves}).unchecked() == ["q"]


def test_gguf_that_is_cut_short_or_counts_past_its_end(tmp_path):
    write_gguf(path := tmp_path / "a", {"x": X})
    endless = b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 4, 2**60)
    for data in (path.read_bytes()[:-1], path.read_bytes()[:30], endless):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="cut short"):
            ts.describe(path)


# ONNX

NARROW = ["bfloat16", "float8_e4m3fnuz", "float8_e8m0fnu", "float4_e2m1fn", "int4", "uint4"]


def test_onnx_tensors_wherever_they_are(tmp_path):
    def constant(name, **attribute):
        return helper.make_node("Constant", [], [name], **attribute)

    def branch(value):
        return onnx_model({"inner": np.float32([value])}).graph

    values = numpy_helper.from_array(np.float32([5, 6]), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1, 2])), [2, 2])
    nodes = [
        constant("c", value=helper.make_tensor("", onnx.TensorProto.FLOAT16, [2], [1, np.nan])),
        constant("scalar", value_float=0.0),
        constant("list", value_ints=[1, 2]),
        helper.make_node("If", ["b"], ["y"], else_branch=branch(1), then_branch=branch(2)),
    ]
    tensors = {"w": X, "two": np.array([-2, 1, 0], "int2"), "text": np.array(["a"], object)}
    model = onnx_model(tensors, nodes, sparse_initializer=[sparse])
    model.functions.add(name="f", node=[constant("local", value_floats=[3.0])])
    onnx.save(model, tmp_path / "a.onnx")
    expected = {"w": X, "two": [-2, 1, 0], "sparse": [[0, 5], [6, 0]], "c": [1, np.nan]}
    expected |= {"scalar": 0, "list": [1, 2], "inner": [1], "inner#2": [2], "local": [3]}
    description = assert_describes(tmp_path / "a.onnx", expected)
    assert (list(description.skipped), description.unchecked()) == (["text"], [])
    assert description["two"].dtype == "int2"


@pytest.mark.parametrize("external", [False, True])
def test_onnx_types_also_behind_the_links_of_a_cache(external, tmp_path):
    tensors = {name: (abs(X[:3, :5]) * 2).astype(name) for name in ["float32", *NARROW]}
    (blobs := tmp_path / "blobs").mkdir()
    options = {"save_as_external_data": external, "location": "data", "size_threshold": 0}
    onnx.save(onnx_model(tensors), blobs / "a.onnx", **options)
    (snapshot := tmp_path / "snapshot").mkdir()
    for path in blobs.iterdir():
        (snapshot / path.name).symlink_to(path)
    description = assert_describes(snapshot / "a.onnx", tensors)
    assert all(name == each.dtype for name, each in description.items())


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../data"}, "outside the model's folder"),
        ({"location": "{folder}/data"}, "outside the model's folder"),
        ({"location": "lost"}, "'lost' is missing"),
        ({"location": "data", "offset": "4"}, "cut short"),
        ({"location": "data", "offset": "-4"}, "negative"),
    ],
)
def test_bad_external_data(entries, words, tmp_path):
    (folder := tmp_path / "model").mkdir()
    for place in (tmp_path, folder):
        X.tofile(place / "data")
    model = onnx_model({"w": X})
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(folder=folder))
    (folder / "a.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=f"a.onnx: the tensor 'w': .*{words}"):
        ts.describe(folder / "a.onnx")


def test_onnx_that_is_cut_short(tmp_path):
    (tmp_path / "a").write_bytes(onnx_model({"w": X}).SerializeToString()[:-50])
    with pytest.raises(ValueError, match="cut short"):
        ts.describe(tmp_path / "a")


# All of them

WRITERS = {
    "torch": lambda path, tensors: torch.save(
        {n: torch.tensor(x) for n, x in tensors.items()}, path
    ),
    "gguf": write_gguf,
    "onnx": lambda path, tensors: onnx.save(onnx_model(tensors), path),
}


@pytest.mark.parametrize("package", WRITERS)
def test_a_missing_package_is_named(package, tmp_path, monkeypatch):
    WRITERS[package](tmp_path / "a", {"w": X})
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=f"`pip install {package}`"):
        ts.describe(tmp_path / "a")


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["qweight", "qzeros", "scales"], "Packed by GPTQ or AWQ, .*: a.qweight and a.qzeros."),
        (["weight", "weight.absmax"], "Packed by bitsandbytes, .*: a.weight."),
        (["weight", "SCB"], "Packed by bitsandbytes, .*: a.weight."),
        (["weight", "weight_scale_inv"], "Shown as stored, without the scales .*: a.weight."),
    ],
)
def test_packed_weights_have_a_note(names, words):
    state = {f"a.{name}": np.int32([1]) for name in [*names, "bias"]}
    assert re.fullmatch(words, str(ts.describe(state)).splitlines()[1])
    assert re.search(words, str(ts.diff(state, state)))
    assert ts.describe(state, include="*.bias").notes == []


def test_bytes_that_bitsandbytes_stores_as_floats_are_no_nans():
    codes = torch.full((4, 2), 255, dtype=torch.uint8)
    state = {"weight": codes.view(torch.bfloat16), "weight.quant_state.bitsandbytes__nf4": codes}
    assert ts.describe(state)["weight"].stats == ts.stats(codes)


@pytest.mark.slow
def test_memory_stays_near_one_tensor_even_counting_mapped_pages(tmp_path):
    tensors = {f"w{i}": np.full(1 << 21, i, np.float32) for i in range(10)}
    safetensors.numpy.save_file(tensors, tmp_path / "a")
    write_gguf(tmp_path / "b", tensors)
    onnx.save(onnx_model(tensors), tmp_path / "c", save_as_external_data=True)
    set_up = f"import gguf, onnx, os; os.chdir({str(tmp_path)!r})"
    call = "[ts.describe(name) for name in 'abc'], ts.diff('a', 'b')"
    assert extra_memory(set_up, call) < 4 * tensors["w0"].nbytes
