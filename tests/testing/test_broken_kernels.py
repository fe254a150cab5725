"""Every broken kernel is caught, explained and reproduced."""

import pytest
from broken_kernels import BROKEN

from tensorstats import testing


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_a_broken_kernel(broken):
    report = testing.check(broken.fn, broken.op, broken.dtype, **broken.keywords)
    assert not report.ok
    assert any((broken.cause or "") in failure.cause for failure in report.failures)
    failure = report.failures[len(report.failures) // 2]
    expected = IndexError if broken.cause == "IndexError" else AssertionError
    with pytest.raises(expected):
        exec(failure.code, {"fn": broken.fn})
