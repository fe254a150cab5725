"""Hooks on a PyTorch model, and the tensors that pass them."""
