"""What would bring values back within float16's range."""

import math
from collections.abc import Iterator

from tensorstats._activations.findings.nonfinite import is_additive_mask, is_faulty
from tensorstats._activations.store.series import Snapshot
from tensorstats._display.words import all_named, named

_UNKNOWN = " Values {} overflowed, so watch a pass in float32 to learn what would cure it."


def _ancestors(module: str) -> Iterator[str]:
    """The nearest first, and without the root."""
    while module := module.rpartition(".")[0]:
        yield module


def _to_widen(large: list[Snapshot], tensors: list[Snapshot]) -> str:
    """Large values that arise in a module and do not leave it are cured by widening that module.

    Which layers read them is not known, so no smaller part is sure to do.
    """
    outputs = (t for t in tensors if not (t.is_input or t.is_parameter or t.is_gradient))
    safe = {t.module for t in outputs} - {t.module for t in large}
    holders = {t.name: next((a for a in _ancestors(t.module) if a in safe), None) for t in large}
    modules = dict.fromkeys(filter(None, holders.values()))
    parts = [module for module in modules if modules.keys().isdisjoint(_ancestors(module))]
    if None not in holders.values():
        return all_named(parts, 5)
    if any(t.is_input for t in large if not holders[t.name]):
        return "the code that makes and reads them"
    loose = dict.fromkeys(t.module for t in large if not holders[t.name])
    if "" in loose:
        return f"the model from {named(large[0].module)} on" if large[0].module else "the model"
    return f"{all_named([*parts, *loose], 5)}, with what reads from there,"


def for_float16(large: list[Snapshot], tensors: list[Snapshot], ceiling: float) -> str:
    """Sentences on the tensors that are `large`, in order of time, among all `tensors`."""
    are_gradients = large[0].is_gradient
    narrow = [t.pooled for t in tensors if t.dtype == "float16" and t.is_gradient == are_gradients]
    if any(map(is_faulty, narrow)):
        return _UNKNOWN.format("have")
    if any(each.neginf_count and not is_additive_mask(each) for each in narrow):
        return _UNKNOWN.format("at -inf may have")
    power = math.frexp(max(t.pooled.absmax for t in large) / ceiling)[1]
    factor = f"1/{2**power:,}" if power < 30 else f"2^-{power}"
    if are_gradients:
        return f" To cure it, scale the loss by {factor}."
    start = f" The first such tensor is {named(large[0].name)}." * (len(large) > 1)
    return (
        f"{start} To cure it, keep {_to_widen(large, tensors)} in float32, or scale "
        f"{'these tensors' if len(large) > 1 else 'the tensor'} by {factor}."
    )
