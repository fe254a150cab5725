"""What the rules for rounded results share. docs/bounds.md states the model that they follow."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._bounds.rule import Interval, Rule
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array, format_of, holds, rounded

EXTRA_ROUNDINGS = 2  # roundings beyond the additions, as Kahan's loop needs
LARGEST = format_of(FLOAT64).largest
_OWN_ERROR = 2.0**-50  # of the float64 arithmetic that evaluates a bound
WIDEST_BOUND = 1 / 16  # the largest share of a result's natural size that its bound may be
CHUNK = 2**13  # elements whose temporaries stay in the cache


class Hazards(NamedTuple):
    """What else a plain kernel may give: a wider span, NaN, and either infinity."""

    lo: Array
    hi: Array
    nan: Any
    posinf: Any
    neginf: Any = False


class Rounded(Rule):
    """A subclass bounds the result for finite elements, before its last rounding."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.format = format_of(problem.accumulator)
        self.result_format = format_of(problem.result)
        self.flushes = problem.kernel.flush_denormals
        # The roundings that bring an element into the accumulator's type.
        self.conversions = int(not holds(problem.accumulator, problem.x.dtype))
        # The absolute error of an operation whose result underflows, and that of an element.
        self.underflow = self.format.smallest_normal if self.flushes else self.format.smallest
        self.input_error = self.conversions * self.underflow
        if self.flushes and is_float(problem.x.dtype):
            self.input_error += format_of(problem.x.dtype).smallest_normal

    @abstractmethod
    def span(self) -> tuple[Array, Array]:
        """The least and the greatest result of a careful kernel."""

    @abstractmethod
    def hazards(self, lo: Array, hi: Array) -> Hazards:
        """What a plain kernel may give, where a careful one gives lo to hi."""

    def natural_size(self, part: slice) -> Array:
        """How large these results are, or would be but for a chance cancellation."""
        return np.abs(self.exact[part])

    @cached_property
    def exact(self) -> Array:
        return self.problem.exact(FLOAT64)

    @cached_property
    def terms(self) -> int:
        """The most elements that one output combines."""
        problem = self.problem
        most = problem.length if problem.selected is None else int(problem.count.max(initial=0))
        return max(most, 1)

    @cached_property
    def depth(self) -> int:
        """The most additions that one element takes part in."""
        return min(self.problem.kernel.depth(self.problem.length), self.terms - 1)

    def growth(self, roundings: float) -> float:
        """The largest relative error of so many roundings in the accumulator."""
        return math.expm1(min(roundings * math.log1p(self.format.unit), 300))

    def mean_growth(self, terms: float) -> float:
        """The error of a mean of so many terms, as a share of their mean magnitude."""
        per_merge = 3 if self.terms <= 2**self.format.bits else 5  # the counts are rounded too
        merges = per_merge * math.log2(max(terms, 1))
        return self.growth(min(self.depth, terms) + merges + self.conversions + 3)

    @cached_property
    def last_step_error(self) -> tuple[float, float]:
        """The relative and the absolute error of a last step taken in a narrower result type."""
        form = self.result_format
        if holds(self.problem.result, self.problem.accumulator):
            return 0.0, 0.0
        return (1 + form.unit) ** 2 - 1, form.smallest_normal if self.flushes else form.smallest

    def is_on_grid(self, total: Array, power: int = 1) -> bool:
        """Whether the accumulator holds every partial sum of |x|**power, given their total."""
        top = float(np.fmax.reduce(total, initial=0))
        if top == 0 or top > self.format.largest:
            return top == 0 and not self.exact.any() and not self._absmax.any()
        # With top below 2**exponent, the finest step for which 2**bits steps reach that far.
        step = math.ldexp(1, -((self.format.bits - math.frexp(top)[1]) // power))
        step = max(step, self.input_error, self.underflow ** (1 / power) * power)
        step = math.ldexp(1, math.ceil(math.log2(step)))
        problem = self.problem
        operands = [problem.x, np.True_ if problem.selected is None else problem.selected]
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for chunk, selected in np.nditer(operands, flags, buffersize=CHUNK):
            values = chunk.astype(FLOAT64)
            off_grid = np.abs(np.rint(values / step) * step - values) > 0
            if np.any(off_grid & selected):  # data that was not built for this fails at once
                return False
        return is_float(problem.x.dtype) or top < 2**53

    @cached_property
    def _absmax(self) -> Array:
        return self.problem.reduce("absmax", initial=0).astype(FLOAT64)

    @cached_property
    def special(self) -> Array:
        """The outputs that a NaN, an infinity or a lack of elements decides."""
        finite = np.isfinite(self.exact)
        if finite.all():
            return ~finite
        return np.asarray(np.isnan(self.exact) | ~np.isfinite(self._absmax))

    @cached_property
    def centre(self) -> Array:
        """The exact result, held within float64 so that bounds can be taken from it."""
        return np.clip(self.exact, -LARGEST, LARGEST)

    def _stored(self, lo: Array, hi: Array) -> Interval:
        """A span, widened to the values that rounding it to the result type can give."""
        form, result = self.result_format, self.problem.result
        if lo is not hi:
            lo, hi = lo - np.abs(self.centre) * _OWN_ERROR, hi + np.abs(self.centre) * _OWN_ERROR
        lo, hi = np.minimum(lo, rounded(lo, result)), np.maximum(hi, rounded(hi, result))
        if self.flushes:
            lo = np.where((lo > 0) & (lo < form.smallest_normal), 0, lo)
            hi = np.where((hi < 0) & (hi > -form.smallest_normal), 0, hi)
        if self.special.any():
            lo, hi = np.where(self.special, self.exact, lo), np.where(self.special, self.exact, hi)
        nan = np.isnan(self.exact)
        if not form.has_infinity:  # what overflows becomes NaN, or saturates
            nan |= np.isinf(lo) | np.isinf(hi)
            lo, hi = np.minimum(lo, form.largest), np.maximum(hi, -form.largest)
        return Interval(lo, hi, nan)

    @cached_property
    def _span(self) -> tuple[Array, Array]:
        return self.span()

    @cached_property
    def careful(self) -> Interval:
        return self._stored(*self._span)

    @cached_property
    def plain(self) -> Hazards:
        """What a plain kernel may give, after its last rounding."""
        hazards, finite = self.hazards(*self._span), ~self.special
        lo, hi, nan = self._stored(hazards.lo, hazards.hi)
        lo, hi = np.fmin(lo, self.careful.lo), np.fmax(hi, self.careful.hi)
        # A compensated, running or scaled total turns an infinite element into NaN.
        nan = nan | self.special | hazards.nan
        return Hazards(lo, hi, nan, finite & hazards.posinf, finite & hazards.neginf)

    def tolerates(self, actual: Array) -> Array:
        plain, values = self.plain, actual.astype(FLOAT64)
        infinite = (values == np.inf) & plain.posinf | (values == -np.inf) & plain.neginf
        return np.asarray(Interval(*plain[:3]).holds(values) | infinite)

    def _possible(self) -> Interval:
        lo, hi, nan, posinf, neginf = self.plain
        return Interval(np.where(neginf, -np.inf, lo), np.where(posinf, np.inf, hi), nan)

    @cached_property
    def unspecified(self) -> Array:
        has_identity = self.problem.base not in ("mean", "var", "std")
        rule = self.problem.conventions.empty
        return self.problem.is_empty & (rule == "any" or (rule == "identity" and not has_identity))

    def strips(self) -> Iterator[slice]:
        """The outputs, a cache-sized slice at a time, since there may be millions."""
        return (slice(first, first + CHUNK) for first in range(0, self.exact.size, CHUNK))

    def radius(self, part: slice) -> Array:
        """How far the span reaches above these results."""
        return np.asarray(self._span[1][part] - self.centre[part])

    def is_too_wide(self, part: slice) -> Array:
        size = np.abs(self.exact[part])
        # A narrow result type is no reason to doubt a check, and neither is one that underflows.
        radius = self.radius(part) - (
            size * self.last_step_error[0] + self.result_format.smallest_normal
        )
        wide = (radius > self.natural_size(part) * WIDEST_BOUND) | (size > 0) & (radius > size)
        if np.isinf(size).any():  # beyond float64, where only the inner end can be measured
            lo, hi = self._span
            wide |= np.isinf(size) & (np.maximum(lo[part], -hi[part]) < LARGEST / 2)
        return np.asarray(wide)

    @property
    def inconclusive(self) -> Array:
        wide = np.empty(self.exact.size, np.bool)
        for part in self.strips():
            wide[part] = self.is_too_wide(part)
        return np.asarray(wide & ~self.special | self.unspecified)


class Centred(Rounded):
    """The span reaches as far either way, so the usual case can be judged strip by strip."""

    @cached_property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether no operation rounds, in any order."""

    @abstractmethod
    def bound(self, part: slice) -> Array:
        """The greatest error of these results, unless they are exact."""

    def radius(self, part: slice) -> Array:
        return np.zeros_like(self.exact[part]) if self.is_exact else self.bound(part)

    def span(self) -> tuple[Array, Array]:
        if self.is_exact:
            return self.exact, self.exact
        radius = self.bound(slice(None))
        return self.centre - radius, self.centre + radius

    def accepts(self, actual: Array) -> Array:
        def is_within(part: slice) -> bool:
            room = self.radius(part) - np.abs(actual[part] - self.exact[part])
            return bool(room.min() >= 0 and room.max() < np.inf)

        if all(map(is_within, self.strips())):
            return np.ones(actual.size, np.bool)
        return super().accepts(actual)
