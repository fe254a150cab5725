"""Follows a training loop: where its steps end, which are recorded, and the parameters in each."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from tensorstats._activations.capture import scaling
from tensorstats._activations.store.recording import Recording
from tensorstats._activations.watcher import Watcher


def _innermost(optimizer: Any) -> Any:
    """Accelerate and Lightning wrap the optimizer that steps."""
    while (inner := getattr(optimizer, "optimizer", None)) is not None:
        optimizer = inner
    return optimizer


def check_options(optimizer: Any, scaler: Any, every: int) -> None:
    if optimizer is not None and not hasattr(_innermost(optimizer), "register_step_post_hook"):
        raise TypeError(f"optimizer must be a PyTorch Optimizer, not {type(optimizer).__name__}")
    if scaler is not None and not hasattr(scaler, "_get_scale_async"):
        raise TypeError(f"scaler must be a GradScaler, not {type(scaler).__name__}")
    if isinstance(every, bool) or not hasattr(every, "__index__"):
        raise TypeError(f"every must be an integer, not {type(every).__name__}")
    if every < 1:
        raise ValueError(f"every must be at least 1, not {every}")


class Training:
    """The hooks are on the model only while a step is being recorded."""

    def __init__(
        self, recording: Recording, watcher: Watcher, parameters: bool, every: int
    ) -> None:
        self._recording, self._watcher = recording, watcher
        self._every, self._wants_parameters = operator.index(every), parameters
        self._is_paused = False
        self._step_of_parameters: int | None = None
        self._optimizer: Any = None
        self._ends_steps = self._is_stepping = False
        self._handles: list[Any] = []

    @property
    def skips_step(self) -> bool:
        return self._recording.step % self._every != 0

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._watcher.listen(not (is_paused or self.skips_step))

    def follow(self, optimizer: Any, scaler: Any, ends_steps: bool) -> None:
        """In place of those that it followed so far."""
        self._let_go()
        self._optimizer, self._ends_steps = _innermost(optimizer), ends_steps
        if scaler is None:
            scaler = getattr(optimizer, "scaler", self._watcher.scaler)  # as Accelerate has it
        self._watcher.scaler = scaler
        self._watcher.skips_evaluation |= ends_steps
        if ends_steps:
            untraced = sys.modules["torch"].compiler.disable
            self._handles += [
                self._optimizer.register_step_pre_hook(untraced(self._before_step)),
                self._optimizer.register_step_post_hook(untraced(self._after_step)),
            ]
        if scaler is not None:
            self._handles.append(scaling.AroundStep(scaler, self._around_scaled_step))

    def _let_go(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def close(self) -> None:
        self._let_go()
        if self._watcher.step_of_last_pass == self._recording.step:
            self.record_parameters()

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._is_stepping = True
        if not any(map(callable, (*args[1:], *kwargs.values()))):  # a closure has yet to run
            self.record_parameters()

    def _after_step(self, *details: object) -> None:
        """The hooks fire twice for an optimizer whose `step` calls that of its base class."""
        if self._is_stepping:
            self._is_stepping = False
            self.end_step()

    def _around_scaled_step(self, step: Callable[[], Any], optimizer: Any) -> Any:
        number, optimizer = self._recording.step, _innermost(optimizer)
        if self._optimizer is None:
            if self._watcher.step_of_last_pass == number and self._watcher.is_trained_by(optimizer):
                self.record_parameters(optimizer)
        elif optimizer is self._optimizer:
            self.record_parameters()
        result = step()
        if self._ends_steps and optimizer is self._optimizer and self._recording.step == number:
            self.end_step()  # the scaler skipped it
        return result

    def record_parameters(self, optimizer: Any = None) -> None:
        """Once in a step."""
        step, scaler = self._recording.step, self._watcher.scaler
        if (
            self._wants_parameters
            and self._watcher.is_listening
            and self._step_of_parameters != step
        ):
            self._step_of_parameters = step
            is_scaled = scaler and not scaling.has_unscaled(scaler, optimizer or self._optimizer)
            self._watcher.record_parameters(bool(is_scaled))

    def end_step(self) -> None:
        self.record_parameters()
        self._watcher.backlog.catch_up()
        self._recording.end_step()
        self.set_paused(self._is_paused)

    def skip_to(self, step: int) -> None:
        """If it lies ahead."""
        if step > self._recording.step:
            self._watcher.backlog.catch_up()
            self._recording.end_step(following=step)
            self.set_paused(self._is_paused)
