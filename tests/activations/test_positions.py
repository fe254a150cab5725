"""Peaks, positions in a sequence, and the keys and values of a cache."""

import copy
import functools
import pickle
from pathlib import Path

import dask.array
import ml_dtypes
import numpy as np
import pytest
import torch
import transformers
import zoo
from models import Apply, Transformer, Wired, mlp, padded_ids, randn
from torch import nn

import tensorstats as ts
from tensorstats._activations import recorder

X = np.random.default_rng(0).uniform(-1, 1, (3, 5, 4)).astype(np.float32)
X[1, 3, 2] = -6
IDS = torch.tensor([[0, 0, 5, 6, 7], [8, 9, 10, 11, 12]])
build = functools.cache(lambda family: zoo.build(family).eval())


def by_position(run, name):
    return run._recording.series[name].positions.peaks


def peak_of(x, where=None):
    run = ts.Run()
    run.record("x", x, where)
    return run.peak("x")


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int8),
        lambda x: x.astype(ml_dtypes.float4_e2m1fn),
        lambda x: torch._neg_view(-torch.tensor(x).bfloat16()),
        lambda x: np.where(x > 0.9, np.nan, np.where(abs(x) < 0.1, np.sign(x) * np.inf, x)),
        lambda x: np.ma.array(np.where(x > 0.5, -99, x), mask=x > 0.5),
        np.ndarray.tolist,
        ts.to_device,
    ],
)
def test_a_peak_is_the_largest_finite_element(convert):
    assert peak_of(convert(X)) == ts.Peak(-6, (1, 3, 2), 0, 0)


def test_odd_peaks():
    assert peak_of([-2, 1, 2, 2]) == ts.Peak(-2, (0,), 0, 0)
    assert peak_of([1, 2, -2, -2]) == ts.Peak(2, (1,), 0, 0)
    assert peak_of([-3.0, -3.0]).index == (0,)
    assert peak_of([9, np.inf, 2, 1], np.array([False, True, True, True])).index == (2,)
    assert peak_of(1.5).index == ()
    assert peak_of(dask.array.from_array(X)) == ts.Peak(-6, None, 0, 0)
    for empty in (peak_of([]), peak_of([np.nan, np.inf])):
        assert np.isnan(empty.value)
        assert empty.index is None


def test_only_a_new_peak_is_looked_for_and_once_for_all_its_names(monkeypatch):
    searches, search = [], recorder.first_peak
    monkeypatch.setattr(recorder, "first_peak", lambda *a: searches.append(a) or search(*a))
    model = nn.Sequential(nn.Sequential(nn.ReLU()))
    with ts.watch(model) as run:
        for factor in (1, 0.5, 1, 2, 2):
            model(torch.tensor([0, 1.0]) * factor)
            run.step()
    assert len(searches) == 2
    assert {run.peak(name) for name in ("0.0", "0", "")} == {ts.Peak(2, (1,), 3, 3)}


def test_batches_count_passes_also_for_gradients_and_rare_modules():
    model = Wired(lambda m, x: m.rare(x) if x.max() > 1 else x * 2, rare=nn.Linear(1, 1))
    with ts.watch(model, gradients=True, parameters=True) as run:
        outputs = [model(torch.tensor([x], requires_grad=True)) for x in (0.0, 1.0, 2.0)]
        (outputs[0] + 5 * outputs[1] + outputs[2]).backward()
    assert [run.peak(name).batch for name in ("rare", ":grad", "rare.bias")] == [2, 1, None]


def test_a_nested_tensors_peak_is_in_its_row():
    rows = [torch.ones(2, 3), torch.ones(4, 3)]
    rows[1][3, 1] = -2
    with ts.watch(model := Apply(lambda x: x), position_axis=1) as run:
        model(torch.nested.nested_tensor(rows, layout=torch.jagged))
    assert run.peak("").index == (1, 3, 1)


def test_peaks_and_positions_survive_saving_pickling_and_merging(tmp_path):
    ranks = [ts.Run(position_axis=1) for _ in range(2)]
    for rank, run in enumerate(ranks):
        run.record("tie", X / (2 - rank))
        run.record("larger", X * (rank + 1))
        run.step()
        run.record("tie", X)
    ranks[0].save(tmp_path / "run")
    for run in (ts.Run.load(tmp_path / "run"), pickle.loads(pickle.dumps(ranks[0]))):
        assert run.peak("tie") == ts.Peak(-6, (1, 3, 2), 1, 1, 3)
        assert list(by_position(run, "tie")) == list(abs(X).max((0, 2)))
        run.record("tie", -2 * X[:, ::-1])
        assert run.peak("tie") == ts.Peak(12, (1, 1, 2), 1, 2, 1)
    for first, second in (ranks, ranks[::-1]):
        (total := copy.copy(first)).merge(second)
        assert [total.peak(name) for name in total.names()] == [
            ts.Peak(value, (1, 3, 2), 0, 0, 3) for value in (-6, -12)
        ]
    with pytest.raises(ValueError, match="position_axis is None into one with 1"):
        ranks[0].merge(ts.Run())


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_file_knows_only_the_value(version):
    run = ts.Run.load(Path(__file__).parents[1] / f"fixtures/run_v{version}.tsrun")
    run.record("hidden", X / 2)
    assert run.peak("hidden") == copy.copy(run).peak("hidden") == ts.Peak(-6)
    run.record("hidden", 2 * X)
    assert run.peak("hidden") == ts.Peak(-12, (1, 3, 2), 2, None)


