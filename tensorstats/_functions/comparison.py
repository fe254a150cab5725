"""How far one tensor is from another. csrc/kernels/error_metrics.c measures it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns: Python numbers when everything is reduced, else NumPy arrays.

    All but the last field are over the pairs of elements that are both finite.
    """

    max_abs: Any
    """The greatest difference."""
    max_ulp: Any
    """The greatest, in steps of the actual tensor's type at the reference's value."""
    rel_l2: Any
    """The norm of the differences over the reference's norm."""
    sqnr_db: Any
    """The ratio of the reference's power to that of the differences, in decibels."""
    cosine: Any
    """Of the angle between the two: 1 if both are all zeros, and 0 if only one is."""
    worst_index: Any
    """Where `max_abs` first occurs, as `argmax` counts positions; -1 with no finite pair."""
    nonfinite_mismatch_count: Any
    """The pairs in which a NaN or an infinity meets anything but its like."""


def decibels(signal: Any, noise: Any) -> Any:
    """Infinite where there is no noise."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(noise == 0, np.inf, 10 * (np.log10(signal) - np.log10(noise)))


@in_default_float_mode
def compare(
    actual: object,
    reference: object,
    axis: _Axis = None,
    *,
    where: object = None,
    device: str | Device | None = None,
) -> Comparison:
    """The error of a tensor against a reference of its shape and of any type. Runs on the CPU."""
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
