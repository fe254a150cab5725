"""Models of several files: shard indices, numbered series and folders."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from files import write_gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

import tensorstats as ts

INDEX = "model.safetensors.index.json"
SHARDS = {"h.10.w": "a.safetensors", "h.1.w": "a.safetensors", "h.2.w": "b.safetensors"}


def write(path, *names):
    path.parent.mkdir(exist_ok=True)
    if path.suffix.lower() == ".safetensors":
        save_file(dict.fromkeys(names, np.float32([1, 2])), path)
    else:
        torch.save(dict.fromkeys(names, torch.ones(2)), path)


def write_index(folder, shards, encoding="utf-8"):
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": shards}), encoding)


@pytest.fixture
def model(tmp_path):
    write(tmp_path / "model/a.safetensors", "h.10.w", "h.1.w")
    write(tmp_path / "model/b.safetensors", "h.2.w")
    write_index(tmp_path / "model", SHARDS)
    return tmp_path / "model"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_joins_its_shards_in_the_order_of_the_layers(model, encoding):
    write_index(model, SHARDS, encoding)
    assert list(ts.describe(model / INDEX)) == ["h.1.w", "h.2.w", "h.10.w"]
    assert str(ts.describe(model)) == str(ts.describe(model / INDEX))


def test_the_links_of_a_cache(model, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for i, path in enumerate(sorted(model.iterdir())):
        (snapshot / path.name).symlink_to(path.rename(tmp_path / f"blob{i}"))
    (snapshot / "loop").symlink_to(snapshot)
    assert len(ts.describe(snapshot)) == len(ts.describe(snapshot / INDEX)) == 3


def test_a_real_folder():
    path = Path(hf_hub_download("microsoft/resnet-50", "model.safetensors"))
    assert (
        ts.describe(path.parent, include="*.bias").keys()
        == ts.describe(path, include="*.bias").keys()
    )


@pytest.mark.parametrize(
    "shard", ["../b.safetensors", "x\\..\\..\\b", "/b.safetensors", "C:b", "\\\\?\\b", "", "b\0"]
)
def test_a_shard_outside_the_folder(model, shard):
    write(model.parent / "b.safetensors", "h.2.w")
    write_index(model, SHARDS | {"h.2.w": shard})
    with pytest.raises(ValueError, match="outside the model's folder"):
        ts.describe(model)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda m: (m / "b.safetensors").unlink(), "it lacks 1 shard: 'b.safetensors'"),
        (lambda m: (m / "b.safetensors").write_text(""), "shard 'b.safetensors': it is empty"),
        (lambda m: write(m / "b.safetensors", "other"), "lists h.2.w, which no shard has"),
        (lambda m: write(m / "b.safetensors", "h.2.w", "h.1.w"), "'h.1.w' is in another shard too"),
        (lambda m: write_index(m, SHARDS | {"h.2.w": INDEX}), "unknown format"),
        (lambda m: write_index(m, {"w": 1}), "no shard index"),
        (lambda m: write_index(m, {}), "no shard index"),
        (lambda m: (m / INDEX).write_text('{"weight_map": {'), "it is not valid JSON"),
    ],
)
def test_a_model_that_is_not_whole(model, spoil, words):
    spoil(model)
    for path in (model, model / INDEX):
        with pytest.raises(ValueError, match=f"^{path}: .*{words}"):
            ts.describe(path)


def test_what_the_index_leaves_out_is_noted(model):
    write(model / "b.safetensors", "h.2.w", "extra")
    write(model / "consolidated.safetensors", "w")
    write(model / "pytorch_model.bin", "w")
    description = ts.describe(model)
    assert list(description) == ["extra", "h.1.w", "h.2.w", "h.10.w"]
    assert description.notes == [
        "In a shard, but not in the index: extra.",
        "Other files, which were not read: consolidated.safetensors and pytorch_model.bin.",
    ]
    assert description.unchecked() == []


def test_a_part_in_another_format_is_unchecked(model):
    write(model / "2_Dense/pytorch_model.bin", "w")
    for result in (ts.describe(model), ts.diff(model, model)):
        assert result.unchecked() == ["2_Dense/pytorch_model.bin"]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"MODEL.SAFETENSORS": "w", ".cache/old.safetensors": "v"}, ["w"]),
        ({"a.safetensors": "w", "b.safetensors": "v"}, ["w", "v"]),
        ({"a.safetensors": "w", "b.safetensors": "w"}, ["a.safetensors/w", "b.safetensors/w"]),
        ({"unet/a.safetensors": "w", "vae/a.safetensors": "w"}, ["unet/w", "vae/w"]),
        ({"a.safetensors": "w", "dense/a.safetensors": "v"}, ["w", "dense/v"]),
        ({"inner/a.pt": "w"}, ["w"]),
        ({"pytorch_model.bin": "w", "optimizer.pt": "v", "training_args.bin": "u"}, ["w"]),
    ],
)
def test_the_names_in_a_folder(files, names, tmp_path):
    for file, name in files.items():
        write(tmp_path / file, name)
    assert list(ts.describe(tmp_path)) == names


def test_a_numbered_series(tmp_path):
    write_gguf(tmp_path / "m.gguf", dict.fromkeys("abc", np.ones(2, "f4")), split_max_tensors=1)
    assert list(ts.describe(tmp_path)) == ["a", "b", "c"]
    part = tmp_path / "m-00002-of-00003.gguf"
    assert "only part 2 of 3" in str(ts.describe(part))
    part.unlink()
    with pytest.raises(ValueError, match=f"lacks 1 shard: '{part.name}'"):
        ts.describe(tmp_path)


def test_an_empty_path_is_not_the_current_folder(model, monkeypatch):
    monkeypatch.chdir(model)
    assert len(ts.describe(".")) == 3
    with pytest.raises(ValueError, match="empty"):
        ts.describe("")
