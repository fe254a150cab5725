"""Feeds a recording from a PyTorch model's hooks."""

import contextlib
import itertools
import re
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tensorstats._activations.capture.backlog import Backlog
from tensorstats._activations.capture.caches import COMPILED_CACHE, Taps
from tensorstats._activations.capture.gradients import CheckpointedCalls, on_gradient
from tensorstats._activations.capture.hooks import Call, Hooks, Observer
from tensorstats._activations.capture.layout import Layout, Owners
from tensorstats._activations.capture.masks import CurrentMask, Mask
from tensorstats._activations.capture.outputs import (
    UNREADABLE,
    Batch,
    named_tensors,
    plain,
    shard_of,
)
from tensorstats._activations.capture.relay import Relay
from tensorstats._activations.capture.scaling import loss_scale, unscaled
from tensorstats._activations.capture.threads import TorchThreads
from tensorstats._activations.findings.inputs import Inputs, Seen
from tensorstats._activations.findings.nonfinite import plan_follow, plan_origin, plan_rival
from tensorstats._activations.findings.origin import Tracer
from tensorstats._activations.recorder import Entry
from tensorstats._activations.store.recording import Note, Origin, Recording
from tensorstats._activations.store.series import channel_count
from tensorstats._activations.views.notes import FORCE_EAGER, WORDS
from tensorstats._checkpoints.include import Include
from tensorstats._checkpoints.nesting import items_of_container, unique
from tensorstats._display.words import all_named, printable
from tensorstats._inputs.tensors import dtype_name, is_torch

_SKETCH_IN_CHANNELS = 2400  # what a distribution takes on a GPU


class _Pass(threading.local):
    """The forward pass that this thread is in."""

    inputs: Inputs
    tracer: Tracer
    relay: Relay
    layout = Layout()
    is_evaluation: bool


