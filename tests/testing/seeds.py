"""Which cases the tests run. TENSORSTATS_ORACLE_SEEDS says with how many seeds."""

import os

SEEDS = range(int(os.environ.get("TENSORSTATS_ORACLE_SEEDS", "2")))
# Values of `only`: the cases of millions of elements, and all the others.
LARGE, SMALL = r"^\w+-\w+-large-", r"^(?!\w+-\w+-large-)"
