"""Each layer quantized alone."""

import copy
import pickle
import sys

import numpy as np
import pytest
import torch
from models import Apply, Transformer, Wired, hook_count, mlp, padded_ids, randn
from torch import nn
from transformers.pytorch_utils import Conv1D

import tensorstats as ts
from tensorstats._display.progress import Progress

FORMATS = [
    *("mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2", "mxint8", "nvfp4", "NF4"),
    *("int4", np.int8, torch.float8_e4m3fn, "bfloat16", ts.calibrate(randn(9), "uint8")),
    {"dtype": "int4", "channel_axis": 0},
    {"dtype": "mxfp4", "block_size": 4, "scale_rounding": "up"},
]
ROWS = {"dtype": "int4", "channel_axis": 0}


@pytest.fixture(autouse=True)
def same_weights():
    torch.manual_seed(0)


def quantized(x, to):
    options = to if isinstance(to, dict) else {"dtype": to}
    return x if to is None else torch.from_numpy(ts.fake_quantize(x, **options)).to(x.dtype)


def assert_error(error, actual, reference):
    assert error.rel_l2 == pytest.approx(ts.compare(actual, reference).rel_l2, rel=1e-3)
    assert error.rel_l2 > 0


@pytest.mark.parametrize("to", FORMATS, ids=str)
def test_the_errors_are_those_of_a_model_quantized_by_hand(to):
    model, x = mlp(inplace=True), randn(20, 8)
    for weights, activations in ((to, None), (None, to), (to, to)):
        found = ts.sensitivity(model, x, weights=weights, activations=activations)
        assert (list(found), found.notes) == (["0", "2"], [])
        for at in (0, 2):
            layer, given = model[at], model[:at](x)
            y = nn.functional.linear(
                quantized(given, activations), quantized(layer.weight, weights), layer.bias
            )
            assert_error(found[str(at)].local, y, layer(given))
            assert_error(found[str(at)].output, model[at + 1 :](y), model(x))


@pytest.mark.parametrize("to", [ROWS, "nvfp4"], ids=str)
def test_every_kind_of_layer_is_the_same_matrix_product(to):
    linear, x = nn.Linear(32, 6), randn(5, 32)
    weight, expected = linear.weight, ts.sensitivity(linear, x, weights=to, activations=to)[""]
    cases = [
        (Conv1D(6, 32), weight.T, x),
        (nn.Conv1d(32, 6, 1), weight[..., None], x.T),
        (nn.Conv2d(32, 6, 1), weight[..., None, None], x.T[None, :, None]),
        (nn.ConvTranspose1d(32, 6, 1), weight.T[..., None], x[..., None]),
    ]
    for layer, values, given in cases:
        layer.weight, layer.bias = nn.Parameter(values.contiguous()), linear.bias
        found = ts.sensitivity(layer, given, weights=to, activations=to)[""]
        assert found.local.rel_l2 == pytest.approx(expected.local.rel_l2, rel=1e-3)
        assert found.local.worst_channel == expected.local.worst_channel


def test_blocks_run_along_a_kernels_input_channels():
    layer, x = nn.Conv2d(16, 4, 3), randn(2, 16, 5, 5)
    weight = quantized(layer.weight.permute(0, 2, 3, 1), "nvfp4").permute(0, 3, 1, 2)
    found = ts.sensitivity(layer, x, weights="nvfp4")
    assert_error(found[""].local, nn.functional.conv2d(x, weight, layer.bias), layer(x))


def test_each_output_of_a_grouped_transposed_convolution_has_its_own_scale():
    layer, x = nn.ConvTranspose1d(4, 6, 2, groups=2), randn(1, 4, 5)
    twin = copy.deepcopy(layer).requires_grad_(False)
    for group in twin.weight.chunk(2):
        group.copy_(quantized(group, {"dtype": "int4", "channel_axis": 1}))
    assert_error(ts.sensitivity(layer, x, weights=ROWS)[""].local, twin(x), layer(x))


