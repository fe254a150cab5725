"""Every broken kernel is caught. Those of the reductions are also explained and reproduced."""

import pytest
from broken_kernels import BROKEN
from broken_ops import BROKEN_OPS, softmax
from one_line import tried_once

from tensorstats import testing
from tensorstats.testing._bounds.verdict import judge
from tensorstats.testing._cases.suite import Suite

# An error of 17 roundings, which a sound kernel could make with functions that are off by 4 ULP.
FAINT = "softmax adds 1e-6 to the sum"


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_reduction(name):
    broken = BROKEN[name]
    report = testing.check(broken.fn, broken.op, broken.dtype, only=broken.only, **broken.keywords)
    assert not report.ok
    assert any((broken.cause or "") in failure.cause for failure in report.failures)
    failure = report.failures[len(report.failures) // 2]
    expected = IndexError if broken.cause == "IndexError" else AssertionError
    with pytest.raises(expected):
        exec(failure.code, {"fn": broken.fn})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in BROKEN_OPS if name != FAINT])
def test_a_broken_operation(name):
    """As `check`, but it stops at the first wrong value, and an exception does not count."""
    broken = BROKEN_OPS[name]
    suite = Suite(broken.op, broken.dtype, 0, None, None, "numpy", broken.keywords)
    usable = (case for case, kind in suite if kind == "usable")
    assert any(judge(case._problem, broken.fn(*case.inputs)).failed.any() for case in usable)


def test_a_faint_fault_fails_once_the_functions_are_known_to_be_good():
    for fn, is_sound in (BROKEN_OPS[FAINT].fn, False), (softmax, True):
        assert testing.check(fn, "softmax", only="marks-.*x1$", function_ulp=1).ok == is_sound


@pytest.mark.parametrize("name", BROKEN | BROKEN_OPS)
def test_one_line_notices_what_assert_close_does(name):
    broken = (BROKEN | BROKEN_OPS)[name]
    is_rejected, outcome = tried_once(broken.fn, broken.op, broken.dtype, broken.keywords)
    assert not (is_rejected and outcome == "passes")
