"""Lets two models be called on the same arguments, with neither call affecting the other."""

import contextlib
import copy
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorstats._checkpoints.nesting import items_of_container, leaves
from tensorstats._quantization.sentinels import is_sentinel

_LARGEST_COUNTER = 1 << 20  # elements; a larger buffer of integers holds packed weights


def working_type(model: Any) -> tuple[Any, Any]:
    """The type and the device of a model's inputs. Weights in float8 are widened before use."""
    tensors = [*model.parameters(), *model.buffers()]
    wide = (t.dtype for t in tensors if t.dtype.is_floating_point and t.dtype.itemsize > 1)
    return next(wide, None), tensors[0].device if tensors else None


def copy_in_type(model: Any, dtype: Any, like: Any) -> Any:
    """A copy whose weights are cast. Tables that are wider in the model `like` it stay wide."""
    torch, memo = sys.modules["torch"], {}
    wide = {n.rpartition(".")[2] for n, b in like.named_buffers() if b.itemsize > dtype.itemsize}
    for module in model.modules():
        weights = dict(module.named_parameters(recurse=False))
        for name, x in (weights | dict(module.named_buffers(recurse=False))).items():
            if x.is_floating_point() and x.itemsize > 1 and (weights or name not in wide):
                cast = x.detach().to(dtype, copy=True)
                memo[id(x)] = torch.nn.Parameter(cast, x.requires_grad) if name in weights else cast
    return copy.deepcopy(model, memo)


def _is_dense(x: Any) -> bool:
    return x.layout == sys.modules["torch"].strided and not x.is_nested


def _is_setting(x: Any) -> bool:
    """Whether it may be timesteps or positions, which a model takes in a wide type of their own."""
    return bool(x.ndim < 2 or (x.element_size() > 1 and _is_dense(x) and x.equal(x.round())))


class Arguments:
    """A deep copy of a call's arguments, in which what was one object still is.

    Tensors get the model's type and device. Given the `other` model, those that may not need a
    change are `spared` it.
    """

    def __init__(self, inputs: tuple[Any, Any], model: Any, other: Any = None) -> None:
        self._torch = torch = sys.modules["torch"]
        self._dtype, self._device = working_type(model)
        self._other = None if other is None else working_type(other)
        self.spared, self._has_rounded = False, False
        self.rounded: list[str] = []
        self.shared: list[str] = []
        adapt, memo = self._adapted, dict[int, Any]()

        class Adapting(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
            def __torch_function__(
                self, function: Any, _: Any, args: Any, kwargs: Any = None
            ) -> Any:
                if function is torch.Tensor.__deepcopy__:
                    return adapt(args[0])
                return function(*args, **kwargs or {})

        for keys, leaf in leaves({"args": inputs[0], "kwargs": inputs[1]}, items_of_container):
            name, self._has_rounded = f"{keys[0]}{''.join(f'[{key!r}]' for key in keys[1:])}", False
            if type(leaf) is object or isinstance(leaf, torch.nn.Module):
                memo[id(leaf)] = leaf  # a marker, which is known by its identity, or a part to call
            elif isinstance(leaf, torch.Tensor) and id(leaf) not in memo:
                memo[id(leaf)] = adapt(leaf)
            try:
                with Adapting():  # for the tensors in an object, such as a cache of keys and values
                    copy.deepcopy(leaf, memo)
            except (TypeError, RuntimeError, copy.Error):
                memo[id(leaf)] = leaf
                self.shared.append(name)
            self.rounded += [name] * self._has_rounded
        self.args, self.kwargs = copy.deepcopy(inputs, memo)

    def _adapted(self, given: Any) -> Any:
        x = given.detach()
        own = x.dtype, x.device
        dtype = self._dtype if self._dtype and x.is_floating_point() else x.dtype
        device = self._device or x.device
        if self._other:
            wanted = dtype, device
            if dtype != x.dtype and (self._other[0] == self._dtype or _is_setting(x)):
                dtype = x.dtype
            device = x.device if self._other[1] == self._device else device
            self.spared |= (dtype, device) != wanted
        adapted = x.to(device, dtype, copy=True)
        if dtype != x.dtype and _is_dense(x) and x.numel():
            wide, back = x.double(), adapted.to(own[1], own[0]).double()
            self._has_rounded |= not wide.allclose(back, 0, 0, equal_nan=True)
            if is_sentinel(wide.min().item(), wide.max().item()):  # or a mask would turn into -inf
                adapted.clamp_(min=self._torch.finfo(dtype).min)
        return adapted.requires_grad_() if given.requires_grad else adapted


@contextlib.contextmanager
def left_as_it_was(model: Any) -> Iterator[None]:
    """Without gradients. Puts back random states, and the model's attributes and buffers."""
    torch = sys.modules["torch"]
    is_lazy = torch.nn.parameter.is_lazy
    built = [m for m in model.modules() if not isinstance(m, torch.nn.modules.lazy.LazyModuleMixin)]
    dicts = [each for m in built for each in (vars(m), m._buffers, m._parameters, m._modules)]
    entries = [(each, dict(each.items())) for each in dicts]
    buffers = [
        (buffer, buffer.clone())
        for buffer in model.buffers()
        if not is_lazy(buffer)
        and (buffer.is_floating_point() or buffer.numel() <= _LARGEST_COUNTER)
    ]
    states = random.getstate(), np.random.get_state()  # noqa: NPY002 (models draw from it)
    try:
        with torch.no_grad(), torch.random.fork_rng():  # so both models drop the same units
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        for each, before in entries:
            for key in (key for key in before if key in each and each[key] is not before[key]):
                each[key] = before[key]
        for buffer, values in buffers:  # such as BatchNorm's running mean
            if buffer.shape == values.shape and 0 not in buffer.stride():
                with torch.inference_mode(buffer.is_inference()):
                    buffer.data.copy_(values)
