"""Explains a wrong result, and names the mistake that would give it."""
