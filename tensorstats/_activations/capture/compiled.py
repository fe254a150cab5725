"""Puts hooks into torch.compile's graphs, as operators that call them when the graph runs.

The operators are declared to have effects, so no compiler drops or reorders them. They only read:
the model's own values do not pass through them.
"""

import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from tensorstats._activations.capture import registry
from tensorstats._activations.capture.caches import COMPILED_CACHE
from tensorstats._activations.capture.gradients import CALLS_KEPT, on_gradient
from tensorstats._activations.capture.outputs import plain
from tensorstats._checkpoints.nesting import MAX_DEPTH, items_of_container

# By name, or the type checker of every user would spend a minute reading PyTorch.
torch: Any = import_module("torch")
Tensor: Any = torch.Tensor
symbolic_convert: Any = import_module("torch._dynamo.symbolic_convert")
DDPOptimizer = import_module("torch._dynamo.backends.distributed").DDPOptimizer
effects = import_module("torch._higher_order_ops.effects")
get_proxy_mode = import_module("torch.fx.experimental.proxy_tensor").get_proxy_mode

_calls = itertools.count()


def _pruned(value: Any, depth: int = 0) -> Any:
    """Dicts of tensors, flags and None. "" stands for other things, and a type's name for values
    that are out of reach. "cache" stands for one of `transformers`."""
    if value is None or isinstance(value, (Tensor, bool)):
        return value
    if depth > MAX_DEPTH or isinstance(value, (np.ndarray, torch.distributions.Distribution)):
        return type(value).__name__
    if hasattr(type(value), "get_seq_length"):
        return "cache"
    items = items_of_container(value)
    return "" if items is None else {f"{key}": _pruned(item, depth + 1) for key, item in items}


def add_to_graph(hook: Any, values: tuple[object, ...]) -> None:
    """Dynamo traces this, with a call's arguments, its keywords and perhaps its output."""
    _emit(hook.key, _pruned(values), torch.is_grad_enabled(), hook.gradients)


@contextlib.contextmanager
def _never_recomputed() -> Iterator[None]:
    """A checkpoint marks all the nodes in it for the backward graph to run again."""
    nodes: Any = mode.tracer.graph.nodes if (mode := get_proxy_mode()) else []
    count = len(nodes)
    yield
    for node in itertools.islice(reversed(nodes), len(nodes) - count):
        node.meta.pop("recompute", None)


def _keep_graph_whole() -> None:
    """Under DDP, Dynamo cuts a graph at each bucket, and then takes an effect for an output."""
    tracer = getattr(symbolic_convert.tls, "current_tx", None)
    backend = tracer and tracer.output.compiler_fn
    while inner := getattr(backend, "_torchdynamo_orig_backend", None):
        backend = inner
    if isinstance(cutter := getattr(backend, "__self__", None), DDPOptimizer):
        cutter.bucket_bytes_cap = cutter.first_bucket_cap = sys.maxsize


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _emit(key: Tensor, values: dict[str, Any], has_grad: bool, gradients: bool) -> None:
    """Dynamo does not look in here. Autograd's tracer does, and also follows the tensors' hooks."""
    if torch._C._are_functorch_transforms_active():
        return
    _keep_graph_whole()
    tensors: list[Tensor] = []
    awaited: dict[int, Tensor] = {}

    def lay_out(value: Any, is_awaited: bool) -> Any:
        """As JSON, in which a tensor is [its position, whether it awaits a gradient]."""
        if isinstance(value, dict):
            return {key: lay_out(item, is_awaited) for key, item in value.items()}
        if not isinstance(value, Tensor):
            return value
        if value.layout != torch.strided or value.is_nested:
            return "nested or sparse Tensor"
        try:
            tensors.append(plain(value))
        except ValueError:
            return type(value).__name__
        if is_awaited := is_awaited and value.requires_grad:
            awaited[len(tensors) - 1] = value
        return [len(tensors) - 1, is_awaited]

    layout = [lay_out(value, gradients and part == "2") for part, value in values.items()]
    with _never_recomputed():
        ticket = _call_hook(key, tensors, json.dumps(layout), has_grad)
    for position, tensor in awaited.items():
        on_gradient(tensor, partial(_emit_gradient, ticket, position))


def _emit_gradient(ticket: Tensor, position: int, gradient: Tensor | None) -> None:
    if gradient is not None:
        _pass_gradient(ticket, position, plain(gradient))


def _as_operator(name: str) -> Callable[[Any], Any]:
    declare: Callable[[Any], Any] = torch.library.custom_op(f"tensorstats::{name}", mutates_args=())
    return declare


@_as_operator("call_hook")
def _call_hook(key: Tensor, tensors: list[Tensor], layout: str, has_grad: bool) -> Tensor:
    """Returns a ticket, by which the backward graph finds this call."""
    hook, call = registry.find(int(key)), next(_calls)
    stand_ins = [tensor.detach() for tensor in tensors]

    def rebuilt(value: Any) -> Any:
        match value:
            case dict():
                return {key: rebuilt(item) for key, item in value.items()}
            case [position, is_awaited]:
                return stand_ins[position].requires_grad_(is_awaited)
            case "cache":
                return COMPILED_CACHE
            case str(kind) if kind:
                unreadable = type(kind, (), {})()
                unreadable.values = key
                return unreadable
        return value

    args, *others = map(rebuilt, json.loads(layout))
    with torch.set_grad_enabled(has_grad):
        hook.function(hook.module, tuple(args.values()), *others, in_graph=True)
    # The observer has hooked the stand-ins as it would hook outputs. Those hooks are kept.
    receivers = [list((each._backward_hooks or {}).values()) for each in stand_ins]
    if any(receivers):
        hook.awaiting[call] = receivers
        if len(hook.awaiting) > CALLS_KEPT:
            hook.awaiting.popitem(last=False)
    return torch.tensor([int(key), call], device="cpu")


@_as_operator("pass_gradient")
def _pass_gradient(ticket: Tensor, position: int, gradient: Tensor) -> None:
    key, call = ticket.tolist()
    if (hook := registry.find(key)) and (receivers := hook.awaiting.get(call)):
        for receive in receivers[position]:
            receive(gradient)


_call_hook.register_fake(lambda key, *others: key.new_empty(2))
_pass_gradient.register_fake(lambda *arguments: None)
for _operator in (torch.ops.tensorstats.call_hook, torch.ops.tensorstats.pass_gradient):
    effects._register_effectful_op(_operator.default, effects._EffectType.ORDERED)
