"""`watch` in a training loop."""

import copy
import pickle
from collections import defaultdict

import numpy as np
import pytest
import torch
from models import Wired, hook_count, mlp, randn
from torch import nn

import tensorstats as ts


def sgd(model, **options):
    return torch.optim.SGD(model.parameters(), 0.1, **options)


def train(model, optimizer, steps, scaler=None, unscale=False):
    """Returns the first weight and its gradient in each step."""
    scaler, seen = scaler or torch.amp.GradScaler("cpu", enabled=False), []
    for step in range(steps):
        for micro_batch in (randn(3, 8) + step / 8, randn(2, 8)):
            scaler.scale(model(micro_batch).square().mean()).backward()
        seen.append((model[0].weight.detach().clone(), model[0].weight.grad.clone()))
        if unscale:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return seen


def by_step(run):
    return run.to_dataframe("step")


def recorded_steps(run, name):
    return list(by_step(run).loc[name].index)


def test_each_step_of_the_optimizer_is_a_step_with_its_batches_and_parameters():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, parameters=True) as run:
        seen = train(model, optimizer, 3)
    train(model, optimizer, 1)
    assert "over 3 steps" in repr(run)
    assert run.names()[4:] == [
        n + end for n, _ in model.named_parameters() for end in ("", ":grad")
    ]
    for step, (weight, gradient) in enumerate(seen):
        assert run.stats("2", step).size == 5 * 4
        assert run.stats("0.weight", step) == ts.stats(weight)
        assert run.stats("0.weight:grad", step) == ts.stats(gradient)
    unwatched = train(twin := mlp(), sgd(twin), 3)
    assert torch.equal(seen[-1][0], unwatched[-1][0])
    assert optimizer._optimizer_step_pre_hooks == optimizer._optimizer_step_post_hooks == {}


def test_a_step_that_calls_the_base_classes_is_one_step():
    class Derived(torch.optim.SGD):
        def step(self):
            return super().step()

    sgd(model := mlp())  # a class's `step` gets its hooks with the first instance
    with ts.watch(model, optimizer=(optimizer := Derived(model.parameters()))) as run:
        train(model, optimizer, 3)
    assert recorded_steps(run, "") == [0, 1, 2]


def test_parameters_hold_a_nan_but_do_not_carry_it():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, parameters=True) as run:
        (model(randn(3, 8)).sum() * torch.nan).backward()
        optimizer.step()
        train(model, optimizer, 1)
    gradient, output = run.findings()
    assert 'arisen in another layer. That was in step 0. It is also in "0.bias' in gradient.message
    assert output.related == ("1", "2", "")
    assert "older" not in output.message


def test_steps_that_were_not_recorded_are_not_vouched_for():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, every=3) as run:
        train(model, optimizer, 2)
        nn.init.constant_(model[0].bias, torch.nan)
        train(model, optimizer, 1)
        assert repr(run.findings()) == "No findings, but 2 steps went unrecorded."
        train(model, optimizer, 1)
    assert run.first_nonfinite().message.endswith("was not recorded, so it may be older.")


def test_a_sparse_gradient_is_skipped_and_not_missing():
    with ts.watch(model := nn.Embedding(3, 2, sparse=True), parameters=True) as run:
        model(torch.tensor([1])).sum().backward()
    assert [note.split(",")[0] for note in run.notes()] == ["Skipped"]


def test_a_closures_gradients_are_recorded():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, parameters=True) as run:
        optimizer.step(lambda: model(randn(3, 8)).sum().backward())
    assert run.stats("0.weight:grad", 0) == ts.stats(model[0].weight.grad)


def test_without_an_optimizer_step_and_close_record_the_included_parameters():
    model = Wired(lambda m, x: m.head(m.body(x)), body=mlp(), head=nn.Linear(4, 1))
    nn.init.zeros_(model.body[0].bias).requires_grad_(False)
    with ts.watch(model, include="body", parameters=True, channel_axis=0) as run:
        model(randn(3, 8))
        run.step()
        assert run.notes() == [
            "No gradient arrived while the model was watched for body.0.weight, body.2.weight "
            "and body.2.bias."
        ]
        model(randn(3, 8)).sum().backward()
    assert recorded_steps(run, "body.0.bias") == [0, 1]
    assert recorded_steps(run, "body.0.weight:grad") == [1]
    assert not [name for name in run.names() if "head" in name]
    assert (run.notes(), run.findings()) == ([], [])


