"""The finding `spike`, on made-up courses and on real training."""

import pydoc_data.topics

import numpy as np
import pytest
import torch
from torch import nn

import tensorstats as ts


def spikes(run):
    return [finding for finding in run.findings() if finding.kind == "spike"]


def run_of(courses):
    run = ts.Run()
    for values in zip(*courses.values(), strict=True):
        for name, value in zip(courses, values, strict=True):
            run.record(name, np.multiply(value, [1.0, -1.0]))
        run.step()
    return run


def course(leaps=(), steps=30, noise=0.05):
    values = np.exp(np.random.default_rng(0).normal(0, noise, steps))
    for step, factor in dict(leaps).items():
        values[step] *= factor
    return values


def test_the_step_and_the_earliest_layer_are_named():
    courses = {"a": course(), "b": course({20: 5}), "c": course({20: 50, 21: 20})}
    (found,) = spikes(run_of(courses | {"c:grad": course({20: 500})}))
    assert (found.step, found.tensor, found.related) == (20, "b", ("c", "c:grad"))
    assert found.message.startswith("At step 20, b leaps to an RMS of 4.9")


def test_among_gradients_it_is_the_first_that_the_backward_pass_reaches():
    grads = {"c:grad": course(), "b:grad": course({12: 9}), "a:grad": course({12: 90})}
    (found,) = spikes(run_of({"a": course(), "b": course()} | grads))
    assert (found.step, found.name, found.tensor) == (12, "b", "b:grad")


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(course({20: 2}), id="a small leap"),
        pytest.param(course({20: 40}, noise=1), id="a wild course"),
        pytest.param(course({3: 50}), id="no course yet"),
        pytest.param(course({20: 1e-3}), id="a drop"),
        pytest.param(4.0 ** np.arange(30), id="steady growth"),
        pytest.param(np.repeat([0.0, 1.0], 15), id="a start from zero"),
    ],
)
def test_no_spike(values):
    assert spikes(run_of({"x": values})) == []


def test_the_highest_five_are_shown_and_the_rest_folded():
    found = spikes(run_of({"x": course({25 * n: 10 * n for n in range(1, 8)}, 180)}))
    assert [each.step for each in found[:5]] == [175, 150, 125, 100, 75]
    assert [each.message for each in found[5:]] == [
        "There are milder spikes at step 25 and step 50."
    ]


class CharacterModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.position = nn.Embedding(128, 32), nn.Parameter(torch.zeros(32, 32))
        layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(layer, 2, nn.LayerNorm(32), enable_nested_tensor=False)
        self.head = nn.Linear(32, 128)

    def forward(self, ids):
        mask = nn.Transformer.generate_square_subsequent_mask(32)
        return self.head(self.blocks(self.embed(ids) + self.position, mask))


def train_on_text(steps, bad_step=None, seed=0):
    """On Python's language reference. The bad batch is one character, over and over."""
    torch.manual_seed(seed)
    words = " ".join(text for _, text in sorted(pydoc_data.topics.topics.items())).split()
    text = torch.tensor(list(" ".join(words).encode("ascii", "ignore"))).unfold(0, 33, 33)
    model, losses = CharacterModel(), []
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    with ts.watch(model, gradients=True, parameters=True, optimizer=optimizer) as run:
        for step in range(steps):
            ids = text[torch.randint(len(text), (8,))]
            ids = torch.full_like(ids, ord("~")) if step == bad_step else ids
            loss = nn.functional.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    assert losses[-1] < 0.75 * losses[0]
    return run


@pytest.mark.slow
def test_a_bad_batch_in_real_training():
    (found,) = train_on_text(40, bad_step=30).findings()
    assert (found.kind, found.severity, found.step) == ("spike", "warning", 30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "seed"), [(40, 0), pytest.param(500, 1, marks=pytest.mark.full_only)]
)
def test_healthy_training_raises_no_alarm(steps, seed):
    assert train_on_text(steps, seed=seed).findings() == []


@pytest.mark.parametrize("bad_step", [None, 40])
def test_features_that_were_not_normalized(bad_step):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizer, truth = torch.optim.Adam(model.parameters(), 1e-2), torch.randn(8, 1)
    with ts.watch(model, gradients=True, parameters=True, optimizer=optimizer) as run:
        for step in range(100):
            x = torch.randn(32, 8)
            y = model(x * 10 if step == bad_step else x)
            (y - (x @ truth).tanh()).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert [(each.step, each.name) for each in spikes(run)] == [(40, "0")] * bool(bad_step)
