"""A forward hook that fires in eager code and in compiled graphs alike."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tensorstats._activations.capture import registry


class Hook:
    """Calls `function(module, *values, in_graph)`. Traces and exported graphs leave it out."""

    def __init__(
        self, function: Callable[..., Any], module: Any, gradients: bool, torch: Any
    ) -> None:
        self.function, self.module, self.gradients = function, module, gradients
        self._compiler, self._is_tracing = torch.compiler, torch.jit.is_tracing
        # As a tensor it is an input of the graph, which then serves other blocks and runs too.
        self.key = torch.tensor(registry.register(self), device="cpu")
        self.awaiting = OrderedDict[int, list[list[Callable[[Any], object]]]]()
        """For each compiled call, what is to receive the gradient of each output."""
        # Dynamo may trace through the hook, but must not compile it or its callees on their own.
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        frames.set_code_exec_strategy(Hook.__call__.__code__, skip)

    def __call__(self, module: Any, *values: object) -> Any:
        if self._compiler.is_dynamo_compiling() and not self._compiler.is_exporting():
            from tensorstats._activations.capture.compiled import add_to_graph

            return add_to_graph(self, values)
        if self._compiler.is_compiling() or self._is_tracing():
            return None
        return self.function(module, *values, in_graph=False)

    @property
    def __name__(self) -> str:
        """TorchScript asks for it, to compile each hook."""
        raise AttributeError("a watched model cannot be scripted; script a deepcopy of it")
