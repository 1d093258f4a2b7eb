"""Cutting a model down to the nodes that fail, for `diagnose` and `reduce`."""
