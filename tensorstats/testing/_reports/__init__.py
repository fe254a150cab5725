"""Runs a kernel on the cases, in Python or through files, and reports on it."""