@pytest.mark.parametrize(
    ("axis", "error", "words"),
    [
        (-1, ValueError, "must differ"),
        (99, ValueError, "^position_axis"),
        (1.0, TypeError, "float"),
    ],
)
def test_a_bad_position_axis(axis, error, words):
    with pytest.raises(error, match=words):
        ts.watch(mlp(), channel_axis=-1, position_axis=axis)


def test_findings_name_the_token_and_not_the_padding():
    model, ids = Transformer(), padded_ids()
    ids[2, 6] = ids[1, 20] = 499
    model.embed.weight[499, 17] = 4e4
    model.embed.weight[0, 17] = 5e4
    mask = padded_ids() != 0
    run = ts.watch(model, include="embed", channel_axis=-1, position_axis=1)
    with run, run.masked(mask):
        model(torch.ones_like(ids))
        model(ids.masked_fill((ids == 499) & mask & (torch.arange(32) != 6), 1))
    assert {(f.kind, f.position, f.index) for f in run.findings()} == {
        (kind, 6, (2, 6, 17)) for kind in ("range", "outliers")
    }
    assert all("position 6, at index [2, 6, 17], in batch 1." in f.message for f in run.findings())


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2, 5, 7), 1),
        ((2, 5, 3, 7), 1),
        ((2, 3, 5, 5), 2),  # attention weights
        ((2, 5, 5, 5), None),  # with as many heads as tokens
        ((2, 7, 5), None),  # a convolution's channels
        ((10, 7), None),
        ((10, 5), None),  # flattened tokens, as wide as the sequence is long
        ((10, 5, 7), None),  # or with as many heads
        ((2, 5), None),  # as many classes
    ],
)
def test_heads_and_channels_are_not_taken_for_positions(shape, axis):
    with ts.watch(model := Apply(lambda ids: randn(*shape)), position_axis=1) as run:
        model(IDS)
    assert run.peak("").position == (axis and run.peak("").index[axis])
    assert ("positions are missing" in str(run.notes())) == (axis is None)


@pytest.mark.parametrize(("axis", "shape"), [(-2, (5, 7)), (0, (5, 7)), (-1, (5, 5, 5))])
def test_examples_and_channels_are_not_positions_along_other_axes(axis, shape):
    with ts.watch(model := Apply(lambda ids: randn(*shape)), position_axis=axis) as run:
        model(torch.ones(5, 5, dtype=torch.int64))
    assert run.peak("").position is None


def test_tokens_have_positions():
    with ts.watch(model := nn.Embedding(13, 5), position_axis=1, inputs=True) as run:
        model(IDS)
    assert run.peak(":in").position == 4


def test_without_an_index_the_sign_is_that_of_the_first_position():
    (run := ts.Run(position_axis=0)).record("x", dask.array.from_array(np.array([-9.0, 1, 9])))
    assert run.peak("x") == ts.Peak(-9, None, 0, 0, 0)


def test_merged_positions_cover_both_runs():
    runs = [ts.Run(position_axis=0) for _ in range(2)]
    for run, x in zip(runs, ([5.0, 1], [1.0, -7, 2]), strict=True):
        run.record("x", x)
    runs[0].merge(runs[1])
    assert list(by_position(runs[0], "x")) == [5, 7, 2]


@pytest.mark.parametrize("is_same", [True, False])
def test_only_the_same_cache_continues_a_sequence(is_same):
    def forward(model, ids, cache=None):
        cache = transformers.DynamicCache() if cache is None else cache
        cache.update(*[ids[:, None, :, None] * 1.0] * 2, 0)
        return model.layer(ids[..., None] * 1.0), cache

    _, other = (model := Wired(forward, layer=nn.Identity()))(IDS[:1, :3])
    with ts.watch(model, include="layer", position_axis=1) as run:
        _, same = model(IDS[:, :3])
        model(IDS[: 1 + is_same, 3:], cache=same if is_same else other)
    expected = [8, 9, 10, 11, 12] if is_same else [np.nan] * 3 + [6, 7]
    np.testing.assert_equal(by_position(run, "layer"), expected)
    assert ("earlier positions are blank" in str(run.notes())) != is_same


def test_without_tokens_a_convolutions_channels_are_not_positions():
    model = nn.Sequential(nn.Conv1d(2, 4, 1), Apply(lambda x: x.mT))
    with ts.watch(model, position_axis=1) as run:
        model(randn(1, 2, 9))
    assert [run.peak(name).position for name in "01"] == [None, run.peak("0").index[2]]


