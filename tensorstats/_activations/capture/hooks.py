"""Follows the calls of a PyTorch model's modules, and names them."""

from __future__ import annotations

import inspect
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType
from typing import Any, Literal

from tensorstats._activations.capture.copies import HiddenHooks
from tensorstats._activations.capture.fusion import fused_output
from tensorstats._activations.capture.guards import FailedGuards, may_be_compiled
from tensorstats._activations.capture.hook import Hook
from tensorstats._activations.capture.masks import CurrentMask, Mask
from tensorstats._activations.capture.scopes import Scope, Scopes
from tensorstats._checkpoints.include import Include, Selection
from tensorstats._inputs.optional import require

Silence = Literal["scripted", "uncalled"]  # why a module's hooks have not fired
_MAKE_WEIGHTS = (
    "parametrizations",
    "weight_fake_quant",
)  # children whose outputs are no activations


@dataclass(eq=False)
class Call:
    """One call of a module."""

    module: Any
    name: str
    """The module's name in the model."""
    label: str
    """The name, with "#2" for the second call in a pass."""
    parent: Call | None
    inputs: dict[str, Any] = field(default_factory=dict)
    """Filled by an observer that wants them after the call."""
    scope: Scope | None = None
    mask: Mask | None = None
    """The padding mask, with all that is known of it in this call."""

    def and_callers(self) -> Iterator[Call]:
        call: Call | None = self
        while call:
            yield call
            call = call.parent