def test_a_parameter_of_zeros_is_not_dead_and_one_of_nan_is_an_error():
    model = nn.Linear(8, 64)
    nn.init.zeros_(model.bias)
    model.spare = nn.Parameter(torch.tensor([1, torch.nan]))
    with ts.watch(model, parameters=True) as run:
        model(randn(3, 8))
    assert [(each.kind, each.tensor) for each in run.findings()] == [("nonfinite", "spare")]


@pytest.mark.parametrize("way", [torch.no_grad, torch.inference_mode, "eval", "paused"])
def test_evaluation_is_left_out(way):
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer) as run:
        train(model, optimizer, 1)
        model.train(way != "eval")
        with {"eval": torch.enable_grad, "paused": run.paused}.get(way, way)():
            model(randn(50, 8) * torch.nan)
        model.train()
        train(model, optimizer, 1)
    assert (list(by_step(run).loc[""]["size"]), run.findings()) == ([20, 20], [])
    assert ["as evaluation, of (model)" in note for note in run.notes()] == [True] * (
        way != "paused"
    )


def test_a_model_may_be_trained_in_eval_mode():
    optimizer = sgd(model := mlp().eval())
    with ts.watch(model, optimizer=optimizer) as run:
        train(model, optimizer, 2)
    assert recorded_steps(run, "") == [0, 1]


def test_pauses_nest_count_steps_and_end_with_an_exception():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, gradients=True, parameters=True) as run:
        with pytest.raises(ZeroDivisionError), run.paused():  # noqa: PT012
            with run.paused():
                run.record("loss", 1.0)
            train(model, optimizer, 2)
            assert hook_count(model) == 0
            raise ZeroDivisionError
        assert run.names() == []
        train(model, optimizer, 1)
        with run.paused():
            run.close()
    assert (set(by_step(run).index.get_level_values("step")), hook_count(model)) == ({2}, 0)


def test_every_records_some_steps_and_stores_nothing_of_the_others():
    optimizer, sizes = sgd(model := mlp()), []
    with ts.watch(model, optimizer=optimizer, gradients=True, parameters=True, every=3) as run:
        for step in range(7):
            assert (hook_count(model) > 0) == (step % 3 == 0)
            run.record("loss", 1.0)
            train(model, optimizer, 1)
            sizes.append(len(run._to_bytes()))
            assert bool(run.scalars()) == (step % 3 == 0)
    assert np.diff(sizes).tolist() == [0, 0, 128 * len(run.names())] * 2
    assert {tuple(recorded_steps(run, name)) for name in run.names()} == {(0, 3, 6)}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"every": 0}, ValueError, "at least 1"),
        ({"every": 2.0}, TypeError, "an integer"),
        ({"optimizer": "adam"}, TypeError, "Optimizer, not str"),
        ({"scaler": 1024}, TypeError, "GradScaler, not int"),
    ],
)
def test_a_bad_option_leaves_no_hooks(options, error, words):
    with pytest.raises(error, match=words):
        ts.watch(model := mlp(), **options)
    assert hook_count(model) == 0


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("unscale", [False, True])
@pytest.mark.parametrize("is_followed", [False, True])
def test_gradients_are_in_true_units(fused, unscale, is_followed):
    runs = []
    for scaler in (None, torch.amp.GradScaler("cpu", growth_interval=1)):
        optimizer = sgd(model := mlp(), fused=fused)
        options = {"optimizer": optimizer} if is_followed or not scaler else {}
        with ts.watch(model, gradients=True, parameters=True, scaler=scaler, **options) as run:
            for _ in range(3):
                train(model, optimizer, 1, scaler, unscale)
                if not options:
                    run.step()
        runs.append(by_step(run))
    assert runs[0].equals(runs[1])
    assert "step" not in vars(scaler)


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_the_scaler_skips_is_a_step_and_no_error(fused):
    optimizer, scaler = sgd(model := mlp(), fused=fused), torch.amp.GradScaler("cpu", 2.0**20)
    options = {"gradients": True, "parameters": True, "optimizer": optimizer, "scaler": scaler}
    with (
        ts.watch(model, **options) as run,
        torch.autocast("cpu", torch.float16, cache_enabled=False),
    ):
        seen = train(model, optimizer, 8, scaler)
        assert copy.deepcopy(scaler).step.func is type(scaler).step
    assert torch.equal(seen[0][0], seen[1][0])
    assert not torch.equal(seen[0][0], model[0].weight)
    assert list(by_step(run).loc[""]["size"]) == [20] * 8
    assert run.scalars(0)["0.weight:grad/nonfinite_count"] > 0
    assert run.findings() == []
    assert "taken for an overflow from the loss scale" in run.notes()[0]


