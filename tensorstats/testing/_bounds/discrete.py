"""Rules for results that involve no rounding: extrema, positions, counts and integers."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorstats._inputs.types import FLOAT64, DType, is_float
from tensorstats.testing._bounds.rule import Interval, Rule
from tensorstats.testing._problems.problem import NoAnswerError, Problem
from tensorstats.testing._problems.types import Array, format_of, limits_of


def _widened(values: Array) -> Array:
    kind = (
        FLOAT64 if is_float(values.dtype) else np.uint64 if values.dtype.kind == "u" else np.int64
    )
    return values.astype(kind, copy=False)


def _flushed_below(problem: Problem) -> float:
    """The magnitude below which the kernel may take an element for zero."""
    flushes = problem.kernel.flush_denormals and is_float(problem.x.dtype)
    return format_of(problem.x.dtype).smallest_normal if flushes else 0.0


def _refuse_empty(problem: Problem, cure: str = "") -> None:
    if problem.is_empty.any():
        raise NoAnswerError(f"{problem.op} of no elements has no answer{cure}")


class Extremum(Rule):
    @cached_property
    def exact(self) -> Array:
        problem = self.problem
        op = problem.base
        if (initial := problem.args.get("initial")) is not None:
            return _widened(problem.reduce(op, initial=initial))
        if problem.conventions.empty == "nan":
            _refuse_empty(problem, "; pass initial=, or conventions with empty='identity'")
        least, most = limits_of(problem.x.dtype)
        values = _widened(problem.reduce(op, initial={"max": least, "min": most, "absmax": 0}[op]))
        if problem.selected is problem.where:
            return values
        return np.where((problem.count == 0) & ~problem.is_empty, np.nan, values)

    @cached_property
    def careful(self) -> Interval:
        exact, limit = self.exact, _flushed_below(self.problem)
        if not limit:
            return Interval(exact, exact, exact != exact)
        denormal, reach = np.abs(exact) < limit, np.nextafter(limit, 0)
        lo, hi = np.where(denormal, -reach, exact), np.where(denormal, reach, exact)
        return Interval(lo, hi, exact != exact)

    @cached_property
    def unspecified(self) -> Array:
        problem = self.problem
        has_nan_rule = problem.op != problem.base or problem.conventions.nan == "propagate"
        return np.asarray(super().unspecified | (self.exact != self.exact) & (not has_nan_rule))

    def accepts(self, actual: Array) -> Array:
        accepted = super().accepts(actual)
        if self.problem.conventions.signed_zeros == "any" or _flushed_below(self.problem):
            return accepted
        same_sign = np.signbit(actual.astype(FLOAT64)) == np.signbit(self.exact)
        return np.asarray(accepted & (same_sign | (self.exact != 0) | self.unspecified))


class Position(Rule):
    @cached_property
    def exact(self) -> Array:
        problem = self.problem
        _refuse_empty(problem)
        where = problem.selected
        if where is not None and not problem.count.all():  # any index serves a row of skipped NaNs
            where = where | problem.spread(problem.count == 0)
        if problem.conventions.ties != "last":
            return problem.reduce_where(problem.base, where)
        where = None if where is None else np.flip(where, problem.axes)
        backwards = replace(problem, x=np.flip(problem.x, problem.axes))
        return problem.length - 1 - backwards.reduce_where(problem.base, where)

    @cached_property
    def _extreme(self) -> Array:
        least, most = limits_of(self.problem.x.dtype)
        op = self.problem.base.removeprefix("arg")
        return self.problem.reduce(op, initial=least if op == "max" else most)

    @cached_property
    def unspecified(self) -> Array:
        problem = self.problem
        if problem.op == problem.base and problem.conventions.nan == "any":
            return np.asarray(self._extreme != self._extreme)
        return np.asarray(problem.count == 0)

    @cached_property
    def choices(self) -> Array:
        """For each output and each index, whether the conventions allow it."""
        problem, limit = self.problem, _flushed_below(self.problem)
        x, extreme = problem.x, problem.spread(self._extreme)
        tied = np.zeros(x.shape, np.bool)
        if problem.conventions.ties == "any":
            tied |= (x == extreme) | (x != x) & (extreme != extreme)
        if limit:  # the index may be that of any denormal, but equal zeros still follow the rule
            denormal = np.abs(x) < limit
            any_nonzero = problem.reduce_where("count_nonzero", denormal) > 0
            tied |= denormal & (np.abs(extreme) < limit) & problem.spread(any_nonzero)
        choices = problem.by_output(np.asarray(problem.selected_among(tied))).reshape(
            self.exact.size, problem.length
        )
        choices[np.arange(self.exact.size), self.exact] = True
        choices[self.unspecified] = True
        return choices

    def accepts(self, actual: Array) -> Array:
        accepted = super().accepts(actual)
        if accepted.all():
            return accepted
        index = np.clip(actual.astype(np.int64), 0, self.problem.length - 1)
        return np.asarray(accepted | (index == actual) & self.choices[np.arange(index.size), index])


class Count(Rule):
    @cached_property
    def exact(self) -> Array:
        return self.problem.reduce("count_nonzero")

    @cached_property
    def careful(self) -> Interval:
        problem, limit = self.problem, _flushed_below(self.problem)
        if not limit:
            return Interval(self.exact, self.exact)
        denormals = problem.reduce_where(
            "count_nonzero", problem.selected_among(np.abs(problem.x) < limit)
        )
        return Interval(self.exact - denormals, self.exact)


class IntegerTotal(Rule):
    @cached_property
    def _held_in(self) -> DType:
        stated, result = self.problem.kernel.accumulate, self.problem.result
        return stated if stated is not None and stated.itemsize < result.itemsize else result

    @cached_property
    def _wrapped(self) -> Array:
        return _widened(self.problem.reduce(self.problem.op, dtype=self._held_in, overflow="wrap"))

    @cached_property
    def _excess(self) -> Array:
        """1 where the total is above its type, -1 where it is below, and 0 where it fits."""
        # Wrapping moves a total by 2**bits or more, and rounding one that fits by far less.
        moved = self.problem.exact(FLOAT64) - self._wrapped
        return np.asarray(np.sign(moved) * (np.abs(moved) > limits_of(self._held_in)[1] / 2))

    @cached_property
    def exact(self) -> Array:
        if self.problem.conventions.overflow != "saturate":
            return self._wrapped
        least, most = limits_of(self._held_in)
        return np.where(self._excess > 0, most, np.where(self._excess < 0, least, self._wrapped))

    @cached_property
    def unspecified(self) -> Array:
        if self.problem.conventions.overflow != "any":
            return super().unspecified
        return np.asarray(super().unspecified | (self._excess != 0))

    @property
    def must_raise(self) -> bool:
        return self.problem.conventions.overflow == "raise" and bool(self._excess.any())

    def accepts(self, actual: Array) -> Array:
        accepted = super().accepts(actual)
        return accepted & (self._excess == 0) if self.must_raise else accepted


class IntegerRange(Rule):
    @cached_property
    def exact(self) -> Array:
        return _widened(self.problem.exact(self.problem.result))

    @cached_property
    def unspecified(self) -> Array:
        return np.zeros(self.problem.shape, np.bool)
