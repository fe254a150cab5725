"""How far one tensor is from another. csrc/kernels/error_metrics.c measures it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._inputs.types import Count, Counts, Reals, Value

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis, _Options


@dataclass(frozen=True, eq=False)
class Comparison(Generic[Count, Value]):
    """What `compare` returns: Python numbers when everything is reduced, else NumPy arrays.

    All but the last field are over the pairs of elements that are both finite.

    Examples
    --------
    >>> comparison = ts.compare([1.0, 2.5], [1.0, 2.0])
    >>> comparison.max_abs, comparison.worst_index
    (0.5, 1)
    """

    max_abs: Value
    """The greatest difference."""
    max_ulp: Value
    """The greatest, in steps of the actual tensor's type at the reference's value."""
    rel_l2: Value
    """The norm of the differences over the reference's norm."""
    sqnr_db: Value
    """The ratio of the reference's power to that of the differences, in decibels."""
    cosine: Value
    """Of the angle between the two: 1 if both are all zeros, and 0 if only one is."""
    worst_index: Count
    """Where `max_abs` first occurs, as `argmax` counts positions; -1 with no finite pair."""
    nonfinite_mismatch_count: Count
    """The pairs in which a NaN or an infinity meets anything but its like."""


def decibels(signal: Any, noise: Any) -> Any:
    """Infinite where there is no noise."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(noise == 0, np.inf, 10 * (np.log10(signal) - np.log10(noise)))


@overload
def compare(
    actual: object, reference: object, axis: None = None, **options: Unpack[_Options]
) -> Comparison[int, float]: ...
@overload
def compare(
    actual: object, reference: object, axis: _Axis, **options: Unpack[_Options]
) -> Comparison[Counts, Reals]: ...
@in_default_float_mode
def compare(
    actual: object,
    reference: object,
    axis: _Axis = None,
    *,
    where: object = None,
    device: str | Device | None = None,
) -> Comparison:
    """The error of a tensor against a reference.

    Parameters
    ----------
    actual, reference : arrays or tensors
        They have one shape, and any two types.
    axis, where
        As for `sum`.
    device : None or "cpu"
        It runs only on the CPU.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> x = np.float32([[1, 2049], [1, 3]])
    >>> ts.compare(x.astype(np.float16), x, axis=1).max_abs
    array([1., 0.])
    """
    found = _tensorstats.compare(actual, reference, axis, where, device)
    signal, noise = found["signal"], found["noise"]
    with np.errstate(all="ignore"):
        norms = np.sqrt(signal) * np.sqrt(found["actual_signal"])
        cosine = np.where(norms == 0, 0, np.clip(found["products"] / norms, -1, 1))
        rel_l2 = np.where(noise == 0, 0, np.sqrt(noise) / np.sqrt(signal))
    fields = (
        np.maximum(found["max_abs"], 0),
        found["max_ulp"].copy(),
        rel_l2,
        decibels(signal, noise),
        np.where(noise == 0, 1, cosine),
        found["worst_position"].astype(np.int64),
        found["mismatches"].astype(np.int64),
    )
    return Comparison(*(field if found.ndim else field.item() for field in fields))
