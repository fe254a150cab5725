"""`watch(inputs=True)`."""

import pickle
import types

import pytest
import torch
from models import Apply, Transformer, Wired, mlp, padded_ids, randn
from torch import nn

import tensorstats as ts


def watched(model, *args, mask=None, **options):
    with ts.watch(model, inputs=True, **options) as run, run.masked(mask):
        model(*args)
    return run


def test_an_input_is_read_before_its_module_changes_it():
    model, x = mlp(inplace=True), randn(5, 8)
    run = watched(model, x, channel_axis=-1)
    assert run.names() == [":in", "0:in", "0", "1:in", "1", "2:in", "2", ""]
    assert run.stats("(model):in", pooled=True) == ts.stats(x)
    assert run.stats("1:in") == ts.stats(model[0](x), axis=0)
    assert run.stats("1:in", pooled=True).min < run.stats("1", pooled=True).min == 0


def test_several_inputs_are_named_by_position_and_keyword():
    model = Wired(
        lambda m, x: m.add(m.add(x, 2, y=x + 1), None, y=3), add=Apply(lambda x, _, y: x + y)
    )
    run = watched(model, torch.ones(3), include="add")
    sums = {name: run.stats(name).sum for name in run.names()}
    assert sums == {"add:in[0]": 3, "add:in[y]": 6, "add": 9, "add#2:in": 9, "add#2": 18}


def test_the_mask_applies_to_tokens_and_hidden_states():
    model, ids = Transformer(), padded_ids()
    run = watched(model, ids, mask=ids != 0, include=["embed", "*.0.norm1"])
    assert run.stats("embed:in") == ts.stats(ids[ids != 0])
    assert run.stats("blocks.0.norm1:in") == ts.stats(model.embed(ids)[ids != 0])
    assert run.notes() == []


def test_an_input_that_cannot_be_read_is_noted():
    class Holder:
        def __init__(self):
            self.x = torch.ones(2)

    run = watched(Apply(lambda holder, _: holder.x), Holder(), types.SimpleNamespace())
    (note,) = run.notes()
    assert note == "Skipped, as the values in an input of type Holder are not read: (model):in."


def test_findings_name_what_only_an_input_shows_and_repeat_nothing():
    scale = torch.where(torch.arange(16) == 3, 1000, 1)
    model = Wired(lambda m, x: m.b(m.a(x * scale)), a=nn.Identity(), b=nn.Softmax(-1))
    x = randn(64, 16).clamp(-1, 1) * (torch.arange(16) < 14)
    found = watched(model, x, channel_axis=-1).findings()
    (outliers,) = (each for each in found if each.kind == "outliers")
    assert (outliers.name, outliers.tensor, outliers.channels) == ("a", "a:in", (3,))
    assert not {":in", "b:in"} & {name for each in found for name in (each.tensor, *each.related)}


def test_the_first_nan_is_told_as_without_inputs():
    model, ids = Transformer(), padded_ids()
    model.blocks[1].up.weight[0, 0] = torch.nan
    with ts.watch(model) as plain:
        model(ids)
    assert watched(model, ids).first_nonfinite() == plain.first_nonfinite() is not None


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_inputs_are_stored(way, tmp_path):
    run = watched(mlp(), randn(40, 8) * 1e5, channel_axis=-1, distribution=True)
    run.save(tmp_path / "run")
    loaded = ts.Run.load(tmp_path / "run") if way == "file" else pickle.loads(pickle.dumps(run))
    assert loaded.to_dataframe().equals(run.to_dataframe())
    assert loaded.findings() == run.findings() != []
    scale = ts.calibrate(loaded.accumulator("0:in", pooled=True)).scale
    assert scale == ts.calibrate(randn(40, 8) * 1e5).scale