class Watcher(Observer):
    """The observer of `watch`."""

    def __init__(
        self, run: Recording, padding: CurrentMask, model: Any, include: Include, gradients: bool
    ) -> None:
        self._recording, self._model, self.wants_gradients = run, model, gradients
        self.is_listening = self.wants_inputs = False
        self.scaler: Any = None
        self.skips_evaluation = self._has_trained = False
        self.step_of_last_pass: int | None = None
        self._hooks = Hooks(model, include, "watch", padding)
        self._pass, self._sees_all = _Pass(), include is None
        self.backlog = Backlog(lambda: run.lock)
        self._checkpointed, self._taps = CheckpointedCalls(), Taps()
        self._batches, self._owners = itertools.count(), Owners()
        self._awaiting: dict[str, None] = {}  # outputs that should get a gradient
        self._on_leaves: dict[str, Any] = {}  # these hooks would outlive the graph

    def listen(self, is_on: bool) -> None:
        """Puts the hooks on the model, or takes them off."""
        if is_on and not self.is_listening:
            self._hooks.attach(self)
        elif self.is_listening and not is_on:
            self._hooks.remove()
            self._taps.leave()
        self.is_listening = is_on

    def notes(self) -> list[Note]:
        """What has not been seen so far."""
        silent = self._hooks.silent().items()
        arrived = {*self._recording.series, *(note.name for note in list(self._recording.notes))}
        missing = [n for n in list(self._awaiting) if f"{n}:grad" not in arrived]
        notes = [Note(cause, name) for cause, names in silent for name in names]
        return notes + [Note("no_gradient", name) for name in missing]

    def close(self) -> None:
        self.is_listening = False
        self._hooks.remove()
        self._taps.leave()
        for handle in self._on_leaves.values():
            handle.remove()
        self.backlog.catch_up()

    def warn_of_silent_modules(self) -> None:
        for cause, names in self._hooks.silent().items():
            if cause == "uncalled" and self._recording.series and not self._hooks.may_miss_graphs:
                continue  # an unused module is common, so long as others were called
            cure = f" If the model is compiled, {FORCE_EAGER}." * (cause == "uncalled")
            message = printable(f"{WORDS[cause]} {all_named(names)}.{cure}")
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _is_evaluation(self) -> bool:
        """A model may be trained in eval mode, so that mode tells only if it has been changed."""
        if not (sys.modules["torch"].is_grad_enabled() or self._checkpointed.is_inside()):
            return True
        self._has_trained |= self._model.training
        return self._has_trained and not self._model.training

    def begin_pass(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._taps.leave()
        self._pass.is_evaluation = self.skips_evaluation and self._is_evaluation()
        if self._pass.is_evaluation:
            return
        self.step_of_last_pass = self._recording.step
        self._pass.inputs, self._pass.tracer = Inputs(), Tracer(self._sees_all)
        self._pass.relay = Relay()
        layout = Layout(next(self._batches), self._recording.position_axis)
        self._pass.layout = layout.fitted(module, args, kwargs, self._pass.layout, self._owners)
        self._do("", self._recording.since_origin.clear, self.backlog.takes())

    def end_pass(self, output: object) -> None:
        if not self._pass.is_evaluation and self._pass.layout.spans:
            values = (item for _, item in items_of_container(output) or ())
            self._pass.layout.claim(values, self._owners)

    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._pass.is_evaluation:
            *_, outermost = call.and_callers()
            with self._recording.lock:
                self._recording.notes[Note("evaluation", outermost.name)] = None
            return
        if kwargs or len(args) > 1:
            values = (*args, *kwargs.values())
            self._taps.enter(call, values, partial(self._cached, call, set()))
            if any(value is COMPILED_CACHE for value in values):
                self._skip("keys and values", "compiled code puts them into the cache unseen")
        if self.wants_inputs:
            self._record_inputs(call, dict(enumerate(args)) | kwargs)
        if not (self._seeks_origin() or False in self._recording.since_origin):
            return
        with contextlib.suppress(ValueError):
            is_lone = len(args) == 1 and not kwargs and is_torch(args[0])  # it needs no search
            arguments: dict[Any, Any] = dict(enumerate(args))
            call.inputs = named_tensors("input", args[0] if is_lone else arguments | kwargs)
        later = self.backlog.takes(call.inputs.values())
        seen = self._pass.inputs.read(call.inputs, call.mask, later)
        has_booleans = any(dtype_name(t.dtype) == "bool" for t in call.inputs.values())
        self._do(
            call.label, partial(self._trace, self._pass.tracer, call, seen, has_booleans), later
        )

    def leave(self, call: Call, output: object) -> None:
        if self._pass.is_evaluation:
            return
        self._taps.leave(call)
        mask, layout, seen, recorded = call.mask, self._pass.layout.within(call.module), [], {}
        tensors = self._tensors(call.label, output)
        later = self.backlog.takes(tensors.values())
        reading = self._pass.relay.reading_of(call, output) if self._sees_all else None
        for name, tensor in tensors.items():
            if each := self._record(name, call.name, tensor, mask, later, layout, reading=reading):
                self._pass.inputs.remember(tensor, each.find_stats)
                seen.append(each)
                recorded[name] = tensor
        call.inputs = {} if later else call.inputs  # the backlog must keep no tensor
        self._do(call.label, partial(self._follow, self._pass.tracer, call, seen), later)
        if self.wants_gradients and self._checkpointed.is_inside():
            self._checkpointed.put(call.module, (call.name, call.label, mask, layout))
        elif self.wants_gradients:
            self._await_gradients(recorded, call.name, mask, layout)

    def recomputed(self, module: object, output: object) -> None:
        if first_call := self._checkpointed.take(module):
            name, label, mask, layout = first_call
            self._await_gradients(self._tensors(label, output), name, mask, layout)

    def is_trained_by(self, optimizer: Any) -> bool:
        theirs = {id(each) for group in optimizer.param_groups for each in group["params"]}
        return any(id(parameter) in theirs for parameter in self._model.parameters())

    def record_parameters(self, are_scaled: bool) -> None:
        """With their gradients, which may still carry the loss scale."""
        for name, parameter in self._hooks.parameters():
            module, shard = name.rpartition(".")[0], shard_of(parameter)
            later = self.backlog.takes([parameter])
            self._record(name, module, parameter, None, later, Layout(), blame=True, shard=shard)
            if parameter.requires_grad:
                self._awaiting[name] = None
            if (gradient := parameter.grad) is not None:
                shard = shard_of(gradient)
                self._receive(f"{name}:grad", module, None, Layout(), gradient, are_scaled, shard)

    def _record_inputs(self, call: Call, arguments: object) -> None:
        tensors = self._tensors(f"{call.label}:in", arguments)
        later = self.backlog.takes(tensors.values())
        for name, tensor in tensors.items():
            mask = call.mask
            if mask and not tensor.is_floating_point():  # an embedding's tokens have no channels
                mask = replace(mask, channels=None)
            self._record(
                name, call.name, tensor, mask, later, self._pass.layout.within(call.module)
            )

    def _cached(self, call: Call, names: set[str], kind: str, tensor: Any) -> None:
        """Keys or values are entering a cache. `names` are those of the call's earlier ones."""
        names.add(name := unique(f"{call.label}:{kind}", names))
        later = self.backlog.takes([tensor])
        self._record(name, call.name, tensor, call.mask, later, self._pass.layout)

    def _seeks_origin(self) -> bool:
        return self._recording.origins.get(False) is None

    def _do(self, name: str, job: Callable[[], object], later: bool, channels: int = 0) -> None:
        def do_or_skip() -> None:
            try:
                job()
            except UNREADABLE as error:
                self._skip(name, error)

        if later:
            self.backlog.add(do_or_skip, channels)
        else:
            job()

    def _trace(self, tracer: Tracer, call: Call, inputs: list[Seen], has_booleans: bool) -> None:
        tracer.carriers.enter(call, inputs, has_booleans)
        if self._seeks_origin():
            self._keep(tracer.enter(call, inputs))

    def _follow(self, tracer: Tracer, call: Call, outputs: list[Seen]) -> None:
        run, had_rival = self._recording, tracer.carriers.has_rival
        carriers = tracer.carriers.leave(call, outputs)
        if self._seeks_origin():
            return self._keep(tracer.leave(call, outputs))
        if tracer.carriers.has_rival and not had_rival:
            run.change(partial(plan_rival, run, call.label))
        for seen in carriers:
            run.change(partial(plan_follow, run, seen.name, False, seen.stats))

    def _keep(self, origin: Origin | None) -> None:
        if origin:
            self._recording.change(partial(plan_origin, self._recording, origin, is_gradient=False))

    def _skip(self, name: str, error: Exception | str) -> None:
        cause = re.split("[;\n]", str(error))[0][:200]
        with self._recording.lock:
            self._recording.notes[Note("skipped", name, cause)] = None

    def _tensors(self, label: str, output: object) -> dict[str, Any]:
        try:
            return named_tensors(label, output, self._skip)
        except ValueError as error:
            self._skip(label, error)
            return {}

    def _record(
        self,
        name: str,
        module: str,
        tensor: Any,
        mask: Mask | None,
        later: bool,
        layout: Layout,
        is_gradient: bool = False,
        blame: bool = False,
        **options: Any,
    ) -> Seen | None:
        """Never raises for a tensor that cannot be read: the model must go on.

        Outputs take no `blame`: the tracer finds the origin among them, as it also sees the inputs.
        """
        run = self._recording
        try:
            batch = Batch.of(tensor, mask)
            options |= {"is_gradient": is_gradient, "blame": blame, "layout": layout}
            channels = channel_count(batch.shape, run.channel_axis)
            channels += run.distribution * _SKETCH_IN_CHANNELS
            with TorchThreads():
                entry = Entry(run, name, module, batch, **options)
                if later:
                    entry.let_go()
                self._do(name, entry.record, later, channels)
        except UNREADABLE as error:
            self._skip(name, error)
            return None
        return Seen(name, batch.emptied() if later else batch, entry.record)

    def _await_gradients(
        self, tensors: dict[str, Any], module: str, mask: Mask | None, layout: Layout
    ) -> None:
        for name, tensor in tensors.items():
            if not tensor.requires_grad:
                continue
            self._awaiting[name] = None
            receive = partial(self._receive, f"{name}:grad", module, mask, layout)
            handle = on_gradient(tensor, receive)
            if tensor.is_leaf:
                if earlier := self._on_leaves.get(name):
                    earlier.remove()
                self._on_leaves[name] = handle

    def _receive(
        self,
        name: str,
        module: str,
        mask: Mask | None,
        layout: Layout,
        gradient: Any,
        is_scaled: bool = True,
        shard: str | None = None,
    ) -> None:
        if gradient is None or not self.is_listening:
            return
        later = self.backlog.takes([gradient])
        if (scale := loss_scale(self.scaler)) is not None and is_scaled:
            try:
                gradient = unscaled(plain(gradient), scale)
            except UNREADABLE as error:
                return self._skip(name, error)
        options = {"is_gradient": True, "blame": True, "shard": shard, "loss_scale": scale}
        self._record(name, module, gradient, mask, later, layout, **options)
