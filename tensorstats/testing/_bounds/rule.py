"""What every operation's rule offers: the right answer, and which others a kernel may give."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array, limits_of


class Interval(NamedTuple):
    """The numbers from lo to hi, of which there are none if those are NaN; and perhaps NaN."""

    lo: Array
    hi: Array
    nan: Any = False

    def holds(self, actual: Array) -> Array:
        if is_float(self.lo.dtype):
            values = actual.astype(FLOAT64, copy=False)
            return np.asarray(
                (self.lo <= values) & (values <= self.hi) | np.isnan(values) & self.nan
            )
        if not is_float(actual.dtype):
            return np.asarray((self.lo <= actual) & (actual <= self.hi))
        whole = actual.astype(self.lo.dtype)  # compared as floats, large integers would be rounded
        return np.asarray((whole == actual) & self.holds(whole))


class Rule(ABC):
    """A careful kernel avoids overflow, underflow and cancellation on the way. A plain one may not.

    Each array has a value for each output.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    @abstractmethod
    def exact(self) -> Array:
        """The right answer, as float64 or as integers."""

    @cached_property
    def careful(self) -> Interval:
        """What a careful kernel may give."""
        return Interval(self.exact, self.exact, self.exact != self.exact)

    @cached_property
    def unspecified(self) -> Array:
        """The outputs for which the conventions allow anything."""
        return self.problem.is_empty & (self.problem.conventions.empty == "any")

    @property
    def inconclusive(self) -> Array:
        """The outputs whose check means nothing."""
        return self.unspecified

    @property
    def unjudged(self) -> Array:
        """Those among them where even a result of another size or sign would pass."""
        return self.unspecified

    @property
    def condition(self) -> Array:
        """How much a relative change in the elements is magnified in the result."""
        return np.ones(self.exact.shape)

    @property
    def must_raise(self) -> bool:
        return False

    def accepts(self, actual: Array) -> Array:
        """Whether a careful kernel could give this."""
        return self.careful.holds(actual) | self.unspecified

    def tolerates(self, actual: Array) -> Array:
        """Whether a plain kernel could give what a careful one could not."""
        return np.zeros(actual.shape, np.bool)

    def _possible(self) -> Interval:
        """What any kernel, careful or plain, may give."""
        return self.careful

    def interval(self) -> Interval:
        """The least interval around all that is accepted or tolerated."""
        lo, hi, nan = self._possible()
        least, most = limits_of(lo.dtype)
        free = self.unspecified
        nan = (free | nan) & is_float(lo.dtype)
        return Interval(np.where(free, least, lo), np.where(free, most, hi), nan)
