"""Single forward passes that we make ourselves, on a user's arguments."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from tensorstats._activations.capture.guards import may_be_compiled
from tensorstats._activations.capture.hooks import Hooks, Observer
from tensorstats._activations.capture.isolation import Arguments, left_as_it_was
from tensorstats._activations.capture.masks import Mask
from tensorstats._display.words import all_named
from tensorstats._inputs.tensors import is_torch

Inputs = tuple[tuple[Any, ...], dict[str, Any]]
Notes = dict[str, list[str]]  # names, by the words that come before them


def read_inputs(args: object, kwargs: Mapping[str, Any] | None) -> Inputs:
    if is_torch(args):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}; pass keywords as kwargs")
    return tuple(args), dict(kwargs or {})


def read_mask(mask: object) -> Mask | None:
    given = None if mask is None else Mask.of(mask)
    if given and given.has_padding and not given.selected.any():
        raise ValueError("the mask leaves nothing to compare; it must hold 1 for a real position")
    return given


def sentences(*all_notes: Notes) -> list[str]:
    found = (
        f"{start} {all_named(dict.fromkeys(names))}."
        for notes in all_notes
        for start, names in notes.items()
        if names
    )
    return list(dict.fromkeys(found))


@contextlib.contextmanager
def module_by_module(*models: Any) -> Iterator[None]:
    """Without compiled graphs and fused transformer layers, in which no hook can change a value."""
    torch = sys.modules["torch"]
    with contextlib.ExitStack() as stack:
        if any(may_be_compiled(model.modules()) for model in models):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        attention = torch.backends.mha
        stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        yield


def call_once(model: Any, hooks: Hooks, arguments: Arguments, observer: Observer) -> None:
    try:
        hooks.attach(observer)
        with left_as_it_was(model):
            model(*arguments.args, **arguments.kwargs)
    finally:
        hooks.remove()
