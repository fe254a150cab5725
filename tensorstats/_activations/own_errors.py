"""The observers of `compare_models(isolate=True)`.

Each tensor that enters or leaves a module is compared with the reference's, and then replaced by
it. So an error was made since the last such place: by the module itself if the tensor is an
output, and by its caller if it is an input.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensorstats import stats
from tensorstats._activations.capture.hooks import Call
from tensorstats._activations.capture.outputs import UNREADABLE, named_tensors
from tensorstats._activations.capture.swaps import Swaps
from tensorstats._activations.comparison import Own, stands_out
from tensorstats._activations.output_errors import LEAST_ROUNDING, Errors, Outputs, dense, epsilon
from tensorstats._checkpoints.layer_error import LayerError
from tensorstats._quantization.sentinels import HIGHEST_SENTINEL, is_sentinel

_ONE_ROUNDING = 1 / 4  # of epsilon: rounding once leaves a relative error of about 0.21
# In epsilons. Sound modules of pretrained models lose up to 1.5, and more gets a note. Code that
# loses twice the most is at fault, even if the reference shares it.
_USUAL_ROUNDING, _MOST_ROUNDING = 2, 4

Received = dict[str, dict[str, Any]]  # a call's tensors, by parameter and then by their keys in it


def _received(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Received:
    names = []
    with contextlib.suppress(ValueError):  # a built-in function has no signature
        parameters = inspect.signature(module.forward).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += map(str, range(len(names), len(args)))
    found: Received = {}
    for name, value in (dict(zip(names, args, strict=False)) | kwargs).items():
        with contextlib.suppress(ValueError):  # nested too deeply
            found[name] = named_tensors("", value)
    return found


def _meet(tensor: Any, twin: Any) -> tuple[Any, tuple[Any, Any]]:
    """The twin in the tensor's type, and the pair to compare.

    A mask's value differs from type to type. Where both hold one, it stays and is not compared.
    """
    values = dense(tensor).cpu()
    if twin is None or twin.shape != values.shape:
        raise ValueError("the tensor has no twin")
    if twin.is_floating_point() != values.is_floating_point():
        raise TypeError("the twin is of another kind")
    wanted, found = twin.to(values.dtype), stats(twin)
    if not (found.neginf_count or is_sentinel(found.min, found.max)):
        return wanted, (values, twin)
    hidden = (values.double() < HIGHEST_SENTINEL) & (twin.double() < HIGHEST_SENTINEL)
    return values.where(hidden, wanted), (
        values.masked_fill(hidden, 0),
        twin.masked_fill(hidden, 0),
    )


class InputsAndOutputs(Outputs):
    """Also keeps what each call of the reference received."""

    changes_values = True  # so that it runs as the other model will

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[str, Received] = {}

    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.inputs[call.label] = kept = Received()
        for name, tensors in _received(call.module, args, kwargs).items():
            kept[name] = {}
            for keys, tensor in tensors.items():
                with contextlib.suppress(*UNREADABLE):
                    kept[name][keys] = dense(tensor).to("cpu", copy=True)


@dataclass(eq=False)
class Site:
    """A tensor that one call has made."""

    maker: str
    """The call's label."""
    name: str
    """Of the output, or of the call that it was passed to."""
    is_input: bool
    error: LayerError
    epsilon: float
    """Of its type, and 0 for whole numbers."""


Sites = dict[object, Site]  # by their place in the reference


