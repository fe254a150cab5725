"""Turns PyTorch, JAX, DLPack and Dask inputs into array views for the library."""
