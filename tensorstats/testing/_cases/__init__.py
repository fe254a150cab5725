"""Seeded inputs that expose the usual faults of a kernel."""

from tensorstats.testing._cases.case import Case
from tensorstats.testing._cases.suite import cases

__all__ = ["Case", "cases"]  # pickles of release 0.1.0 look for these here
