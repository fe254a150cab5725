"""Error bounds for sums, means, norms, products and ranges, as docs/bounds.md derives them."""

import math
from functools import cached_property

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds import rounding
from tensorstats.testing._bounds.rounding import EXTRA_ROUNDINGS, Centred, Hazards, Rounded
from tensorstats.testing._problems.types import Array


class Sum(Centred):
    @cached_property
    def magnitude(self) -> Array:
        """The sum of |x|, which is infinite if float64 cannot hold it."""
        return self.problem.reduce("norm", ord=1, dtype=FLOAT64)

    def share_of_magnitude(self, share: float | Array, part: slice) -> Array:
        product = self.magnitude[part] * share
        if not self._outgrows_float64:
            return product
        return np.asarray(np.fmin(product, self.terms * share * self._absmax[part]))

    @cached_property
    def _outgrows_float64(self) -> bool:
        return bool(np.isinf(self.magnitude).any())

    @cached_property
    def error(self) -> float:
        return self.growth(self.depth + self.conversions + EXTRA_ROUNDINGS)

    @cached_property
    def is_exact(self) -> bool:
        return self.is_on_grid(self.magnitude)

    def bound(self, part: slice) -> Array:
        floor = self.terms * (self.input_error + self.underflow) * (1 + self.error)
        return self.share_of_magnitude(self.error, part) + floor

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        overflows = self.magnitude * (1 + self.error) > self.format.largest
        if not overflows.any():
            return Hazards(lo, hi, False, False)
        positive = self.problem.reduce("max", initial=0) > 0
        negative = self.problem.reduce("min", initial=0) < 0
        return Hazards(lo, hi, overflows, overflows & positive, overflows & negative)

    def natural_size(self, part: slice) -> Array:
        return np.maximum(np.abs(self.exact[part]), self.share_of_magnitude(self.terms**-0.5, part))

    @property
    def condition(self) -> Array:
        return np.asarray(self.magnitude / np.abs(self.exact))


class Mean(Sum):
    is_exact = False

    def bound(self, part: slice) -> Array:
        error, (relative, absolute) = self.mean_growth(self.terms), self.last_step_error
        floor = (self.input_error + 2 * self.terms * self.underflow) * (1 + error)
        radius = self.share_of_magnitude(error / self.problem.count[part], part) + floor
        if relative:
            radius += (np.abs(self.centre[part]) + radius) * relative + absolute
        return radius

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        hazards, largest = super().hazards(lo, hi), self.result_format.largest / self.problem.count
        posinf, neginf = hazards.posinf | (hi > largest), hazards.neginf | (lo < -largest)
        no_infinity = not self.result_format.has_infinity
        return Hazards(lo, hi, hazards.nan | (posinf | neginf) & no_infinity, posinf, neginf)

    def natural_size(self, part: slice) -> Array:
        share = self.terms**-0.5 / self.problem.count[part]
        return np.maximum(np.abs(self.exact[part]), self.share_of_magnitude(share, part))

    @property
    def condition(self) -> Array:
        return np.asarray(super().condition / self.problem.count)


class PowerSum(Rounded):
    """The sum of |x| or of x*x. No term is negative, so the error is relative."""

    @property
    def power(self) -> int:
        return 2 if self.problem.base == "sumsq" else 1

    def span(self) -> tuple[Array, Array]:
        if self.is_on_grid(self.exact, self.power):
            return self.exact, self.exact
        roundings = self.depth + self.power * self.conversions + self.power - 1 + EXTRA_ROUNDINGS
        factor = 1 + self.growth(roundings)
        floor = self.terms * (2 * self.underflow + self.input_error**self.power) * factor
        return np.maximum(self.centre / factor - floor, 0), self.exact * factor + floor

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        overflows = hi > self.format.largest
        return Hazards(lo, hi, overflows, overflows)

    @property
    def condition(self) -> Array:
        return super().condition * self.power


class Norm(Rounded):
    @cached_property
    def factor(self) -> float:
        scaled_square, root = 2 * (self.conversions + 2) + 1, 2 * 3
        roundings = self.depth + EXTRA_ROUNDINGS + scaled_square + root
        return math.sqrt((1 + self.growth(roundings)) * (1 + self.last_step_error[0]))

    def span(self) -> tuple[Array, Array]:
        floor = (math.sqrt(self.terms) * self.input_error + self.underflow) * self.factor
        return np.maximum(self.centre / self.factor - floor, 0), self.exact * self.factor + floor

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        lost = math.sqrt(2 * self.terms * self.underflow + self.last_step_error[1]) * self.factor
        overflows = hi > math.sqrt(min(self.format.largest, self.result_format.largest))
        return Hazards(root_of_difference(lo, lost), np.hypot(hi, lost), overflows, overflows)


