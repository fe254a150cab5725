"""The rule for a composed operation, which takes its steps on a few rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.operations import COMPOSITIONS
from tensorstats.testing._bounds.rounding import WIDEST_BOUND
from tensorstats.testing._bounds.rule import Interval, Rule
from tensorstats.testing._bounds.steps.machine import HAZARDS, Bounded, Machine
from tensorstats.testing._problems.composite import RATIONAL, Composite
from tensorstats.testing._problems.kernel import as_kernel
from tensorstats.testing._problems.types import Array, format_of, rounded

_BATCH_ELEMENTS = 2**15  # of small items, whose temporaries then stay in the cache
_MATRIX_ELEMENTS = 2**20  # of the rows of a large one, for which BLAS needs many
_STORES = 32  # which are no reason to doubt a check, as a narrow result type is none
_IN_FLOAT64 = as_kernel({"accumulate": FLOAT64, "intermediate": FLOAT64})


class Strip(NamedTuple):
    outputs: slice
    machine: Machine
    result: Bounded

    def flat(self, values: Array) -> Array:
        return np.broadcast_to(values, self.result.value.shape).ravel()


def strips(problem: Composite, hazards: tuple[str, ...] = ()) -> Iterator[Strip]:
    (batch, lengths), compose = problem.extents, COMPOSITIONS[problem.op]
    args = {name: problem.args[name] for name in problem.signature.defaults}
    items, rows = math.prod(batch) if math.prod(problem.shape) else 0, lengths.get("m", 1)
    width = max(1, *(n for axis, n in lengths.items() if axis != "m"))
    size = max(rows * width, *(math.prod(x.shape[-2:]) for x in problem.matrices))
    together, at_once = max(_BATCH_ELEMENTS // size, 1), max(_MATRIX_ELEMENTS // width, 1)
    done = 0
    for item in range(0, items, together):
        first, *others = problem.batch(np.arange(item, min(item + together, items)))
        others = [x.astype(FLOAT64) for x in others]
        count = min(together, items - item)
        for row in range(0, rows, at_once):
            machine = Machine(problem, problem.first_row + row, hazards)
            part = first[:, row : row + at_once].astype(FLOAT64)
            result = compose(
                machine, np.broadcast_to(part, (count, *part.shape[1:])), *others, **args
            )
            yield Strip(slice(done, done := done + result.value.size), machine, result)


class _Summary(NamedTuple):
    exact: Array
    lo: Array
    hi: Array
    nan: Array
    free: Array
    wide: Array


class Composed(Rule):
    problem: Composite

    def _stored(self, strip: Strip) -> tuple[Interval, Array]:
        """What rounding to the result type can give, and where that is anything at all."""
        (value, error), result = strip.result, self.problem.result
        form, is_finite = format_of(result), np.isfinite(value)
        free = strip.flat(strip.machine.undefined | is_finite & ~np.isfinite(error))
        # Any last step may underflow. The factor covers the arithmetic of the bound itself.
        error = np.where(is_finite & (error > 0), error * (1 + 2.0**-20) + form.smallest, 0)
        lo, hi = np.ravel(value - error), np.ravel(value + error)
        lo, hi = np.minimum(lo, rounded(lo, result)), np.maximum(hi, rounded(hi, result))
        if self.problem.kernel.flush_denormals:
            lo[(lo > 0) & (lo < form.smallest_normal)] = 0
            hi[(hi < 0) & (hi > -form.smallest_normal)] = 0
        nan = np.isnan(value).ravel()
        if not form.has_infinity:  # what overflows becomes NaN, or saturates
            nan |= np.isinf(lo) | np.isinf(hi)
            lo, hi = np.minimum(lo, form.largest), np.maximum(hi, -form.largest)
        return Interval(lo, hi, nan), free

    def _is_too_wide(self, strip: Strip) -> Array:
        (value, error), machine = strip.result, strip.machine
        share = min(WIDEST_BOUND + _STORES * machine.v, 1 / 2)
        floor = max(
            format_of(self.problem.result).smallest, 2**20 * machine.accumulator.smallest_normal
        )
        return np.ravel(error > np.maximum(np.abs(value), machine.natural_size) * share + floor)

    @cached_property
    @np.errstate(all="ignore")
    def _summary(self) -> _Summary:
        size = math.prod(self.problem.shape)
        summary = _Summary(*(np.empty(size, kind) for kind in (*[FLOAT64] * 3, *[np.bool] * 3)))
        for strip in strips(self.problem):
            interval, free = self._stored(strip)
            parts = np.ravel(strip.result.value), *interval, free, free | self._is_too_wide(strip)
            for whole, part in zip(summary, parts, strict=True):
                whole[strip.outputs] = part
        return summary

    @cached_property
    def exact(self) -> Array:
        return self._summary.exact

    @cached_property
    def careful(self) -> Interval:
        return Interval(*self._summary[1:4])

    @cached_property
    def unspecified(self) -> Array:
        return self._summary.free

    @property
    def inconclusive(self) -> Array:
        return self._summary.wide

    def nearest(self) -> tuple[Array, Array]:
        """The correctly rounded result, or its two candidates where float64 cannot tell."""
        problem, result = self.problem, self.problem.result
        if problem.op in RATIONAL:
            return problem.exact(result), problem.exact(result)
        if result == FLOAT64:
            raise ValueError(f"max_ulp needs the exact {problem.op}, and float64 is too coarse")
        own = Composed(replace(problem, kernel=_IN_FLOAT64, result=FLOAT64)).careful
        return rounded(own.lo, result).astype(result), rounded(own.hi, result).astype(result)

    def _may_be_nan(self, strip: Strip) -> Array:
        """A compensated or shifted total subtracts an infinity from itself. A mask is no excuse."""
        return np.asarray(np.isinf(strip.result.value).ravel() & (self.problem.op != "log_softmax"))

    def tolerates(self, actual: Array, hazards: tuple[str, ...] = HAZARDS) -> Array:
        tolerated = np.empty(actual.shape, np.bool)
        saturates = self.problem.kernel.rounding == "truncate"  # and then goes on from there
        for strip in strips(self.problem, hazards):
            values, (interval, free) = actual[strip.outputs].astype(FLOAT64), self._stored(strip)
            collapsed = rounded(
                strip.flat(np.asarray(strip.machine.collapsed)), self.problem.result
            )
            broken = strip.flat(strip.machine.broken) & (
                ~np.isfinite(values) | (values == collapsed) | saturates
            )
            nan = np.isnan(values) & self._may_be_nan(strip)
            tolerated[strip.outputs] = interval.holds(values) | free | broken | nan
        return tolerated

    def _possible(self) -> Interval:
        lo, hi, nan = (np.empty_like(part) for part in self.careful)
        for strip in strips(self.problem, HAZARDS):
            (least, most, is_nan), free = self._stored(strip)
            free = free | strip.flat(strip.machine.broken)
            lo[strip.outputs] = np.where(free, -np.inf, least)
            hi[strip.outputs] = np.where(free, np.inf, most)
            nan[strip.outputs] = is_nan | free | self._may_be_nan(strip)
        return Interval(lo, hi, nan)
