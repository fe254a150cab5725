"""Error bounds for `var` and `std`, as docs/bounds.md derives them.

They are taken on roots, since float64 cannot hold the square of every float64.
"""

import math
from functools import cached_property

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._bounds.rounding import EXTRA_ROUNDINGS, LARGEST, Hazards, Rounded
from tensorstats.testing._bounds.rule import Interval
from tensorstats.testing._bounds.sums import root_of_difference
from tensorstats.testing._problems.types import Array

_TERM_ROUNDINGS = 12  # a difference squared, its weight, the last division and a root


class Variance(Rounded):
    @property
    def is_root(self) -> bool:
        return self.problem.base == "std"

    @cached_property
    def divisor(self) -> Array:
        return self.problem.count - float(self.problem.args.get("ddof", 0))

    @cached_property
    def deviation(self) -> Array:
        if self.is_root:
            return self.centre
        std = self.problem.reduce("std", ddof=self.problem.args.get("ddof", 0), dtype=FLOAT64)
        return np.minimum(std, LARGEST)

    @cached_property
    def norm(self) -> Array:
        return self.problem.reduce("norm", dtype=FLOAT64)

    @cached_property
    def level(self) -> Array:
        """The deviation from zero, not from the mean."""
        return np.asarray(self.norm / np.sqrt(self.divisor))

    @cached_property
    def factor(self) -> float:
        additions = min(2 * self.depth, self.terms)  # a merge of two parts adds twice
        error = self.growth(additions + EXTRA_ROUNDINGS + _TERM_ROUNDINGS)
        return math.sqrt((1 + error) * (1 + self.last_step_error[0]))

    @cached_property
    def lost(self) -> Array:
        """The root of what underflow in the squares can take from the variance."""
        weight = 2 * self.terms / self.divisor + 2
        return np.asarray(np.sqrt(weight) * math.sqrt(self.underflow + self.last_step_error[1]))

    @cached_property
    def special(self) -> Array:
        return super().special | (self.divisor <= 0)

    def span(self) -> tuple[Array, Array]:
        levels = range(max(math.ceil(math.log2(self.terms)), 1))
        means = math.sqrt(2) * math.hypot(*(self.mean_growth(self.terms / 2**j) for j in levels))
        input_error = self.input_error + 2 * self.terms * self.underflow
        drift = (means + self.growth(self.conversions)) * self.level
        drift += input_error * np.sqrt(2 * len(levels) * self.terms / self.divisor)
        lo = root_of_difference(
            self.deviation, np.sqrt(2 * drift) * np.sqrt(self.deviation + drift / 2)
        )
        lo, hi = lo / self.factor, (self.deviation + drift) * self.factor
        if self.is_root:
            return lo, hi
        return np.clip(lo**2 - self.lost**2, 0, LARGEST / self.factor**2), hi**2 + self.lost**2

    @cached_property
    def careful(self) -> Interval:
        lo, hi, nan = super().careful
        # With no degrees of freedom, libraries differ between infinity and NaN.
        undivided = (self.divisor <= 0) & (self.problem.count > 0)
        return Interval(
            np.where(undivided, np.inf, lo), np.where(undivided, np.inf, hi), nan | undivided
        )

    def hazards(self, lo: Array, hi: Array) -> Hazards:
        cancelled = math.sqrt(
            self.growth(3 * (self.depth + EXTRA_ROUNDINGS + 2) + 4 * self.conversions)
        )
        reach = np.hypot(cancelled * self.level, self.lost) * self.factor
        norm = self.norm * self.factor
        # The sum may be squared before it is divided. Its NaN is then often clamped to zero.
        breaks = 2 * norm * math.sqrt(self.terms) > math.sqrt(self.format.largest)
        total = (hi if self.is_root else np.sqrt(hi)) * np.sqrt(np.maximum(self.divisor, 1))
        overflows = breaks | (total > math.sqrt(self.result_format.largest))
        if not self.is_root:
            lo = np.where(breaks, np.fmin(lo - reach**2, 0), lo - reach**2)
            return Hazards(lo, hi + reach**2, overflows, overflows, breaks)
        least = np.where(breaks, 0, root_of_difference(lo, reach))
        return Hazards(least, np.hypot(hi, reach), overflows | (reach > lo), overflows)

    @property
    def only_cancels(self) -> Array:
        """The outputs at which a plain kernel meets neither overflow nor underflow."""
        return np.asarray((self.level * self.format.unit**0.5 > self.lost) & ~self.plain.posinf)

    def natural_size(self, part: slice) -> Array:
        size = np.where(self.deviation[part] > 0, self.deviation[part], self.level[part])
        return size if self.is_root else size**2

    @property
    def condition(self) -> Array:
        return np.asarray(self.level / self.deviation * (1 if self.is_root else 2))
