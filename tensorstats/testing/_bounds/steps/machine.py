"""A kernel's arithmetic, and the steps that it takes element by element."""

import math
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.types import Array, Format, format_of

HAZARDS = ("overflow", "cancellation", "underflow")  # what only a plain kernel suffers
_OWN = format_of(FLOAT64)


class Bounded(NamedTuple):
    """The true value and the kernel's are both within `error` of `value`."""

    value: Any
    error: Any = 0.0

    @property
    def reach(self) -> Any:
        return np.abs(self.value) + self.error


def total(x: Array, axis: int = -1) -> Array:
    return np.asarray(x.sum(axis, keepdims=True))


def greatest(x: Array, axis: int = -1, initial: float = 0) -> Array:
    return np.asarray(x.max(axis, keepdims=True, initial=initial))


def lowest_bits(x: Array) -> Array:
    """The greatest power of two that divides each element. Any divides zero."""
    size = np.abs(x)
    bits = size.view(np.int64)
    is_power = bits << 12 == 0
    lowest = np.where(is_power, size, size - (bits & (bits - 1)).view(FLOAT64))
    return np.where(size == 0, np.inf, lowest)


class Machine:
    """The arithmetic of one kernel on some rows. It is careful, but for the given `HAZARDS`.

    u, v and f are the relative errors of a rounding, of a store in the intermediate type, and of
    a function. Along the way, the steps note here what holds for whole rows of the result.
    """

    def __init__(self, problem: Composite, first_row: int, hazards: tuple[str, ...]) -> None:
        self.kernel, self.first_row, self.hazards = problem.kernel, first_row, hazards
        self.accumulator = format_of(problem.accumulator)
        self.intermediate = format_of(problem.intermediate)
        self._inputs = [format_of(x.dtype) for x in problem.inputs if is_float(x.dtype)]
        self._truncations = 2 if self.kernel.rounding == "truncate" else 1
        self.u = -math.log1p(-self.accumulator.unit * self._truncations) + _OWN.unit
        is_narrower = self.intermediate.bits < self.accumulator.bits
        self.v = -math.log1p(-self.intermediate.unit) * is_narrower
        self.stores_inputs = all(form.bits <= self.intermediate.bits for form in self._inputs)
        self.f = 2 * max(self.kernel.function_ulp, 0.5) * self.accumulator.unit + 8 * _OWN.unit
        # The absolute errors of a rounding and of a store that underflow.
        self.tiny = self.tiny_stored = _OWN.smallest_normal
        if "underflow" in hazards:
            self.tiny += self.least(self.accumulator)
            self.tiny_stored = self.tiny + self.least(self.intermediate)
        self.undefined: Any = False  # rows that have no answer
        self.broken: Any = False  # rows that may be NaN, infinite or `collapsed`
        self.collapsed: Any = math.nan  # the result after a division by infinity, if it divides
        self.saturated: Any = False  # rows whose total may stop at the largest value, and go on
        self.limits: tuple[Any, Any] | None = None  # of any finite result, however wide its bound
        self.natural_size: Any = 0.0  # of results that a chance cancellation may make smaller

    def least(self, form: Format) -> float:
        return form.smallest_normal if self.kernel.flush_denormals else form.smallest

    def may_overflow(self, values: Any, stores: int = 0, axis: Any = -1) -> None:
        """Notes the rows in which one of these does."""
        if "overflow" in self.hazards and np.ndim(values):
            sizes = np.where(np.isfinite(values), np.abs(values), 0)
            self.may_reach(sizes.max(axis, keepdims=True, initial=0), stores)

    def may_reach(self, size: Array, stores: int) -> None:
        """A store overflows to infinity. Only an accumulator that truncates saturates."""
        beyond = size > self.accumulator.largest
        self.broken = self.broken | beyond | (size > self.intermediate.largest) & bool(stores)
        self.saturated = self.saturated | beyond & (self.kernel.rounding == "truncate")

    def additions(self, n: int, terms: Any = None) -> Any:
        """The relative error of adding n terms, or only so many of them."""
        most = max(n - 1, 0) if terms is None else terms - 1
        depth = np.minimum(self.kernel.depth(n), most) * self._truncations
        return depth * self.u + most * _OWN.unit

    def cut(self, x: Array, axis: int, is_factor: bool, as_given: bool = True) -> tuple[Any, Any]:
        """The relative and the absolute error with which rows or columns enter the arithmetic."""
        relative: Any = 0.0
        absolute: Any = 0.0
        cuts = {self.accumulator: self.u}
        if is_factor and (operands := self.kernel.operand_format):
            cuts[operands] = -math.log1p(-2 * operands.unit)  # they may be truncated
        sources = self._inputs + [self.intermediate] * (not as_given)
        for form, error in cuts.items():
            if any(form.bits < s.bits or form.smallest > s.smallest for s in sources):
                size, lowest = np.abs(x), lowest_bits(x)
                is_cut = (size / 2**form.bits >= lowest) | (lowest < self.least(form))
                changes = is_cut.any(axis, keepdims=True) | (not as_given)
                relative = relative + error * changes
                absolute = absolute + self.least(form) * changes
                shrink = self.accumulator.largest / form.largest
                self.may_overflow(size * shrink, axis=-1 if axis == -1 else (-2, -1))
        if self.kernel.flush_denormals:
            least = max(form.smallest_normal for form in (*self._inputs, *cuts))
            absolute = absolute + least * ((x != 0) & (np.abs(x) < least)).any(axis, keepdims=True)
        return relative, absolute

    def load(self, x: Array) -> Bounded:
        relative, absolute = self.cut(x, -1, is_factor=False)
        if not np.any(absolute):
            return Bounded(x)
        return Bounded(x, np.where(np.isfinite(x), np.abs(x) * np.expm1(relative) + absolute, 0))

    def rounded(self, x: Bounded, error: Any = 0.0, stores: int = 0) -> Bounded:
        """After one rounding, any further relative error, and some stores."""
        reach, share = x.reach, np.expm1(self.u + error + stores * self.v)
        self.may_overflow(reach, stores)
        return Bounded(x.value, x.error + reach * share + (self.tiny + stores * self.tiny_stored))

    def plus(self, a: Bounded, b: Bounded, stores: int = 0) -> Bounded:
        return self.rounded(Bounded(a.value + b.value, a.error + b.error), stores=stores)

    def times(self, a: Bounded, b: Bounded, stores: int = 0) -> Bounded:
        error = a.error * b.reach + np.abs(a.value) * b.error
        return self.rounded(Bounded(a.value * b.value, error), stores=stores)

    def scaled(self, x: Bounded, scale: Bounded, weight: Bounded, stores: int) -> Bounded:
        """The product of the three, in any order."""
        value, error = self.times(self.times(x, scale, stores=1), weight, stores - 1)
        for other in (x, scale) if self.hazards else ():
            self.may_overflow(other.reach * weight.reach, stores)
            error = error + other.reach * self.tiny_stored
        return Bounded(value, error)

    def rsqrt(self, x: Bounded) -> Bounded:
        """Also as a root and a division, each of them stored."""
        self.undefined = self.undefined | (x.value == 0) | np.isinf(x.value)
        value = x.value**-0.5
        error = value * np.expm1(-np.log1p(-np.minimum(x.error / x.value, 1)) / 2)
        return self.rounded(Bounded(value, error), 2 * self.f, stores=2)

    def exp(self, x: Bounded) -> Bounded:
        """Also as the quotient of two exponentials."""
        value, error = np.exp(x.value), x.error + (self.f + 2 * self.u + self.v)
        return Bounded(value, np.exp(x.value + error) - value)
