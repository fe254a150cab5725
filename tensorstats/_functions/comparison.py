"""How far one tensor is from another. csrc/kernels/error_metrics.c measures it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstats import _tensorstats
from tensorstats._functions.float_mode import in_default_float_mode
from tensorstats._functions.stats import stats
from tensorstats._inputs.devices import CPU_INDEX, device_index
from tensorstats._inputs.sources import Source, open_source
from tensorstats._inputs.types import FLOAT64

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis

_SUMS, _MAX_ABS, _MAX_ULP, _POSITION, _MISMATCHES = slice(4), 4, 5, 6, 7  # as in C's Differences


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


def gain_for(*sources: Source) -> float:
    """A power of two that keeps sums of squares in range. Only float64 elements need one."""
    wide = [source.over(None).states() for source in sources if source.dtype == FLOAT64]
    peak = np.nanmax([0, *(stats(states, ()).absmax for states in wide)])
    if len(wide) < len(sources):
        peak = max(peak, 1)
    return math.ldexp(1, min(400 - math.frexp(peak)[1], 1000)) if wide else 1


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
    if device is not None and device_index(device) != CPU_INDEX:
        raise _tensorstats.DeviceError("compare has no Vulkan kernel; pass device='cpu' or None")
    ours, theirs = open_source(actual, where, "cpu"), open_source(reference, None, "cpu")
    if ours.shape != theirs.shape:
        raise ValueError(f"actual has shape {ours.shape}, but reference has shape {theirs.shape}")
    ours, theirs = ours.over(axis), theirs.over(axis)
    findings = np.zeros((ours.outputs, _tensorstats.deviation_parts(ours.length), 8))
    findings[..., _MAX_ABS] = findings[..., _POSITION] = -1
    if ours.operands.data.size:
        _tensorstats.measure_differences(ours, theirs, gain_for(ours, theirs), findings)

    signal, noise, actual_signal, products = _tensorstats.sum(findings[..., _SUMS], 1).T
    worst = findings[np.arange(ours.outputs), findings[..., _MAX_ABS].argmax(axis=1)]
    with np.errstate(all="ignore"):
        norms = np.sqrt(signal) * np.sqrt(actual_signal)
        cosine = np.where(norms == 0, 0, np.clip(products / norms, -1, 1))
        rel_l2 = np.where(noise == 0, 0, np.sqrt(noise) / np.sqrt(signal))
    fields = (
        np.maximum(worst[:, _MAX_ABS], 0),
        findings[..., _MAX_ULP].max(axis=1),
        rel_l2,
        decibels(signal, noise),
        np.where(noise == 0, 1, cosine),
        worst[:, _POSITION].astype(np.int64),
        findings[..., _MISMATCHES].sum(axis=1).astype(np.int64),
    )
    shape = ours.kept_shape
    return Comparison(*(field.reshape(shape) if shape else field.item() for field in fields))
