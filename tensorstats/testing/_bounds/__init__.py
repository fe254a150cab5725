"""For each kind of problem, a rule that says which results a correct kernel could give."""

from tensorstats.testing._bounds.sums import (
    LargestMagnitude,
    Mean,
    Norm,
    PowerSum,
    Product,
    Range,
    Sum,
)

# Pickles of release 0.1.0 look for these here.
__all__ = ["LargestMagnitude", "Mean", "Norm", "PowerSum", "Product", "Range", "Sum"]
