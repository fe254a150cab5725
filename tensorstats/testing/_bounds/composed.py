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
from tensorstats.testing._bounds.steps.machine import HAZARDS, Bounded, Machine, greatest
from tensorstats.testing._problems.composite import RATIONAL, Composite
from tensorstats.testing._problems.kernel import as_kernel
from tensorstats.testing._problems.types import Array, format_of, rounded

_BATCH_ELEMENTS = 2**15  # of small items, whose temporaries then stay in the cache
_MATRIX_ELEMENTS = 2**20  # of the rows of a large one, for which BLAS needs many
_STORES = 32  # which are no reason to doubt a check, as a narrow result type is none
_SHIFTED = ("softmax", "log_softmax", "cross_entropy", "logsumexp")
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
    undefined: Array
    wide: Array
    unjudged: Array


class Composed(Rule):
    problem: Composite

    def _stored(self, strip: Strip, is_free: Array | bool = False) -> Interval:
        """What rounding to the result type can give. A free row has no bound."""
        (value, error), result, limits = strip.result, self.problem.result, strip.machine.limits
        form, is_finite = format_of(result), np.isfinite(value)
        is_free = is_free | is_finite & ~np.isfinite(error)
        # Any last step may underflow. The factor covers the arithmetic of the bound itself.
        error = np.where(is_finite & (error > 0), error * (1 + 2.0**-20) + form.smallest, 0)
        lo, hi = np.where(is_free, -np.inf, value - error), np.where(is_free, np.inf, value + error)
        nan = strip.flat(np.isnan(value) | is_free & (limits is None))
        lo, hi = (np.ravel(np.clip(end, *limits) if limits else end) for end in (lo, hi))
        lo, hi = np.minimum(lo, rounded(lo, result)), np.maximum(hi, rounded(hi, result))
        if self.problem.kernel.flush_denormals:
            lo[(lo > 0) & (lo < form.smallest_normal)] = 0
            hi[(hi < 0) & (hi > -form.smallest_normal)] = 0
        if not form.has_infinity:  # what overflows becomes NaN, or saturates
            nan = nan | np.isinf(lo) | np.isinf(hi)
            lo, hi = np.minimum(lo, form.largest), np.maximum(hi, -form.largest)
        return Interval(lo, hi, nan)

    def _is_wider(self, strip: Strip, share: float) -> Array:
        """Whether the bound is over this share of the result's natural size, or there is none."""
        (value, error), machine = strip.result, strip.machine
        floor = max(
            format_of(self.problem.result).smallest, 2**20 * machine.accumulator.smallest_normal
        )
        is_narrow = error <= np.maximum(np.abs(value), machine.natural_size) * share + floor
        return strip.flat(machine.undefined | np.isfinite(value) & ~is_narrow)

    @cached_property
    @np.errstate(all="ignore")
    def _summary(self) -> _Summary:
        size = math.prod(self.problem.shape)
        summary = _Summary(*(np.empty(size, kind) for kind in (*[FLOAT64] * 3, *[np.bool] * 4)))
        for strip in strips(self.problem):
            share = min(WIDEST_BOUND + _STORES * strip.machine.v, 1 / 2)
            parts = (
                *(np.ravel(strip.result.value), *self._stored(strip)),
                *(strip.flat(strip.machine.undefined), self._is_wider(strip, share)),
                self._is_wider(strip, 1),
            )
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
        return self._summary.undefined

    @property
    def inconclusive(self) -> Array:
        return self._summary.wide

    @property
    def unjudged(self) -> Array:
        return self._summary.unjudged

    def nearest(self) -> tuple[Array, Array, Array]:
        """The correctly rounded result, or its two candidates; and where float64 has no idea."""
        problem, result, top = self.problem, self.problem.result, np.zeros(1)
        if problem.op in RATIONAL:
            return problem.exact(result), problem.exact(result), self.unspecified
        if result == FLOAT64:
            raise ValueError(f"max_ulp needs the exact {problem.op}, and float64 is too coarse")
        if problem.op in _SHIFTED:  # the bound grows with the maximum, so that is taken out
            x = problem.x.astype(FLOAT64)
            top = np.nan_to_num(greatest(x, initial=-np.inf), posinf=0, neginf=0)
            problem = problem.with_inputs(x - top, *problem.others)
        own = Composed(replace(problem, kernel=_IN_FLOAT64, result=FLOAT64))
        lo, hi, _ = own.careful
        if problem.op == "logsumexp":
            lo, hi = (
                np.where(np.isinf(end), end, np.nextafter(end + top.ravel(), outwards))
                for end, outwards in ((lo, -np.inf), (hi, np.inf))
            )
        below, above = (rounded(end, result).astype(result) for end in (lo, hi))
        return below, above, own.inconclusive | self.unspecified

    def _may_be_nan(self, strip: Strip) -> Array:
        """A compensated or shifted total subtracts an infinity from itself. A mask is no excuse."""
        return np.asarray(np.isinf(strip.result.value).ravel() & (self.problem.op != "log_softmax"))

    def _plain(self, hazards: tuple[str, ...]) -> Iterator[tuple[slice, Interval, Array, Array]]:
        """With the outputs that may also be infinite, and what else they may be, or NaN."""
        for strip in strips(self.problem, hazards):
            machine, result = strip.machine, self.problem.result
            lo, hi, nan = self._stored(strip, machine.saturated)
            broken = strip.flat(machine.broken)
            collapsed = np.where(broken, rounded(strip.flat(machine.collapsed), result), np.nan)
            interval = Interval(lo, hi, nan | broken | self._may_be_nan(strip))
            yield strip.outputs, interval, broken, collapsed

    def tolerates(self, actual: Array, hazards: tuple[str, ...] = HAZARDS) -> Array:
        tolerated = np.array(self.unspecified)
        for outputs, interval, broken, collapsed in self._plain(hazards):
            values = actual[outputs].astype(FLOAT64)
            tolerated[outputs] |= interval.holds(values) | (values == collapsed)
            tolerated[outputs] |= broken & np.isinf(values)
        return tolerated

    @cached_property
    def _hull(self) -> tuple[Interval, Array]:
        lo, hi, nan, inf = (np.empty_like(part) for part in (*self.careful, self.unspecified))
        for outputs, (least, most, is_nan), broken, collapsed in self._plain(HAZARDS):
            lo[outputs], hi[outputs] = np.fmin(least, collapsed), np.fmax(most, collapsed)
            nan[outputs], inf[outputs] = is_nan, broken
        return Interval(lo, hi, nan), inf & format_of(self.problem.result).has_infinity

    def _possible(self) -> Interval:
        return self._hull[0]

    @property
    def may_be_infinite(self) -> Array:
        """By overflow on the way. An interval that reached so far would hold every wrong result."""
        return self._hull[1]

    @property
    @np.errstate(all="ignore")
    def cannot_fail(self) -> bool:
        """Whether a plain kernel may give anything of the results' size, in most outputs."""
        (lo, hi, _), ends = self.interval(), np.abs(self.careful[:2])
        size = ends.max(initial=0, where=np.isfinite(ends))
        return 2 * int(np.count_nonzero(hi - lo > 2 * size)) > lo.size
