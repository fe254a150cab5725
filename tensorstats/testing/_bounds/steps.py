"""The steps that operations are composed of, each with the bound that docs/bounds.md proves.

A step is evaluated in float64, and its bound covers the errors of that too. All arrays are batches
of matrices. A relative error e is a factor between exp(-e) and exp(e), so such errors add.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tensorstats._inputs.types import FLOAT64
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.types import Array, Format, format_of

HAZARDS = ("overflow", "cancellation", "underflow")  # what only a plain kernel suffers
_OWN = format_of(FLOAT64)
_OWN_FUNCTION = 8 * _OWN.unit
_NEGLIGIBLE = -100  # the logarithm of a term, beside one of 1


class Bounded(NamedTuple):
    """The true value and the kernel's are both within `error` of `value`."""

    value: Any
    error: Any = 0.0

    @property
    def reach(self) -> Any:
        return np.abs(self.value) + self.error


class Terms(NamedTuple):
    """Exponentials, over the largest of their row, which is exp(`top`)."""

    logs: Bounded
    top: Array
    lost: Any  # what underflow may add to each term, or take from it


def growth(error: Any) -> Any:
    return np.expm1(error)


def _total(x: Array, axis: int = -1) -> Array:
    return np.asarray(x.sum(axis, keepdims=True))


def _greatest(x: Array, axis: int = -1, initial: float = 0) -> Array:
    return np.asarray(x.max(axis, keepdims=True, initial=initial))


def _lowest_bits(x: Array) -> Array:
    """The greatest power of two that divides each element. Any divides zero."""
    size = np.abs(x)
    bits = size.view(np.int64)
    is_power = bits << 12 == 0
    lowest = np.where(is_power, size, size - (bits & (bits - 1)).view(FLOAT64))
    return np.where(size == 0, np.inf, lowest)


def _grid(x: Array, axis: int) -> Array:
    return np.asarray(_lowest_bits(x).min(axis, keepdims=True, initial=np.inf))


def _holds(outer: Format, inner: Format) -> bool:
    return outer.bits >= inner.bits and outer.smallest <= inner.smallest


