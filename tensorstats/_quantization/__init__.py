"""Calibration, quantized values, and reports on what a cast would lose."""
