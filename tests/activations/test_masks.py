"""A padding mask applies to its own positions, and a note tells of any doubt."""

import functools
import re

import pytest
import torch
import zoo
from models import Apply, Wired, randn
from torch import nn

import tensorstats as ts

MASK = torch.tensor([[1, 1, 1, 0]])
PROMPT = torch.tensor([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]])
IDS = torch.arange(3, 13).reshape(2, 5)
build = functools.cache(lambda family: zoo.build(family).eval())


def masked(model, mask, *args, **kwargs):
    with ts.watch(model) as run, run.masked(mask):
        model(*args, **kwargs)
    return run


def mask_notes(run):
    return " ".join(note for note in run.notes() if note.startswith("The mask"))


@pytest.mark.parametrize("shape", [(1, 4, 4, 2), (1, 4, 4, 4), (1, 4, 1, 4)])
def test_every_head_counts(shape):
    x, recorded = randn(*shape), ts.Run()
    with recorded.masked(MASK):
        recorded.record("", x)
    for run in (recorded, masked(nn.Identity(), MASK, x)):
        assert (run.stats(""), run.unmasked()) == (ts.stats(x), [""])
        assert "another axis could be the positions" in mask_notes(run)
    last_head_off = Apply(lambda x: x + (torch.arange(4) == 3)[:, None, None])
    assert ts.compare_models(last_head_off, nn.Identity(), x, mask=MASK).first_jump == ""


@pytest.mark.parametrize(
    ("model", "shape", "size", "words"),
    [
        (nn.Identity(), (1, 4, 3, 2), 18, ""),
        (nn.Linear(4, 4), (1, 4, 4), 12, ""),
        (nn.Identity(), (1, 4, 4), 12, "was applied .* though another axis"),
        (nn.Conv1d(4, 4, 1), (1, 4, 4), 16, "not applied, as axis 1 holds the layer's channels"),
        (nn.Linear(4, 4), (1, 4), 4, "not applied, as axis 1 holds the layer's channels"),
    ],
)
def test_channels_as_many_as_the_positions(model, shape, size, words, tmp_path):
    masked(model, MASK, randn(*shape)).save(tmp_path / "run")
    run = ts.Run.load(tmp_path / "run")
    assert run.stats("").size == size
    assert re.search(words or "^$", mask_notes(run))


def test_a_square_mask_could_be_transposed():
    assert "though another axis" in mask_notes(masked(nn.Tanh(), [[1, 0], [1, 1]], randn(2, 2, 5)))


def test_a_mask_without_padding_leaves_no_doubt():
    assert masked(nn.Identity(), torch.ones(1, 4), randn(1, 4, 4, 2)).notes() == []


def test_an_image_with_as_many_patches_as_the_text_has_tokens():
    model = Wired(
        lambda m, text, image: m.text(text) + m.image(image),
        text=nn.Tanh(),
        image=nn.Sequential(nn.Flatten(1, 2), nn.Tanh()),
    )
    run = masked(model, MASK, randn(1, 4, 3), randn(1, 2, 2, 3))
    assert [run.stats(name).size for name in ("text", "image.1")] == [9, 12]
    assert "given nothing of the mask's length" in mask_notes(run)


def test_positions_that_the_model_itself_cuts_from_its_input():
    run = masked(nn.Sequential(nn.Unflatten(1, (4, 3))), MASK, randn(1, 12))
    assert (run.stats("0").size, run.notes()) == (9, [])


def test_two_inputs_of_the_masks_shape():
    run = masked(Apply(torch.add), MASK, randn(1, 4, 3), randn(1, 4, 3))
    assert "several of the model's inputs have its shape" in mask_notes(run)


@pytest.mark.parametrize(
    ("family", "arguments", "encoder", "decoder", "words"),
    [
        ("t5", {"decoder_input_ids": IDS}, 8, 10, "may be for the encoder's sequence alone"),
        ("t5", {"labels": IDS}, 8, 10, "may be for the encoder's sequence alone"),
        ("bart", {}, 8, 10, "may be for the encoder's sequence alone"),
        ("t5", {"decoder_input_ids": IDS[:, :3]}, 8, 6, "did not match"),
        ("t5", {"labels": IDS, "decoder_attention_mask": PROMPT}, 8, 8, ""),
        (
            "t5",
            {"labels": IDS, "decoder_attention_mask": PROMPT, "attention_mask": None},
            *(10, 8, "is for the decoder's sequence alone"),
        ),
    ],
)
@pytest.mark.slow
def test_an_encoder_and_a_decoder(family, arguments, encoder, decoder, words):
    model, prefix = build(family), "model." * (family == "bart")
    model.config.decoder_start_token_id = 0
    run = masked(model, PROMPT, **{"input_ids": IDS, "attention_mask": PROMPT} | arguments)
    sizes = [run.stats(f"{prefix}{side}.embed_tokens").size for side in ("encoder", "decoder")]
    assert sizes == [encoder * 32, decoder * 32]
    assert words in mask_notes(run)


def test_the_heads_of_a_decoder_are_not_the_encoders_positions():
    model = Apply(lambda source, target: torch.ones(1, 4, 6, 6))
    assert masked(model, MASK, randn(1, 4, 3), randn(1, 6, 3)).stats("").size == 144


@pytest.mark.parametrize(
    ("family", "options", "name", "positions"),
    [
        ("llama", {}, "model.embed_tokens", 8 + 2 + 2),
        ("llama", {"use_cache": False}, "model.embed_tokens", 8 + 10 + 12),
        ("llama", {"num_beams": 3}, "model.embed_tokens", 3 * (8 + 2 + 2)),
        ("llama", {"cache_implementation": "static"}, "model.embed_tokens", 8 + 2 + 2),
        ("mamba", {}, "backbone.embeddings", 8 + 2 + 2),
        ("t5", {"decoder_start_token_id": 0}, "encoder.embed_tokens", 8),
    ],
)
@pytest.mark.slow
def test_generating_leaves_out_the_prompts_padding(family, options, name, positions):
    model = build(family)
    with ts.watch(model) as run, run.masked(PROMPT):
        model.generate(IDS, attention_mask=PROMPT, min_new_tokens=3, max_new_tokens=3, **options)
    assert run.stats(name).size == positions * 32
    assert not {name, "lm_head"} & set(run.unmasked())


def test_a_loop_that_generates_by_hand():
    model = nn.Embedding(20, 3)
    with ts.watch(model) as run, run.masked(PROMPT):
        for count in range(3):
            model(nn.functional.pad(IDS, (0, count)))
        assert (run.stats("").size, run.notes()) == (3 * (8 + 10 + 12), [])
        model(IDS.repeat(1, 2))
    assert run.unmasked() == [""]
