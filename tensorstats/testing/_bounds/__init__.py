"""For each kind of problem, a rule that says which results a correct kernel could give."""

from tensorstats.testing._bounds.sums import *  # noqa: F403 (where pickles of release 0.1.0 look)