def test_a_tied_weight_is_quantized_in_one_layer_only():
    model, ids = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 9, bias=False)), torch.arange(9)
    table = model[1].weight = model[0].weight
    found = ts.sensitivity(model, ids, weights="int4")
    assert_error(found["1"].output, table @ quantized(table, "int4").T, model(ids))
    assert found.notes == ['A tied weight was quantized only as it is used in "1".']
    assert model[1].weight is model[0].weight is table


def test_a_layer_is_quantized_in_all_its_calls():
    layer, x = nn.Linear(8, 8), randn(4, 8)
    twin = copy.deepcopy(layer).requires_grad_(False)
    twin.weight.copy_(quantized(twin.weight, "int4"))
    model = Wired(lambda m, x: m.layer(input=m.layer(x)), layer=layer)
    (found,) = ts.sensitivity(model, x, weights="int4").values()
    assert_error(found.output, twin(twin(x)), model(x))
    inputs = torch.cat([x, twin(x)])
    assert_error(found.local, twin(inputs), layer(inputs))


def test_computed_weights_narrow_models_and_the_users_hooks():
    layer, x = nn.Linear(8, 8).bfloat16(), randn(4, 8).bfloat16()
    nn.utils.parametrizations.weight_norm(layer)
    layer.register_forward_hook(lambda module, args, output: output + 1)
    expected = nn.functional.linear(x, quantized(layer.weight, "int4"), layer.bias) + 1
    assert_error(ts.sensitivity(layer, x, weights="int4")[""].output, expected, layer(x))


def test_padding_sets_no_scale_and_counts_in_no_error():
    model, x, mask = mlp(), randn(1, 6, 8), torch.tensor([[1, 1, 1, 1, 0, 0]])
    x[:, 4:] = 1000
    found = ts.sensitivity(model, x, activations="int4", mask=mask).to_dataframe()
    expected = ts.sensitivity(model, x[:, :4], activations="int4").to_dataframe()
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-3)


def test_logits_are_chosen_and_centred_without_those_that_are_suppressed():
    def forward(m, x):
        logits = m.head(x).index_fill(-1, torch.tensor(0), torch.finfo(x.dtype).min)
        return {"loss": logits[0, 1], "hidden": x, "logits": logits + 100}

    model, x = Wired(forward, head=nn.Linear(8, 5, bias=False)), randn(6, 8)
    found = ts.sensitivity(model, x, activations="int4")
    pair = (model.head(given)[:, 1:] for given in (quantized(x, "int4"), x))
    assert_error(found["head"].output, *(y - y.mean(-1, keepdim=True) for y in pair))
    assert found.notes[0] == "Of the model's outputs, the errors are those of (model)[logits]."
    assert found.notes[1].startswith("Logits were centred")


def test_the_model_is_left_as_it_was_also_after_an_exception():
    def fail_once_quantized(x):
        seen.append(x)
        if len(seen) == 5:
            raise KeyboardInterrupt
        return x

    model, seen = mlp().extend([nn.BatchNorm1d(4), nn.Dropout(), Apply(fail_once_quantized)]), []
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    found = ts.sensitivity(model, randn(9, 8), weights="float32")
    assert "none changes the output" in repr(found)  # the same units were dropped
    assert found.notes == ['The model is not in eval mode, which changes "3" and "4".']
    with pytest.raises(KeyboardInterrupt, match='with "0" quantized'):
        ts.sensitivity(model, randn(9, 8), weights="int4")
    assert not ts.diff(model.state_dict(), before).differs
    assert (hook_count(model), torch.equal(torch.get_rng_state(), state)) == (0, True)
    assert torch.backends.mha.get_fastpath_enabled()


