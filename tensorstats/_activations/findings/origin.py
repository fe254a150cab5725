"""Finds the module, or the gap between modules, where a forward pass stops being finite.

A NaN or a +inf is a fault at once. A -inf may be a mask, so it is only a suspect: it is cleared
when a module next returns finite values, and blamed if a NaN follows or it reaches the end.
"""

import contextlib
import re
from typing import Any

from tensorstats import Stats, stats
from tensorstats._activations.capture.hooks import Call
from tensorstats._activations.capture.outputs import UNREADABLE, plain
from tensorstats._activations.findings import nonfinite
from tensorstats._activations.findings.carriers import Carriers
from tensorstats._activations.findings.inputs import Seen
from tensorstats._activations.findings.nonfinite import is_additive_mask, is_faulty
from tensorstats._activations.store.recording import Origin
from tensorstats._display.words import named, number

# By the time that a GPU's results are read, the tensors are gone and the weights may have changed.
_TOO_LATE = " For its position and its cause, watch that pass with TENSORSTATS_CUDA=0."


def _titled(call: Call) -> str:
    kind = type(call.module).__name__
    return f"{named(call.label)} ({kind})" if call.label else f"the model ({kind})"


def _takes_masks(call: Call | None) -> bool:
    return call is not None and bool(
        re.search("(?i)softmax|att(entio)?n", type(call.module).__name__)
    )


def _only_computes(module: Any) -> bool:
    """Whether it is a layer such as Linear, which has no reason to write a mask."""
    is_leaf = not module._modules.keys() - {"parametrizations"}
    return is_leaf and any("weight" in name for name, _ in module.named_parameters())


def _readable_stats(tensors: dict[str, Any]) -> dict[str, Stats]:
    found = {}
    for name, tensor in tensors.items():
        with contextlib.suppress(*UNREADABLE):
            found[name] = stats(plain(tensor))
    return found


def _has_masked_row(tensor: Any) -> bool:
    with contextlib.suppress(*UNREADABLE):
        return bool(plain(tensor).isneginf().all(-1).any() and tensor.numel())
    return False


def _bad_weight(module: Any) -> str | None:
    """The name of one of the module's own parameters or buffers that is not finite."""
    is_layer = _only_computes(module)
    own = dict(module.named_parameters(recurse=is_layer)) | dict(
        module.named_buffers(recurse=False)
    )
    found = _readable_stats(own).items()
    return next(
        (n for n, each in found if is_faulty(each) or (is_layer and each.neginf_count)), None
    )


class Tracer:
    """The state of one pass. `enter` and `leave` return the origin, once there is one."""

    def __init__(self, sees_all: bool) -> None:
        self._unwatched = "" if sees_all else ", or in a module that is not included"
        self._suspect: Origin | None = None
        self.carriers = Carriers()
        self._given_neginf: set[str] = set()
        self._reached: set[str] = set()  # the calls that the suspect may have reached
        self._previous = ""

    def enter(self, call: Call, inputs: list[Seen]) -> Origin | None:
        for seen in inputs:
            if seen.stats.neginf_count:
                self._given_neginf.add(call.label)
                if not is_additive_mask(seen.stats):
                    self._reached.update(each.label for each in call.and_callers())
            if origin := self._judge(call, "input", seen):
                return origin
        self._previous = f"the start of {named(call.label)}"
        return None

    def leave(self, call: Call, outputs: list[Seen]) -> Origin | None:
        for seen in outputs:
            if self._suspect and self._carries_suspect(call, seen.stats):
                self._suspect = self._suspect._replace(related=(*self._suspect.related, seen.name))
            if origin := self._judge(call, "output", seen):
                return origin
        if outputs and not any(seen.stats.neginf_count for seen in outputs):
            self._suspect = None
        self._previous = f"the output of {named(call.label)}"
        return self._suspect if call.parent is None and not self.carriers.saw_mask else None

    def _carries_suspect(self, call: Call, output: Stats) -> bool:
        is_finite = output.count == output.size
        return call.label in self._reached and not (is_finite or is_additive_mask(output))

    def _judge(self, call: Call, where: str, seen: Seen) -> Origin | None:
        if seen.stats.count == seen.stats.size:
            return None
        if is_faulty(seen.stats):
            maker = call if where == "output" else call.parent
            follows = maker and maker.label in self._reached and not _takes_masks(maker)
            if follows and self._suspect and not _bad_weight(call.module):
                return self._suspect
            return self._origin(call, where, seen)
        if self._suspect is None and not is_additive_mask(seen.stats):
            self._suspect = self._origin(call, where, seen)
            self._reached.update(each.label for each in call.and_callers())
            made_it = where == "output" and call.label not in self._given_neginf
            return self._suspect if made_it and _only_computes(call.module) else None
        return None

    def _origin(self, call: Call, where: str, seen: Seen) -> Origin:
        index = nonfinite.first_index(seen.batch, seen.stats)
        values = nonfinite.contents(seen.stats, seen.batch.dtype, index)
        if where == "output":
            message = f"The first NaN or infinity was made by {_titled(call)}: {values}."
            message += self._cause(call) if seen.batch.parts else _TOO_LATE
        elif call.parent is None or not self._previous:
            message = f"A NaN or infinity was already in the {seen.name} of {_titled(call)}"
            message += f": {values}."
        else:
            message = (
                f"The first NaN or infinity arose between {self._previous} and the {seen.name} of "
                f"{named(call.label)}, in the code of {_titled(call.parent)}{self._unwatched}: "
                f"{values}."
            )
            if seen.batch.parts and (name := _bad_weight(call.parent.module)):
                message += f" The {name} of {named(call.parent.label)} is not finite."
        tensor = seen.name if where == "output" else call.label
        return Origin(call.name, tensor, message, where, 0, index)

    def _cause(self, call: Call) -> str:
        if name := _bad_weight(call.module):
            return f" Its {name} is not finite."
        if _takes_masks(call) and any(map(_has_masked_row, call.inputs.values())):
            return " Its input has a row that is all masked with -inf, whose softmax is NaN."
        inputs = _readable_stats({n: t for n, t in call.inputs.items() if t.is_floating_point()})
        if any(map(is_faulty, inputs.values())):
            return " It works in place, or its input is not finite in the padding."
        if self._previous.startswith("the output"):
            return f" It arose in that module's own code, after {self._previous}{self._unwatched}."
        if magnitudes := [each.absmax for each in inputs.values() if each.count]:
            return f" Its input was finite, and reached {number(max(magnitudes))}."
        return ""
