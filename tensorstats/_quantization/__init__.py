"""Calibration, and reports on what a cast would lose."""
