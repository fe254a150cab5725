"""The error layer by layer."""

import copy

import numpy as np
import pytest
import torch
from models import Apply, Transformer, hook_count, mlp, padded_ids, randn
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
