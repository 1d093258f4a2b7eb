"""Shrinking a script while it keeps its failure."""
