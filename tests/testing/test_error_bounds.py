"""The bounds against simulated kernels that round coarsely, in random orders, on hostile data."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import reference
from seeds import SEEDS

from tensorstats import testing
from tensorstats.testing._bounds.verdict import judge
from tensorstats.testing._problems.arguments import make_problem

ROWS = 300


class Machine:
    """Arithmetic in one type on whole columns, which are merged in a random order."""

    def __init__(self, dtype, order, flush, rng):
        self.dtype, self.order, self.flush, self.rng = np.dtype(dtype), order, flush, rng

    def __call__(self, values):
        values = np.asarray(values).astype(self.dtype)
        normal = ml_dtypes.finfo(self.dtype).smallest_normal
        return (
            np.where(np.abs(values) < normal, 0, values).astype(self.dtype)
            if self.flush
            else values
        )

    def _any_order(self, items, merge):
        items, in_a_row = list(items), self.rng.random() < 0.5
        while len(items) > 1:
            i = 0 if in_a_row else self.rng.integers(len(items) - 1)
            items[i : i + 2] = [merge(*items[i : i + 2])]
        return items[0]

    def fold(self, items, merge):
        items = list(items)
        if self.order == "any":
            return self._any_order(items, merge)
        size = 2 if self.order == "tree" else self.order
        blocks = [self._any_order(items[i : i + size], merge) for i in range(0, len(items), size)]
        is_last = self.order != "tree" or len(blocks) == 1
        return self._any_order(blocks, merge) if is_last else self.fold(blocks, merge)

    def sum(self, columns):
        return self.fold(columns, lambda a, b: self(a + b))

    def mean(self, x):
        return self(self.sum(x) * self(1 / self(len(x))))

    def merge_moments(self, *parts):
        (m, mean_a, squares_a), (n, mean_b, squares_b) = sorted(parts, key=lambda part: -part[0])
        step, share = self(mean_b - mean_a), self(self(n) / self(m + n))
        gain = self(self(step * step) * self(share * self(m)))
        return m + n, self(mean_a + self(step * share)), self(self(squares_a + squares_b) + gain)

    def moments(self, x):
        return self.fold(((1, column, self(0 * column)) for column in x), self.merge_moments)

    def two_pass(self, x):
        return self.mean(self(self(x - self.mean(x)) ** 2))

    def one_pass(self, x):
        return self(self.mean(self(x * x)) - self(self.mean(x) ** 2))

    def scaled_norm(self, x):
        scale = np.abs(x).max(0)
        shares = self(x / np.where(scale == 0, 1, scale).astype(self.dtype))
        return self(scale * self(np.sqrt(self.sum(self(shares * shares)))))


CAREFUL = [
    ("sum", Machine.sum),
    ("mean", Machine.mean),
    ("mean", lambda m, x: m.sum(m(x / m(len(x))))),
    ("mean", lambda m, x: m.moments(x)[1]),
    ("sumsq", lambda m, x: m.sum(m(x * x))),
    ("norm", lambda m, x: np.sqrt(m.sum(m(x * x)))),
    ("norm", Machine.scaled_norm),
    ("prod", lambda m, x: m.fold(x, lambda a, b: m(a * b))),
    ("var", Machine.two_pass),
    ("var", lambda m, x: m.moments(x)[2] / m(len(x))),
    ("std", lambda m, x: np.sqrt(m.two_pass(x))),
    ("std", lambda m, x: np.sqrt(m(m.moments(x)[2] / m(len(x))))),
]
CARELESS = [("var", Machine.one_pass), ("std", lambda m, x: np.sqrt(m.one_pass(x)))]


def hostile(rng, dtype, n, extreme):
    """Rows with their own scale, spread of exponents, offset and grid."""
    info = ml_dtypes.finfo(dtype)
    low, high = (info.minexp - info.nmant, info.maxexp) if extreme else (0, 1)
    x = rng.standard_normal((ROWS, n)) + rng.choice([0, 0, 3, 30 + 1000 * extreme], (ROWS, 1))
    x = np.where(rng.random((ROWS, 1)) < 0.2, np.rint(x), x)
    x = np.where(rng.random((ROWS, 1)) < 0.1, x[:, :1], x)
    spread = rng.choice([0, 0, 8 * extreme], (ROWS, 1)) * rng.standard_normal((ROWS, n))
    x = x * 2 ** np.minimum(rng.integers(low, high, (ROWS, 1)) + np.rint(spread), 1023)
    return np.clip(x, -float(info.max), float(info.max)).astype(dtype)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize(
    ("dtype", "accumulate"),
    [
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("float16", "float32"),
        ("float32", "float16"),
        ("float32", "float32"),
        ("float64", "float64"),
    ],
)
@np.errstate(all="ignore")
def test_no_simulated_kernel_leaves_its_bound(dtype, accumulate, flush, seed):
    rng = np.random.default_rng(seed)
    for n, order in ((1, "any"), (2, "any"), (3, "any"), (24, "any"), (24, 5), (40, "tree")):
        machine = Machine(accumulate, order, flush, rng)
        kernel = {"accumulate": accumulate, "order": order, "flush_denormals": flush}
        for extreme in (False, True):
            x = hostile(rng, dtype, n, extreme)
            for op, simulate in CAREFUL + CARELESS:
                actual = machine(simulate(machine, machine(x.T))).astype(dtype)
                verdict = judge(make_problem(op, x, 1, kernel), actual)
                assert not verdict.failed.any(), (
                    op,
                    kernel,
                    x[verdict.failed][0],
                    actual[verdict.failed][0],
                )
                has_range = not extreme and accumulate != "float16" and op != "prod"
                if has_range and (op, simulate) in CAREFUL:
                    assert not verdict.weak.any(), (op, kernel, x[verdict.weak][0])


@pytest.mark.parametrize("n", [100, 1000])
def test_the_bound_for_a_sum_is_nearly_reached(n):
    x = np.float32([1, *[2**-24] * (n - 1)])  # every addition is a tie, and is lost
    lo, _ = testing.interval("sum", x)
    exact, forward = 1 + (n - 1) * 2**-24, float(np.cumsum(x)[-1])
    assert 0.95 < (exact - forward) / (exact - lo) <= 1


@pytest.mark.parametrize(
    ("order", "additions"), [("any", 4095), ("tree", 28), (64, 126), (2**20, 4095)]
)
def test_the_radius_for_each_order(order, additions):
    x = np.random.default_rng(0).standard_normal(4096).astype("f4")
    lo, hi = testing.interval("sum", x, order=order, dtype="f8")
    radius = math.expm1((additions + 2) * math.log1p(2**-24)) * math.fsum(np.abs(x))
    assert (hi - lo) / 2 == pytest.approx(radius, rel=1e-6)


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
@pytest.mark.parametrize(
    "op", ["sum", "sumsq", "mean", "var", "std", "norm", "prod", "max", "absmax"]
)
def test_an_interval_holds_the_result_in_fractions(op, dtype):
    x = np.random.default_rng(0).uniform(0.5, 3, (4, 7))
    x = x > 2 if dtype == np.bool else x.astype(dtype)
    lows, highs = testing.interval(op, x, 1)
    for lo, hi, (values, selected) in zip(
        lows, highs, reference.slices(x, 1, None)[1], strict=True
    ):
        truth, is_root = reference.exact(op, values, selected)
        assert Fraction(lo.item()) ** (1 + is_root) <= truth <= Fraction(hi.item()) ** (1 + is_root)
        assert hi - lo <= 0.04 * hi


def test_small_integers_must_add_exactly_until_the_accumulator_is_full():
    assert testing.interval("sum", np.ones(2**20, "f4")) == (2**20, 2**20)
    assert testing.interval("sumsq", np.full(2**20, 0.5, "f4")) == (2**18, 2**18)
    x = np.float32([2**24 - 2, 1])
    assert testing.interval("sum", x) == (2**24 - 1, 2**24 - 1)
    lo, hi = testing.interval("sum", np.float32([2**24, 1, 1]))
    assert lo <= 2**24 < 2**24 + 2 <= hi
    late = np.ones(2**17, "f4")
    late[-1] = 1 + 2**-20
    assert np.ptp(testing.interval("sum", late)) > 0