class OwnErrors(Errors):
    """Feeds each module the reference's inputs, and its caller the reference's outputs."""

    changes_values = True

    def __init__(
        self,
        reference: InputsAndOutputs,
        twin_of: Callable[[str, str], str],
        channel_axis: int | None,
    ) -> None:
        super().__init__(reference, twin_of, channel_axis)
        self._inputs = reference.inputs
        self.sites: Sites = {}
        self._labels: list[str] = []  # of the calls that have ended
        self._open: dict[Call, list[tuple[Any, Any, int]]] = {}  # the inputs that were replaced
        self._fed: dict[int, Any] = {}  # by the id of what they replace, within one hook
        self._swaps = Swaps()

    def enter(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (theirs := self._inputs.get(label := self._twin_of(call.name, call.label))) is None:
            return None
        caller = next((each for each in call.and_callers() if each in self._open), None)
        ours, replaced, self._fed = _received(call.module, args, kwargs), [], {}
        renamed = {a: b for a, b in zip(ours, theirs, strict=False) if b not in ours}
        for name, tensors in ours.items():
            twin_name = name if name in theirs else renamed.get(name, name)
            for keys, tensor in tensors.items():
                twin = theirs.get(twin_name, {}).get(keys)
                try:
                    wanted, seen = _meet(tensor, twin)
                    if wanted.equal(dense(tensor).cpu()) and not wanted.isinf().any():
                        continue  # such as an output that was replaced already
                    error = self.measure(f"{call.label}:in", *seen, call.mask)
                except UNREADABLE:
                    start = "The reference has no like tensor to put in place of an input of"
                    self.doubts.setdefault(start, []).append(call.label)
                    continue
                if caller:
                    site = Site(caller.label, call.label, True, error, epsilon(tensor.dtype))
                    self.sites[label, twin_name, keys] = site
                if (fed := self._feed(tensor, wanted)) is not None:
                    replaced.append((tensor, fed, fed._version))
        self._open[call] = replaced
        return self._swaps.apply((args, dict(kwargs)), self._fed)

    def leave(self, call: Call, output: object) -> Any:
        for tensor, fed, version in self._open.pop(call, ()):
            if fed._version != version:  # the module works in place, and its caller expects that
                tensor.copy_(fed)
        self._fed = {}
        super().leave(call, output)
        self._labels.append(call.label)
        if call.parent is None:
            self._swaps.undo()
            return output
        return self._swaps.apply(output, self._fed)

    def pair(self, call: Call, name: str, tensor: Any, twin_name: str, twin: Any) -> None:
        wanted, seen = _meet(tensor, twin)
        error = self.measure(name, *seen, call.mask)
        self.sites[twin_name] = Site(call.label, name, False, error, epsilon(tensor.dtype))
        if not wanted.equal(dense(tensor).cpu()):
            self._feed(tensor, wanted)

    def _feed(self, tensor: Any, wanted: Any) -> Any:
        """What is to take the tensor's place, if anything can."""
        torch = sys.modules["torch"]
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested
        is_in_graph = tensor.requires_grad and torch.is_grad_enabled()
        if not is_plain or is_in_graph or tensor.is_quantized or id(tensor) in self._fed:
            return None
        with torch.inference_mode(False):  # or it would have no version
            self._fed[id(tensor)] = fed = torch.empty_like(tensor).copy_(wanted)
        return fed

    def own(self, healthy: Sites | None) -> tuple[dict[str, LayerError], Own]:
        """Each output's error, and its rounding. A module's first output also stands for what the
        module passes to others, and has the worst of their errors."""
        roundings = self._roundings(healthy)

        def gravity(site: Site) -> tuple[bool, float]:
            return stands_out(site.error, roundings[site]), site.error.rel_l2

        made: dict[str, list[Site]] = {label: [] for label in self._labels}
        for site in self.sites.values():
            if site.epsilon or site.error.max_abs:  # whole numbers show only if they differ
                made.setdefault(site.maker, []).append(site)
        shown: dict[str, Site] = {}
        for label, sites in made.items():
            outputs = {site.name: site for site in sites if not site.is_input}
            first = next(iter(outputs), label)
            rivals = [site for site in sites if site.is_input or site.name == first]
            shown |= outputs | ({first: max(rivals, key=gravity)} if rivals else {})
        own = {name: (roundings[s], s.name if s.is_input else None) for name, s in shown.items()}
        return {name: site.error for name, site in shown.items()}, own

    def _roundings(self, healthy: Sites | None) -> dict[Site, float]:
        """`healthy` has the errors of the reference in another type, if it was run in one."""
        coarsest = self.rounding()
        least = max(coarsest * (1 if healthy is None else _ONE_ROUNDING), LEAST_ROUNDING)
        usual = {
            site: healthy[key].error.rel_l2
            for key, site in self.sites.items()
            if healthy and key in healthy
        }
        # Where rounding changes a choice, as among experts, it may cause any error.
        choosers = {site.maker for site, error in usual.items() if error and not site.epsilon}
        roundings = {}
        for site in self.sites.values():
            error = usual.get(site, 0)
            if site.epsilon and error > _USUAL_ROUNDING * coarsest:
                start = "The reference too loses much to rounding, which may hide a fault, in"
                self.doubts.setdefault(start, []).append(site.maker)
            error = error if site.maker in choosers else min(error, _MOST_ROUNDING * coarsest)
            roundings[site] = max(least, error, site.epsilon * _ONE_ROUNDING)
        return roundings
