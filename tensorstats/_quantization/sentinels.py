"""Sentinels: the large negative values that models add to the scores that they mask."""

import sys

# The lowest values of the float types, and round numbers.
_MAGNITUDES = (1e4, 65504, 1e6, 1e9, 1e10, 1e12, 1e20, 1e30, 3.4e38, sys.float_info.max)
HIGHEST_SENTINEL = -9e3  # with room for a score, and for rounding


def is_sentinel(least: float, greatest: float) -> bool:
    """Whether the least value is one of those, give or take a score, and stands apart."""
    is_usual = any(abs(least / size + 1) <= 1 / 200 for size in _MAGNITUDES)
    return is_usual and bool(greatest < -least / 16)
