"""Sums of products, and running sums. Both are exact where their terms lie on a coarse grid."""

import math

import numpy as np

from tensorstats.testing._bounds.steps.machine import (
    Bounded,
    Machine,
    greatest,
    lowest_bits,
    total,
)
from tensorstats.testing._problems.types import Array, Format

_GLANCE = 8  # terms that are enough to tell that most data is on no grid


def _grid(x: Array, axis: int) -> Array:
    return np.asarray(lowest_bits(x).min(axis, keepdims=True, initial=np.inf))


def _holds(machine: Machine, form: Format, size: Array, grid: Array) -> Array:
    """Whether the type holds every multiple of `grid` up to `size`."""
    return np.asarray((size < grid * 2**form.bits) & (grid >= machine.least(form)))


def matmul(machine: Machine, a: Array, b: Array, stores: int = 0, scaling: float = 0) -> Bounded:
    """Each term may be stored. `scaling` is the error of a factor applied to a, b or the sum."""
    n, size_a, size_b = a.shape[-1], np.abs(a), np.abs(b)
    cut_a, lost_a = machine.cut(a, -1, is_factor=True, as_given=not scaling)
    cut_b, lost_b = machine.cut(b, -2, is_factor=True, as_given=not scaling)
    if scaling:
        lost_a, lost_b = lost_a + machine.tiny_stored, lost_b + machine.tiny_stored
    floor = n * (lost_a * lost_b + machine.tiny + (machine.tiny_stored if stores else machine.tiny))
    if np.any(lost_a) or np.any(lost_b):
        floor = floor + lost_a * total(size_b, -2) + lost_b * total(size_a)
    magnitude, roundings = (
        size_a @ size_b,
        machine.additions(n) + 3 * machine.u + stores * machine.v,
    )
    share = np.expm1(cut_a + cut_b + roundings + scaling)
    error = magnitude * share + floor * (1 + share)
    machine.may_overflow(magnitude + error, stores)
    machine.natural_size = magnitude / math.sqrt(max(n, 1))

    glance = _grid(a[..., :_GLANCE], -1) * _grid(b[:, :_GLANCE], -2)
    if not scaling and _holds(machine, machine.accumulator, magnitude, glance).any():
        grid = _grid(a, -1) * _grid(b, -2)
        exact = _holds(machine, machine.accumulator, magnitude, grid) & (lost_a + lost_b == 0)
        if stores:
            largest = greatest(size_a) * greatest(size_b, -2)
            exact &= _holds(machine, machine.intermediate, largest, grid)
        error[exact] = 0
    return Bounded(a @ b, error)


def cumsum(machine: Machine, x: Array) -> Bounded:
    magnitude, terms = np.cumsum(np.abs(x), -1), np.arange(1, x.shape[-1] + 1)
    cut, lost = machine.cut(x, -1, is_factor=False)
    share = np.expm1(cut + machine.additions(terms.size, terms) + 2 * machine.u)
    error = magnitude * share + terms * (lost + machine.tiny) * (1 + share)
    machine.may_overflow(magnitude + error)
    machine.natural_size = magnitude / np.sqrt(terms)
    error[_holds(machine, machine.accumulator, magnitude, _grid(x, -1)) & (lost == 0)] = 0
    return Bounded(np.cumsum(x, -1), error)
