"""Takes a GradScaler's loss scale out of gradients, without waiting for a GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any


def loss_scale(scaler: Any) -> Any:
    """A copy of the scale as a tensor, or None if no loss was scaled."""
    scale = scaler._get_scale_async() if scaler is not None and scaler.is_enabled() else None
    return None if scale is None else scale.clone()


def unscaled(gradient: Any, scale: Any) -> Any:
    """With the scaler's own rounding, and at least in float32, where small values survive."""
    wide = gradient.float() if gradient.element_size() < 4 else gradient
    return wide * scale.double().reciprocal().float().to(gradient.device)


def has_unscaled(scaler: Any, optimizer: Any) -> bool:
    """Whether the scaler has unscaled this optimizer's gradients, or without one, any."""
    states = scaler._per_optimizer_states
    chosen = (state for key, state in states.items() if optimizer is None or key == id(optimizer))
    return any(state["stage"].name != "READY" for state in chosen)


class AroundStep:
    """Calls `around(step, optimizer)` in place of `scaler.step`, until `remove`.

    A scaler has no hooks, and those of the optimizer do not fire in a step that it skips.
    """

    def __init__(self, scaler: Any, around: Callable[[Callable[[], Any], Any], Any]) -> None:
        self._scaler, self._step = scaler, scaler.step
        self._around: Callable[[Callable[[], Any], Any], Any] | None = around
        self._was_replaced = "step" in vars(scaler)
        scaler.step = self

    def __call__(self, optimizer: Any, *args: object, **kwargs: object) -> Any:
        step = partial(self._step, optimizer, *args, **kwargs)
        return self._around(step, optimizer) if self._around else step()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the scaler is not followed."""
        return partial, (type(self._scaler).step, self._scaler)

    def remove(self) -> None:
        self._around = None
        if self._scaler.step is self:  # or another run has wrapped this one
            del self._scaler.step
            if self._was_replaced:
                self._scaler.step = self._step
