"""Healthy pretrained models get no error, and only the warnings that they are known to deserve."""

import numpy as np
import pytest
import torch
import transformers
from activations import MODEL, photograph, token_ids

import tensorstats as ts


def text(name):
    passages = transformers.AutoTokenizer.from_pretrained(MODEL).batch_decode(token_ids(2, 48))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer([passages[0], passages[1][:99]], padding=True, return_tensors="pt"))


def text_to_text(name):
    return (inputs := text(name)) | {"decoder_input_ids": inputs["input_ids"].roll(1, 1)}


def image(_):
    return {"pixel_values": photograph()}


def chirp(name):
    sound = np.sin(2000 * (np.arange(48000) / 16000) ** 2) / 3
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(sound, sampling_rate=16000, return_tensors="pt").input_features
    return {"input_features": features, "decoder_input_ids": torch.tensor([[50258, 50259, 50359]])}


def full_only(*values):
    return pytest.param(*values, marks=pytest.mark.full_only)


# Transformers do have outlier channels, and T5 does overflow float16.
@pytest.mark.parametrize(
    ("name", "inputs_of", "channel_axis", "kinds"),
    [
        (MODEL, text, -1, {"outliers"}),
        ("microsoft/resnet-50", image, 1, set()),
        full_only("google-bert/bert-base-uncased", text, -1, {"outliers"}),
        full_only("google-t5/t5-small", text_to_text, -1, {"outliers", "range"}),
        full_only("google/vit-base-patch16-224", image, -1, {"outliers"}),
        full_only("openai/whisper-tiny", chirp, -1, {"outliers"}),
    ],
)
@pytest.mark.slow
def test_a_healthy_model(name, inputs_of, channel_axis, kinds):
    model, inputs = transformers.AutoModel.from_pretrained(name), inputs_of(name)
    run = ts.watch(model, channel_axis=channel_axis)
    with torch.no_grad(), run, run.masked(inputs.get("attention_mask")):
        model(**inputs)
    assert {finding.kind for finding in run.findings() if finding.severity != "info"} == kinds


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("name", "inputs_of"),
    [
        (MODEL, text),
        ("microsoft/resnet-50", lambda _: {"pixel_values": photograph()[..., ::4, ::4]}),
        ("google-bert/bert-base-uncased", text),
        ("google-t5/t5-small", text_to_text),
    ],
)
@pytest.mark.full_only
@pytest.mark.slow
def test_in_isolation_only_the_norm_whose_weight_is_off_stands_out(name, inputs_of, dtype):
    reference, inputs = transformers.AutoModel.from_pretrained(name), inputs_of(name)
    actual = transformers.AutoModel.from_pretrained(name, dtype=dtype, attn_implementation="eager")
    norms = [name for name, module in actual.named_modules() if "Norm" in type(module).__name__]
    actual.get_submodule(norms[-2]).weight.data *= 1.05
    options = {"kwargs": inputs, "mask": inputs.get("attention_mask"), "isolate": True}
    comparison = ts.compare_models(actual, reference, **options)
    assert comparison.first_jump == norms[-2]
    assert "also stands out" not in repr(comparison)
