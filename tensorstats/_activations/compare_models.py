"""Runs two models on the same input, and compares their outputs layer by layer."""

import contextlib
import copy
import operator
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tensorstats._activations.capture import passes
from tensorstats._activations.capture.guards import is_compiled
from tensorstats._activations.capture.hooks import Hooks, Observer
from tensorstats._activations.capture.isolation import Arguments, copy_in_type, working_type
from tensorstats._activations.capture.masks import CurrentMask
from tensorstats._activations.capture.outputs import UNREADABLE
from tensorstats._activations.capture.passes import Inputs, Notes
from tensorstats._activations.capture.renaming import Renaming
from tensorstats._activations.comparison import ModelComparison
from tensorstats._activations.output_errors import Errors, Outputs, epsilon
from tensorstats._activations.own_errors import InputsAndOutputs, OwnErrors, Sites
from tensorstats._activations.views.notes import words
from tensorstats._checkpoints.diff import Rename
from tensorstats._checkpoints.include import Include
from tensorstats._inputs.tensors import dtype_name
from tensorstats._public import public


def _run(
    model: Any, other: Any, hooks: Hooks, inputs: Inputs, new_observer: Callable[[], Observer]
) -> tuple[Any, Notes]:
    """Calls a model with as few casts as it takes. Returns the observer, and what was assumed."""
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy
    unbuilt = [name for name, parameter in model.named_parameters() if is_lazy(parameter)]
    arguments = Arguments(inputs, model, other)
    try:
        passes.call_once(model, hooks, arguments, observer := new_observer())
    except (RuntimeError, TypeError, ValueError):
        if not arguments.spared:
            raise
        arguments = Arguments(inputs, model)
        passes.call_once(model, hooks, arguments, observer := new_observer())
    return observer, {
        f"The cast to {dtype_name(working_type(model)[0])} rounded the input": arguments.rounded,
        "Both models were given the same object, which cannot be copied, in": arguments.shared,
        "This call gave random first values to": unbuilt,
    }


def _healthy(
    actual: Any,
    reference: Any,
    hooks_of: Callable[[Any], Hooks],
    inputs: Inputs,
    expected: InputsAndOutputs,
    found: OwnErrors,
) -> Sites | None:
    """What rounding alone does at each site: the reference against itself in another type."""
    float32 = sys.modules["torch"].float32
    ours, theirs = (max(types, key=epsilon, default=float32) for types in found.types)
    dtype = ours if epsilon(ours) > epsilon(theirs) else float32
    if max(epsilon(ours), epsilon(theirs)) <= epsilon(float32):
        return None
    try:
        twin = copy_in_type(reference, dtype, actual)
        observer = partial(OwnErrors, expected, lambda module, name: name, None)
        sites: Sites = _run(twin, reference, hooks_of(twin), inputs, observer)[0].sites
    except (*UNREADABLE, copy.Error) as error:
        start = f"The rounding is a guess, as no copy of the reference ran in {dtype_name(dtype)}"
        cause = str(error).partition("\n")[0][:200]
        found.doubts[f"{start} ({cause}), for"] = [""]
        return None
    return sites


@public
def compare_models(
    actual: Any,
    reference: Any,
    args: object = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    include: Include = None,
    channel_axis: int | None = None,
    mask: object = None,
    isolate: bool = False,
    rename: Rename = None,
) -> ModelComparison:
    """The error of each module's output, its worst channel, and the first jump in the error.

    Parameters
    ----------
    actual, reference : torch.nn.Module
        The reference's outputs are held on the host until they are compared.
    args, kwargs : tuple and mapping
        Each model is called with a deep copy of these. If the models' types differ, floating
        tensors are cast, except those such as timesteps that the model also takes as they are.
    include : optional
        The modules to compare, as for `watch`. By default all.
    channel_axis : int, optional
        By default 1 for four axes or more, and else the last.
    mask : array of 0 and 1, optional
        Leaves out the padding, as `Run.masked` does.
    isolate : bool
        Feeds each module of `actual` the reference's inputs, so that its error is its own, and
        `first_jump` is the innermost module whose error is over twice its rounding. To measure
        that, a copy of the reference runs in the other type.
    rename : mapping or function, optional
        Gives the reference's name for a module of `actual`. In a mapping, a module's new name
        also holds for those within it.

    Returns
    -------
    ModelComparison

    Examples
    --------
    >>> import torch
    >>> reference = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Identity())
    >>> actual = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU())
    >>> ts.compare_models(actual, reference, (torch.tensor([[-1.0, 1.0]]),)).first_jump
    '1'
    """
    padding = CurrentMask()
    hooks_of = partial(Hooks, purpose="compare_models", padding=padding)
    theirs, ours = (hooks_of(model, None).included for model in (reference, actual))
    twin_of = Renaming(ours, rename)
    includes = (include, include) if rename is None else twin_of.includes(include, theirs)
    hooks = list(map(hooks_of, (reference, actual), includes))
    inputs, given = passes.read_inputs(args, kwargs), passes.read_mask(mask)
    axis = None if channel_axis is None else operator.index(channel_axis)
    keeper, judge = (InputsAndOutputs, OwnErrors) if isolate else (Outputs, Errors)
    with passes.module_by_module(actual, reference) if isolate else contextlib.nullcontext():
        expected, assumed = _run(reference, actual, hooks[0], inputs, keeper)
        padding.mask = given
        found, also = _run(
            actual, reference, hooks[1], inputs, lambda: judge(expected, twin_of, axis)
        )
        errors, own = found.errors, None
        if isolate:
            selected = partial(hooks_of, include=includes[0])
            errors, own = found.own(_healthy(actual, reference, selected, inputs, expected, found))
            compiled = [name for name, module in ours.items() if is_compiled(module)]
            also["Modules were isolated without torch.compile, which is on for"] = compiled
    unseen = found.unseen | {"Only the reference has": list(found.tensors)}
    for each in hooks:
        unseen |= {words(why): names for why, names in each.silent().items() if why != "uncalled"}
    notes = passes.sentences(unseen, found.doubts, assumed, also)
    if not errors:
        raise ValueError(" ".join(["the models share no floating output.", *notes]))
    unseen_count = len({name for names in unseen.values() for name in names})
    return ModelComparison(errors, found.rounding(), notes, unseen_count, own)
