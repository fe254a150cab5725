"""Feeds a run from a PyTorch model's hooks."""

from __future__ import annotations

import re
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

from tensorstats._activations.capture.gradients import Deferred, on_gradient
from tensorstats._activations.capture.hooks import FORCE_EAGER, UNCALLED, Call, Hooks
from tensorstats._activations.capture.outputs import UNREADABLE, named_tensors, parts_of, shape_of
from tensorstats._activations.findings.origin import Seen, Tracer
from tensorstats._activations.run import UNMASKED, Run
from tensorstats._display.words import all_named, printable
from tensorstats._inputs.tensors import dtype_name

if TYPE_CHECKING:
    from tensorstats._activations.capture.masks import Mask
    from tensorstats._checkpoints.include import Include

NO_GRADIENT = "No gradient arrived while the model was watched for"


class Watcher:
    def __init__(self, run: Run, model: Any, include: Include, gradients: bool) -> None:
        self._run, self._gradients, self._open = run, gradients, True
        self._outbreaks = run._outbreaks
        self._hooks = Hooks(model, include, "watch")
        self._tracer = Tracer(sees_all=include is None)
        self._deferred = Deferred()
        self._awaiting: dict[str, None] = {}  # outputs that should get a gradient
        self._on_leaves: dict[str, Any] = {}  # these hooks would outlive the graph
        self._hooks.attach(self)

    def notes(self) -> dict[str, list[str]]:
        recorded = self._run._series
        missing = [name for name in list(self._awaiting) if f"{name}:grad" not in recorded]
        return self._hooks.silent() | ({NO_GRADIENT: missing} if missing else {})

    def close(self) -> None:
        self._open = False
        self._hooks.remove()
        for handle in self._on_leaves.values():
            handle.remove()

    def warn_of_blind_spots(self) -> None:
        """An unused module is common, and is only worth a warning if there is no other."""
        for cause, names in self.notes().items():
            if cause == NO_GRADIENT or (cause == UNCALLED and self._run.names()):
                continue
            cure = f" If the model is compiled, {FORCE_EAGER}." * (cause == UNCALLED)
            message = printable(f"{cause} {all_named(names)}.{cure}")
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def begin_pass(self) -> None:
        self._tracer.begin_pass()
        self._outbreaks.end_pass()

    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._outbreaks.origin() is None:
            finding = self._tracer.enter(call, args, kwargs, self._run._mask.current)
            self._outbreaks.begin(finding, self._run._step)

    def leave(self, call: Call, output: object) -> None:
        mask = self._run._mask.current
        tensors = self._tensors(call.label, output)
        recorded = (self._record(name, call.name, tensor, mask) for name, tensor in tensors.items())
        seen = list(filter(None, recorded))
        if self._outbreaks.origin() is None:
            finding = self._tracer.leave(call, seen)
            self._outbreaks.begin(finding, self._run._step)
        if self._gradients and self._deferred.is_needed():
            self._deferred.put(call.module, (call.name, call.label, mask))
        elif self._gradients:
            self._await_gradients({each.name: each.tensor for each in seen}, call.name, mask)

    def recomputed(self, module: object, output: object) -> None:
        if deferred := self._deferred.take(module):
            name, label, mask = deferred
            self._await_gradients(self._tensors(label, output), name, mask)

    def _tensors(self, label: str, output: object) -> dict[str, Any]:
        try:
            return named_tensors(label, output)
        except ValueError as error:
            self._run._note(f"Skipped, as {error}:", label)
            return {}

    def _record(
        self, name: str, module: str, tensor: Any, mask: Mask | None, is_gradient: bool = False
    ) -> Seen | None:
        """Never raises for a tensor that cannot be read: the model must go on."""
        try:
            parts, masked = parts_of(tensor, mask)
            kind = (shape_of(parts), str(dtype_name(parts[0].x.dtype)))
            stats = self._run._add(name, module, is_gradient, parts, *kind)
        except UNREADABLE as error:
            cause = re.split("[;\n]", str(error))[0][:200]
            self._run._note(f"Skipped, as {cause}:", name)
            return None
        if mask and not masked:
            self._run._note(UNMASKED, name)
        if is_gradient:
            self._outbreaks.blame_first(
                name, self._run._series[name], parts, stats, self._run._step
            )
        return Seen(name, tensor, parts, stats)

    def _await_gradients(self, tensors: dict[str, Any], module: str, mask: Mask | None) -> None:
        for name, tensor in tensors.items():
            if not tensor.requires_grad:
                continue
            self._awaiting[name] = None
            handle = on_gradient(tensor, partial(self._receive, f"{name}:grad", module, mask))
            if tensor.is_leaf:
                if earlier := self._on_leaves.get(name):
                    earlier.remove()
                self._on_leaves[name] = handle

    def _receive(self, name: str, module: str, mask: Mask | None, gradient: Any) -> None:
        if self._open and gradient is not None:
            self._record(name, module, gradient, mask, is_gradient=True)
