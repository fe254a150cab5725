"""Finds the module, or the gap between modules, where a forward pass stops being finite.

A NaN or a +inf is a fault at once. A -inf may be a mask, so it is only a suspect: it is cleared
when a module next returns finite values, and blamed if a NaN follows or it reaches the end.
"""

import contextlib
import re
import threading
import weakref
from typing import Any, NamedTuple

from tensorstats import Stats, stats
from tensorstats._activations.capture.hooks import Call
from tensorstats._activations.capture.masks import Mask
from tensorstats._activations.capture.outputs import UNREADABLE, Batch, named_tensors
from tensorstats._activations.findings import nonfinite
from tensorstats._activations.findings.nonfinite import is_additive_mask, is_faulty
from tensorstats._activations.store.recording import Origin
from tensorstats._activations.store.series import Totals
from tensorstats._display.words import named, number
from tensorstats._inputs.tensors import dtype_name


class Seen(NamedTuple):
    """An input or an output of a call, with its statistics."""

    name: str
    tensor: Any
    batch: Batch
    stats: Stats


def _titled(call: Call) -> str:
    kind = type(call.module).__name__
    return f"{named(call.label)} ({kind})" if call.label else f"the model ({kind})"


def _takes_masks(call: Call | None) -> bool:
    return call is not None and bool(
        re.search("(?i)softmax|att(entio)?n", type(call.module).__name__)
    )


def _only_computes(module: Any) -> bool:
    """Whether it is a layer such as Linear, which has no reason to write a mask."""
    return not module._modules and any(p is not None for p in module._parameters.values())


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _readable_stats(tensors: dict[str, Any]) -> dict[str, Stats]:
    found = {}
    for name, tensor in tensors.items():
        with contextlib.suppress(*UNREADABLE):
            found[name] = stats(tensor)
    return found


class Tracer(threading.local):
    """The state of one thread's pass. `enter` and `leave` return the origin, once there is one."""

    def __init__(self, sees_all: bool) -> None:
        self._unwatched = "" if sees_all else ", or in a module that is not included"
        self.begin_pass()

    def begin_pass(self) -> None:
        # Most inputs are earlier outputs, and need not be read again unless they have changed.
        self._finite: dict[int, tuple[weakref.ref[Any], int | None]] = {}
        self._suspect: Origin | None = None
        self._saw_mask = False
        self._given_neginf: set[str] = set()
        self._previous = ""

    def enter(self, call: Call, args: Any, kwargs: Any, mask: Mask | None) -> Origin | None:
        with contextlib.suppress(ValueError):
            arguments = {**dict(enumerate(args)), **kwargs}
            call.inputs = named_tensors("input", arguments)
        for name, tensor in call.inputs.items():
            self._saw_mask |= dtype_name(tensor.dtype) == "bool"
            if not tensor.is_floating_point() or self._is_known_finite(tensor):
                continue
            try:
                batch = Batch.of(tensor, mask)
                parts = batch.parts
                totals = stats(parts[0].x, where=parts[0].where) if len(parts) == 1 else None
                totals = totals or Totals.of(parts, None, False).pooled.stats()
            except UNREADABLE:
                continue
            if totals.neginf_count:
                self._given_neginf.add(call.label)
            if origin := self._judge(call, "input", Seen(name, tensor, batch, totals)):
                return origin
        self._previous = f"the start of {named(call.label)}"
        return None

    def leave(self, call: Call, outputs: list[Seen]) -> Origin | None:
        for seen in outputs:
            if self._suspect and seen.stats.count < seen.stats.size:
                self._suspect = self._suspect._replace(related=(*self._suspect.related, seen.name))
            if origin := self._judge(call, "output", seen):
                return origin
        if outputs and not any(seen.stats.neginf_count for seen in outputs):
            self._suspect = None
        self._previous = f"the output of {named(call.label)}"
        return self._suspect if call.parent is None and not self._saw_mask else None

    def _is_known_finite(self, tensor: Any) -> bool:
        if (known := self._finite.get(id(tensor))) is None or known[0]() is not tensor:
            return False
        return known[1] is not None and known[1] == _version(tensor)

    def _judge(self, call: Call, where: str, seen: Seen) -> Origin | None:
        if seen.stats.count == seen.stats.size:
            self._finite[id(seen.tensor)] = (weakref.ref(seen.tensor), _version(seen.tensor))
        elif is_faulty(seen.stats):
            masking = _takes_masks(call if where == "output" else call.parent)
            return (None if masking else self._suspect) or self._origin(call, where, seen)
        elif is_additive_mask(seen.stats):
            self._saw_mask = True
        elif self._suspect is None:
            self._suspect = self._origin(call, where, seen)
            made_it = where == "output" and call.label not in self._given_neginf
            return self._suspect if made_it and _only_computes(call.module) else None
        return None

    def _origin(self, call: Call, where: str, seen: Seen) -> Origin:
        index = nonfinite.first_index(seen.batch, seen.stats)
        values = nonfinite.contents(seen.stats, str(dtype_name(seen.tensor.dtype)), index)
        if where == "output":
            message = f"The first NaN or infinity was made by {_titled(call)}: {values}."
            message += self._cause(call)
        elif call.parent is None or not self._previous:
            message = f"A NaN or infinity was already in the {seen.name} of {_titled(call)}"
            message += f": {values}."
        else:
            message = (
                f"The first NaN or infinity arose between {self._previous} and the {seen.name} of "
                f"{named(call.label)}, in the code of {_titled(call.parent)}{self._unwatched}: "
                f"{values}."
            )
        tensor = seen.name if where == "output" else call.label
        return Origin(call.name, tensor, message, where, 0, index)

    def _cause(self, call: Call) -> str:
        module = call.module
        own = dict(module.named_parameters(recurse=False))
        own |= dict(module.named_buffers(recurse=False))
        for name, each in _readable_stats(own).items():
            if is_faulty(each) or (each.neginf_count and _only_computes(module)):
                return f" Its {name} is not finite."
        if call.label in self._given_neginf and _takes_masks(call):
            return " Its input holds -inf, and a softmax gives NaN for a row that is all masked."
        inputs = _readable_stats({n: t for n, t in call.inputs.items() if t.is_floating_point()})
        if any(map(is_faulty, inputs.values())):
            return " It works in place, or its input is not finite in the padding."
        if self._previous.startswith("the output"):
            return f" It arose in that module's own code, after {self._previous}{self._unwatched}."
        if magnitudes := [each.absmax for each in inputs.values() if each.count]:
            return f" Its input was finite, and reached {number(max(magnitudes))}."
        return ""
