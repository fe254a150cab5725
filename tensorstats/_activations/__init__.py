"""Watching a model: hooks feed a `Run`, which findings, plots and reports are drawn from."""
