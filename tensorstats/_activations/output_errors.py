"""The observers of `compare_models`: one keeps the reference's outputs, and one compares."""

import sys
from collections.abc import Callable
from typing import Any

from tensorstats._activations.capture.hooks import Call, Observer
from tensorstats._activations.capture.masks import Fit, Mask
from tensorstats._activations.capture.outputs import UNREADABLE, named_tensors, plain
from tensorstats._activations.capture.passes import Notes
from tensorstats._activations.views.notes import words
from tensorstats._checkpoints.layer_error import LayerError, layer_error, usual_axis

LEAST_ROUNDING = 1e-5  # float32 kernels that add in another order differ by about this much
_UNSUPPORTED = "The type or layout is unsupported for"


def dense(tensor: Any) -> Any:
    return plain(tensor.to_padded_tensor(0) if tensor.is_nested else tensor)


def epsilon(dtype: Any) -> float:
    return float(sys.modules["torch"].finfo(dtype).eps) if dtype.is_floating_point else 0


class Outputs(Observer):
    """Keeps a model's outputs on the host."""

    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}
        self.unseen: Notes = {}

    def miss(self, name: str, cause: str) -> None:
        self.unseen.setdefault(cause, []).append(name)

    def leave(self, call: Call, output: object) -> Any:
        def skip(name: str, cause: str) -> None:
            self.miss(name, words("skipped", cause))

        try:
            tensors = named_tensors(call.label, output, skip)
        except ValueError as error:
            return skip(call.label, str(error))
        for name, tensor in tensors.items():
            try:
                self.receive(call, name, tensor)
            except UNREADABLE:
                self.miss(name, _UNSUPPORTED)
        return None

    def receive(self, call: Call, name: str, tensor: Any) -> None:
        self.tensors[name] = dense(tensor).to("cpu", copy=True)


class Errors(Outputs):
    """Compares a model's outputs with the reference's."""

    def __init__(
        self, reference: Outputs, twin_of: Callable[[str, str], str], channel_axis: int | None
    ) -> None:
        self.tensors = dict(reference.tensors)  # those that are still to come
        self.unseen = {cause: list(names) for cause, names in reference.unseen.items()}
        self.errors: dict[str, LayerError] = {}
        self.doubts: Notes = {}
        self.types: tuple[set[Any], set[Any]] = set(), set()  # this model's and the reference's
        self._twin_of, self._channel_axis = twin_of, channel_axis

    def rounding(self) -> float:
        return max([LEAST_ROUNDING, *map(epsilon, set.union(*self.types))])

    def receive(self, call: Call, name: str, tensor: Any) -> None:
        values = dense(tensor)
        key = self._twin_of(call.name, name)
        if key not in self.tensors:  # one side may return more, such as attention weights
            key = f"{key}[0]" if name == call.label else key.removesuffix("[0]")
        if (twin := self.tensors.pop(key, None)) is None:
            self.miss(name, "Only the actual model has")
        elif twin.shape != values.shape:
            self.miss(name, "The shapes differ for")
        else:
            self.pair(call, name, tensor, key, twin)

    def pair(self, call: Call, name: str, tensor: Any, twin_name: str, twin: Any) -> None:
        values = dense(tensor).cpu()
        if values.is_floating_point() and twin.is_floating_point():
            self.errors[name] = self.measure(name, values, twin, call.mask)
        elif not values.equal(twin):
            self.miss(name, "The values are not floats, and differ, in")

    def measure(self, name: str, values: Any, twin: Any, mask: Mask | None) -> LayerError:
        where, note = mask.fit(tuple(twin.shape)) if mask else Fit()
        if note:
            self.doubts.setdefault(words(*note), []).append(name)
        axis = usual_axis(twin.ndim) if self._channel_axis is None else self._channel_axis
        if twin.ndim and not -twin.ndim <= axis < twin.ndim:
            start = f"channel_axis {axis} is out of range, so there is no worst channel, in"
            self.doubts.setdefault(start, []).append(name)
        error = layer_error(values, twin, twin.shape, axis, where)
        for types, each in zip(self.types, (values, twin), strict=True):
            if each.is_floating_point() and each.element_size() > 1:
                types.add(each.dtype)
        return error
