"""Tests any kernel's reductions against the exact answer, with no tolerance to choose.

docs/oracle.md is the guide, and docs/bounds.md derives the bounds.
"""

from tensorstats.testing._assertions import (
    InconclusiveWarning,
    WeaknessWarning,
    assert_reduction,
    interval,
)
from tensorstats.testing._cases import Case, cases
from tensorstats.testing._conventions import Conventions
from tensorstats.testing._report import Finding, Report, check

__all__ = [
    "Case",
    "Conventions",
    "Finding",
    "InconclusiveWarning",
    "Report",
    "WeaknessWarning",
    "assert_reduction",
    "cases",
    "check",
    "interval",
]