def test_it_takes_one_pass_for_each_included_layer_and_shows_progress(monkeypatch, capfd):
    monkeypatch.setattr(Progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    model, calls = Transformer(), []
    model.register_forward_pre_hook(lambda *_: calls.append(None))
    found = ts.sensitivity(model, padded_ids((9,)), weights="int8", include="blocks.1*")
    assert (list(found), len(calls)) == (["blocks.1.qkv", "blocks.1.up", "blocks.1.down"], 4)
    assert capfd.readouterr().err.startswith(f"\r[{' ' * 20}]   0% of 3 layers")


@pytest.mark.slow
def test_fused_and_compiled_layers_are_measured_and_the_rest_is_named():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.TransformerEncoder(layer, 1).eval()
    inputs = randn(2, 5, 8), None, torch.arange(5) > torch.tensor([[2], [4]])
    found = ts.sensitivity(model, inputs, weights="int4")
    assert list(found) == ["layers.0.linear1", "layers.0.linear2"]
    assert all(each.output.rel_l2 > 1e-3 for each in found.values())
    assert "the notes name 2 more" in repr(found)
    assert found.notes[0].endswith("only its weight is used: layers.0.self_attn.out_proj.")
    assert found.notes[1].endswith("no linear or convolution layer: layers.0.self_attn.")
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    assert ts.sensitivity(compiled, inputs, weights="int4") == found


def test_the_worst_layer_comes_first_in_words_and_pictures():
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3))).requires_grad_(False)
    model[1].weight[0, 0], model[2].weight[:, 0] = 100, 0  # an outlier, which sets the scale
    found = pickle.loads(pickle.dumps(ts.sensitivity(model, randn(30, 16), weights="int8")))
    ranked = found.to_dataframe().output_rel_l2.sort_values(ascending=False)
    assert (found.worst(1), found.worst(9)) == (["1"], list(ranked.index))
    assert '3 layers, each alone with int8 weights; the worst is "1"' in found._repr_html_()
    (axes,) = found.plot().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == found.worst()
    assert list(axes.lines[0].get_xdata()) == [found[n].output.sqnr_db for n in found.worst()]


def test_an_overflow_is_the_worst():
    model, to = mlp().requires_grad_(False), {"dtype": "float8_e4m3fn", "saturate": False}
    model[2].weight[0, 0] = 1000
    found = ts.sensitivity(model, randn(5, 8), weights=to)
    assert found.worst(1) == ["2"]
    assert '"2" changes 5 NaN or infinite values' in repr(found)


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (mlp(), {}, ValueError, "pass a format"),
        (mlp(), {"weights": "int3"}, TypeError, "dtype must be one of"),
        (mlp(), {"activations": {"block": 4}}, TypeError, "activations must hold arguments"),
        (mlp(), {"weights": {"dtype": "int8", "channel_axis": 2}}, ValueError, '"0" quantized'),
        (mlp(), {"weights": "int8", "include": "1"}, ValueError, "include selects no linear"),
        (nn.ReLU(), {"weights": "int8"}, ValueError, "the model has no linear"),
        (mlp().append(Apply(torch.argmax)), {"weights": "int8"}, ValueError, "no floating tensor"),
        (Wired(lambda m, x: x, unused=mlp()), {"weights": "int8"}, ValueError, "no layer was"),
        (torch.relu, {"weights": "int8"}, TypeError, "needs a torch.nn.Module"),
    ],
)
def test_bad_arguments(model, options, error, words):
    with pytest.raises(error, match=words):
        ts.sensitivity(model, randn(3, 8), **options)


def test_a_weight_that_changes_when_it_is_read():
    model = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(64, 64)))
    model[0].parametrizations.weight.original.data.normal_()
    before = copy.deepcopy(model.state_dict())
    assert ts.sensitivity(model, randn(4, 64), weights="float32")["0"].output.max_abs == 0
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())


def test_a_layer_whose_forward_was_patched_is_left_out_if_that_matters():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    first, second = (layer.forward for layer in model)
    model[0].forward, model[1].forward = (lambda x: first(x) + x), (lambda x: second(x))
    found = ts.sensitivity(model, randn(4, 8), weights="int8")
    assert list(found) == ["1"]
    assert "patched" in found.notes[0]