class Observer:
    """What `Hooks` tells of each call of an included module. By default it is ignored."""

    wants_gradients = False
    changes_values = False
    """Then `enter` may return other arguments and keywords, and `leave` another output."""

    def begin_pass(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None: ...
    def end_pass(self, output: object) -> None: ...
    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def leave(self, call: Call, output: object) -> Any: ...
    def recomputed(self, module: object, output: object) -> None:
        """Checkpointing called the module again, during the backward pass."""


class _Pass(threading.local):
    """A forward pass is an outermost call, whichever module it is of."""

    def __init__(self) -> None:
        self.call: Call | None = None
        self.counts: Counter[str] = Counter()
        self.outermost: object = None
        self.frame: FrameType | None = None  # from which PyTorch runs that module and its hooks


def _ignore(*arguments: object) -> None:
    """Release 0.1.0 left this in the pickle of a watched model, in place of each hook."""


_ignore.__module__ = "tensorstats._activations.hooks"  # its lasting name; see _old_pickles.py


def _modules(module: Any, name: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """As `named_modules`, but a module has a name under each of its parents.

    torch.compile wraps a module in another, and the wrapper stands for both.
    """
    yield name, module
    for key, child in module.named_children():
        if key not in _MAKE_WEIGHTS and not any(child is each for each in (*above, module)):
            is_wrapped = key == "_orig_mod"
            path = name if is_wrapped else f"{name}.{key}" if name else key
            yield from islice(_modules(child, path, (*above, module)), is_wrapped, None)


def _as_called(names: list[str], caller: Call | None) -> str:
    """Of a shared module's names, the one under the nearest caller that holds it."""
    while caller and len(names) > 1:
        if held := [
            name for name in names if not caller.name or name.startswith(f"{caller.name}.")
        ]:
            return min(held, key=lambda name: name.count("."))
        caller = caller.parent
    return names[0]


def _lineage(name: str) -> Iterator[str]:
    """The names from the root down to this one."""
    keys = name.split(".")
    return (".".join(keys[:length]) for length in range(len(keys) + 1))


def _is_container(module: object, nn: Any) -> bool:
    """Such as ModuleList, which is never called."""
    return inspect.getattr_static(module, "forward") is nn.Module.forward


def _was_interrupted(state: _Pass, module: object, frame: FrameType | None) -> bool:
    """Whether the pass is over, though no hook said so: PyTorch calls none for Ctrl-C.

    A graph's calls have no frames, so there it shows only when the outermost module is called anew.
    """
    if state.frame:
        while frame and frame is not state.frame:
            frame = frame.f_back
        return frame is None
    frames = (each for each, _ in traceback.walk_stack(frame))
    return module is state.outermost and not any(
        each.f_code.co_name == "forward" and each.f_locals.get("self") is module for each in frames
    )


class Hooks:
    """The hooks on one model, which report to an observer from `attach` until `remove`."""

    def __init__(self, model: Any, include: Include, purpose: str, padding: CurrentMask) -> None:
        self._torch = torch = require("torch", purpose)
        if not isinstance(model, torch.nn.Module):
            raise TypeError(
                f"{purpose} needs a torch.nn.Module, not {type(model).__name__}; "
                "Run.record takes the tensors of any framework"
            )
        self._modules, selects = dict(_modules(model)), Selection(include)
        self._names: dict[int, list[str]] = {}  # by the module's id
        for name, module in self._modules.items():
            self._names.setdefault(id(module), []).append(name)
        self.included = {
            name: module
            for name, module in self._modules.items()
            if any(selects(each, module) for each in {name, self._names[id(module)][0]})
        }
        if not self.included:
            examples = ", ".join(map(repr, list(self._modules)[:6]))
            raise ValueError(f"include selects no module; the names begin {examples}")
        self.called: set[str] = set()
        self.may_miss_graphs = False  # an older PyTorch goes on running graphs that have no hooks
        self._padding, self._scopes = padding, Scopes(self._modules)
        self._pass, self._handles = _Pass(), list[Any]()
        self._hooks: dict[int, tuple[Hook, Hook]] = {}  # by the module's id; they outlast `remove`

    def attach(self, observer: Observer) -> None:
        self._observer = observer
        # The ancestors' calls show where a pass begins.
        aliases = (name for module in self.included.values() for name in self._names[id(module)])
        needed = {ancestor for name in aliases for ancestor in _lineage(name)}
        has_graphs = may_be_compiled(self._modules.values())
        self.may_miss_graphs |= has_graphs and self._torch.__version__ < "2.13"
        for names in self._names.values():
            module = self._modules[names[0]]
            if needed.intersection(names) and not isinstance(module, self._torch.jit.ScriptModule):
                self._attach_to(names, module)
                if has_graphs:
                    self._handles.append(FailedGuards(module))

    def _attach_to(self, names: list[str], module: Any) -> None:
        def before(module: Any, args: Any, kwargs: Any, in_graph: bool) -> Any:
            if self._in_backward():
                return None
            state, frame = self._pass, sys._getframe(2)  # that which called the Hook
            if state.call is None or _was_interrupted(state, module, frame):
                state.call, state.outermost = None, module
                state.frame = None if in_graph else frame
            return self._enter(_as_called(names, state.call), module, args, kwargs)

        def after(module: Any, args: Any, kwargs: Any, output: Any, in_graph: bool) -> Any:
            if self._in_backward():
                return self._observer.recomputed(module, output)
            if self._observer.changes_values:
                return self._leave(names, output)
            is_eager = output is not None and not in_graph
            fused = fused_output(module, args, kwargs, Hook) if is_eager else None
            self._leave(names, output if fused is None else fused)
            return fused

        if id(module) not in self._hooks:
            options = module, self._observer.wants_gradients, self._torch
            self._hooks[id(module)] = Hook(before, *options), Hook(after, *options)
        self._handles.append(HiddenHooks(module, *self._hooks[id(module)]))

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self._pass = _Pass()

    def _in_backward(self) -> bool:
        return bool(self._torch._C._current_graph_task_id() != -1)  # as torch's ModuleTracker asks

    def _enter(self, name: str, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state = self._pass
        if state.call is None:
            state.counts.clear()
            self._observer.begin_pass(module, args, kwargs)
        state.counts[name] += 1
        label = name if state.counts[name] == 1 else f"{name}#{state.counts[name]}"
        call = Call(module, name, label, state.call)
        if given := self._padding.mask:
            outer = call.parent.scope if call.parent else None
            call.scope, call.mask = self._scopes.enter(given, outer, name, module, args, kwargs)
        state.call = call
        self.called.add(name)
        return self._observer.enter(call, args, kwargs) if name in self.included else None

    def _leave(self, names: list[str], output: object) -> Any:
        call = self._pass.call
        while call and call.name not in names:
            call = call.parent
        if call:
            self._pass.call = call.parent
            if not call.parent:
                self._pass.frame = None  # which holds the pass's inputs and outputs
                self._observer.end_pass(output)
            if call.name in self.included:
                return self._observer.leave(call, output)
        return None

    def parameters(self) -> Iterator[tuple[str, Any]]:
        """Those within the included modules, as they are now: FSDP keeps replacing them."""
        for name, parameter in self._modules[""].named_parameters():
            name = name.replace("_orig_mod.", "")
            if any(each in self.included for each in _lineage(name)):
                yield name, parameter

    def silent(self) -> dict[Silence, list[str]]:
        """The included modules whose hooks have not fired, by cause."""
        nn, causes = self._torch.nn, dict[Silence, list[str]]()
        for name, module in self.included.items():
            if self.called.intersection(self._names[id(module)]) or _is_container(module, nn):
                continue
            is_scripted = isinstance(module, self._torch.jit.ScriptModule)
            causes.setdefault("scripted" if is_scripted else "uncalled", []).append(name)
        return causes
