"""Keeps the bits of a layer that PyTorch fuses only while it has no hooks.

In inference, nn.TransformerEncoderLayer leaves its fused kernel when it finds a hook on itself or a
child, and then rounds differently. So that layer runs twice: in pieces for the hooks to see, and as
an unhooked twin for the model to go on with.
"""

import copy
import sys
from typing import Any


def _twin(module: Any) -> Any:
    """Shares the parameters."""
    twin = copy.copy(module)
    children = {name: child and _twin(child) for name, child in module._modules.items()}
    vars(twin).update(_forward_hooks={}, _forward_pre_hooks={}, _modules=children)
    return twin


def fused_output(module: Any, args: Any, kwargs: Any, our_hook: type) -> Any:
    """None where our hooks made no difference."""
    torch = sys.modules["torch"]
    if getattr(module.forward, "__func__", None) is not torch.nn.TransformerEncoderLayer.forward:
        return None
    if torch.is_grad_enabled() and any(p.requires_grad for p in module.parameters()):
        return None
    for part in module.modules():
        hooks = [*part._forward_hooks.values(), *part._forward_pre_hooks.values()]
        if part.training or not all(isinstance(hook, our_hook) for hook in hooks):
            return None
    return _twin(module).forward(*args, **kwargs)