def test_a_nan_that_no_scale_cures_is_an_error():
    model = nn.Sequential(nn.Linear(8, 4), Wired(lambda m, x: (x * 0).sqrt()))
    optimizer, scaler = sgd(model), torch.amp.GradScaler("cpu", 4.0)
    with ts.watch(model, gradients=True, optimizer=optimizer, scaler=scaler) as run:
        train(model, optimizer, 4, scaler)
    assert (run.first_nonfinite().tensor, run.first_nonfinite().step) == ("0:grad", 2)


def test_scalars_go_into_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    optimizer = sgd(model := mlp())
    with (
        SummaryWriter(tmp_path) as writer,
        ts.watch(model, optimizer=optimizer, channel_axis=-1, every=2) as run,
    ):
        for step in range(3):
            train(model, optimizer, 1)
            for tag, value in run.scalars().items():
                assert type(value) is float
                writer.add_scalar(tag, value, step)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert set(events.Tags()["scalars"]) == set(run.scalars(0))
    logged = {event.step: event.value for event in events.Scalars("(model)/rms")}
    assert logged == {step: np.float32(run.stats("", step, pooled=True).rms) for step in (0, 2)}
    with pytest.raises(IndexError, match="no step 3"):
        run.scalars(3)


def test_a_pickle_of_a_live_run_holds_its_statistics_and_nothing_private():
    optimizer = sgd(model := mlp())
    with ts.watch(model, optimizer=optimizer, parameters=True) as run:
        train(model, optimizer, 2)
        data = pickle.dumps(run)
    assert b"tensorstats._" not in data
    assert by_step(pickle.loads(data)).equals(by_step(run))


@pytest.mark.slow
@pytest.mark.parametrize("is_scaled", [False, True])
def test_a_trainer(is_scaled, tmp_path):
    from transformers import Trainer, TrainingArguments

    class Regression(nn.Module):
        def __init__(self):
            super().__init__()
            self.mlp = mlp()

        def forward(self, x, labels):
            return {"loss": (self.mlp(x) - labels).square().mean()}

    def fit(steps, checkpoint=None):
        model, gradients = Regression(), defaultdict(list)
        run = ts.watch(model, parameters=True, gradients=True)
        arguments = TrainingArguments(
            tmp_path, per_device_train_batch_size=3, gradient_accumulation_steps=2, max_steps=steps,
            eval_strategy="steps", eval_steps=1, eval_on_start=True, max_grad_norm=0, use_cpu=True,
            report_to=[], disable_tqdm=True,
        )  # fmt: skip
        data = [{"x": x, "labels": x[:4]} for x in randn(24, 8)]
        trainer = Trainer(model, arguments, None, data, data, callbacks=[run.trainer_callback()])
        if is_scaled:  # which Accelerate does by itself only on a GPU
            trainer.accelerator.scaler = torch.amp.GradScaler("cpu", 1024.0)
        model.mlp[0].weight.register_hook(
            lambda g: gradients[trainer.state.global_step].append(g.clone())
        )
        with run:
            trainer.train(checkpoint)
            trainer.evaluate()
        return run, gradients

    run, gradients = fit(2)
    assert list(by_step(run).loc["mlp"]["size"]) == [2 * 3 * 4] * 2
    assert run.stats("mlp.0.weight:grad", 1) == ts.stats(sum(gradients[1]) / 1024**is_scaled)
    assert run.stats(":grad", 1).max == 1 / 2
    assert recorded_steps(fit(4, checkpoint=True)[0], "mlp.0.weight") == [2, 3]
