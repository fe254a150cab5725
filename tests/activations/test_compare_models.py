"""The error layer by layer."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch
from models import Apply, Transformer, Wired, hook_count, mlp, padded_ids, randn
from torch import nn

import tensorstats as ts


def test_the_figures_are_those_of_float64():
    reference, x = mlp(inplace=True), randn(50, 8)
    actual = copy.deepcopy(reference).bfloat16()
    comparison = ts.compare_models(actual, reference, (x,))
    a, b = (y.detach().double() for y in (actual[0](x.bfloat16()), reference[0](x)))
    by_channel = (a - b).norm(dim=0) / b.norm(dim=0)
    assert list(comparison) == ["0", "1", "2", ""]
    assert comparison["0"].max_abs == (a - b).abs().max()
    assert comparison["0"].rel_l2 == pytest.approx((a - b).norm() / b.norm())
    assert comparison["0"].worst_channel == by_channel.argmax()
    assert comparison["0"].worst_channel_sqnr_db == pytest.approx(-20 * by_channel.max().log10())
    assert comparison.to_dataframe().sqnr_db["0"] == comparison["0"].sqnr_db


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_healthy_cast_has_no_jump_and_a_planted_fault_is_the_first(dtype):
    actual, ids = Transformer().to(dtype), padded_ids()
    assert ts.compare_models(actual, Transformer(), ids).first_jump is None
    actual.blocks[1].down.weight[9] *= -1
    comparison = ts.compare_models(actual, Transformer(), kwargs={"ids": ids}, mask=ids != 0)
    assert comparison.first_jump == "blocks.1.down"
    assert comparison["blocks.1.down"].worst_channel == 9
    assert "The first jump is at blocks.1.down" in repr(comparison)


def test_erased_channels_do_not_hide_behind_an_outlier():
    x = randn(100, 64)
    x[:, 7] *= 60
    (error,) = ts.compare_models(
        Apply(lambda x: x * (torch.arange(64) == 7)), nn.Identity(), x
    ).values()
    assert error.cosine > 0.98
    assert (error.worst_channel != 7, error.worst_channel_sqnr_db) == (True, 0)


def test_the_channels_of_images_are_on_axis_1():
    scale = torch.tensor([1, 1, 2])[:, None, None]
    comparison = ts.compare_models(Apply(lambda x: x * scale), nn.Identity(), randn(2, 3, 5, 5))
    assert comparison[""].worst_channel == 2


def test_an_overflow_is_a_jump():
    reference = mlp()
    comparison = ts.compare_models(copy.deepcopy(reference).half(), reference, randn(5, 8) * 1e5)
    assert comparison.first_jump == "0"
    assert "NaN or infinite values" in str(comparison)


def test_models_inputs_and_random_numbers_stay_as_they_were():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(8), nn.Dropout())
    x, random_state = randn(9, 8), torch.get_rng_state()
    comparison = ts.compare_models(model, model, (x,))
    assert "all are equal" in repr(comparison)
    assert torch.equal(x, randn(9, 8))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert (model[1].num_batches_tracked, hook_count(model)) == (0, 0)


def test_unlike_models_are_compared_where_they_can_be():
    longer = mlp().append(Apply(lambda x: x[:1]))
    comparison = ts.compare_models(longer, mlp(), randn(3, 8))
    assert list(comparison) == ["0", "1", "2"]
    assert comparison.notes == ['Only the actual model has "3".', "The shapes differ for (model)."]
    with pytest.raises(ValueError, match="share no floating output"):
        ts.compare_models(longer, mlp(), randn(3, 8), include="")


def test_an_exception_leaves_no_hook():
    model = mlp()
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        ts.compare_models(model, model, randn(3, 5))
    assert hook_count(model) == 0


def test_the_plot_shows_each_figure_and_marks_the_jump():
    actual = mlp().requires_grad_(False)
    actual[2].bias += 1
    comparison = ts.compare_models(actual, mlp(), randn(3, 8))
    (axes,) = comparison.plot().axes
    lines = {line.get_label(): line for line in axes.lines}
    assert np.array_equal(lines["whole tensor"].get_ydata(), comparison.to_dataframe().sqnr_db)
    assert list(lines["no error"].get_xdata()) == [0, 1]
    assert lines["first jump"].get_xdata()[0] == 2


def test_timesteps_are_not_rounded():
    reference = Wired(
        lambda m, x, t: m.mlp(x) + m.time(t).to(x.dtype), mlp=mlp(), time=Apply(torch.sin)
    )
    actual, x = copy.deepcopy(reference).bfloat16(), randn(2, 1, 8).bfloat16().float()
    for timesteps in (torch.tensor([611.0, 777, 0.3, 5]), torch.tensor([[611.0], [777]])):
        comparison = ts.compare_models(actual, reference, (x, timesteps))
        assert (comparison["time"].max_abs, comparison.first_jump) == (0, None)
        assert comparison.notes == []


@pytest.mark.parametrize("x", [randn(3, 8), randn(8), torch.full((3, 8), 611.0)])
def test_an_input_that_has_to_be_rounded_is_named(x):
    comparison = ts.compare_models(mlp().bfloat16(), mlp(), kwargs={"input": x})
    assert comparison.notes == ["The cast to bfloat16 rounded the input kwargs['input']."]


def test_an_additive_mask_stays_finite_when_it_is_cast():
    reference = Wired(lambda m, x, mask: (m.mlp(x) + mask).softmax(-1), mlp=mlp())
    mask = torch.full((3, 4), torch.finfo(torch.float32).min) * (randn(3, 1) < 9)
    actual = copy.deepcopy(reference).half()
    mask[1] = 0.5
    comparison = ts.compare_models(actual, reference, (randn(3, 8), mask))
    assert comparison[""].nonfinite_mismatch_count == 0


def test_one_object_given_three_times_stays_one():
    model, same = nn.MultiheadAttention(8, 2), []
    model.register_forward_pre_hook(lambda _, args: same.append(args[0] is args[1] is args[2]))
    x = randn(3, 2, 8)
    ts.compare_models(copy.deepcopy(model).double(), model, (x, x, x))
    assert same == [True, True]


def test_a_sparse_input():
    assert ts.compare_models(mlp().double(), mlp(), randn(3, 8).to_sparse()).first_jump is None


class Cache:
    def __init__(self):
        self.past = [randn(2).requires_grad_() * 2]


def grows_cache(m, x, cache):
    cache.past.append(cache.past[0].add_(1))
    return x + sum(cache.past)


def counts_calls(m, x, _):
    m.calls += 1
    m.total += 1
    m.mean = m.mean + 1
    return x + m.calls + m.total + m.mean


def differentiates(m, x, _):
    with torch.enable_grad():
        return torch.autograd.grad(x.sin().sum(), x)[0]


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (grows_cache, Cache()),
        (counts_calls, None),
        (differentiates, None),
        (lambda m, x, numbers: x * next(numbers), iter([1, 2])),
        (lambda m, x, source: x * torch.rand(2, generator=source), torch.Generator()),
        (lambda m, x, _: x * random.random() * np.random.rand(), None),  # noqa: NPY002
        (lambda m, x, _: x * torch.nan, None),
        (lambda m, x, _: x[:0], None),
    ],
)
def test_a_model_equals_itself_whatever_it_is_called_with(function, argument):
    model = Wired(function).eval()
    model.calls, model.total, model.mean = 0, nn.Buffer(torch.zeros(2)), nn.Buffer(torch.zeros(2))
    comparison = ts.compare_models(model, model, (randn(2).requires_grad_(), argument))
    assert ("all are equal." in repr(comparison), comparison.notes) == (True, [])


def test_an_argument_that_cannot_be_copied_is_named():
    model = Apply(lambda x, numbers: x * next(numbers))
    (note,) = ts.compare_models(model, model, (randn(2), (n for n in (1, 2)))).notes
    assert note.endswith("cannot be copied, in args[1].")


def test_unbuilt_layers():
    model, twin = (mlp().extend([nn.LazyLinear(4), nn.LazyBatchNorm1d()]) for _ in range(2))
    assert list(ts.describe(model))[:2] == ["0.weight", "0.bias"]
    comparison = ts.compare_models(twin, model, randn(5, 8))
    assert "all are equal" in repr(comparison)
    assert comparison.notes[0].startswith('This call gave random first values to "3.weight"')


@pytest.mark.parametrize("function", [torch.argsort, torch.fft.fft, torch.Tensor.to_sparse])
def test_the_headline_counts_what_was_not_compared(function):
    actual, reference = (Apply(lambda x, s=sign: (x, function(s * x))) for sign in (1, -1))
    comparison = ts.compare_models(actual, reference, randn(5))
    assert "all are equal; the notes name 1 more" in repr(comparison)
    assert "(model)[1]" in comparison.notes[0]


def test_a_jump_at_the_root_is_true():
    comparison = ts.compare_models(nn.ReLU(), nn.Identity(), randn(9))
    for each in (comparison, pickle.loads(pickle.dumps(comparison))):
        assert each.first_jump
        assert each.first_jump == ""
        assert each[each.first_jump] == each["(model)"]


def test_a_mask_of_zeros_does_not_make_models_equal():
    with pytest.raises(ValueError, match="nothing to compare"):
        ts.compare_models(nn.ReLU(), nn.Tanh(), torch.ones(1, 2, 3), mask=[[0, 0]])


@pytest.mark.parametrize("axis", [2, -3])
def test_a_channel_axis_that_an_output_lacks_is_noted(axis):
    actual, reference = (nn.Sequential(m, nn.Flatten(1)) for m in (nn.ReLU(), nn.Identity()))
    comparison = ts.compare_models(actual, reference, randn(2, 3, 4), channel_axis=axis)
    assert [error.worst_channel is None for error in comparison.values()] == [False, True, True]
    words = (
        f'channel_axis {axis} is out of range, so there is no worst channel, in "1" and (model).'
    )
    assert comparison.notes == [words]
    with pytest.raises(TypeError, match="integer"):
        ts.compare_models(actual, reference, randn(2, 3, 4), channel_axis=1.0)


def test_a_lone_output_is_paired_with_the_first_of_several():
    models = Apply(lambda x: (x, None)), Apply(lambda x: (x, -x))
    for actual, reference in (models, models[::-1]):
        assert "1 output compared; all are equal" in repr(
            ts.compare_models(actual, reference, randn(3))
        )
