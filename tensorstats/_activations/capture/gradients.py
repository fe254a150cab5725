"""Hooks on the gradients of outputs, which survive in-place operations and checkpointing."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

CALLS_KEPT = 1024  # of one module, before one backward pass


def on_gradient(tensor: Any, receive: Callable[[Any], None]) -> Any:
    """Passes on the gradient of the value that the tensor has now. Returns the hook's handle.

    Changing a view in place (a Linear's output is one, if it has three axes) takes the view's node
    out of the graph. The node of its base stays, and the view's part is then cut from that.
    """
    base = tensor._base
    if base is None or base.grad_fn is None or not _can_cut(base, tensor):
        return _register(tensor, receive)
    witness = tensor.detach()  # shares the version counter
    witness.data = tensor.new_empty(0)  # and lets go of the elements
    version = witness._version
    geometry = (tensor.shape, tensor.stride(), tensor.storage_offset() - base.storage_offset())
    layout = (base.shape, base.stride())

    def from_base(gradient: Any) -> None:
        if witness._version != version and gradient is not None:
            laid_out = gradient.new_empty_strided(*layout).copy_(gradient.detach())
            receive(laid_out.as_strided(*geometry))

    def from_view(gradient: Any) -> None:
        if witness._version == version:
            receive(gradient)

    _register(base, from_base)
    return _register(tensor, from_view)


def _register(tensor: Any, hook: Callable[[Any], None]) -> Any:
    vars(hook)["__torch_unserializable__"] = True  # or saving the tensor would warn of the hook
    return tensor.register_hook(hook)


def _can_cut(base: Any, view: Any) -> bool:
    return bool(base.dtype == view.dtype and not base.is_nested and not view.is_nested)


class CheckpointedCalls:
    """Calls inside a reentrant checkpoint, which have no graph until they are recomputed.

    Autograd numbers its nodes in order, so the calls that belong to a checkpoint are the first
    ones after its node.
    """

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._calls: dict[object, deque[tuple[int, Any]]] = {}

    def is_inside(self) -> bool:
        """Unlike no_grad, the forward of an autograd Function also turns off forward-mode AD."""
        torch = self._torch
        modes = (
            torch.is_grad_enabled,
            torch._C._is_fwd_grad_enabled,
            torch.is_inference_mode_enabled,
        )
        return not any(is_on() for is_on in modes)

    def put(self, module: object, value: object) -> None:
        calls = self._calls.setdefault(module, deque(maxlen=CALLS_KEPT))
        calls.append((self._torch.autograd._get_sequence_nr(), value))

    def take(self, module: object) -> Any:
        node, calls = self._torch._C._current_autograd_node(), self._calls.get(module, deque())
        for position, (number, value) in enumerate(calls):
            if node is not None and number > node._sequence_nr():
                del calls[position]
                return value
        return None
