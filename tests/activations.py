"""Real activations: what distilgpt2 computes for some English text."""

import functools
import pydoc_data.topics

import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "distilbert/distilgpt2"


@functools.cache
def activations(dtype, batch, tokens):
    """The hidden states and the attention weights of all layers, each stacked into one tensor."""
    topics = pydoc_data.topics.topics  # the language reference, which every Python carries
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    ids = AutoTokenizer.from_pretrained(MODEL)(text[: 8 * batch * tokens], verbose=False).input_ids
    model = AutoModel.from_pretrained(
        MODEL, dtype=getattr(torch, dtype), attn_implementation="eager"
    )
    with torch.no_grad():
        output = model(
            torch.tensor(ids[: batch * tokens]).reshape(batch, tokens),
            output_hidden_states=True,
            output_attentions=True,
        )
    return {
        "hidden states": torch.stack(output.hidden_states),
        "attention weights": torch.stack(output.attentions),
    }
