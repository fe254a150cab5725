"""The warning for an error that the proven bound allows, and that rounding would hardly make."""

import pickle

import numpy as np
import pytest
import valid_kernels as valid
from one_line import outcome_of, random_inputs
from seeds import SEEDS
from sound_ops import SOUND

import tensorstats as ts
from tensorstats import testing

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).standard_normal(2**17, "f4")


@pytest.mark.parametrize(
    ("actual", "op", "x", "cause"),
    [
        (X.var() * 1.03, "var", X, "none of the usual"),
        (X.var() * 1.045, "var", X, "none of the usual"),  # which the bound on cancellation allows
        (X[:4096].var(ddof=1), "var", X[:4096], "ddof=1"),
        (X[:4096].std(ddof=1), "std", X[:4096], "ddof=1"),
        (abs(X)[:-512].sum(), "sum", abs(X), "the last 512 elements"),
        (abs(X)[:-512].sum(dtype="f8") / 2**17, "mean", abs(X), "the last 512 elements"),
        (X.sum(dtype="f8") + 1e-7, "sum", X.astype("f8"), "none of the usual"),
        (ts.prod(1 + X / 512) * 1.002, "prod", 1 + X / 512, "none of the usual"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gross_error_within_the_bound_warns(actual, op, x, cause):
    with pytest.warns(testing.ImplausibleWarning, match=f"(?s)plausible error.*{cause}") as caught:
        testing.assert_reduction(actual.astype(x.dtype), op, x)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("op", sorted({sound.op for sound in SOUND.values()}))
def test_so_does_one_output_near_the_end_of_its_interval(op):
    sound = next(sound for sound in SOUND.values() if sound.op == op)
    inputs = random_inputs(op, "float32")
    actual = np.array(sound.fn(*inputs))
    assert outcome_of(actual, op, *inputs) == "passes"
    actual.flat[-2] += 0.9 * (testing.interval(op, tuple(inputs))[1].flat[-2] - actual.flat[-2])
    assert outcome_of(actual, op, *inputs) == "warns"


def test_skipped_elements_are_not_simulated():
    x = np.where(X > 0, X, np.nan)[:8192]
    testing.assert_reduction(np.cumsum(x[x > 0])[-1], "nansum", x)
    assert outcome_of(np.nansum(x) * 1.0001, "nansum", x) == "warns"
    assert outcome_of(np.nansum(x) * 1.0001, "sum", X[:8192], where=x > 0) == "warns"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", ["sum", "mean", "var", "norm"])
def test_a_long_chain_is_no_alarm_where_its_errors_add_up(op, seed):
    rng, n = np.random.default_rng(seed), 20000
    normal = rng.standard_normal(n)
    rows = [normal, np.sort(normal), normal + 100, np.full(n, rng.random()), np.exp(4 * normal)]
    rows += [np.arange(n) * 0.1, np.resize([1.1, -1.3], n), np.append(1e4, normal / 1e3)[:n]]
    kernels = [valid.built_on(add, op) for add in (valid.forward, valid.backward, valid.blocked)]
    for kernel in kernels + [valid.welford(op)] * (op in ("mean", "var")):
        for x in np.float32(rows)[:, None]:
            assert outcome_of(kernel(x), op, x, 1) == "passes"


def test_check_lists_it_and_warns():
    def kernel(x, axis):
        return x.var(axis, ddof=1)

    with pytest.warns(testing.ImplausibleWarning, match="in 1 of the cases") as caught:
        report = testing.check(kernel, "var", shapes=[(2, 9000)], only="random-normal.*rows")
    assert caught[0].filename == __file__
    assert (report.ok, report.passed) == (True, [])
    assert str(report).startswith("var: 0 failed, 0 weak, 1 implausible, 0 passed")
    (finding,) = report.implausible
    with pytest.raises(testing.ImplausibleWarning):
        finding.case.check(kernel(finding.case.x, 1))
    with pytest.raises(testing.ImplausibleWarning):
        exec(finding.code, {"fn": kernel})
    vars(finding)["_fn"] = None
    assert "ddof=1" in pickle.loads(pickle.dumps(report)).implausible[0].cause