class Steps:
    """The arithmetic of one kernel on some rows. It is careful, but for the given `HAZARDS`.

    u, v and f are the relative errors of a rounding, of a store in the intermediate type, and of
    a function. Along the way, the steps note what holds for whole rows of the result.
    """

    def __init__(self, problem: Composite, first_row: int, hazards: tuple[str, ...]) -> None:
        self.kernel, self.first_row, self.hazards = problem.kernel, first_row, hazards
        self.accumulator, self.store_type = map(
            format_of, (problem.accumulator, problem.intermediate)
        )
        self.input_types = [format_of(x.dtype) for x in problem.inputs if x.dtype.kind not in "iu"]
        self.truncations = 2 if self.kernel.rounding == "truncate" else 1
        self.u = -math.log1p(-self.accumulator.unit * self.truncations) + _OWN.unit
        self.v = -math.log1p(-self.store_type.unit)
        self.f = 2 * max(self.kernel.function_ulp, 0.5) * self.accumulator.unit + _OWN_FUNCTION
        self.largest = min(self.accumulator.largest, self.store_type.largest)
        # The absolute errors of a rounding and of a store that underflow.
        self.tiny = self.tiny_stored = _OWN.smallest_normal
        if "underflow" in hazards:
            self.tiny += self._least(self.accumulator)
            self.tiny_stored = self.tiny + self._least(self.store_type)
        self.undefined: Any = False  # rows that have no answer
        self.broken: Any = False  # rows that may be NaN, infinite or `collapsed`
        self.collapsed: Any = 0.0  # the result after a division by infinity
        self.natural_size: Any = 0.0  # of results that a chance cancellation may make smaller

    def _least(self, form: Format) -> float:
        return form.smallest_normal if self.kernel.flush_denormals else form.smallest

    def _watch(self, sizes: Any, largest: float, axis: Any = -1) -> None:
        if "overflow" in self.hazards and np.ndim(sizes):
            self.broken = self.broken | ((sizes > largest) & (sizes < np.inf)).any(
                axis, keepdims=True
            )

    def _additions(self, n: int, terms: Any = None) -> Any:
        """The relative error of adding n terms, or only so many of them."""
        most = max(n - 1, 0) if terms is None else terms - 1
        depth = np.minimum(self.kernel.depth(n), most) * self.truncations
        return depth * self.u + most * _OWN.unit

    def _cut(self, x: Array, axis: int, multiplied: bool, as_given: bool = True) -> tuple[Any, Any]:
        """The relative and the absolute error with which rows or columns enter the arithmetic."""
        relative: Any = 0.0
        absolute: Any = 0.0
        cuts = [(self.accumulator, self.u)]
        if multiplied and (operands := self.kernel.operand_format):
            cuts.append((operands, -math.log1p(-2 * operands.unit)))  # which may be truncated
        for form, error in cuts:
            self._watch(x, form.largest, -1 if axis == -1 else (-2, -1))
            sources = self.input_types + [self.store_type] * (not as_given)
            if not all(_holds(form, source) for source in sources):
                lowest = _lowest_bits(x)
                is_cut = (np.abs(x) >= lowest * 2**form.bits) | (lowest < self._least(form))
                changes = is_cut.any(axis, keepdims=True) | (not as_given)
                relative, absolute = (
                    relative + error * changes,
                    absolute + self._least(form) * changes,
                )
        if self.kernel.flush_denormals:
            least = max(form.smallest_normal for form in (*self.input_types, *(c[0] for c in cuts)))
            absolute = absolute + least * ((x != 0) & (np.abs(x) < least)).any(axis, keepdims=True)
        return relative, absolute

    def load(self, x: Array) -> Bounded:
        relative, absolute = self._cut(x, -1, multiplied=False)
        if not np.any(absolute):
            return Bounded(x)
        return Bounded(x, np.where(np.isfinite(x), np.abs(x) * growth(relative) + absolute, 0))

    def rounded(self, x: Bounded, error: Any = 0.0, stores: int = 0) -> Bounded:
        """After one rounding, any further relative error, and some stores."""
        reach = x.reach
        self._watch(reach, self.largest if stores else self.accumulator.largest)
        floor = self.tiny + stores * self.tiny_stored
        return Bounded(x.value, x.error + reach * growth(self.u + error + stores * self.v) + floor)

    def plus(self, a: Bounded, b: Bounded, stores: int = 0) -> Bounded:
        return self.rounded(Bounded(a.value + b.value, a.error + b.error), stores=stores)

    def times(self, a: Bounded, b: Bounded, stores: int = 0) -> Bounded:
        error = a.error * b.reach + np.abs(a.value) * b.error
        return self.rounded(Bounded(a.value * b.value, error), stores=stores)

    def rsqrt(self, x: Bounded) -> Bounded:
        """Also as a root and a division, each of them stored."""
        self.undefined = self.undefined | (x.value == 0) | np.isinf(x.value)
        value = x.value**-0.5
        error = value * growth(-np.log1p(-np.minimum(x.error / x.value, 1)) / 2)
        return self.rounded(Bounded(value, error), 2 * self.f, stores=2)

    def _is_exact(self, magnitude: Array, grid: Array) -> Array:
        """Whether the accumulator holds every partial sum of terms that are on this grid."""
        fits = magnitude < grid * 2**self.accumulator.bits
        return np.asarray(fits & (grid >= self._least(self.accumulator)))

    def matmul(self, a: Array, b: Array, stores: int = 0, further: float = 0.0) -> Bounded:
        """Each term may be stored, and have a further error, as from scaling an operand."""
        n, size_a, size_b = a.shape[-1], np.abs(a), np.abs(b)
        cut_a, lost_a = self._cut(a, -1, multiplied=True, as_given=not further)
        cut_b, lost_b = self._cut(b, -2, multiplied=True, as_given=not further)
        if further:
            lost_a, lost_b = lost_a + self.tiny_stored, lost_b + self.tiny_stored
        magnitude = size_a @ size_b
        self.natural_size = magnitude / math.sqrt(max(n, 1))
        share = growth(cut_a + cut_b + self._additions(n) + 3 * self.u + stores * self.v + further)
        floor = n * (lost_a * lost_b + (self.tiny_stored if stores else 2 * self.tiny))
        if np.any(lost_a) or np.any(lost_b):
            finite_a, finite_b = (np.nan_to_num(size, posinf=0) for size in (size_a, size_b))
            floor = floor + lost_a * _total(finite_b, -2) + lost_b * _total(finite_a)
        error = magnitude * share + floor * (1 + share)
        self._watch(
            magnitude + error if self.hazards else 0,
            self.largest if stores else self.accumulator.largest,
        )
        # A few terms are enough to tell that most data is on no grid.
        if (
            not further
            and self._is_exact(magnitude, _grid(a[..., :8], -1) * _grid(b[:, :8], -2)).any()
        ):
            grid = _grid(a, -1) * _grid(b, -2)
            exact = self._is_exact(magnitude, grid) & (lost_a + lost_b == 0)
            if stores:
                exact &= _greatest(size_a) * _greatest(size_b, -2) <= grid * 2**self.store_type.bits
                exact &= grid >= self._least(self.store_type)
            error[exact] = 0
        return Bounded(a @ b, error)

    def cumsum(self, x: Array) -> Bounded:
        n, magnitude = x.shape[-1], np.cumsum(np.abs(x), -1)
        terms = np.arange(1, n + 1)
        self.natural_size = magnitude / np.sqrt(terms)
        cut, lost = self._cut(x, -1, multiplied=False)
        share = growth(cut + self._additions(n, terms) + 2 * self.u)
        error = magnitude * share + terms * (lost + self.tiny) * (1 + share)
        self._watch(magnitude + error, self.accumulator.largest)
        error[self._is_exact(magnitude, _grid(x, -1)) & (lost == 0)] = 0
        return Bounded(np.cumsum(x, -1), error)

    def _mean_error(self, n: int, terms: float) -> float:
        """Of a mean of some of n terms, plain or running, as a share of their mean magnitude."""
        per_merge = (2 if n <= 2**self.accumulator.bits else 4) * self.u + self.f
        return float(
            growth(self._additions(n, terms + 1) + (math.log2(max(terms, 1)) + 1) * per_merge)
        )

    def mean(self, x: Bounded) -> Bounded:
        n, magnitude = x.value.shape[-1], _total(x.reach)
        self._watch(magnitude, self.largest)
        moved = _total(np.broadcast_to(x.error, x.value.shape))
        error = (moved + magnitude * self._mean_error(n, n)) / n + 2 * n * self.tiny
        return Bounded(_total(x.value) / n, error)

    def centred(self, x: Bounded) -> tuple[Bounded, Bounded]:
        """The deviations from the mean, and the variance: by two passes, Welford or Chan."""
        n, mean, reach = x.value.shape[-1], self.mean(x), x.reach
        self.undefined = self.undefined | np.isinf(reach).any(-1, keepdims=True)
        deviations, level = x.value - mean.value, np.sqrt(_total(reach * reach) / n)
        variance = _total(deviations * deviations) / n
        self._watch(2 * n * level, math.sqrt(self.accumulator.largest))
        self._watch(n * level**2, self.largest)
        halvings = range(max(math.ceil(math.log2(n)), 1))
        drift = (
            level * math.sqrt(2) * math.hypot(*(self._mean_error(n, n / 2**j) for j in halvings))
        )
        drift += (
            _greatest(np.broadcast_to(x.error, reach.shape)) + 2 * n * len(halvings) * self.tiny
        )
        spread = 2 * drift * np.sqrt(variance) + drift**2 + 4 * self.tiny_stored
        apart = 3 * self.u  # of x and the mean, which may be scaled before they are subtracted
        if "cancellation" in self.hazards:
            share = growth(3 * self._additions(n) + 16 * self.u + 3 * self.f + 8 * self.v)
            spread += mean.reach * level * share
            apart += 2 * self.v
        error = x.error + mean.error + growth(apart) * (reach + mean.reach)
        roundings = 2 * self._additions(n) + 12 * self.u + 2 * self.f
        return (
            self.rounded(Bounded(deviations, error), stores=1),
            self.rounded(Bounded(variance, spread), roundings, stores=5),
        )

    def scaled(self, x: Bounded, scale: Bounded, weight: Bounded, stores: int) -> Bounded:
        """The product of the three, in any order."""
        value, error = self.times(self.times(x, scale, 1), weight, stores - 1)
        for other in (x, scale) if self.hazards else ():
            self._watch(other.reach * weight.reach, self.largest)
            error = error + other.reach * self.tiny_stored
        return Bounded(value, error)

    def exponentials(self, x: Bounded, rescalings: Any = np.inf) -> Terms:
        """At once or online, where a term is rescaled whenever the running maximum rises."""
        n, top = x.value.shape[-1], _greatest(x.value, initial=-np.inf)
        self.undefined = self.undefined | np.isinf(top)
        logs = x.value - top
        rise = _greatest(logs + x.error) if np.any(x.error) else 0.0  # of the kernel's maximum
        # Both |x| and |top| are at most |top| + t, where t is the distance below the top.
        slope = 6 * self.u + self.v
        steps = (np.minimum(self.kernel.depth(n), rescalings) + 1) * (self.f + self.u)
        error = logs * -slope
        error += x.error * (1 + slope)
        error += steps + self.v + 2 * self.u * np.abs(top) + slope * rise
        np.copyto(error, 0, where=np.isinf(logs))
        lost = 2 * self.accumulator.smallest_normal + self.tiny_stored  # fast exps flush or clamp
        if "underflow" in self.hazards:  # the maximum need not have been subtracted
            vanishes = top < math.log(min(self.accumulator.smallest, self.store_type.smallest)) - 1
            self.broken = self.broken | vanishes
            lost = lost * np.exp(np.clip(-top, 0, 709) * ~vanishes)
        self._watch(np.abs(top) * 2, self.accumulator.largest)
        return Terms(Bounded(logs, error), top, lost)

    def log_total(self, terms: Terms) -> Bounded:
        """The logarithm of the terms' sum, with the errors of adding `top` or subtracting it."""
        (logs, errors), n = terms.logs, terms.logs.value.shape[-1]
        total = _total(np.exp(logs))
        most, least = (_total(np.exp(logs + sign * errors)) for sign in (1, -1))
        self._watch(2 * most * np.exp(np.clip(terms.top, 0, 700)), self.largest)
        # An addition errs by no more than its smaller term, so the negligible ones do not count.
        added = np.count_nonzero(logs + errors > _NEGLIGIBLE, -1, keepdims=True)
        ratio = np.maximum(
            (most + n * terms.lost) / total, total / np.maximum(least - n * terms.lost, 0)
        )
        value, error = (
            np.log(total),
            np.log(ratio) + self._additions(n, added) + 4 * self.u + self.v,
        )
        shifted = 3 * self.u + self.v * ("cancellation" in self.hazards)
        error += growth(self.f + self.v) * (value + error) + self.f
        return Bounded(value, error + growth(shifted) * (np.abs(terms.top) + value + error))

    def exp(self, x: Bounded) -> Bounded:
        value = np.exp(x.value)
        return Bounded(value, np.exp(x.value + x.error + self.f + 2 * self.u + self.v) - value)

    def weighted_mean(self, terms: Terms, values: Array) -> Bounded:
        """The rows of `values`, with the terms as their weights."""
        (logs, errors), n, sizes = terms.logs, values.shape[-2], np.abs(values)
        weights = np.exp(logs)
        total = _total(weights)
        mean = weights @ values / total
        errors = errors + (self.f + 2 * self.u) * math.log(n)  # parts, merged by their logsumexp
        # Only ratios matter, so a weight that outweighs the rest may pass its error on to them.
        if (peaked := total < 1.5).any():
            peak = np.argmax(logs, -1, keepdims=True)
            own = np.take_along_axis(errors, peak, -1)
            errors += own * peaked
            np.put_along_axis(errors, peak, own * ~peaked, -1)
        errors += logs
        excess = np.exp(errors, out=errors)
        excess -= weights
        cut, lost = self._cut(values, -2, multiplied=True, as_given=False)
        share = growth(
            2 * np.max(cut) + 3 * (self.v + self._additions(n)) + 4 * self.u + 2 * self.f
        )
        moved, largest = _total(excess), _greatest(sizes, -2)
        evenness = np.sqrt(np.vecdot(weights, weights))[..., None] / total
        self.natural_size = evenness * np.sqrt(_total(sizes * sizes, -2) / n)
        self._watch(
            2 * (largest + 1) * (total + moved) * np.exp(np.clip(terms.top, 0, 700)), self.largest
        )
        excess += weights * (share / (1 + share))
        error = (excess @ sizes * (1 + share) + moved * np.abs(mean)) / np.maximum(total - moved, 0)
        # The cut of a weight may underflow, as that of a value may.
        error += 4 * n * (terms.lost + np.max(lost)) * largest + 2 * lost + 2 * n * self.tiny_stored
        # Whatever its weights, a mean lies among its values.
        limit = largest * (1 + share) + np.abs(mean) + 2 * lost + 2 * n * self.tiny_stored
        return Bounded(mean, np.fmin(error, limit))
