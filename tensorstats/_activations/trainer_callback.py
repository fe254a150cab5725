"""Ties a run's steps to those of a `transformers.Trainer`."""

from collections.abc import Callable
from typing import Any

from tensorstats._activations.training import Training
from tensorstats._inputs.optional import require

TrainerCallback = require("transformers", "trainer_callback").TrainerCallback


class RunCallback(TrainerCallback):  # type: ignore[misc, valid-type]
    def __init__(self, training: Callable[[], Training | None], step: Callable[[], None]) -> None:
        self._training, self._step = training, step

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if training := self._training():
            training.follow(kwargs["optimizer"], None, ends_steps=False)
            training.skip_to(state.global_step)  # which is not 0 after a checkpoint

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if training := self._training():
            training.record_parameters()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._step()
