"""Describes the tensors in checkpoints, whether in memory or in files."""
