"""Spearman's correlation of `sensitivity` with each layer's KL divergence on other data."""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from skimage import data
from torch import nn

import tensorstats as ts

sys.path.append(str(Path(__file__).parents[1] / "helpers"))
from activations import IMAGE_MODEL, MODEL, token_ids

SETTINGS = {
    "NF4 weights": {"weights": {"dtype": "nf4"}},
    "int8 both": {
        "weights": {"dtype": "int8", "channel_axis": 0},
        "activations": {"dtype": "int8"},
    },
    "MXFP4 both": {"weights": {"dtype": "mxfp4"}, "activations": {"dtype": "mxfp4"}},
}


def texts():
    """Two passages of the Python Language Reference, 4,000 tokens apart."""
    ids = token_ids(68, 64)
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL), ids[:2], ids[-4:]


def crops(photographs, count):
    """Random squares of a third to all of each photograph's height, scaled to 128 pixels."""
    found, random = [], np.random.default_rng(0)
    for pixels in map(torch.tensor, photographs):
        image = torch.atleast_3d(pixels).expand(-1, -1, 3).permute(2, 0, 1)[None] / 255
        for side in random.integers(len(pixels) // 3, len(pixels), count):
            top, left = (random.integers(n - side) for n in image.shape[2:])
            square = image[..., top : top + side, left : left + side]
            found.append(nn.functional.interpolate(square, 128, mode="bilinear", antialias=True))
    return (torch.cat(found) - 0.45) / 0.225


def images():
    """Photographs that scikit-image carries, all free of known copyright restrictions.

    They are by NASA (astronaut), Stefan van der Walt (cat, clock), Rachel Michetti (coffee), SpaceX
    (rocket), Lav Varshney (camera) and the Brooklyn Museum (coins).

    A prediction of which the model is sure adds nothing to the divergence, so of 100 other crops
    only the 24 least sure are run.
    """
    model = transformers.AutoModelForImageClassification.from_pretrained(IMAGE_MODEL)
    first = crops([data.astronaut(), data.cat(), data.clock()], 3)
    other = crops([data.coffee(), data.rocket(), data.camera(), data.coins()], 25)
    return model, first, other[model(other).logits.softmax(-1).amax(-1).argsort()[:24]]


def rounded(x, axis, options, is_weight):
    """With the input channels, which lie on `axis`, last."""
    if options is None:
        return x
    rows = x.movedim(axis, -1)
    y = ts.fake_quantize(rows.flatten(1) if is_weight else rows, **options)
    return torch.from_numpy(y).view(rows.shape).movedim(-1, axis).contiguous()


def divergence(model, x, expected, layer, weights=None, activations=None):
    """With one layer quantized by hand."""
    weight, is_image = layer.weight, isinstance(layer, nn.Conv2d)
    is_transposed = isinstance(layer, transformers.Conv1D)
    layer.weight = nn.Parameter(rounded(weight, 0 if is_transposed else 1, weights, True))
    with layer.register_forward_pre_hook(
        lambda _, args: rounded(args[0], 1 if is_image else -1, activations, False)
    ):
        found = model(x).logits.log_softmax(-1)
    layer.weight = weight
    return nn.functional.kl_div(found, expected, reduction="sum", log_target=True).item()


@torch.no_grad()
def main():
    for load in (texts, images):
        model, sample, other = load()
        expected = model(other).logits.log_softmax(-1)
        for setting, formats in SETTINGS.items():
            found = ts.sensitivity(model, sample, **formats).to_dataframe()
            layers = map(model.get_submodule, found.index)
            found["KL"] = [divergence(model, other, expected, each, **formats) for each in layers]
            output, local, _ = found[["output_rel_l2", "local_rel_l2", "KL"]].corr("spearman").KL
            print(f"{load.__name__}, {setting}: {output:.2f} by output, {local:.2f} by local")


if __name__ == "__main__":
    main()
