"""`watch` and `compare_models` on each architecture of `transformers` that can be built small."""

import contextlib
import copy
import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from torch import nn

import tensorstats as ts

SAMPLE = ("llama", "t5", "mixtral", "mamba", "bert", "swin", "whisper", "wav2vec2")
FAMILIES = (Path(__file__).parent / "zoo.txt").read_text().split()

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, dict):
        value = vars(value)
    items = value.values() if isinstance(value, dict) else value
    return (
        [t for item in items for t in tensors_in(item)]
        if isinstance(value, list | tuple | dict)
        else []
    )


@contextlib.contextmanager
def plain_hooks(model):
    """Yields (module, copy) for each real output in turn, and the gradients by that position."""
    outputs, gradients = [], {}

    def keep(module, _, output):
        for tensor in tensors_in(output):
            if not tensor.is_complex():
                if tensor.requires_grad:
                    tensor.register_hook(partial(put, len(outputs)))
                outputs.append((module, tensor.detach().clone()))

    def put(position, gradient):
        if gradient is not None:
            gradients[position] = ts.stats(gradient)

    with contextlib.ExitStack() as stack:
        for name, module in model.named_modules():
            if "parametrizations" not in name:
                stack.enter_context(module.register_forward_hook(keep))
        yield outputs, gradients


def owner(name):
    return re.split(r"[#\[]", name)[0]


def seeded(function, *args, **kwargs):
    torch.manual_seed(1)
    np.random.seed(1)  # noqa: NPY002 (speech models draw their masks from it)
    return function(*args, **kwargs)


def train(model, inputs):
    outputs = tensors_in(seeded(model.train(), **inputs))
    sum(t.nan_to_num(0, 0, 0).sin().sum() for t in outputs if t.requires_grad).backward()
    return outputs + [p.grad for p in model.parameters() if p.grad is not None] + [torch.rand(1)]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def check_training(model, inputs):
    plain, model = copy.deepcopy(model), copy.deepcopy(model)
    modules = dict(plain.named_modules(remove_duplicate=False))
    with plain_hooks(plain) as (outputs, gradients):
        expected = train(plain, inputs)
    with ts.watch(model, gradients=True) as run:
        assert_same(train(model, inputs), expected)
    names = [name for name in run.names() if ":" not in name]
    assert [modules[owner(name)] for name in names] == [module for module, _ in outputs]
    assert [run.stats(name) for name in names] == [ts.stats(output) for _, output in outputs]
    assert gradients
    assert {at: run.stats(f"{names[at]}:grad") for at in gradients} == gradients
    assert run.first_nonfinite() is None


def check_generating(model, inputs):
    plain = copy.deepcopy(model.eval())
    modules = dict(plain.named_modules(remove_duplicate=False))
    with plain_hooks(plain) as (outputs, _):
        expected = seeded(zoo.generate, plain, inputs)
    with ts.watch(model, position_axis=1) as run:
        assert_same(seeded(zoo.generate, model, inputs), expected)
    totals = Counter()
    for name in (name for name in run.names() if ":" not in name):
        totals[modules[owner(name)]] += run.accumulator(name)
    for module, total in totals.items():
        joined = torch.cat([t.flatten().double() for each, t in outputs if each is module])
        assert total.stats() == ts.stats(joined)
    assert totals.keys() == {module for module, _ in outputs}
    assert run.first_nonfinite() is None


def weights_of(module):
    return [name for name, _ in module.named_parameters() if "weight" in name.split(".")]


def check_planted_nan(model, inputs):
    model = copy.deepcopy(model).eval().requires_grad_(False)
    with plain_hooks(model) as (outputs, _):
        seeded(model, **inputs)
    calls = Counter(module for module, output in outputs if output.numel())
    once = [module for module, count in calls.items() if count == 1]  # each call makes a NaN anew
    layers = [m for m in once if m._modules.keys() <= {"parametrizations"} and weights_of(m)]
    layer = layers[len(layers) // 2]
    weight = weights_of(layer)[0]
    holder, _, key = weight.rpartition(".")
    planted = nn.Parameter(layer.get_parameter(weight) * torch.nan)  # a tied weight stays sound
    setattr(layer.get_submodule(holder), key, planted)
    with ts.watch(model) as run, run.masked(inputs.get("attention_mask")):
        seeded(model, **inputs)
    found = run.first_nonfinite()
    assert (model.get_submodule(found.name), found.where) == (layer, "output")
    assert f"Its {weight} is not finite" in found.message
    with_nan = [name for name in run.names() if run.stats(name).nan_count and ":" not in name]
    assert [found.tensor, *found.related] == with_nan


def check_copy(model, inputs):
    mask = inputs.get("attention_mask")
    comparison = ts.compare_models(copy.deepcopy(model.train()), model, kwargs=inputs, mask=mask)
    assert comparison.first_jump is None
    assert "all are equal" in repr(comparison)
    assert not re.search("Only the|differ|rounded", " ".join(comparison.notes))


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[pytest.mark.full_only] * (f not in SAMPLE)) for f in FAMILIES]
)
def test_a_family(family):
    model = zoo.build(family)
    inputs = zoo.inputs_of(model)
    check_training(model, inputs)
    check_planted_nan(model, inputs)
    check_copy(model, inputs)
    if model.can_generate():
        check_generating(model, inputs)
