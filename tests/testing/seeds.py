"""The seeds of the tests for false alarms. TENSORSTATS_ORACLE_SEEDS says how many."""

import os

SEEDS = range(int(os.environ.get("TENSORSTATS_ORACLE_SEEDS", "3")))
