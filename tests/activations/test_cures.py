"""Following the advice of a float16 range finding, to the letter, cures the model."""

import copy
import re

import numpy as np
import pytest
import torch
from models import Wired, randn
from torch import nn

import tensorstats as ts

X = randn(16, 8)


def watched(model, x=X, **options):
    with ts.watch(model, **options) as run, torch.no_grad():
        model(x)
    return run


def advice(run):
    (message,) = (f.message for f in run.findings() if "float16" in f.message and f.kind == "range")
    return message


def overflowing():
    """The large values of block 1 stay inside its `mlp`. Those of block 2 reach its norm."""

    def block():
        mlp = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU(), nn.Linear(8, 8, bias=False))
        return Wired(lambda m, x: m.norm(x + m.mlp(x)), mlp=mlp, norm=nn.LayerNorm(8))

    torch.manual_seed(0)
    model = nn.Sequential(block(), block(), block()).requires_grad_(False)
    model[1].mlp[0].weight *= 1.5e5
    model[1].mlp[2].weight /= 1e3
    model[2].mlp[0].weight *= 1e3
    model[2].mlp[2].weight *= 1e3
    return model


def assert_cured(narrow, wide):
    torch.testing.assert_close(narrow(X.half()).float(), wide(X), atol=0.02, rtol=0)


def test_keeping_the_named_modules_in_float32():
    wide = overflowing()
    narrow = copy.deepcopy(wide).half()
    assert not narrow(X.half()).isfinite().all()
    names = re.findall('"(.*?)"', re.search("keep (.*) in float32", advice(watched(wide)))[1])
    assert names == ["1.mlp", "2"]
    for module in map(narrow.get_submodule, names):
        module.float().register_forward_pre_hook(lambda _, args: args[0].float())
        module.register_forward_hook(lambda _, args, output: output.half())
    assert_cured(narrow, wide)


def test_scaling_by_the_named_factor_and_no_less():
    def scaled(factor):
        model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU(), nn.LayerNorm(8))
        model[0].weight.data = randn(8, 8) * 2e4 / factor
        return model

    message = advice(watched(scaled(1)))
    assert 'The first such tensor is "0". To cure it, keep "0" and "1", with what' in message
    factor = int(re.search(r"scale these tensors by 1/(\d+)", message)[1])
    assert_cured(scaled(factor).half(), scaled(1))
    assert "float16" not in repr(watched(scaled(factor).half(), X.half()).findings())
    assert "by 1/2." in advice(watched(scaled(factor / 2)))


def test_scaling_the_loss():
    def gradients(scale):
        with ts.watch(model := nn.Linear(8, 1), gradients=True) as run:
            (model(X).sum() * scale).backward()
        return run

    assert advice(gradients(2**18)).endswith("To cure it, scale the loss by 1/16.")
    assert "float16" not in repr(gradients(2**14).findings())


def test_after_an_overflow_no_cure_is_guessed():
    assert "watch a pass in float32" in advice(watched(overflowing().half(), X.half()))


def test_a_negative_overflow_hides_the_factor_but_a_mask_does_not():
    (run := ts.Run()).record("x", np.float16([4e4, 1]))
    run.record("mask", np.float16([0, -np.inf]))
    assert advice(run).endswith("by 1/2.")
    run.record("x", np.float16([1, -np.inf]))
    assert "watch a pass in float32" in advice(run)


@pytest.mark.parametrize(("value", "words"), [(32752, "1/2."), (65504, "1/4."), (1e300, "2^-982.")])
def test_the_factor_at_the_edges(value, words):
    (run := ts.Run()).record("x", np.float64(value))
    assert advice(run).endswith(f"scale the tensor by {words}")
