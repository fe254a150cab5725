"""Real activations: what distilgpt2 computes for English text, and ResNet for a photograph."""

import functools
import pydoc_data.topics

import torch
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread
from transformers import AutoModel, AutoTokenizer

MODEL = "distilbert/distilgpt2"
IMAGE_MODEL = "microsoft/resnet-50"


def token_ids(batch, tokens):
    topics = pydoc_data.topics.topics  # the language reference, which every Python carries
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    ids = AutoTokenizer.from_pretrained(MODEL)(text[: 8 * batch * tokens], verbose=False).input_ids
    return torch.tensor(ids[: batch * tokens]).reshape(batch, tokens)


def photograph():
    """The one that matplotlib carries, as an ImageNet model takes it."""
    pixels = imread(get_sample_data("grace_hopper.jpg"))[:448:2, 32:480:2]
    return (torch.tensor(pixels).permute(2, 0, 1)[None] / 255 - 0.45) / 0.225


@functools.cache
def layer_outputs(name, count=12):
    """Of some modules, evenly spread through distilgpt2 or an image model."""
    model, outputs = AutoModel.from_pretrained(name), {}

    def keep(name, module, inputs, output):
        if isinstance(output, torch.Tensor):
            outputs[name] = output.clone()

    for module_name, module in model.named_modules():
        module.register_forward_hook(functools.partial(keep, module_name))
    with torch.no_grad():
        model(token_ids(2, 128) if name == MODEL else photograph())
    return dict(list(outputs.items())[:: max(len(outputs) // count, 1)])


@functools.cache
def activations(dtype, batch, tokens):
    """The hidden states and the attention weights of all layers, each stacked into one tensor."""
    model = AutoModel.from_pretrained(
        MODEL, dtype=getattr(torch, dtype), attn_implementation="eager"
    )
    with torch.no_grad():
        output = model(
            token_ids(batch, tokens),
            output_hidden_states=True,
            output_attentions=True,
        )
    return {
        "hidden states": torch.stack(output.hidden_states),
        "attention weights": torch.stack(output.attentions),
    }
