"""Tests any kernel's results against the exact answer, with no tolerance to choose.

docs/oracle.md is the guide, and docs/bounds.md derives the bounds.
"""

from tensorstats import _public
from tensorstats.testing._assertions import (
    ImplausibleWarning,
    InconclusiveWarning,
    WeaknessWarning,
    assert_op,
    assert_reduction,
    interval,
)
from tensorstats.testing._cases.case import Case
from tensorstats.testing._cases.suite import cases
from tensorstats.testing._problems.conventions import Conventions
from tensorstats.testing._reports.report import Finding, Report, check

__all__ = [
    "Case",
    "Conventions",
    "Finding",
    "ImplausibleWarning",
    "InconclusiveWarning",
    "Report",
    "WeaknessWarning",
    "assert_op",
    "assert_reduction",
    "cases",
    "check",
    "interval",
]

for _name in __all__:
    _public.public(globals()[_name], __name__)