class LargestMagnitude(Rounded):
    """The infinity norm, whose only errors are those of conversion."""

    def span(self) -> tuple[Array, Array]:
        if not (self.conversions or self.input_error):
            return self.exact, self.exact
        radius = self.centre * self.growth(self.conversions) + self.input_error
        return np.maximum(self.centre - radius, 0), self.centre + radius

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        return Hazards(lo, hi, False, hi > self.format.largest)


def root_of_difference(a: Array, b: float | Array) -> Array:
    """The root of a*a - b*b, or 0 if that is negative, with no overflow on the way."""
    return np.asarray(a * np.sqrt(np.fmax(1 - (b / a) ** 2, 0)))


class Product(Rounded):
    @cached_property
    def factor(self) -> float:
        return 1 + self.growth(self.terms * (1 + self.conversions) - 1)

    def span(self) -> tuple[Array, Array]:
        size, floor = np.abs(self.centre), self.terms * self.underflow * (self.exact != 0)
        inner, outer = np.maximum(size / self.factor - floor, 0), size * self.factor + floor
        outer = np.where(np.isinf(self.exact), np.inf, outer)
        if self.input_error:  # a denormal factor may count as zero
            denormal = self.problem.selected_among(
                np.abs(self.problem.x.astype(FLOAT64)) < self.input_error
            )
            inner = np.where(self.problem.reduce_where("count_nonzero", denormal), 0, inner)
        negative = self.exact < 0
        return np.where(negative, -outer, inner), np.where(negative, -inner, outer)

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        problem, size = self.problem, np.abs(self.problem.x.astype(FLOAT64))
        highest, lowest = (
            np.abs(problem.reduce_where("prod", problem.selected_among(mask), dtype=FLOAT64))
            for mask in (size > 1, (size < 1) & (size > 0))
        )
        overflows = highest * self.factor > self.format.largest
        underflows = lowest / self.factor < self.format.smallest_normal
        lost = np.where(underflows, highest * self.factor * self.terms * self.underflow, 0)
        negative = np.signbit(self.exact)
        lo = np.where(negative, lo - lost, np.fmax(lo - lost, 0))
        hi = np.where(negative, np.fmin(hi + lost, 0), hi + lost)
        return Hazards(lo, hi, overflows, overflows & ~negative, overflows & negative)

    @property
    def condition(self) -> Array:
        return self.problem.count.astype(FLOAT64)


class Range(Centred):
    """Element i is a sum of i + 1 terms: the start, and i steps."""

    @cached_property
    def _ends(self) -> tuple[float, float]:
        args = self.problem.args
        start = args["start"] if "stop" in args else 0
        return float(start), float(args.get("step", 1))

    def _steps(self, part: slice) -> Array:
        return np.arange(*part.indices(self.exact.size), dtype=FLOAT64)

    def natural_size(self, part: slice) -> Array:
        start, step = self._ends
        return abs(start) + self._steps(part) * abs(step)

    @cached_property
    def magnitude(self) -> Array:
        return self.natural_size(slice(None))

    @cached_property
    def is_exact(self) -> bool:
        top = abs(self._ends[0]) + max(self.exact.size - 1, 0) * abs(self._ends[1])
        step = max(math.ldexp(1, math.frexp(top)[1] - self.format.bits), self.underflow)
        return top <= self.format.largest and all(end % step == 0 for end in self._ends)

    def bound(self, part: slice) -> Array:
        steps = self._steps(part)
        # NumPy takes its step as (start + step) - start, which rounds twice for every element.
        roundings = 2 * np.minimum(steps, self.problem.kernel.depth(self.exact.size)) + 4
        error = np.expm1(np.minimum(roundings * math.log1p(self.format.unit), 300))
        return np.asarray(error * self.natural_size(part) + (steps + 1) * (2 * self.underflow))

    def is_too_wide(self, part: slice) -> Array:
        radius = self.radius(part) - self.result_format.smallest_normal
        return np.asarray(radius > self.natural_size(part) * rounding.WIDEST_BOUND)

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        overflows = self.magnitude + (hi - lo) > self.format.largest
        return Hazards(lo, hi, overflows, overflows, overflows)

    @cached_property
    def special(self) -> Array:
        return np.zeros(self.exact.size, np.bool)

    @cached_property
    def unspecified(self) -> Array:
        return self.special

    @property
    def condition(self) -> Array:
        return np.asarray(self.magnitude / np.abs(self.exact))
