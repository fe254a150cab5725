"""`python -m tensorstats --check-devices`: cases and timings, and the report of them."""