@pytest.mark.parametrize("key", ["past_key_values", "state", "attention_mask"])
def test_a_lone_token_goes_on_without_a_cache_that_tells_its_length(key):
    with ts.watch(model := Apply(lambda ids, **_: ids[..., None] * 1.0), position_axis=1) as run:
        model(IDS[:, :3])
        for end in (4, 5):
            model(IDS[:, end - 1 : end], **{key: torch.ones(2, end)})
        assert (list(by_position(run, "")), run.peak("").position) == ([8, 9, 10, 11, 12], 4)
        model(IDS[:, :1])
        assert list(by_position(run, "")) == [8]


def generated(model, **options):
    options |= {"min_new_tokens": 4, "max_new_tokens": 4, "pad_token_id": 0}
    return model.generate(IDS, attention_mask=IDS != 0, **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("llama", {"cache_implementation": "static"}),
        ("llama", {"use_cache": False}),
        ("mamba", {}),
        ("t5", {"decoder_start_token_id": 0}),
    ],
)
@pytest.mark.slow
def test_positions_follow_the_sequence_under_generate(family, options):
    """As in one pass over the finished sequence."""
    model = build(family)
    with ts.watch(model, position_axis=1) as run:
        generated(model, **options)  # an earlier sequence leaves nothing behind
        tokens = generated(model, **options)[:, :-1]
    mask = nn.functional.pad(IDS != 0, (0, 3), value=True)
    inputs = {"input_ids": tokens, "attention_mask": mask}
    if family == "t5":
        inputs = {"input_ids": IDS, "attention_mask": IDS != 0, "decoder_input_ids": tokens}
    elif family == "llama":
        inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)
    with ts.watch(model, position_axis=1) as whole, torch.no_grad():
        model(**inputs)
    names = [n for n in run.names() if n.endswith(("norm", "SelfAttention:keys", "attn:keys"))]
    assert len(names) >= 2
    for name in names:
        real = slice(2 * (family == "llama"), None)  # what padding attends to is arbitrary
        expected = by_position(whole, name)
        np.testing.assert_allclose(by_position(run, name)[real], expected[real], rtol=1e-4)
        assert by_position(run, name)[run.peak(name).position] == abs(run.peak(name).value)
    kept = -4 if options.get("use_cache", True) else -1  # `generate` asks for no other logits
    logits = [by_position(each, "lm_head")[kept:] for each in (run, whole)]
    np.testing.assert_allclose(*logits, rtol=1e-4)


@pytest.mark.parametrize("kind", ["dynamic", "static", "sliding"])
@pytest.mark.slow
def test_each_key_and_value_is_recorded_once_without_the_padding(kind):
    model = build("llama")
    config = copy.deepcopy(model.config)
    config.sliding_window = 3 if kind == "sliding" else None
    cache = transformers.StaticCache(config, 20) if kind == "static" else None
    cache = transformers.DynamicCache(config=config) if cache is None else cache
    runs = [ts.watch(model, channel_axis=-1), ts.watch(model, include="model.layers.1")]
    with runs[0] as run, runs[1] as outer, run.masked(IDS != 0):
        generated(model, past_key_values=cache)
    name = "model.layers.1.self_attn"
    assert run.stats(f"{name}:values") == run.stats(f"{name}.v_proj")
    assert set(run.stats(f"{name}:keys").size) == {8 + 2 * 3}
    assert sum(":" in each for each in run.names()) == 2 * 2
    assert outer.stats("model.layers.1:keys").size == (10 + 2 * 3) * 32
    if kind == "dynamic":
        assert outer.stats("model.layers.1:keys") == ts.stats(cache.layers[1].keys)
    assert "update" not in vars(cache)


@pytest.mark.slow
def test_an_encoders_keys_are_recorded_once_for_the_whole_generation():
    with ts.watch(model := build("t5")) as run:
        generated(model, decoder_start_token_id=0)
    for name, tokens in {"layer.0.SelfAttention": 4, "layer.1.EncDecAttention": 5}.items():
        keys = run.stats(f"decoder.block.1.{name}:keys")
        assert (keys, keys.size) == (run.stats(f"decoder.block.1.{name}.k"), 2 * tokens * 32)


def test_ctrl_c_leaves_a_cache_as_it_was():
    def interrupt(x, cache):
        cache.update(x, x, 0)
        raise KeyboardInterrupt

    cache = transformers.DynamicCache()
    with pytest.raises(KeyboardInterrupt), ts.watch(model := Apply(interrupt)) as run:
        model(randn(1, 2, 3, 4), cache)
    assert run.names() == [":keys", ":values"]
    assert "update" not in vars(cache)


def test_a_compiled_function_can_still_update_the_cache():
    update = torch.compile(lambda x, c: c.update(x, x, 0)[0], backend="eager", fullgraph=True)
    with ts.watch(model := Apply(update)) as run:
        model(randn(1, 2, 3, 4), transformers.DynamicCache())
    assert run.names() == [""]
